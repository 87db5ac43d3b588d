#pragma once

#include <outbox/spi/publisher.hpp>

#include <cstddef>
#include <deque>
#include <list>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace outbox::spi {

/// Keeps a `Session`'s promise of order: after a failure, nothing behind it in the lane is sent, and the `poll` that
/// reports the failure skips all of that. It does no I/O and takes no lock.
///
/// A session takes entries in one of two ways, and keeps to it: `take` and `answer`, or `take_batch` and
/// `answer_batch`.
class LaneGate {
public:
    void submit(std::span<const Entry> entries) {
        for (const auto& entry : entries) submitted_.push_back(&entry);
    }

    /// Whether `take` has an entry to give.
    [[nodiscard]] bool has_ready() {
        sort_into_lanes();
        return !ready_.empty();
    }

    /// The entries that `take` will give, in order.
    [[nodiscard]] const std::deque<const Entry*>& ready() {
        sort_into_lanes();
        return ready_;
    }

    /// The next entry to send, or null. A lane has one unanswered entry at a time, and lanes take turns.
    const Entry* take() {
        if (!has_ready()) return nullptr;
        const auto* entry = ready_.front();
        ready_.pop_front();
        return entry;
    }

    /// Answers an entry that `take` gave.
    void answer(Result result) {
        const auto at = lanes_.find(result.entry->lane);
        auto& [id, lane] = *at;
        lane.busy = false;
        if (stops_lane(result)) stop(id);
        results_.push_back(std::move(result));
        if (lane.stopped) return;
        if (lane.waiting.empty()) {
            lanes_.erase(at);
        } else {
            lane.busy = true;
            ready_.push_back(lane.waiting.front());
            lane.waiting.pop_front();
        }
    }

    /// For a destination that takes a batch whole or not at all: up to `most` entries of one topic, in the order
    /// submitted. Answer one batch before taking the next.
    std::vector<const Entry*> take_batch(std::size_t most) {
        std::vector<const Entry*> batch;
        auto kept = submitted_.begin();
        auto at = kept;
        for (; at != submitted_.end() && batch.size() < most; ++at) {
            if (!is_stopped((*at)->lane) && (batch.empty() || (*at)->topic == batch.front()->topic)) {
                batch.push_back(*at);
            } else {
                *kept++ = *at;
            }
        }
        submitted_.erase(kept, at);
        return batch;
    }

    /// If the batch failed, the first entry of each lane gets `result`, and the others are skipped.
    void answer_batch(std::span<const Entry* const> batch, const Result& result) {
        const bool failed = stops_lane(result);
        std::unordered_set<LaneId> failed_lanes;
        for (const auto* entry : batch) {
            if (failed && !failed_lanes.insert(entry->lane).second) {
                results_.push_back({entry, Outcome::skipped});
                continue;
            }
            results_.emplace_back(result).entry = entry;
            if (failed) stop(entry->lane);
        }
    }

    /// Hands back what waits behind a lane's unanswered entry, to be submitted again after `delay`.
    void postpone_waiting(LaneId id, Duration delay) {
        sort_into_lanes();
        auto& [busy, stopped, waiting] = lanes_.at(id);
        if (waiting.empty() || stopped) return;
        results_.push_back({.entry = waiting.front(), .outcome = Outcome::later, .delay = delay});
        waiting.pop_front();
        stop(id);
    }

    /// The next `poll` skips every entry that has not been taken. False if there is none.
    bool skip_untaken() {
        bool any = !ready_.empty() || !submitted_.empty();
        for (const auto* entry : std::exchange(ready_, {})) answer({entry, Outcome::skipped});
        for (const auto* entry : submitted_) stop(entry->lane);
        for (const auto& [id, lane] : lanes_) {
            if (lane.waiting.empty()) continue;
            stop(id);
            any = true;
        }
        return any;
    }

    /// How many answers the next `poll` has at least.
    [[nodiscard]] std::size_t answered() const { return results_.size(); }

    std::vector<Result> poll() {
        if (!stopped_.empty()) skip_stopped_lanes();
        return std::exchange(results_, {});
    }

private:
    struct Lane {
        /// Its first entry is ready, or taken and unanswered.
        bool busy = false;
        /// It lets nothing through until the next `poll`.
        bool stopped = false;
        std::list<const Entry*> waiting;
    };

    static bool stops_lane(const Result& result) {
        return result.outcome != Outcome::delivered && result.outcome != Outcome::expired;
    }

    [[nodiscard]] bool is_stopped(LaneId id) const {
        if (stopped_.empty()) return false;
        const auto found = lanes_.find(id);
        return found != lanes_.end() && found->second.stopped;
    }

    void stop(LaneId id) {
        if (!std::exchange(lanes_[id].stopped, true)) stopped_.push_back(id);
    }

    void sort_into_lanes() {
        for (const auto* entry : submitted_) {
            auto& lane = lanes_[entry->lane];
            if (lane.busy || lane.stopped) {
                lane.waiting.push_back(entry);
            } else {
                lane.busy = true;
                ready_.push_back(entry);
            }
        }
        submitted_.clear();
    }

    void skip_stopped_lanes() {
        std::erase_if(submitted_, [this](const Entry* entry) {
            if (!is_stopped(entry->lane)) return false;
            lanes_[entry->lane].waiting.push_back(entry);
            return true;
        });
        for (const auto id : std::exchange(stopped_, {})) {
            auto& lane = lanes_[id];
            for (const auto* entry : std::exchange(lane.waiting, {})) results_.push_back({entry, Outcome::skipped});
            lane.stopped = false;
            if (!lane.busy) lanes_.erase(id);
        }
    }

    /// Not yet in a lane, or in a batch.
    std::deque<const Entry*> submitted_;
    std::deque<const Entry*> ready_;
    /// Only the lanes that are busy or stopped.
    std::unordered_map<LaneId, Lane> lanes_;
    std::vector<LaneId> stopped_;
    std::vector<Result> results_;
};

}  // namespace outbox::spi
