#pragma once

// What a read of the log takes and returns.

#include <outbox/base/time.hpp>
#include <outbox/spi/cursor.hpp>
#include <outbox/spi/entry.hpp>
#include <outbox/spi/lease.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace outbox {

/// Limits a page. It ends at `messages` entries, or with the entry that reaches `bytes`. Both must be at least 1.
/// See `spi::cut_to_budget`.
struct Budget {
    std::size_t messages = 1000;
    std::size_t bytes = std::size_t{4} << 20U;
    /// If false, payloads and headers are left out, and `bytes` counts keys alone. A store that must load the bodies
    /// anyway may then end the page early, to bound its work.
    bool bodies = true;
};

/// Entries of the log, or scheduled messages.
struct Page {
    /// In position order.
    std::vector<Entry> entries{};
    /// Keeps what the entries view alive.
    std::shared_ptr<const void> memory{};
    /// Positions proven to stay empty. None is past both the cursor's mark and the last entry.
    Ranges empty{};
    /// The budget ended the page, so there may be more.
    bool truncated = false;
    Timeline timeline = 0;
    Timestamp read_at{};
    /// When to read again unasked. Absent if the backend will announce the next commit.
    std::optional<Duration> look_again{};

    /// What a cursor passes by reading this page.
    [[nodiscard]] Ranges covered() const {
        Ranges found;
        for (const auto& entry : entries) found.append({entry.position, entry.position});
        return found | empty;
    }

    /// Where the read for `cursor` looked and found nothing, short of the end of the log. For backends to fill `empty`.
    [[nodiscard]] Ranges absent(const Cursor& cursor) const {
        const Position last = entries.empty() ? 0 : entries.back().position;
        return cursor.remaining().up_to(truncated ? last : std::max(last, cursor.high_water)) - covered();
    }
};

}  // namespace outbox
