#pragma once

#include <outbox/base/time.hpp>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace outbox {

/// Wakes one sleeping thread. If raised while nobody sleeps, it ends the next sleep at once.
class Signal {
public:
    void raise() {
        const std::scoped_lock lock{mutex_};
        raised_ = true;
        changed_.notify_one();
    }

    /// Lowers it without waiting. True if it was raised.
    bool take() {
        const std::scoped_lock lock{mutex_};
        return std::exchange(raised_, false);
    }

    void wait() {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [this] { return std::exchange(raised_, false); });
    }

    void wait_until(Cutoff deadline) {
        std::unique_lock lock{mutex_};
        changed_.wait_until(lock, deadline, [this] { return std::exchange(raised_, false); });
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool raised_ = false;
};

/// This process's monotonic time. Tests pass a `testing::ManualClock` in its place.
class Clock {
public:
    Clock() = default;
    Clock(const Clock&) = delete;
    Clock& operator=(const Clock&) = delete;
    virtual ~Clock() = default;

    [[nodiscard]] virtual TimePoint now() const {
        return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
    }

    /// Returns at `until` or when `signal` is raised, and possibly sooner.
    virtual void sleep(Signal& signal, TimePoint until) {
        if (until == never) {
            signal.wait();
        } else {
            signal.wait_until(until);
        }
    }
};

}  // namespace outbox
