#include "outgoing.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace outbox::kafka {
namespace {

auto unanswered(std::list<Chunk>& chunks) {
    return chunks | std::views::transform(&Chunk::records) | std::views::join |
           std::views::filter([](const Record& record) { return record.entry != nullptr; });
}

}  // namespace

void Outgoing::add(std::span<const Entry> entries, Cutoff now) {
    if (now >= forget_at_ || lanes_.size() > 2 * unanswered_ + 32'768) {
        forget_idle_lanes();
        forget_at_ = now + std::chrono::seconds{1};
    }
    chunks_.remove_if([](const Chunk& chunk) { return chunk.unanswered == 0; });
    Chunk& chunk = chunks_.emplace_back(Chunk{{}, entries.size(), now});
    chunk.records.reserve(entries.size());
    unanswered_ += entries.size();
    // The count must not change within one pass, or a lane could be split between two groups.
    for (auto& [name, topic] : topics_) topic.partitions = topic.partitions_seen;
    Topic* topic = nullptr;
    for (const auto& entry : entries) {
        if (topic == nullptr || topic->name != entry.topic) {
            topic = &topics_.try_emplace(std::string{entry.topic}, std::string{entry.topic}).first->second;
        }
        groups_[partition_of(entry, *topic) % groups_.size()].emplace_back(&entry, topic);
    }
    for (auto& group : groups_) {
        for (const auto& [entry, its_topic] : group) {
            Lane* lane = entry->key ? &lanes_[entry->lane] : nullptr;
            enqueue(chunk.records.emplace_back(
                Record{entry, its_topic, lane, &chunk, nullptr, entry->key ? lane->submitted++ : 0}));
        }
        group.clear();
    }
}

std::size_t Outgoing::partition_of(const Entry& entry, const Topic& topic) const {
    if (!entry.key || entry.key->empty()) return 0;
    return static_cast<std::size_t>(
        partitioner_(nullptr, entry.key->data(), entry.key->size(), topic.partitions, nullptr, nullptr));
}

void Outgoing::forget_idle_lanes() {
    std::erase_if(lanes_, [](const auto& item) { return item.second.answered == item.second.submitted; });
}

void Outgoing::enqueue(Record& record) {
    Lane* lane = record.lane;
    if (lane != nullptr && std::exchange(lane->started, true) && !lane->proven) {
        record.waits_behind = std::exchange(lane->waiting, &record);
    } else {
        record.topic->ready.push_back(&record);
    }
}

void Outgoing::pump(const std::function<bool(Record&)>& send, Cutoff now) {
    for (auto& [name, topic] : topics_) {
        if (topic.sent == 0) {
            topic.failed = false;
            topic.limit = 0;
            topic.progress_at = now;
        }
        while (!topic.ready.empty() && !topic.failed && !topic.outage && !topic.doubted) {
            if (topic.suspected && on_trial_ != nullptr && on_trial_ != &topic) break;
            Record& record = *topic.ready.front();
            const auto suspect = suspects_.find(record.entry->position);
            const std::size_t group = suspect == suspects_.end() ? 0 : suspect->second;
            // Suspects go only with their like.
            if (topic.sent > 0 && (group != topic.limit || topic.sent == group)) break;
            topic.limit = group;
            if (!send(record)) break;
            if (topic.suspected) on_trial_ = &topic;
            ++topic.sent;
            topic.ready.pop_front();
        }
    }
}

Result Outgoing::confirm(Record& record, Cutoff now) {
    record.topic->suspected = false;
    if (on_trial_ == record.topic) on_trial_ = nullptr;
    record.topic->progress_at = now;
    record.topic->newest_confirmed = std::max(record.topic->newest_confirmed, record.chunk->submitted_at);
    if (Lane* lane = record.lane; lane != nullptr && !std::exchange(lane->proven, true)) {
        auto& ready = record.topic->ready;
        const auto before = std::ssize(ready);
        for (; lane->waiting != nullptr; lane->waiting = lane->waiting->waits_behind) ready.push_back(lane->waiting);
        std::reverse(ready.begin() + before, ready.end());
    }
    const Result result{record.entry};
    if (!suspects_.empty()) suspects_.erase(record.entry->position);
    remove(record);
    return result;
}

void Outgoing::remove(Record& record) {
    if (record.lane != nullptr) ++record.lane->answered;
    --record.chunk->unanswered;
    --unanswered_;
    record.entry = nullptr;
}

void Outgoing::answer_failed(std::vector<Result>& results, const std::optional<Result>& others) {
    std::unordered_set<LaneId> stopped;
    for (Record& record : unanswered(chunks_)) {
        if (stopped.contains(record.entry->lane)) {
            results.push_back({record.entry, Outcome::skipped});
        } else if (record.verdict && record.heads_lane()) {
            results.push_back({record.entry, *record.verdict, record.reason});
            suspects_.erase(record.entry->position);
        } else if (record.topic->outage) {
            results.push_back({record.entry, Outcome::topic_unavailable, *record.topic->outage});
        } else if (others) {
            results.push_back({record.entry, others->outcome, others->reason});
        } else {
            continue;
        }
        stopped.insert(record.entry->lane);
        remove(record);
    }
    forget_idle_lanes();
    for (auto& [name, topic] : topics_) {
        std::erase_if(topic.ready, [](const Record* record) { return record->entry == nullptr; });
        topic.doubted = topic.doubted || topic.outage;
        if (topic.outage && on_trial_ == &topic) on_trial_ = nullptr;
        topic.outage.reset();
    }
}

Topic* Outgoing::overtaken(Duration by) {
    const auto oldest = std::ranges::find_if(chunks_, [](const Chunk& chunk) { return chunk.unanswered > 0; });
    if (oldest == chunks_.end() || chunks_.back().submitted_at <= oldest->submitted_at + by) return nullptr;
    const auto found = std::ranges::find_if(oldest->records, [&](const Record& record) {
        return record.entry != nullptr && record.topic->newest_confirmed > oldest->submitted_at + by;
    });
    return found == oldest->records.end() ? nullptr : found->topic;
}

void Outgoing::restart() {
    on_trial_ = nullptr;
    for (auto& [name, topic] : topics_) {
        topic.ready.clear();
        topic.sent = 0;
    }
    for (auto& [id, lane] : lanes_) lane = {.submitted = lane.submitted, .answered = lane.answered};
    for (Record& record : unanswered(chunks_)) {
        record.verdict.reset();
        enqueue(record);
    }
}

}  // namespace outbox::kafka
