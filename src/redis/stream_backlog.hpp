#pragma once

#include "stream_entry.hpp"

#include <map>
#include <set>
#include <unordered_map>

namespace outbox::redis {

/// An entry by its place alone.
struct StreamPlace {
    /// An index into the reader's streams.
    std::size_t stream = 0;
    StreamId id;

    friend auto operator<=>(const StreamPlace&, const StreamPlace&) = default;
};

/// The pending entries that a reader has yet to handle, and does not have in memory: those whose lane is backing off,
/// and those to be fetched again. Nothing new is read while any are to be fetched, which keeps each lane in order. Does
/// no I/O.
class StreamBacklog {
public:
    explicit StreamBacklog(std::size_t streams) : owed_(streams) {}

    [[nodiscard]] std::size_t owed(std::size_t stream) const { return owed_[stream]; }
    [[nodiscard]] bool suspects(const StreamPlace& place) const { return suspects_.contains(place); }
    [[nodiscard]] bool contains(const StreamPlace& place) const { return attempts_.contains(place); }
    [[nodiscard]] bool blocks(LaneId lane) const { return !waiting_.empty() && waiting_.contains(lane); }
    [[nodiscard]] std::size_t waiting_lanes() const { return waiting_.size(); }
    [[nodiscard]] TimePoint next_due() const { return due_.empty() ? never : due_.begin()->first; }
    [[nodiscard]] const std::set<StreamPlace>& to_fetch() const { return to_fetch_; }

    void add(const StreamPlace& place, int attempts, bool suspect) {
        note(place, attempts);
        if (suspect) suspects_.insert(place);
        to_fetch_.insert(place);
    }

    /// A lane that is already waiting keeps its time.
    void wait(LaneId lane, const StreamPlace& place, int attempts, TimePoint until) {
        note(place, attempts);
        const auto [at, added] = waiting_.try_emplace(lane);
        at->second.push_back(place);
        if (added) due_.emplace(until, lane);
    }

    void release_due(TimePoint now) {
        for (; next_due() <= now; due_.erase(due_.begin())) {
            const auto lane = waiting_.extract(due_.begin()->second);
            to_fetch_.insert(lane.mapped().begin(), lane.mapped().end());
        }
    }

    /// Forgets one of `to_fetch`, and returns its attempts.
    int take(const StreamPlace& place) {
        to_fetch_.erase(place);
        suspects_.erase(place);
        --owed_[place.stream];
        return attempts_.extract(place).mapped();
    }

private:
    void note(const StreamPlace& place, int attempts) {
        if (attempts_.insert_or_assign(place, attempts).second) ++owed_[place.stream];
    }

    std::vector<std::size_t> owed_;
    /// Those that may have crashed their consumer.
    std::set<StreamPlace> suspects_;
    std::map<StreamPlace, int> attempts_;
    std::set<StreamPlace> to_fetch_;
    std::unordered_map<LaneId, std::vector<StreamPlace>> waiting_;
    std::multimap<TimePoint, LaneId> due_;
};

}  // namespace outbox::redis
