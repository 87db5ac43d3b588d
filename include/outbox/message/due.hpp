#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>
#include <outbox/util/text.hpp>

#include <algorithm>

namespace outbox {

/// When a message joins the log or expires: after a delay, or at an instant. Both go by the store's clock, and one
/// that is already past means at once.
class Due {
public:
    /// Throws `InvalidMessage` for more than 100 years.
    template <class Count, class Unit>
    Due(std::chrono::duration<Count, Unit> delay) : offset_{checked(delay, 100, "a delay must be at most 100 years")} {}

    /// Throws `InvalidMessage` past the year 2200.
    template <class Unit>
    Due(std::chrono::sys_time<Unit> instant)
        : offset_{checked(instant.time_since_epoch(), 230, "a due time must be before the year 2200")},
          absolute_{true} {}

    friend bool operator==(const Due&, const Due&) = default;

    [[nodiscard]] Timestamp from(Timestamp now) const { return (absolute_ ? Timestamp{} : now) + offset_; }

    /// As the stores take it: `+` and the delay, or `@` and the time since 1970, in microseconds.
    [[nodiscard]] std::string text() const { return util::cat(absolute_ ? "@" : "+", offset_.count()); }

private:
    /// Compared as floating point, as the conversion itself could overflow.
    template <class Given>
    static Duration checked(Given given, int most_years, const char* rule) {
        const bool in_range = std::chrono::duration<double, std::chrono::years::period>{given}.count() <= most_years;
        if (!in_range) throw InvalidMessage{rule};
        return std::chrono::ceil<Duration>(std::max(given, Given::zero()));
    }

    Duration offset_;
    bool absolute_ = false;
};

}  // namespace outbox
