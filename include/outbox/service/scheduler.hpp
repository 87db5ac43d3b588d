#pragma once

#include <outbox/base/error.hpp>
#include <outbox/service/component.hpp>
#include <outbox/service/tick.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <ranges>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace outbox {

struct StopResult {
    /// The components that had not stopped by the deadline. The destructor waits for them.
    std::vector<std::string> stuck{};

    [[nodiscard]] bool clean() const { return stuck.empty(); }
};

/// Starts components in phase order and stops them in reverse. Thread-safe. Do not destroy it from
/// one of its own ticks or callbacks.
class Scheduler {
public:
    /// The three references outlive the scheduler.
    Scheduler(Clock& clock, Logger& logger, Observer& observer, Duration stop_timeout)
        : clock_{clock}, logger_{logger}, observer_{observer}, stop_timeout_{stop_timeout} {}

    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;

    ~Scheduler() {
        stoppers_.clear();
        stop();
        while (!members_.empty()) members_.pop_back();
    }

    /// Before `start`. Components of one phase start in the order added.
    void add(std::string name, int phase, std::shared_ptr<Component> component) {
        util::require(component != nullptr, "component " + name, "must not be null");
        before_start("add " + name, [&] {
            const auto place = std::ranges::upper_bound(members_, phase, {}, &Member::phase);
            members_.insert(place, {std::move(name), phase, std::move(component)});
        });
    }

    /// Before `start`. The result lives as long as the scheduler.
    Tick& add_tick(TickOptions options) {
        const int phase = options.phase;
        const auto tick = std::make_shared<Tick>(std::move(options), clock_, logger_, observer_);
        add("tick " + tick->name(), phase, tick);
        const std::scoped_lock lock{lists_};
        ticks_.push_back(tick.get());
        return *tick;
    }

    /// Runs `change` while no start can begin. Throws `LifecycleError` if one has.
    void before_start(const std::string& what, const std::function<void()>& change) {
        const std::scoped_lock lock{lifecycle_};
        if (state_ != State::idle) throw LifecycleError{"cannot " + what + " after start() or stop()"};
        change();
    }

    [[nodiscard]] std::vector<const Tick*> ticks() const {
        const std::scoped_lock lock{lists_};
        return ticks_;
    }

    /// Does nothing if running. If a component fails, stops those started and rethrows; `start` may then be retried.
    void start() {
        const std::scoped_lock lock{lifecycle_};
        if (stopping_.stop_requested()) {
            throw LifecycleError{"start() after stop(): what has stopped cannot restart, so construct a new one"};
        }
        if (state_ == State::running) return;
        try {
            for (auto& member : members_) {
                member.component->start(stopping_.get_token());
                member.running = true;
            }
        } catch (...) {
            stop_members(std::chrono::steady_clock::now() + stop_timeout_);
            throw;
        }
        state_ = State::running;
        logger_.info("started");
    }

    [[nodiscard]] bool is_running() const { return state_ == State::running && !stopping_.stop_requested(); }

    /// Returns by `deadline`. Also cancels a `start` that is under way.
    StopResult stop(Cutoff deadline) {
        stopping_.request_stop();
        const std::unique_lock lock{lifecycle_, deadline};
        if (!lock) return {{"another call of start() or stop()"}};
        const bool was_running = state_.exchange(State::stopped) == State::running;
        auto result = stop_members(deadline);
        if (!result.clean()) {
            logger_.error("stop", "still running at the deadline: " + util::join(result.stuck));
        } else if (was_running) {
            logger_.info("stopped");
        }
        return result;
    }

    StopResult stop(Duration timeout) {
        return stop(std::chrono::steady_clock::now() + std::min<Duration>(timeout, std::chrono::years{100}));
    }

    StopResult stop() { return stop(stop_timeout_); }

    /// Returns at once. `done` always runs, on another thread, even if nothing was running.
    void stop(std::function<void(const StopResult&)> done) {
        stopping_.request_stop();
        const std::scoped_lock lock{lists_};
        stoppers_.emplace_back([this, done = std::move(done)] {
            try {
                done(stop());
            } catch (...) {
                logger_.error("stop callback", util::current_error());
            }
        });
    }

private:
    enum class State : std::uint8_t { idle, running, stopped };

    struct Member {
        std::string name;
        int phase;
        std::shared_ptr<Component> component;
        bool running = false;
    };

    /// Each component gets most of the time that is left, so that a stuck one leaves some for the rest.
    StopResult stop_members(Cutoff deadline) {
        for (auto& member : members_ | std::views::reverse) {
            const auto now = std::chrono::steady_clock::now();
            stop_member(member, now + (std::max(deadline, now) - now) / 4 * 3);
        }
        StopResult result;
        for (auto& member : members_ | std::views::reverse) {
            stop_member(member, deadline);
            if (member.running) result.stuck.push_back(member.name);
        }
        return result;
    }

    void stop_member(Member& member, Cutoff deadline) {
        try {
            if (member.running) member.running = !member.component->stop(deadline);
        } catch (...) {
            logger_.error("stopping " + member.name, util::current_error());
        }
    }

    Clock& clock_;
    Logger& logger_;
    Observer& observer_;
    Duration stop_timeout_;
    std::stop_source stopping_;
    std::atomic<State> state_ = State::idle;
    /// Held for the whole of a start or a stop.
    std::timed_mutex lifecycle_;
    std::vector<Member> members_;
    mutable std::mutex lists_;
    std::vector<const Tick*> ticks_;
    std::vector<std::jthread> stoppers_;
};

}  // namespace outbox
