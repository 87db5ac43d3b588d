#pragma once

#include <outbox/spi/history.hpp>

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <vector>

namespace outbox::detail {

/// The history of a `MemoryBackend`. The calls are those of `HistoryStore`.
class MemoryHistory {
public:
    /// Times rise even if the clock stands still.
    void add(HistoryRecord record, Timestamp now) {
        record.at = records_.empty() ? now : std::max(now, records_.back().at + Duration{1});
        records_.push_back(std::move(record));
    }

    [[nodiscard]] std::vector<HistoryRecord> read(const HistoryQuery& query) const {
        std::vector<HistoryRecord> found;
        for (const auto& record : std::views::reverse(records_)) {
            const bool wanted = query.id
                                    ? record.id == *query.id
                                    : part_of(record) == query.part && (!query.before || record.at < query.before->at);
            if (wanted && found.size() < query.limit) found.push_back(record);
        }
        return found;
    }

    std::size_t expire(HistoryPart part, Timestamp before, std::size_t limit) {
        std::size_t count = 0;
        return std::erase_if(records_, [&](const HistoryRecord& record) {
            return part_of(record) == part && record.at < before && count++ < limit;
        });
    }

private:
    std::vector<HistoryRecord> records_;
};

}  // namespace outbox::detail
