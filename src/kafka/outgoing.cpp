#include "outgoing.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace outbox::kafka {

void Outgoing::add(const Entry& entry) {
    Topic* topic = records_.empty() ? nullptr : records_.back().topic;
    if (topic == nullptr || topic->name != entry.topic) {
        topic = &topics_.try_emplace(std::string{entry.topic}, std::string{entry.topic}).first->second;
    }
    if (spare_.empty()) spare_.emplace_back();
    records_.splice(records_.end(), spare_, spare_.begin());
    Record& record = records_.back() = {.entry = &entry, .topic = topic, .place = std::prev(records_.end())};
    if (entry.key) {
        record.lane = &lanes_[entry.lane];
        record.ordinal = record.lane->submitted++;
    }
    enqueue(record);
}

void Outgoing::enqueue(Record& record) {
    Lane* lane = record.lane;
    if (lane != nullptr && std::exchange(lane->started, true) && !lane->proven) {
        lane->waiting.push_back(&record);
    } else {
        record.topic->ready.push_back(&record);
    }
}

void Outgoing::pump(const std::function<bool(Record&)>& send, Deadline now) {
    for (auto& [name, topic] : topics_) {
        if (topic.sent == 0) {
            topic.failed = false;
            topic.limit = 0;
            topic.progress_at = now;
        }
        while (!topic.ready.empty() && !topic.failed && !topic.outage) {
            Record& record = *topic.ready.front();
            const auto suspect = suspects_.find(record.entry->position);
            const std::size_t group = suspect == suspects_.end() ? 0 : suspect->second;
            // Suspects go only with their like.
            if (topic.sent > 0 && (group != topic.limit || topic.sent == group)) break;
            topic.limit = group;
            if (!send(record)) break;
            ++topic.sent;
            topic.ready.pop_front();
        }
    }
}

Result Outgoing::confirm(Record& record, Deadline now) {
    record.topic->progress_at = now;
    if (Lane* lane = record.lane; lane != nullptr && !std::exchange(lane->proven, true)) {
        for (Record* next : std::exchange(lane->waiting, {})) next->topic->ready.push_back(next);
    }
    const Result result{record.entry};
    suspects_.erase(record.entry->position);
    remove(record);
    return result;
}

void Outgoing::remove(Record& record) {
    if (record.lane != nullptr && ++record.lane->confirmed == record.lane->submitted) lanes_.erase(record.entry->lane);
    spare_.splice(spare_.begin(), records_, record.place);
}

void Outgoing::answer_failed(std::vector<Result>& results, const std::optional<std::string>& outage) {
    std::unordered_set<LaneId> stopped;
    for (auto next = records_.begin(); next != records_.end();) {
        Record& record = *next++;
        if (stopped.contains(record.entry->lane)) {
            results.push_back({record.entry, Outcome::skipped});
        } else if (record.verdict && record.heads_lane()) {
            results.push_back({record.entry, *record.verdict, record.reason});
            suspects_.erase(record.entry->position);
        } else if (record.topic->outage) {
            results.push_back({record.entry, Outcome::topic_unavailable, *record.topic->outage});
        } else if (outage) {
            results.push_back({record.entry, Outcome::unavailable, *outage});
        } else {
            continue;
        }
        stopped.insert(record.entry->lane);
        remove(record);
        record.entry = nullptr;
    }
    for (auto& [name, topic] : topics_) {
        std::erase_if(topic.ready, [](const Record* record) { return record->entry == nullptr; });
        topic.outage.reset();
    }
}

void Outgoing::restart() {
    for (auto& [name, topic] : topics_) {
        topic.ready.clear();
        topic.sent = 0;
    }
    for (auto& [id, lane] : lanes_) lane = {.submitted = lane.submitted, .confirmed = lane.confirmed};
    for (auto& record : records_) {
        record.verdict.reset();
        enqueue(record);
    }
}

}  // namespace outbox::kafka
