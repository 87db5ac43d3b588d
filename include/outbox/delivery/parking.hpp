#pragma once

#include <outbox/service/backoff.hpp>
#include <outbox/spi/checkpoint.hpp>

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outbox::spi {

/// Which of a reader's topics are parked, when each is probed, and which are on the way to being parked.
class Parking {
public:
    /// How many held messages a probe sends: enough to get past a few that are bad themselves.
    static constexpr std::size_t probe_size = 16;

    /// Starts the reason of a topic that is parked for its rejections.
    static constexpr std::string_view rejecting = "it rejects message after message";

    [[nodiscard]] bool parked(std::string_view topic) const { return parked_.contains(topic); }
    [[nodiscard]] bool empty() const { return parked_.empty(); }

    /// Whether new messages of the topic must wait. One that only rejects may well take the next.
    [[nodiscard]] bool blocks(std::string_view topic) const {
        const auto found = parked_.find(topic);
        return found != parked_.end() && !found->second.reason.starts_with(rejecting);
    }

    /// Before this, nothing of the topic that is held is sent.
    [[nodiscard]] TimePoint probe_at(std::string_view topic) const {
        const auto found = parked_.find(topic);
        return found == parked_.end() ? TimePoint{} : found->second.probe_at;
    }

    /// Parks the topic. True if it was not parked before.
    bool park(std::string_view topic, std::string_view reason) {
        const auto [at, added] = parked_.try_emplace(std::string{topic});
        at->second.reason = reason;
        return added;
    }

    /// A parked topic failed its probe.
    void put_off_probe(std::string_view topic, TimePoint now) {
        auto& state = parked_.find(topic)->second;
        constexpr Backoff pace{.cap = std::chrono::seconds{5}};
        if (now >= state.probe_at) state.probe_at = now + pace.delay(++state.probes, 0);
    }

    void note_delivery(const Entry& entry) {
        if (latest_ == nullptr || latest_->first != entry.topic)
            latest_ = &*last_delivered_.try_emplace(std::string{entry.topic}).first;
        latest_->second = entry.position;
    }

    /// The topic works. True if it was parked.
    bool clear(std::string_view topic) {
        if (const auto run = rejected_.find(topic); run != rejected_.end()) rejected_.erase(run);
        const auto found = parked_.find(topic);
        if (found == parked_.end()) return false;
        parked_.erase(found);
        return true;
    }

    /// How many lanes of the topic have been rejected in a row, with this one. Answers come in any order, so a
    /// rejection is not in a row if a later message of the log has arrived.
    std::size_t count_rejection(const Entry& entry) {
        const auto delivered = last_delivered_.find(entry.topic);
        if (delivered != last_delivered_.end() && entry.position < delivered->second) return 0;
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
    std::map<std::string, Position, std::less<>> last_delivered_;
    std::pair<const std::string, Position>* latest_ = nullptr;
};

}  // namespace outbox::spi
