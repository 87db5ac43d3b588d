#pragma once

#include <outbox/spi/entry.hpp>
#include <utility>

#include <functional>
#include <stop_token>

namespace outbox {

/// A message as a handler gets it. Its views are good until the handler returns; `message()` makes a copy.
struct Event : Entry {
    /// Requested when the result is no longer wanted, so that a long handler can give up.
    const std::stop_token& stop;

    /// The value of the first header of that name.
    [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const {
        std::optional<std::string_view> found;
        bool seen = false;
        for_each_header(headers, [&](std::string_view each, std::optional<std::string_view> value) {
            if (each == name && !std::exchange(seen, true)) found = value;
        });
        return found;
    }

    /// The header `type`, else a CloudEvent's type, else empty.
    [[nodiscard]] std::string_view type() const {
        const auto own = header("type");
        return own ? *own : header("ce_type").value_or("");
    }
};

/// Returning acknowledges the event. Throwing costs an attempt, unless it is one of the three below.
/// What is thrown is stored and logged as the reason.
using Handler = std::function<void(const Event&)>;

namespace spi {

/// What an inbox's `wrap` returns as a `Handler`, so that a replay can ask what the inbox still remembers.
struct InboxHandler {
    Handler handle;
    /// The inbox may have forgotten the events that are from this time or before. Throws `StoreError`.
    std::function<std::optional<Timestamp>()> read_horizon;

    void operator()(const Event& event) const { handle(event); }
};

}  // namespace spi

/// The event can never succeed: it is dead at once.
class Reject : public Error {
public:
    using Error::Error;
};

/// Asks for the event again after a delay, at no cost in attempts. Its key waits meanwhile.
class Later : public Error {
public:
    explicit Later(Duration wait) : Error{"the handler asked for later"}, delay{wait} {}

    Duration delay;
};

/// Something that every event needs is down. It costs no attempt, and feeds the breaker.
class Unavailable : public Error {
public:
    using Error::Error;
};

}  // namespace outbox
