#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

namespace outbox::kafka {

/// Runs one blocking job at a time on a thread of its own. The destructor asks the job to stop, and waits for it.
class Task {
public:
    /// `wake` is called when a job has ended, and must outlive the task.
    explicit Task(const std::function<void()>& wake) : wake_{wake} {}

    void start(std::function<bool(const std::stop_token&)> job) {
        std::packaged_task<bool(const std::stop_token&)> task{std::move(job)};
        result_ = task.get_future();
        thread_ = std::jthread{[this, task = std::move(task)](const std::stop_token& stop) mutable {
            task(stop);
            wake_();
        }};
    }

    /// Stops the job, waits for it, and drops its result.
    void cancel() {
        thread_ = {};
        result_ = {};
    }

    /// Does not wait, so that several tasks can stop in parallel.
    void request_stop() { thread_.request_stop(); }

    /// True from `start` until the job's result is taken or dropped.
    [[nodiscard]] bool started() const { return result_.valid(); }

    /// Takes the job's result, or returns nothing while the job runs. Rethrows the job's exception.
    std::optional<bool> result() {
        if (result_.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return std::nullopt;
        return result_.get();
    }

private:
    const std::function<void()>& wake_;
    std::future<bool> result_;
    std::jthread thread_;
};

}  // namespace outbox::kafka
