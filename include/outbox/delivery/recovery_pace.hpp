#pragma once

#include <outbox/service/backoff.hpp>

#include <algorithm>
#include <utility>

namespace outbox::spi {

/// Says when to try again after the store or the destination failed as a whole: in 50 ms at first, and at most in 1 s.
class RecoveryPace {
public:
    [[nodiscard]] TimePoint resume_at() const { return resume_at_; }

    void on_failure(TimePoint now) {
        constexpr Backoff pace{.first = std::chrono::milliseconds{50}, .cap = std::chrono::seconds{1}};
        failures_ = std::min(failures_ + 1, 10);
        resume_at_ = now + pace.delay(failures_, 0);
    }

    /// True if this ends a run of failures.
    bool on_success() { return std::exchange(failures_, 0) > 0; }

private:
    int failures_ = 0;
    TimePoint resume_at_{};
};

}  // namespace outbox::spi
