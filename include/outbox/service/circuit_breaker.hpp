#pragma once

#include <outbox/base/time.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace outbox {

enum class BreakerState : std::uint8_t { closed, open, half_open };

constexpr std::string_view to_string(BreakerState state) {
    if (state == BreakerState::closed) return "closed";
    return state == BreakerState::open ? "open" : "half-open";
}

struct BreakerOptions {
    /// The failure rate is taken over this many of the latest results.
    std::size_t window = 100;
    /// The rate is not judged on fewer results than this.
    std::size_t minimum = 5;
    double failure_rate = 0.5;
    /// Opens if messages are in flight and none is answered for this long.
    Duration stall_timeout = std::chrono::seconds{15};
    Duration open_time = std::chrono::seconds{2};
    /// How many messages a relay may have in flight while half-open, and how many must succeed.
    std::size_t probes = 3;

    void validate() const {
        util::require(window >= 1 && window <= 100'000, "breaker.window", "must be from 1 to 100000");
        util::require(minimum >= 1 && minimum <= window, "breaker.minimum", "must be from 1 to breaker.window");
        util::require(failure_rate > 0 && failure_rate <= 1, "breaker.failure_rate", "must be above 0 and at most 1");
        util::require_duration(stall_timeout, "breaker.stall_timeout");
        util::require_duration(open_time, "breaker.open_time");
        util::require(probes >= 1, "breaker.probes", "must be at least 1");
    }
};

/// Keeps relays away from a destination that is down. Only outages count as failures: a message
/// that is refused shows that the destination is up. Thread-safe, and owns no clock.
class CircuitBreaker {
public:
    struct Transition {
        BreakerState from;
        BreakerState to;
    };

    explicit CircuitBreaker(const BreakerOptions& options = {}) : options_{options} { options_.validate(); }

    [[nodiscard]] const BreakerOptions& options() const { return options_; }

    [[nodiscard]] BreakerState state() const {
        const std::scoped_lock lock{mutex_};
        return state_;
    }

    /// Calls `listener` on each transition until the result is given to `unsubscribe`. It runs under
    /// the breaker's lock, which it may take again, so it must be quick.
    std::size_t subscribe(std::function<void(Transition)> listener) {
        const std::scoped_lock lock{mutex_};
        listeners_.push_back(std::move(listener));
        return listeners_.size() - 1;
    }

    void unsubscribe(std::size_t subscription) {
        const std::scoped_lock lock{mutex_};
        listeners_.at(subscription) = nullptr;
    }

    /// How many messages a relay may have in flight.
    std::size_t allowance(TimePoint now) {
        const std::scoped_lock lock{mutex_};
        if (state_ == BreakerState::open && !forced_ && now >= open_until_) enter(BreakerState::half_open);
        if (state_ == BreakerState::closed) return std::numeric_limits<std::size_t>::max();
        return state_ == BreakerState::open ? 0 : options_.probes;
    }

    /// When an open breaker lets probes through.
    [[nodiscard]] TimePoint open_until() const {
        const std::scoped_lock lock{mutex_};
        return forced_ ? never : open_until_;
    }

    void record(std::size_t successes, std::size_t failures, TimePoint now) {
        const std::scoped_lock lock{mutex_};
        if (state_ == BreakerState::half_open) {
            probes_passed_ += successes;
            if (failures > 0) {
                trip(now);
            } else if (probes_passed_ >= options_.probes) {
                enter(BreakerState::closed);
            }
        } else if (state_ == BreakerState::closed) {
            failed_.append(std::min(successes, options_.window), '0').append(std::min(failures, options_.window), '1');
            failed_.erase(0, failed_.size() - std::min(failed_.size(), options_.window));
            if (failures > 0 && failed_.size() >= options_.minimum &&
                static_cast<double>(std::ranges::count(failed_, '1')) >=
                    options_.failure_rate * static_cast<double>(failed_.size())) {
                trip(now);
            }
        }
    }

    /// There are no more messages to probe with, so the breaker closes if any probe has passed.
    void ran_dry() {
        const std::scoped_lock lock{mutex_};
        if (state_ == BreakerState::half_open && probes_passed_ > 0) enter(BreakerState::closed);
    }

    /// Opens whatever the rate, as after a stall.
    void trip(TimePoint now) {
        const std::scoped_lock lock{mutex_};
        open_until_ = now + options_.open_time;
        enter(BreakerState::open);
    }

    /// The destination is known to be back, so no probes are needed. Does not end `force_open`.
    void close() {
        const std::scoped_lock lock{mutex_};
        if (!forced_) enter(BreakerState::closed);
    }

    /// Stays open until `release`.
    void force_open() {
        const std::scoped_lock lock{mutex_};
        forced_ = true;
        enter(BreakerState::open);
    }

    /// Ends `force_open`, and lets probes through.
    void release() {
        const std::scoped_lock lock{mutex_};
        if (std::exchange(forced_, false)) enter(BreakerState::half_open);
    }

private:
    void enter(BreakerState next) {
        const Transition transition{std::exchange(state_, next), next};
        if (transition.from == next) return;
        failed_.clear();
        probes_passed_ = 0;
        for (const auto& listener : listeners_) {
            if (listener) listener(transition);
        }
    }

    BreakerOptions options_;
    mutable std::recursive_mutex mutex_;
    BreakerState state_ = BreakerState::closed;
    bool forced_ = false;
    TimePoint open_until_{};
    /// The latest results, oldest first: '1' for a failure and '0' for a success.
    std::string failed_;
    std::size_t probes_passed_ = 0;
    std::deque<std::function<void(Transition)>> listeners_;
};

}  // namespace outbox
