#pragma once

#include "stream_entry.hpp"

#include <functional>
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
    [[nodiscard]] bool blocks(LaneId lane, const StreamPlace& place) const {
        return blocks(lane) && (!flowing_.contains(lane) || *waiting_.at(lane).begin() < place);
    }
    [[nodiscard]] std::size_t waiting_lanes() const { return due_.size(); }
    [[nodiscard]] TimePoint next_due() const { return due_.empty() ? never : due_.begin()->first; }
    [[nodiscard]] const std::set<StreamPlace>& to_fetch() const { return to_fetch_; }

    void add(const StreamPlace& place, int attempts, bool suspect) {
        note(place, attempts);
        if (suspect) suspects_.insert(place);
        to_fetch_.insert(place);
    }

    /// A lane that is already waiting keeps its time, unless the entry goes ahead of all that waits there.
    void wait(LaneId lane, const StreamPlace& place, int attempts, TimePoint until) {
        note(place, attempts);
        const auto [at, added] = waiting_.try_emplace(lane);
        if (added || (place < *at->second.begin() && flowing_.erase(lane) > 0)) due_.emplace(until, lane);
        at->second.insert(place);
    }

    /// Moves the first `most` entries of each lane that is due to `to_fetch`. The rest of a lane follows in the same
    /// way once `to_fetch` is empty and the lane is not `busy`, so that a long lane leaves time to read the others.
    void release_due(TimePoint now, std::size_t most, const std::function<bool(LaneId)>& busy) {
        if (to_fetch_.empty()) std::erase_if(flowing_, [&](LaneId lane) { return !busy(lane) && release(lane, most); });
        for (; next_due() <= now; due_.erase(due_.begin())) {
            if (const auto lane = due_.begin()->second; !release(lane, most)) flowing_.insert(lane);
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
    /// True if nothing of the lane is left waiting.
    bool release(LaneId lane, std::size_t most) {
        auto& places = waiting_.at(lane);
        for (; most > 0 && !places.empty(); --most) to_fetch_.insert(places.extract(places.begin()));
        return places.empty() && waiting_.erase(lane) > 0;
    }

    void note(const StreamPlace& place, int attempts) {
        if (attempts_.insert_or_assign(place, attempts).second) ++owed_[place.stream];
    }

    std::vector<std::size_t> owed_;
    /// Those that may have crashed their consumer.
    std::set<StreamPlace> suspects_;
    std::map<StreamPlace, int> attempts_;
    std::set<StreamPlace> to_fetch_;
    std::unordered_map<LaneId, std::set<StreamPlace>> waiting_;
    /// Each waiting lane is in one of these two.
    std::multimap<TimePoint, LaneId> due_;
    std::set<LaneId> flowing_;
};

}  // namespace outbox::redis
