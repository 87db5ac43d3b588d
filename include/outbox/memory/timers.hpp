#pragma once

#include <outbox/memory/rows.hpp>
#include <outbox/spi/schedule.hpp>

#include <functional>
#include <set>

namespace outbox::detail {

/// The scheduled messages of a `MemoryBackend`, with what open transactions have done to them.
class MemoryTimers {
public:
    void add(MemoryRow row, Timestamp due_at, MemoryWriter writer) {
        const Key key{row.enqueued_at = due_at, row.position = ++turns_};
        timers_.emplace(key, Timer{std::make_shared<const MemoryRow>(std::move(row)), writer});
        touched_[writer].insert(key);
    }

    /// Moves those chosen to `due_at`, or cancels them. Returns how many.
    std::size_t change(const std::function<bool(const MemoryRow&)>& chosen, std::optional<Timestamp> due_at,
                       MemoryWriter writer) {
        std::vector<const MemoryRow*> changed;
        for (auto& [key, timer] : timers_) {
            if ((timer.adder != nullptr && timer.adder != writer) || timer.remover == writer || !chosen(*timer.row))
                continue;
            if (timer.remover != nullptr) throw StoreError{"the scheduled message is in use"};
            timer.remover = writer;
            touched_[writer].insert(key);
            changed.push_back(timer.row.get());
        }
        for (const auto* row : changed) {
            if (due_at) add(*row, *due_at, writer);
        }
        return changed.size();
    }

    /// True if the transaction had changed anything.
    bool end(MemoryWriter writer, bool committed) {
        const auto keys = touched_.extract(writer);
        if (!keys) return false;
        for (const auto& key : keys.mapped()) {
            auto& timer = timers_.at(key);
            const bool gone = (committed ? timer.remover : timer.adder) != nullptr;
            timer.adder = timer.remover = nullptr;
            if (gone) timers_.erase(key);
        }
        return true;
    }

    /// One that is being cancelled may yet stay, so it keeps back the later ones of its lane.
    std::vector<MemoryRow> take_due(Timestamp now, const Budget& budget) {
        std::size_t bytes = 0;
        std::vector<MemoryRow> due;
        std::set<LaneId> stuck;
        for (auto at = timers_.begin();
             at != timers_.end() && at->first.first <= now && due.size() < budget.messages && bytes < budget.bytes;) {
            const auto& [row, adder, remover] = at->second;
            const auto lane =
                row->message.key ? lane_of(row->message.topic, *row->message.key) : lane_of_its_own(row->position);
            if (adder == nullptr && remover != nullptr) stuck.insert(lane);
            if (adder != nullptr || stuck.contains(lane)) {
                ++at;
            } else {
                due.push_back(*row);
                bytes += size_of(row->message);
                at = timers_.erase(at);
            }
        }
        return due;
    }

    /// Until the first is due. Negative if it is overdue.
    [[nodiscard]] std::optional<Duration> next_in(Timestamp now) const {
        const auto first = page({}, {.messages = 1});
        return first.entries.empty() ? std::nullopt : std::optional{first.entries.front().enqueued_at - now};
    }

    [[nodiscard]] Page page(const ScheduledQuery& query, const Budget& budget) const {
        PageFiller<Page> filler{budget};
        for (auto at = timers_.upper_bound({query.after_due, query.after_position}); at != timers_.end(); ++at) {
            const Timer& timer = at->second;
            if (timer.adder == nullptr && (!query.id || timer.row->id == *query.id) && !filler.add(timer.row)) break;
        }
        return std::move(filler.page);
    }

private:
    /// The due time, and the order of scheduling.
    using Key = std::pair<Timestamp, Position>;

    struct Timer {
        SharedRow row;
        MemoryWriter adder = nullptr;
        MemoryWriter remover = nullptr;
    };

    std::map<Key, Timer> timers_;
    std::map<MemoryWriter, std::set<Key>> touched_;
    Position turns_ = 0;
};

}  // namespace outbox::detail
