#pragma once

// The data behind `MemoryBackend`.

#include <outbox/spi/checkpoint.hpp>
#include <outbox/spi/held.hpp>
#include <outbox/spi/page.hpp>
#include <outbox/spi/reader.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace outbox::detail {

struct MemoryRow {
    Position position = 0;
    Uuid id;
    Timestamp enqueued_at;
    Message message;
    std::string headers;
};

struct MemoryHeld {
    std::shared_ptr<const MemoryRow> row;
    LaneId lane = 0;
    /// Absent if dead.
    std::optional<Timestamp> due_at;
    HeldState state;
};

struct MemoryReader {
    Reader reader;
    Checkpoint checkpoint;
    std::string owner{};
    Timestamp expires_at{};
    std::int64_t epoch = 0;
    std::int64_t serial = 0;
    std::map<std::string, Timestamp> candidates{};
    std::map<Position, MemoryHeld> held{};
    bool paused = false;
    std::string trouble{};

    void release() {
        ++epoch;
        owner.clear();
        expires_at = {};
    }

    /// Each lane's messages, head first.
    [[nodiscard]] std::map<LaneId, std::vector<const MemoryHeld*>> lanes() const {
        std::map<LaneId, std::vector<const MemoryHeld*>> all;
        for (const auto& [position, one] : held) all[one.lane].push_back(&one);
        return all;
    }
};

/// Fills a `Page` or a `HeldPage` up to a budget.
template <class Result>
class PageFiller {
public:
    explicit PageFiller(const Budget& budget) : budget_{budget} { page.memory = rows_; }

    /// False once the page is full.
    bool add(const std::shared_ptr<const MemoryRow>& row) {
        rows_->push_back(row);
        Entry entry{row->position, row->id, row->enqueued_at, row->message.topic, row->message.key};
        if (budget_.bodies) {
            entry.payload = row->message.payload;
            entry.headers = row->headers;
        }
        page.entries.push_back(entry);
        bytes_ += entry.size();
        page.truncated = page.entries.size() >= budget_.messages || bytes_ >= budget_.bytes;
        return !page.truncated;
    }

    bool add(const MemoryHeld& held, Timestamp now) {
        const bool more = add(held.row);
        page.entries.back().lane = held.lane;
        page.states.push_back(held.state);
        page.states.back().due = held.due_at && *held.due_at <= now;
        page.states.back().due_at = held.due_at;
        return more;
    }

    Result page;

private:
    using Rows = std::vector<std::shared_ptr<const MemoryRow>>;

    Budget budget_;
    std::size_t bytes_ = 0;
    std::shared_ptr<Rows> rows_ = std::make_shared<Rows>();
};

}  // namespace outbox::detail
