#pragma once

#include <outbox/base/time.hpp>

#include <concepts>
#include <optional>

namespace outbox {

/// How long a consumer keeps acknowledged entries: a duration, or `std::nullopt` for ever. It is an optional that
/// knows whether it was set explicitly.
class StreamRetention : public std::optional<Duration> {
public:
    StreamRetention() = default;

    template <std::convertible_to<std::optional<Duration>> Value>
    StreamRetention(const Value& value) : std::optional<Duration>(value) {}

    static StreamRetention by_default() {
        StreamRetention retention{default_length};
        retention.defaulted_ = true;
        return retention;
    }

    [[nodiscard]] bool is_explicit() const { return !defaulted_ || value_or(Duration{}) != default_length; }

private:
    static constexpr Duration default_length = std::chrono::hours{24};

    bool defaulted_ = false;
};

}  // namespace outbox
