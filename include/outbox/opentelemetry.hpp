#pragma once

#include <outbox/message/intake.hpp>
#include <outbox/spi/tracer.hpp>

#include <opentelemetry/context/propagation/text_map_propagator.h>
#include <opentelemetry/trace/tracer_provider.h>

#include <functional>
#include <memory>

namespace outbox {

struct OpenTelemetryOptions {
    /// If null, the global provider at the time of each span.
    std::shared_ptr<opentelemetry::trace::TracerProvider> provider{};
    /// Writes a trace into a message's headers, and reads it. If null, W3C's `traceparent` and `tracestate`.
    std::shared_ptr<opentelemetry::context::propagation::TextMapPropagator> propagator{};
};

/// Traces a message from its enqueue to its handlers, by OpenTelemetry's conventions for messaging. It uses only the
/// API, so the application chooses the SDK. Pass it as the `tracer`, and its `header_hook` to the writers. Thread-safe.
class OpenTelemetryTracer final : public Tracer {
public:
    explicit OpenTelemetryTracer(OpenTelemetryOptions options = {});

    /// For a writer's `add_headers`. It makes the span `create TOPIC`, under the thread's active span, and puts it in
    /// the headers. A message that has a trace already keeps that. The hook may outlive this object.
    [[nodiscard]] HeaderHook header_hook() const;

    /// Makes the span `send TOPIC`, if the message has a trace.
    void on_sent(const Reader& reader, const Result& result, Duration took) override;

    /// Makes the span `process TOPIC`, which is the active span while the handlers run.
    Result around_handlers(const Reader& reader, const Entry& entry, const std::function<Result()>& handle) override;

private:
    OpenTelemetryOptions options_;
};

}  // namespace outbox
