#pragma once

#include <outbox/backoff.hpp>
#include <outbox/records.hpp>

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::detail {

/// Which of a reader's topics are parked, when each is probed, and which are on the way to being parked.
class Parking {
public:
    /// How many held messages a probe sends: enough to get past a few that are bad themselves.
    static constexpr std::size_t probe_size = 16;

    [[nodiscard]] bool parked(std::string_view topic) const { return parked_.contains(topic); }
    [[nodiscard]] bool empty() const { return parked_.empty(); }

    /// Before this, nothing of the topic is sent.
    [[nodiscard]] TimePoint probe_at(std::string_view topic) const {
        const auto found = parked_.find(topic);
        return found == parked_.end() ? TimePoint{} : found->second.probe_at;
    }

    /// Parks the topic, or puts off its next probe. True if it was not parked before.
    bool park(std::string_view topic, std::string_view reason, TimePoint now) {
        const auto [at, added] = parked_.try_emplace(std::string{topic});
        auto& state = at->second;
        if (now >= state.probe_at) {
            constexpr Backoff pace{.cap = std::chrono::seconds{5}};
            state.reason = reason;
            state.probe_at = now + pace.delay(++state.probes, 0);
        }
        return added;
    }

    /// The topic works. True if it was parked.
    bool clear(std::string_view topic) {
        if (const auto run = rejected_.find(topic); run != rejected_.end()) rejected_.erase(run);
        const auto found = parked_.find(topic);
        if (found == parked_.end()) return false;
        parked_.erase(found);
        return true;
    }

    /// How many lanes of the topic have been rejected since its last delivery, with this one.
    std::size_t count_rejection(const Entry& entry) {
        auto& lanes = rejected_[std::string{entry.topic}];
        lanes.insert(entry.lane);
        return lanes.size();
    }

    [[nodiscard]] std::vector<ParkedTopic> list() const {
        std::vector<ParkedTopic> all;
        all.reserve(parked_.size());
        for (const auto& [topic, state] : parked_) all.push_back({topic, state.reason});
        return all;
    }

private:
    struct State {
        std::string reason;
        int probes = 0;
        TimePoint probe_at{};
    };

    std::map<std::string, State, std::less<>> parked_;
    std::map<std::string, std::set<LaneId>, std::less<>> rejected_;
};

}  // namespace outbox::detail
