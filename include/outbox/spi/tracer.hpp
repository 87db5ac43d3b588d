#pragma once

#include <outbox/spi/publisher.hpp>

#include <functional>

namespace outbox {

/// Follows single messages, for distributed tracing. Calls come from several threads at once, and must not throw.
class Tracer {
public:
    Tracer() = default;
    Tracer(const Tracer&) = delete;
    Tracer& operator=(const Tracer&) = delete;
    virtual ~Tracer() = default;

    /// A destination other than handlers has answered, `took` after it was given the entry.
    virtual void on_sent(const Reader& reader, const Result& result, Duration took) = 0;

    /// Must call `handle` once, on this thread, and return its result. That runs the entry's handlers.
    virtual Result around_handlers(const Reader& reader, const Entry& entry, const std::function<Result()>& handle) = 0;
};

}  // namespace outbox
