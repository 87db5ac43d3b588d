#pragma once

#include <outbox/base/time.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

namespace outbox {

/// Exponential back-off.
struct Backoff {
    Duration first = std::chrono::seconds{1};
    double factor = 2;
    Duration cap = std::chrono::minutes{5};
    /// Each delay is shortened by a random share up to this, so it never passes the cap.
    double jitter = 0.2;

    /// The wait after the given failure, counted from 1. `random` is any uniform 64-bit number.
    [[nodiscard]] Duration delay(int failures, std::uint64_t random) const {
        const double grown = static_cast<double>(first.count()) * std::pow(factor, std::max(failures, 1) - 1);
        const double share = 1 - (jitter * std::ldexp(static_cast<double>(random), -64));
        return Duration{std::llround(std::min(grown, static_cast<double>(cap.count())) * share)};
    }

    void validate(const std::string& field) const {
        util::require_duration(first, field + ".first");
        util::require_duration(cap, field + ".cap");
        util::require(cap >= first, field + ".cap", "must not be below " + field + ".first");
        util::require(factor >= 1, field + ".factor", "must be at least 1");
        util::require(jitter >= 0 && jitter <= 1, field + ".jitter", "must be from 0 to 1");
    }
};

}  // namespace outbox
