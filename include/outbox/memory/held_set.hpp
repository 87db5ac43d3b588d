#pragma once

#include <outbox/memory/log.hpp>
#include <outbox/spi/census.hpp>
#include <outbox/spi/checkpoint.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace outbox::detail {

/// One reader's held messages in a `MemoryBackend`. The reads are those of `HeldStore`.
class MemoryHeldSet {
public:
    /// Applies the holds and releases of a change, or throws `StoreError` and applies none.
    void apply(const Change& change, const MemoryLog& log, Timestamp now) {
        for (const auto& hold : change.hold) {
            if (log.find(hold.position)) continue;
            if (!held_.contains(hold.position) ||
                std::ranges::count(change.release, hold.position, &Release::position) > 0)
                throw StoreError{"a message that was to be held is no longer in the log"};
        }
        for (const auto& release : change.release) held_.erase(release.position);
        for (const auto& hold : change.hold) {
            auto& [row, lane, state] = held_[hold.position];
            if (!row) row = log.find(hold.position);
            lane = hold.next_lane();
            state.due_at = hold.due_in ? std::optional{now + *hold.due_in} : std::nullopt;
            state.attempts = hold.attempts;
            if (hold.reason.empty()) continue;
            if (state.reason.empty()) state.first_failed_at = now;
            state.reason = hold.reason;
            state.last_failed_at = now;
        }
    }

    /// False if the remedy does not apply.
    bool resolve(Position position, Remedy remedy, Timestamp now) {
        const auto found = held_.find(position);
        if (found == held_.end() || (found->second.state.due_at && remedy != Remedy::erase)) return false;
        found->second.state.due_at = now;
        found->second.state.attempts = 0;
        if (remedy != Remedy::replay) held_.erase(found);
        return true;
    }

    void count(ReaderId reader, std::vector<HeldCount>& into) const {
        std::map<std::string, HeldCount> topics;
        for (const auto& [lane, queue] : lanes()) {
            const auto& head = *queue.front()->row;
            const HeldCount none{.reader = reader, .topic = head.message.topic, .oldest = head.enqueued_at};
            auto& count = topics.try_emplace(none.topic, none).first->second;
            ++count.lanes;
            count.messages += std::ssize(queue);
            count.dead += std::ranges::count_if(queue, [](const Held* one) { return !one->state.due_at; });
            count.oldest = std::min(count.oldest, head.enqueued_at);
        }
        for (const auto& [topic, count] : topics) into.push_back(count);
    }

    [[nodiscard]] std::size_t count_lanes() const { return lanes().size(); }

    [[nodiscard]] std::size_t count_dead() const {
        std::size_t count = 0;
        for (const auto& [position, one] : held_) count += one.state.due_at ? 0U : 1U;
        return count;
    }

    [[nodiscard]] HeldSummary summarize(std::size_t lane_limit, Timestamp now) const {
        std::map<std::string, std::optional<Duration>> topics;
        std::vector<LaneId> ids;
        for (const auto& [lane, queue] : lanes()) {
            ids.push_back(lane);
            auto& due_in = topics[queue.front()->row->message.topic];
            if (const auto due_at = queue.front()->state.due_at)
                due_in = std::min(due_in.value_or(Duration::max()), *due_at - now);
        }
        HeldSummary summary;
        for (const auto& [topic, due_in] : topics) summary.topics.push_back({topic, due_in});
        if (ids.size() <= lane_limit) summary.lanes = std::move(ids);
        return summary;
    }

    [[nodiscard]] std::vector<LaneId> find_lanes(std::span<const LaneId> ids) const {
        std::vector<LaneId> found{ids.begin(), ids.end()};
        std::erase_if(found, [all = lanes()](LaneId lane) { return !all.contains(lane); });
        return found;
    }

    [[nodiscard]] HeldPage read_due(const DueQuery& query, const Budget& budget, Timestamp now) const {
        std::multimap<Timestamp, Queue> by_due_time;
        for (const auto& [lane, queue] : lanes()) {
            const auto due_at = queue.front()->state.due_at;
            const bool wanted =
                queue.front()->row->message.topic == query.topic && std::ranges::count(query.except, lane) == 0;
            if (wanted && due_at && *due_at <= now) by_due_time.emplace(*due_at, queue);
        }
        Queue chosen;
        for (const auto& [due_at, queue] : by_due_time) chosen.insert(chosen.end(), queue.begin(), queue.end());
        return page_of(chosen, budget, now);
    }

    [[nodiscard]] HeldPage read_dead(Position after, const Budget& budget, Timestamp now) const {
        Queue chosen;
        for (const auto& [position, one] : held_) {
            if (position > after && !one.state.due_at) chosen.push_back(&one);
        }
        return page_of(chosen, budget, now);
    }

    [[nodiscard]] HeldPage read_all(std::optional<Release> after, const Budget& budget, Timestamp now) const {
        Queue chosen;
        for (const auto& [lane, queue] : lanes()) {
            for (const auto* one : queue) {
                if (!after || std::pair{lane, one->row->position} > std::pair{after->lane, after->position})
                    chosen.push_back(one);
            }
        }
        return page_of(chosen, budget, now);
    }

private:
    struct Held {
        SharedRow row;
        LaneId lane = 0;
        HeldState state;
    };

    using Queue = std::vector<const Held*>;

    /// Each lane's messages, in order.
    [[nodiscard]] std::map<LaneId, Queue> lanes() const {
        std::map<LaneId, Queue> all;
        for (const auto& [position, one] : held_) all[one.lane].push_back(&one);
        return all;
    }

    static HeldPage page_of(const Queue& chosen, const Budget& budget, Timestamp now) {
        PageFiller<HeldPage> filler{budget};
        for (const auto* one : chosen) {
            const bool more = filler.add(one->row);
            filler.page.entries.back().lane = one->lane;
            filler.page.states.emplace_back(one->state).due = one->state.due_at && *one->state.due_at <= now;
            if (!more) break;
        }
        return std::move(filler.page);
    }

    std::map<Position, Held> held_;
};

}  // namespace outbox::detail
