#pragma once

#include <outbox/memory/rows.hpp>

#include <map>
#include <set>
#include <utility>

namespace outbox::detail {

/// The log of a `MemoryBackend`. Like a database, it gives out positions at enqueue and shows them at commit.
class MemoryLog {
public:
    [[nodiscard]] Position last_position() const { return last_position_; }

    /// Gives the row a position, which stays a gap until `end`.
    SharedRow begin(MemoryRow row) {
        row.position = ++last_position_;
        uncommitted_.insert(row.position);
        return std::make_shared<const MemoryRow>(std::move(row));
    }

    void end(const SharedRow& row, bool committed) {
        uncommitted_.erase(row->position);
        if (committed) rows_.emplace(row->position, row);
    }

    /// Null if there is none.
    [[nodiscard]] SharedRow find(Position position) const {
        const auto found = rows_.find(position);
        return found == rows_.end() ? nullptr : found->second;
    }

    [[nodiscard]] Page read(const Cursor& cursor, const Budget& budget) const {
        PageFiller<Page> filler{budget};
        Page& page = filler.page;
        for (const auto [first, last] : cursor.remaining()) {
            for (auto at = rows_.lower_bound(first); !page.truncated && at != rows_.end() && at->first <= last; ++at)
                filler.add(at->second);
        }
        page.empty = page.absent(cursor) - Ranges::of({uncommitted_.begin(), uncommitted_.end()});
        return std::move(page);
    }

    std::size_t erase(const Ranges& positions) {
        const auto before = rows_.size();
        for (const auto [first, last] : positions) rows_.erase(rows_.lower_bound(first), rows_.upper_bound(last));
        return before - rows_.size();
    }

    [[nodiscard]] std::uint64_t bytes() const {
        std::uint64_t total = 0;
        for (const auto& [position, row] : rows_) total += size_of(row->message);
        return total;
    }

private:
    Position last_position_ = 0;
    std::set<Position> uncommitted_;
    std::map<Position, SharedRow> rows_;
};

}  // namespace outbox::detail
