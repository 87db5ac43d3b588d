#pragma once

#include <outbox/base/clock.hpp>

#include <atomic>
#include <mutex>
#include <set>

namespace outbox::testing {

/// Time that passes only when told to. Thread-safe.
class ManualClock final : public Clock {
public:
    [[nodiscard]] TimePoint now() const override { return now_; }

    void advance(Duration by) {
        const std::scoped_lock lock{mutex_};
        now_ = now_.load() + by;
        for (auto* sleeper : sleepers_) sleeper->raise();
    }

    void sleep(Signal& signal, TimePoint until) override {
        std::unique_lock lock{mutex_};
        if (now() >= until) return;
        sleepers_.insert(&signal);
        lock.unlock();
        signal.wait();
        lock.lock();
        sleepers_.erase(&signal);
    }

private:
    std::atomic<TimePoint> now_{TimePoint{std::chrono::hours{1}}};
    std::mutex mutex_;
    std::set<Signal*> sleepers_;
};

}  // namespace outbox::testing
