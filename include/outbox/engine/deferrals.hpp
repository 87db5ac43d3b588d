#pragma once

#include <outbox/delivery/parking.hpp>
#include <outbox/spi/entry.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace outbox::detail {

/// The messages that wait in the log, because the store has no room to copy them to the held set. They stay open in
/// the stored cursor, and are read again once they can go on. Does no I/O.
///
/// Within a lane, every held message comes before every deferred one.
class Deferrals {
public:
    [[nodiscard]] bool empty() const { return topics_.empty(); }

    /// Whether the entry may be behind a deferred message.
    [[nodiscard]] bool covers(const Entry& entry) const {
        const auto found = topics_.find(entry.topic);
        return found != topics_.end() && (found->second.whole || found->second.lanes.contains(entry.lane));
    }

    /// Whether the entry is certainly behind a deferred message, and so behind all the held messages of its lane.
    [[nodiscard]] bool follows_one(const Entry& entry) const {
        const auto topic = topics_.find(entry.topic);
        if (topic == topics_.end()) return false;
        const auto lane = topic->second.lanes.find(entry.lane);
        return lane != topic->second.lanes.end() && lane->second < entry.position;
    }

    /// A parked topic is deferred whole, as its lanes may be too many to list. Then only held lanes are listed.
    void add(const Entry& entry, bool parked, bool lane_is_held) {
        auto found = topics_.find(entry.topic);
        if (found == topics_.end()) found = topics_.try_emplace(std::string{entry.topic}).first;
        Topic& topic = found->second;
        topic.whole = topic.whole || parked;
        if (lane_is_held || !topic.whole) topic.lanes.try_emplace(entry.lane, entry.position);
        topic.unsorted.push_back(entry.position);
    }

    /// What a checkpoint must leave open.
    [[nodiscard]] Ranges positions() {
        Ranges all;
        for (auto& [name, topic] : topics_) all = all | topic.sorted();
        return all;
    }

    /// Lets the topic's messages be read again, although the topic is parked.
    void retry(std::string_view name) {
        if (const auto found = topics_.find(name); found != topics_.end()) found->second.freed = true;
    }

    /// Notes the topics with a lane that waits for nothing any more. `held` returns the lanes that are still held.
    void check_lanes(const std::function<std::vector<LaneId>(const std::vector<LaneId>&)>& held) {
        for (auto& [name, topic] : topics_) {
            if (topic.whole || topic.freed) continue;
            std::vector<LaneId> lanes;
            lanes.reserve(topic.lanes.size());
            for (const auto& [lane, first] : topic.lanes) lanes.push_back(lane);
            topic.freed = held(lanes).size() < lanes.size();
        }
    }

    /// Forgets the topics that can go on, and returns their positions, which must be read before any later one.
    Ranges take_freed(const spi::Parking& parking) {
        Ranges freed;
        for (auto at = topics_.begin(); at != topics_.end();) {
            auto& [name, topic] = *at;
            if (topic.freed || (topic.whole && !parking.parked(name))) {
                freed = freed | topic.sorted();
                at = topics_.erase(at);
            } else {
                ++at;
            }
        }
        return freed;
    }

private:
    struct Topic {
        const Ranges& sorted() {
            if (!unsorted.empty()) positions = positions | Ranges::of(std::exchange(unsorted, {}));
            return positions;
        }

        bool whole = false;
        bool freed = false;
        /// With the position of a deferred message of each.
        std::unordered_map<LaneId, Position> lanes;
        Ranges positions;
        std::vector<Position> unsorted;
    };

    std::map<std::string, Topic, std::less<>> topics_;
};

}  // namespace outbox::detail
