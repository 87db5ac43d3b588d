#pragma once

// Messages that are not due yet.

#include <outbox/base/time.hpp>
#include <outbox/message/uuid.hpp>
#include <outbox/spi/ranges.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace outbox {

/// What one move of due messages into the log did.
struct Promotion {
    std::size_t moved = 0;
    /// When to try again unasked. Absent if the backend will announce whatever is scheduled next.
    std::optional<Duration> look_again{};
    /// The topics of the deadlines among those moved.
    std::vector<std::string> deadline_topics{};
};

/// Scheduled messages come as entries whose `enqueued_at` is the due time, and whose `position` is the order in
/// which they were scheduled.
struct ScheduledQuery {
    /// If set, just that one.
    std::optional<Uuid> id{};
    /// Otherwise those past this due time and order.
    Timestamp after_due{};
    Position after_position = 0;
};

}  // namespace outbox
