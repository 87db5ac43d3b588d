#pragma once

#include <outbox/engine/crash_guard.hpp>
#include <outbox/spi/throttle.hpp>

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

namespace outbox::detail {

/// Decides when a run's handlers may begin: never before the `CrashGuard`'s note is stored, and not during a hand-over.
class HandlerControl {
public:
    /// The references outlive it. `turn_taken` is shared by the outbox's relays, so that only one of them runs a
    /// message alone. `checkpoint` stores the progress with the guard's note.
    HandlerControl(Throttle& throttle, CrashGuard& guard, std::atomic<bool>& turn_taken,
                   std::function<void()> checkpoint)
        : throttle_{throttle}, guard_{guard}, turn_taken_{turn_taken}, checkpoint_{std::move(checkpoint)} {
        throttle_.allow(0);
    }

    HandlerControl(const HandlerControl&) = delete;
    HandlerControl& operator=(const HandlerControl&) = delete;

    ~HandlerControl() {
        if (has_turn_) turn_taken_ = false;
    }

    struct Work {
        /// When the oldest page in flight was submitted, or `never`.
        TimePoint oldest_page = never;
        /// Every message that is due has been answered.
        bool drained = false;
    };

    /// Call it after every poll and submit.
    void step(const Work& work, TimePoint now) {
        if (unlimited_ || quiet_until_ != never) return;
        // A handler may run for long before it ends the process, so all that began in small steps must have ended.
        if (guard_.care() == Care::small_steps && guard_.served()) served_at_ = std::min(served_at_, now);
        if (guard_.care() != Care::none && (work.drained || work.oldest_page > served_at_)) {
            guard_.relax();
            served_at_ = never;
            checkpoint_();
        }
        // A handler that hangs must not hold every other lane. The note goes on naming its message.
        const bool outlasted = guard_.alone() != 0 && now >= stepped_alone_at_ + longest_alone;
        if (guard_.care() == Care::alone && !outlasted) run_one_alone(now);
        if (guard_.care() != Care::alone || outlasted) yield_turn();
        if (guard_.care() == Care::small_steps || outlasted) take_small_step(now);
        if (guard_.care() == Care::none && work.oldest_page != never) {
            guard_.begin();
            checkpoint_();
            throttle_.allow(Throttle::unlimited);
            unlimited_ = true;
        }
    }

    /// Lets no handler begin, and is true once none is running. If that takes long, the other lanes go on, and the
    /// wait starts again, for twice as long, when the slow handlers have ended. So a hand-over interrupts no handler.
    bool quieten(TimePoint now) {
        if (quiet_until_ == never) {
            if (throttle_.state().ended_in_a_row < begun_when_called_off_) return false;
            quiet_until_ = now + patience_;
            throttle_.allow(0);
            unlimited_ = false;
        }
        const auto state = throttle_.state();
        if (state.running > 0 && now >= quiet_until_) {
            begun_when_called_off_ = state.begun;
            patience_ *= 2;
            go_on();
        }
        return state.running == 0;
    }

    /// Undoes `quieten`.
    void go_on() { quiet_until_ = never; }

private:
    using Care = CrashGuard::Care;

    void run_one_alone(TimePoint now) {
        const auto state = throttle_.state();
        if (state.allowed > 0 || state.running > 0 || state.has_results) return;
        if (state.next == nullptr) return yield_turn();
        has_turn_ = has_turn_ || !turn_taken_.exchange(true);
        if (!has_turn_) return;
        guard_.begin_alone(state.next->position);
        checkpoint_();
        throttle_.allow(1);
        stepped_alone_at_ = now;
    }

    /// A message that has ended must leave the stored note first, or another relay's crash would count against it.
    void yield_turn() {
        if (!has_turn_) return;
        checkpoint_();
        turn_taken_ = has_turn_ = false;
    }

    /// After a crash the messages of a step run alone, so the slower the handlers, the smaller the step.
    void take_small_step(TimePoint now) {
        const auto state = throttle_.state();
        if (state.allowed > 0 || state.next == nullptr) return;
        const bool quick = now < stepped_at_ + std::chrono::milliseconds{50};
        step_size_ = std::clamp<std::size_t>(quick ? step_size_ * 2 : step_size_ / 2, 8, 256);
        guard_.begin_step(step_size_, state.running);
        checkpoint_();
        throttle_.allow(step_size_);
        stepped_at_ = now;
    }

    static constexpr Duration longest_alone = std::chrono::seconds{10};

    Throttle& throttle_;
    CrashGuard& guard_;
    std::atomic<bool>& turn_taken_;
    std::function<void()> checkpoint_;
    bool unlimited_ = false;
    bool has_turn_ = false;
    std::size_t step_size_ = 0;
    TimePoint stepped_at_{};
    TimePoint stepped_alone_at_{};
    TimePoint served_at_ = never;
    TimePoint quiet_until_ = never;
    Duration patience_ = std::chrono::seconds{10};
    std::uint64_t begun_when_called_off_ = 0;
};

}  // namespace outbox::detail
