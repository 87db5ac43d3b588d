#pragma once

#include <outbox/base/time.hpp>

#include <atomic>

namespace outbox::util {

/// Lets other threads see how long one thread has been inside a step.
class Stopwatch {
public:
    class Lap {
    public:
        Lap(Stopwatch& watch, TimePoint now) : watch_{watch} { watch_.started_at_ = now; }
        Lap(const Lap&) = delete;
        Lap& operator=(const Lap&) = delete;
        ~Lap() { watch_.started_at_ = never; }

    private:
        Stopwatch& watch_;
    };

    [[nodiscard]] Duration elapsed(TimePoint now) const { return now - std::min(started_at_.load(), now); }

private:
    std::atomic<TimePoint> started_at_ = never;
};

}  // namespace outbox::util
