#pragma once

#include <outbox/delivery/parking.hpp>
#include <outbox/spi/checkpoint.hpp>
#include <outbox/spi/held.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace outbox::detail {

/// What a relay knows of its held set, and the changes to it that it has yet to commit. Does no I/O.
///
/// Only the relay adds to the held set, so the view can be too large but never too small. That is
/// safe: a message that is held needlessly heads its lane, and is due at once.
class HeldView {
public:
    /// With more held lanes than this, the store is asked about each page.
    static constexpr std::size_t lane_limit = 1024;

    [[nodiscard]] bool empty() const { return topics_.empty(); }

    /// Takes in what the store holds. Holds that are not committed yet stay in view.
    void refresh(const HeldSummary& summary, TimePoint now) {
        for (auto& [name, topic] : topics_) {
            topic.stored = topic.all_due_in_flight = false;
            topic.due_at = never;
        }
        for (const auto& [name, due_in] : summary.topics) {
            auto& topic = topics_[name];
            topic.stored = true;
            if (due_in) topic.due_at = now + *due_in;
        }
        std::erase_if(topics_, [](const auto& item) {
            return !item.second.stored && item.second.in_flight == 0 && item.second.pending.empty();
        });
        all_lanes_.reset();
        if (summary.lanes) all_lanes_.emplace(summary.lanes->begin(), summary.lanes->end());
    }

    /// The lanes of `entries` that only the store can answer for.
    [[nodiscard]] std::vector<LaneId> unknown_lanes(std::span<const Entry> entries) const {
        std::vector<LaneId> lanes;
        if (all_lanes_) return lanes;
        for (const auto& entry : entries) {
            if (entry.key && topics_.contains(entry.topic)) lanes.push_back(entry.lane);
        }
        std::ranges::sort(lanes);
        lanes.erase(std::ranges::unique(lanes).begin(), lanes.end());
        return lanes;
    }

    /// Whether an entry of the log must queue in the held set. `answered` are the sorted held ones of `unknown_lanes`.
    [[nodiscard]] bool blocks(const Entry& entry, std::span<const LaneId> answered) const {
        const auto found = topics_.find(entry.topic);
        if (found == topics_.end()) return false;
        if (found->second.pending.contains(entry.lane)) return true;
        if (found->second.flowing.contains(entry.lane)) return false;
        return all_lanes_ ? all_lanes_->contains(entry.lane) : std::ranges::binary_search(answered, entry.lane);
    }

    /// Whether the held set may have messages of the entry's lane, judged without asking the store.
    [[nodiscard]] bool may_hold_lane_of(const Entry& entry) const {
        return topics_.contains(entry.topic) && (!all_lanes_ || all_lanes_->contains(entry.lane));
    }

    /// Whether a later message of the entry's lane is among the uncommitted holds.
    [[nodiscard]] bool pends_behind(const Entry& entry) const {
        const auto topic = topics_.find(entry.topic);
        if (topic == topics_.end()) return false;
        const auto lane = topic->second.pending.find(entry.lane);
        return lane != topic->second.pending.end() && lane->second > entry.position;
    }

    void hold(std::string_view topic_name, Hold hold) {
        auto& topic = find_or_add(topic_name);
        auto& last = topic.pending[hold.next_lane()];
        last = std::max(last, hold.position);
        topic.flowing.erase(hold.lane);
        holds_.push_back(std::move(hold));
    }

    void release(Release delivered) { releases_.push_back(delivered); }

    /// Held entries went to the session. A lane that went whole is *flowing*: its log entries may
    /// follow directly, which lets a busy lane leave the held set.
    void sent(std::string_view topic_name, std::size_t count, std::unordered_set<LaneId> flowing) {
        auto& topic = find_or_add(topic_name);
        topic.in_flight += count;
        topic.flowing = std::move(flowing);
    }

    void answered(std::string_view topic_name) { --find_or_add(topic_name).in_flight; }

    /// Leaves the topic alone until the next `refresh`.
    void nothing_due(std::string_view topic_name) { find_or_add(topic_name).due_at = never; }

    /// Every lane of the topic that is due has messages in flight. Until the next `refresh` or `batch_ended`, the topic
    /// gets no further batch beside those.
    void all_due_in_flight(std::string_view topic_name) { find_or_add(topic_name).all_due_in_flight = true; }

    void batch_ended() {
        for (auto& [name, topic] : topics_) topic.all_due_in_flight = false;
    }

    /// The topic to send from next, and when. A topic with over `beside` messages in flight waits for their answers.
    [[nodiscard]] std::pair<std::string_view, TimePoint> next_due(const spi::Parking& parking,
                                                                  std::size_t beside = 0) const {
        std::pair<std::string_view, TimePoint> next{{}, never};
        for (const auto& [name, topic] : topics_) {
            const auto at = std::max(topic.due_at, parking.probe_at(name));
            const bool may_overlap = !topic.all_due_in_flight && !parking.parked(name);
            if (topic.in_flight <= (may_overlap ? beside : 0) && at < next.second) next = {name, at};
        }
        return next;
    }

    /// False if no message of the topic will be sent unless an operator acts.
    [[nodiscard]] bool has_work(std::string_view topic_name) const {
        const auto found = topics_.find(topic_name);
        return found != topics_.end() &&
               (found->second.due_at != never || found->second.in_flight > 0 || !found->second.pending.empty());
    }

    [[nodiscard]] std::size_t uncommitted() const { return holds_.size() + releases_.size(); }

    /// Moves the uncommitted changes into `change`. The view is out of date until the next `refresh`.
    void take(Change& change) {
        change.hold = std::exchange(holds_, {});
        change.release = std::exchange(releases_, {});
        for (auto& [name, topic] : topics_) {
            topic.pending.clear();
            if (topic.in_flight == 0) topic.flowing.clear();
        }
    }

private:
    struct Topic {
        bool stored = false;
        TimePoint due_at = never;
        std::size_t in_flight = 0;
        bool all_due_in_flight = false;
        /// Lanes with uncommitted holds, and the last position of each.
        std::unordered_map<LaneId, Position> pending;
        std::unordered_set<LaneId> flowing;
    };

    Topic& find_or_add(std::string_view name) {
        const auto found = topics_.find(name);
        return found != topics_.end() ? found->second : topics_[std::string{name}];
    }

    std::map<std::string, Topic, std::less<>> topics_;
    std::optional<std::unordered_set<LaneId>> all_lanes_;
    std::vector<Hold> holds_;
    std::vector<Release> releases_;
};

}  // namespace outbox::detail
