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

void Outgoing::add(std::span<const Entry* const> entries, Cutoff now) {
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
    for (const auto* entry : entries) {
        if (topic == nullptr || topic->name != entry->topic) topic = &find_or_add(entry->topic);
        ++topic->unanswered;
        groups_[partition_of(*entry, *topic) % groups_.size()].emplace_back(entry, topic);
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

Topic& Outgoing::find_or_add(std::string_view name) {
    if (const auto found = topics_.find(name); found != topics_.end()) return found->second;
    return topics_.try_emplace(std::string{name}, std::string{name}, limits_of_(name)).first->second;
}

bool Outgoing::has_records_of(std::string_view topic) const {
    const auto found = topics_.find(topic);
    return found != topics_.end() && found->second.unanswered > 0;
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
    record.doubtful = record.topic->limits.doubts(*record.entry);
    Lane* lane = record.lane;
    if (lane == nullptr || (lane->first_waiting == nullptr && may_go(record))) return let_go(record);
    (lane->first_waiting == nullptr ? lane->first_waiting : lane->last_waiting->next) = &record;
    lane->last_waiting = &record;
}

bool Outgoing::may_go(const Record& record) {
    return record.heads_lane() || (record.lane->proven && !record.lane->blocked && !record.doubtful);
}

void Outgoing::let_go(Record& record) {
    if (record.lane != nullptr) record.lane->blocked = record.doubtful;
    record.doubtful ? record.topic->doubtful.push_back(&record) : record.topic->ready.push_back(&record);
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
            const std::size_t group =
                suspect == suspects_.end() || (record.doubtful && !record.entry->key) ? 0 : suspect->second;
            // Suspects go only with their like.
            if (topic.sent > 0 && (group != topic.limit || topic.sent == group)) break;
            topic.limit = group;
            if (!send(record)) break;
            if (topic.suspected) on_trial_ = &topic;
            entered(record);
            topic.ready.pop_front();
        }
    }
}

Result Outgoing::confirm(Record& record, Cutoff now) {
    record.topic->suspected = false;
    if (on_trial_ == record.topic) on_trial_ = nullptr;
    record.topic->progress_at = record.topic->confirmed_at = now;
    record.topic->newest_confirmed = std::max(record.topic->newest_confirmed, record.chunk->submitted_at);
    if (record.doubtful) record.topic->limits.note_accepted(*record.entry);
    const Result result{record.entry};
    if (!suspects_.empty()) suspects_.erase(record.entry->position);
    remove(record);
    if (Lane* lane = record.lane) {
        // A doubtful record may have gone through another producer.
        lane->proven = lane->proven || !record.doubtful;
        for (; lane->first_waiting != nullptr && may_go(*lane->first_waiting);
             lane->first_waiting = lane->first_waiting->next) {
            let_go(*lane->first_waiting);
        }
    }
    return result;
}

void Outgoing::fail_doubtful(Record& record, Outcome outcome, std::string reason, std::vector<Result>& results) {
    results.push_back({record.entry, outcome, std::move(reason)});
    remove(record);
    if (record.lane == nullptr) return;
    for (auto*& behind = record.lane->first_waiting; behind != nullptr; behind = behind->next) {
        results.push_back({behind->entry, Outcome::skipped});
        remove(*behind);
    }
}

void Outgoing::remove(Record& record) {
    if (record.lane != nullptr) ++record.lane->answered;
    --record.chunk->unanswered;
    --record.topic->unanswered;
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
        } else if (auto why = record.topic->limits.rejection(*record.entry, record.chunk->submitted_at);
                   why && record.heads_lane() && record.topic->sent == 0) {
            results.push_back({record.entry, Outcome::rejected, std::move(*why)});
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
        const auto answered = [](const Record* record) { return record->entry == nullptr; };
        std::erase_if(topic.ready, answered);
        std::erase_if(topic.doubtful, answered);
        topic.doubted = topic.doubted || topic.outage;
        if (topic.outage && on_trial_ == &topic) on_trial_ = nullptr;
        topic.outage.reset();
    }
}

const Record* Outgoing::overtaken(Duration by) {
    const auto oldest = std::ranges::find_if(chunks_, [](const Chunk& chunk) { return chunk.unanswered > 0; });
    if (oldest == chunks_.end() || chunks_.back().submitted_at <= oldest->submitted_at + by) return nullptr;
    const auto found = std::ranges::find_if(oldest->records, [&](const Record& record) {
        return record.entry != nullptr && record.topic->newest_confirmed > oldest->submitted_at + by;
    });
    return found == oldest->records.end() ? nullptr : &*found;
}

Record* Outgoing::largest_sent() {
    Record* largest = nullptr;
    for (Record& record : unanswered(chunks_)) {
        if (record.in_producer && (largest == nullptr || record.entry->size() > largest->entry->size()))
            largest = &record;
    }
    return largest;
}

std::vector<const Entry*> Outgoing::take_back() {
    std::vector<const Entry*> entries;
    for (Record& record : unanswered(chunks_)) {
        entries.push_back(record.entry);
        remove(record);
    }
    restart();
    return entries;
}

void Outgoing::restart() {
    on_trial_ = nullptr;
    for (auto& [name, topic] : topics_) {
        topic.ready.clear();
        topic.doubtful.clear();
        topic.sent = 0;
    }
    for (auto& [id, lane] : lanes_) lane = {.submitted = lane.submitted, .answered = lane.answered};
    for (Record& record : unanswered(chunks_)) {
        record.verdict.reset();
        record.next = nullptr;
        record.in_producer = false;
        enqueue(record);
    }
}

}  // namespace outbox::kafka
