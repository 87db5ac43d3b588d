#pragma once

// A record on its way to Kafka, and the state of its topic, lane and submission. `Outgoing` owns all four.

#include "topic_limits.hpp"

#include <outbox/spi/publisher.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

struct Record;
struct Submission;

struct Topic {
    std::string name;
    TopicLimits limits;
    /// The records that their lanes have released for sending, in order.
    std::deque<Record*> ready{};
    /// Released records that the topic is likely to refuse. Each is the head of its lane, and the rest of the lane
    /// waits.
    std::vector<Record*> risky{};
    std::size_t unanswered = 0;
    /// How many of the unanswered records are in a producer.
    std::size_t in_flight = 0;
    /// If the records in flight are suspects, the size of their group. Otherwise 0.
    std::size_t group_size = 0;
    /// When the topic last confirmed a record, or was given a record while none was in flight.
    Cutoff progress_at{};
    /// Set by librdkafka's threads the moment a record fails, so that no later record enters the producer.
    std::atomic<bool> failed = false;
    /// The number of partitions that librdkafka's threads last saw. A wrong number only costs speed.
    std::atomic<std::int32_t> partitions_seen = 1;
    /// A copy of `partitions_seen` that does not change while `Outgoing::add` runs.
    std::int32_t partitions = 1;
    /// Why the topic is unavailable, from when that is found until its records are answered.
    std::optional<std::string> outage{};
    /// The topic was unavailable, so its metadata is checked before another record is sent to it.
    bool needs_check = false;
    /// The topic may have caused a transaction to abort, and has confirmed nothing since.
    bool suspected = false;
    /// The submission time of the newest record that the topic has confirmed.
    Cutoff newest_confirmed{};
    /// When the topic last confirmed a record.
    Cutoff confirmed_at{};

    struct Stall {
        Cutoff at;
        /// The in-sync replicas of all partitions together, at the first check after the stall.
        std::optional<int> in_sync{};
    };

    /// Set while the topic counts as unavailable because it left records unanswered.
    std::optional<Stall> stalled{};
};

struct Lane {
    std::uint32_t submitted = 0;
    std::uint32_t answered = 0;
    /// The broker has confirmed a record of this lane to the current producer, so several may be in flight.
    bool pipelined = false;
    /// The record that was released last is risky, so the next must wait for its answer.
    bool behind_risky = false;
    /// The records that are not released yet, linked by `Record::next`.
    Record* first_waiting = nullptr;
    Record* last_waiting = nullptr;
};

struct Record {
    /// Null once the record is answered.
    const Entry* entry = nullptr;
    Topic* topic = nullptr;
    /// Null if the record has no key.
    Lane* lane = nullptr;
    Submission* submission = nullptr;
    Record* next = nullptr;
    /// The record's place in its lane, from 0.
    std::uint32_t ordinal = 0;
    /// The topic is likely to refuse the record.
    bool risky = false;
    bool in_flight = false;
    /// Set, with `reason`, once the record itself is known to be the cause of a failure.
    std::optional<Outcome> failure{};
    const char* reason = "";
    bool too_large = false;

    /// Whether every earlier record of the lane is answered.
    [[nodiscard]] bool is_lane_head() const { return lane == nullptr || ordinal == lane->answered; }
    [[nodiscard]] Cutoff submitted_at() const;

    [[nodiscard]] std::string explain_failure() const {
        return too_large ? topic->limits.explain_too_large(*entry, reason) : reason;
    }

    /// Why the topic is certain to refuse the record, if it is.
    [[nodiscard]] std::optional<std::string> rejection() const {
        return topic->limits.rejection(*entry, submitted_at());
    }
};

/// The records of one `submit`, side by side in memory.
struct Submission {
    std::vector<Record> records{};
    std::size_t unanswered = 0;
    Cutoff submitted_at{};
};

inline Cutoff Record::submitted_at() const { return submission->submitted_at; }

}  // namespace outbox::kafka
