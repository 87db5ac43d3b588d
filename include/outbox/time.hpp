#pragma once

#include <chrono>

namespace outbox {

using Duration = std::chrono::microseconds;

/// A reading of this process's `Clock`. It is never stored, nor compared with another machine's.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// Calendar time, by the store's clock.
using Timestamp = std::chrono::sys_time<Duration>;

/// A limit in real time, whichever `Clock` is in use.
using Deadline = std::chrono::steady_clock::time_point;

inline constexpr TimePoint never = TimePoint::max();

}  // namespace outbox
