#pragma once

#include <outbox/base/clock.hpp>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

namespace outbox::util {

/// A thread that calls `step` at the time it last returned, or when `signal` is raised. It ends when
/// `step` returns nothing or a stop is requested. The destructor requests one, and joins.
class Worker {
public:
    /// Must not throw.
    using Step = std::function<std::optional<TimePoint>(const std::stop_token&)>;

    Worker(Clock& clock, Signal& signal, Step step)
        : thread_{[this, &clock, &signal, step = std::move(step)](const std::stop_token& stop) {
              const std::stop_callback wake{stop, [&] { signal.raise(); }};
              while (!stop.stop_requested()) {
                  const auto next = step(stop);
                  if (!next) break;
                  if (*next > clock.now()) clock.sleep(signal, *next);
              }
              const std::scoped_lock lock{mutex_};
              ended_ = true;
              ending_.notify_all();
          }} {}

    void request_stop() { thread_.request_stop(); }

    /// True if the thread has ended by then.
    [[nodiscard]] bool wait_until(Cutoff deadline) const {
        std::unique_lock lock{mutex_};
        return ending_.wait_until(lock, deadline, [this] { return ended_; });
    }

private:
    mutable std::mutex mutex_;
    mutable std::condition_variable ending_;
    bool ended_ = false;
    std::jthread thread_;
};

}  // namespace outbox::util
