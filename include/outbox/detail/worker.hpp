#pragma once

#include <outbox/clock.hpp>

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

namespace outbox::detail {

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
              ending_.set_value();
          }} {}

    void request_stop() { thread_.request_stop(); }

    /// True if the thread has ended by then.
    [[nodiscard]] bool wait_until(Cutoff deadline) const {
        return ended_.wait_until(deadline) == std::future_status::ready;
    }

private:
    std::promise<void> ending_;
    std::shared_future<void> ended_ = ending_.get_future();
    std::jthread thread_;
};

}  // namespace outbox::detail
