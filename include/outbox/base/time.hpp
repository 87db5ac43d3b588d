#pragma once

#include <array>
#include <chrono>
#include <ctime>
#include <string>

namespace outbox {

using Duration = std::chrono::microseconds;

/// A reading of this process's `Clock`. It is never stored, nor compared with another machine's.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// Calendar time, by the store's clock.
using Timestamp = std::chrono::sys_time<Duration>;

/// A limit in real time, whichever `Clock` is in use.
using Cutoff = std::chrono::steady_clock::time_point;

inline constexpr TimePoint never = TimePoint::max();

/// RFC 3339 in UTC, such as 2027-01-01T12:00:00.000000Z.
inline std::string to_text(Timestamp time) {
    const auto whole = std::chrono::floor<std::chrono::seconds>(time);
    const std::time_t seconds = whole.time_since_epoch().count();
    std::tm parts{};
    gmtime_r(&seconds, &parts);
    std::array<char, 64> text{};
    const auto size = std::strftime(text.data(), text.size(), "%FT%T.", &parts);
    return std::string{text.data(), size} + std::to_string((time - whole).count() + 1'000'000).substr(1) + 'Z';
}

}  // namespace outbox
