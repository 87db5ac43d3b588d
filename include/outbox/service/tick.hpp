#pragma once

#include <outbox/service/component.hpp>
#include <outbox/service/observer.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/current_error.hpp>
#include <outbox/util/guarded.hpp>
#include <outbox/util/require.hpp>
#include <outbox/util/worker.hpp>

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace outbox {

struct TickOptions {
    std::string name{};
    /// From the end of one run to the start of the next. The first run comes one interval after the start.
    Duration interval{};
    /// May return a shorter wait for its next run. If it throws, that is logged and it runs again as usual.
    std::function<std::optional<Duration>(const std::stop_token&)> run{};
    int phase = phase::user;
};

/// A recurring job on a thread of its own, so that a slow one delays no other. Made by `Scheduler::add_tick`.
class Tick final : public Component {
public:
    Tick(TickOptions options, Clock& clock, Logger& logger, Observer& observer)
        : options_{std::move(options)}, clock_{clock}, logger_{logger}, observer_{observer} {
        util::require(!options_.name.empty(), "tick name", "must not be empty");
        util::require_duration(options_.interval, "tick " + options_.name + ": interval");
        util::require(options_.run != nullptr, "tick " + options_.name + ": run", "must be set");
    }

    [[nodiscard]] const std::string& name() const { return options_.name; }

    /// Why the last run failed, or empty.
    [[nodiscard]] std::string error() const { return error_.get(); }

    /// Runs it as soon as possible. Thread-safe.
    void wake() {
        woken_ = true;
        signal_.raise();
    }

    void start(const std::stop_token& /*cancelled*/) override {
        worker_.reset();
        due_at_ = clock_.now() + options_.interval;
        worker_ = std::make_unique<util::Worker>(clock_, signal_, [this](const auto& stop) { return step(stop); });
    }

    bool stop(Cutoff deadline) override {
        worker_->request_stop();
        return worker_->wait_until(deadline);
    }

    /// Runs it if it is due, and says when it is due next. Its own thread calls this.
    TimePoint step(const std::stop_token& stop) {
        if (!woken_.exchange(false) && clock_.now() < due_at_) return due_at_;
        auto wait = options_.interval;
        try {
            logger_.debug("tick " + name());
            wait = std::clamp(options_.run(stop).value_or(wait), Duration::zero(), wait);
            error_.set({});
        } catch (...) {
            if (stop.stop_requested()) return never;
            const auto error = util::current_error();
            error_.set(error);
            logger_.error("tick " + name(), error);
            observer_.on_tick_failed(name(), error);
        }
        return due_at_ = clock_.now() + wait;
    }

private:
    TickOptions options_;
    Clock& clock_;
    Logger& logger_;
    Observer& observer_;
    Signal signal_;
    std::atomic<bool> woken_ = false;
    util::Guarded<std::string> error_;
    TimePoint due_at_{};
    std::unique_ptr<util::Worker> worker_;
};

}  // namespace outbox
