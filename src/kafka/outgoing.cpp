#include "outgoing.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace outbox::kafka {
namespace {

auto unanswered(std::list<Submission>& submissions) {
    return submissions | std::views::transform(&Submission::records) | std::views::join |
           std::views::filter([](const Record& record) { return record.entry != nullptr; });
}

std::size_t kafka_partition_of(const Entry& entry, const Topic& topic, Partitioner partitioner) {
    if (!entry.key || entry.key->empty()) return 0;
    return static_cast<std::size_t>(
        partitioner(nullptr, entry.key->data(), entry.key->size(), topic.partitions, nullptr, nullptr));
}

bool can_release(const Record& record) {
    return record.is_lane_head() || (record.lane->pipelined && !record.lane->behind_risky && !record.risky);
}

/// Passes the record from its lane to its topic.
void release(Record& record) {
    if (record.lane != nullptr) record.lane->behind_risky = record.risky;
    record.risky ? record.topic->risky.push_back(&record) : record.topic->ready.push_back(&record);
}

void release_waiting(Lane& lane) {
    while (lane.first_waiting != nullptr && can_release(*lane.first_waiting)) {
        release(*lane.first_waiting);
        lane.first_waiting = lane.first_waiting->next;
    }
}

/// Releases the record, or puts it at the end of its lane's waiting records.
void enqueue(Record& record) {
    record.risky = record.topic->limits.is_risky(*record.entry);
    Lane* lane = record.lane;
    if (lane == nullptr || (lane->first_waiting == nullptr && can_release(record))) return release(record);
    (lane->first_waiting == nullptr ? lane->first_waiting : lane->last_waiting->next) = &record;
    lane->last_waiting = &record;
}

bool can_send_to(const Topic& topic, const Topic* under_test) {
    if (topic.failed || topic.outage || topic.needs_check) return false;
    return !topic.suspected || under_test == nullptr || under_test == &topic;
}

/// 0 for a record that is sent like any other. That includes a suspect that is risky for having no key, because its
/// next refusal is taken as its own, whatever batch it is in.
std::size_t group_size_of(const Record& record, const std::unordered_map<Position, std::size_t>& suspects) {
    const auto found = suspects.find(record.entry->position);
    return found == suspects.end() || (record.risky && !record.entry->key) ? 0 : found->second;
}

/// A suspect joins only suspects of its own group size, until the group is full. Other records join no suspects.
bool can_join_in_flight(const Topic& topic, std::size_t group_size) {
    return topic.in_flight == 0 || (group_size == topic.group_size && topic.in_flight != group_size);
}

}  // namespace

void Outgoing::add(std::span<const Entry* const> entries, Cutoff now) {
    if (now >= forget_at_ || lanes_.size() > 2 * unanswered_ + 32'768) {
        forget_idle_lanes();
        forget_at_ = now + std::chrono::seconds{1};
    }
    submissions_.remove_if([](const Submission& old) { return old.unanswered == 0; });
    auto& submission = submissions_.emplace_back(Submission{.unanswered = entries.size(), .submitted_at = now});
    submission.records.reserve(entries.size());
    unanswered_ += entries.size();
    group_by_partition(entries);
    enqueue_groups(submission);
}

void Outgoing::group_by_partition(std::span<const Entry* const> entries) {
    // If the number of partitions changed within one pass, a lane could be split between two groups and lose its order.
    for (auto& [name, topic] : topics_) topic.partitions = topic.partitions_seen;
    Topic* topic = nullptr;
    for (const auto* entry : entries) {
        if (topic == nullptr || topic->name != entry->topic) topic = &find_or_add(entry->topic);
        ++topic->unanswered;
        const auto partition = kafka_partition_of(*entry, *topic, partitioner_);
        partition_groups_[partition % partition_groups_.size()].emplace_back(entry, topic);
    }
}

void Outgoing::enqueue_groups(Submission& submission) {
    for (auto& group : partition_groups_) {
        for (const auto& [entry, topic] : group) {
            Lane* lane = entry->key ? &lanes_[entry->lane] : nullptr;
            enqueue(submission.records.emplace_back(Record{.entry = entry,
                                                           .topic = topic,
                                                           .lane = lane,
                                                           .submission = &submission,
                                                           .ordinal = lane != nullptr ? lane->submitted++ : 0}));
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

void Outgoing::forget_idle_lanes() {
    std::erase_if(lanes_, [](const auto& item) { return item.second.answered == item.second.submitted; });
}

void Outgoing::send_ready(const Send& send, Cutoff now) {
    for (auto& [name, topic] : topics_) {
        if (topic.in_flight == 0) {
            topic.failed = false;
            topic.group_size = 0;
            topic.progress_at = now;
        }
        send_topic(topic, send);
    }
}

void Outgoing::send_topic(Topic& topic, const Send& send) {
    while (!topic.ready.empty() && can_send_to(topic, topic_under_test_)) {
        Record& record = *topic.ready.front();
        const auto group_size = group_size_of(record, suspects_);
        if (has_expired(record) || !can_join_in_flight(topic, group_size)) return;
        topic.group_size = group_size;
        if (!send(record)) return;
        if (topic.suspected) topic_under_test_ = &topic;
        mark_in_flight(record);
        topic.ready.pop_front();
    }
}

Result Outgoing::confirm(Record& record, Cutoff now) {
    Topic& topic = *record.topic;
    topic.suspected = false;
    if (topic_under_test_ == &topic) topic_under_test_ = nullptr;
    topic.progress_at = topic.confirmed_at = now;
    topic.newest_confirmed = std::max(topic.newest_confirmed, record.submitted_at());
    if (record.risky) topic.limits.note_accepted(*record.entry);
    if (!suspects_.empty()) suspects_.erase(record.entry->position);
    const Result result{.entry = record.entry};
    remove(record);
    if (record.lane != nullptr) {
        // A risky record may have gone through another producer, so it proves nothing about this one.
        if (!record.risky) record.lane->pipelined = true;
        release_waiting(*record.lane);
    }
    return result;
}

/// A lane is answered in order, so an expired record waits for those ahead of it.
bool Outgoing::is_expired_head(const Topic& topic) const {
    return !topic.ready.empty() && topic.ready.front()->is_lane_head() && has_expired(*topic.ready.front());
}

bool Outgoing::has_expired_head() const {
    return std::ranges::any_of(topics_, [this](const auto& item) { return is_expired_head(item.second); });
}

void Outgoing::answer_expired(std::vector<Result>& results) {
    const auto answer = [&](Record& record) {
        results.push_back({.entry = record.entry, .outcome = Outcome::expired});
        suspects_.erase(record.entry->position);
        remove(record);
        if (record.lane != nullptr) release_waiting(*record.lane);
    };
    for (auto& [name, topic] : topics_) {
        for (auto* record : std::exchange(topic.risky, {})) {
            has_expired(*record) ? answer(*record) : topic.risky.push_back(record);
        }
        while (is_expired_head(topic)) {
            Record& record = *topic.ready.front();
            topic.ready.pop_front();
            answer(record);
        }
    }
}

void Outgoing::reject_risky(Record& record, std::string reason, std::vector<Result>& results) {
    results.push_back({.entry = record.entry, .outcome = Outcome::rejected, .reason = std::move(reason)});
    remove(record);
    if (record.lane == nullptr) return;
    for (auto*& behind = record.lane->first_waiting; behind != nullptr; behind = behind->next) {
        results.push_back({.entry = behind->entry, .outcome = Outcome::skipped});
        remove(*behind);
    }
}

void Outgoing::remove(Record& record) {
    if (record.lane != nullptr) ++record.lane->answered;
    --record.submission->unanswered;
    --record.topic->unanswered;
    --unanswered_;
    record.entry = nullptr;
}

void Outgoing::answer_failed(std::vector<Result>& results, const std::optional<Result>& fallback) {
    std::unordered_set<LaneId> failed_lanes;
    for (Record& record : unanswered(submissions_)) {
        if (failed_lanes.contains(record.entry->lane)) {
            results.push_back({.entry = record.entry, .outcome = Outcome::skipped});
        } else if (auto failure = take_failure(record)) {
            results.push_back(std::move(*failure));
        } else if (fallback) {
            results.push_back({.entry = record.entry, .outcome = fallback->outcome, .reason = fallback->reason});
        } else {
            continue;
        }
        failed_lanes.insert(record.entry->lane);
        remove(record);
    }
    forget_idle_lanes();
    clean_up_topics();
}

/// The result for a record that has failed, or whose topic has. A record's own failure counts only at the head of its
/// lane, because a lane is answered in order.
std::optional<Result> Outgoing::take_failure(const Record& record) {
    const Topic& topic = *record.topic;
    if (record.failure && record.is_lane_head()) {
        suspects_.erase(record.entry->position);
        return Result{.entry = record.entry, .outcome = *record.failure, .reason = record.explain_failure()};
    }
    if (record.is_lane_head() && topic.in_flight == 0) {
        if (auto reason = record.rejection())
            return Result{.entry = record.entry, .outcome = Outcome::rejected, .reason = std::move(*reason)};
    }
    if (!topic.outage) return std::nullopt;
    return Result{.entry = record.entry, .outcome = Outcome::topic_unavailable, .reason = *topic.outage};
}

/// Drops answered records from the topics' queues, and turns each outage into a check before the next send.
void Outgoing::clean_up_topics() {
    const auto answered = [](const Record* record) { return record->entry == nullptr; };
    for (auto& [name, topic] : topics_) {
        std::erase_if(topic.ready, answered);
        std::erase_if(topic.risky, answered);
        if (!topic.outage) continue;
        topic.outage.reset();
        topic.needs_check = true;
        if (topic_under_test_ == &topic) topic_under_test_ = nullptr;
    }
}

const Record* Outgoing::find_overtaken(Duration by) {
    const auto oldest = std::ranges::find_if(submissions_, [](const Submission& each) { return each.unanswered > 0; });
    if (oldest == submissions_.end() || submissions_.back().submitted_at <= oldest->submitted_at + by) return nullptr;
    const auto found = std::ranges::find_if(oldest->records, [&](const Record& record) {
        return record.entry != nullptr && record.topic->newest_confirmed > oldest->submitted_at + by;
    });
    return found == oldest->records.end() ? nullptr : &*found;
}

Record* Outgoing::largest_in_flight() {
    Record* largest = nullptr;
    for (Record& record : unanswered(submissions_)) {
        if (record.in_flight && (largest == nullptr || record.entry->size() > largest->entry->size()))
            largest = &record;
    }
    return largest;
}

std::vector<const Entry*> Outgoing::take_back() {
    std::vector<const Entry*> entries;
    for (Record& record : unanswered(submissions_)) {
        entries.push_back(record.entry);
        remove(record);
    }
    restart();
    return entries;
}

void Outgoing::restart() {
    topic_under_test_ = nullptr;
    for (auto& [name, topic] : topics_) {
        topic.ready.clear();
        topic.risky.clear();
        topic.in_flight = 0;
    }
    for (auto& [id, lane] : lanes_) lane = {.submitted = lane.submitted, .answered = lane.answered};
    for (Record& record : unanswered(submissions_)) {
        record.failure.reset();
        record.next = nullptr;
        record.in_flight = false;
        enqueue(record);
    }
}

}  // namespace outbox::kafka
