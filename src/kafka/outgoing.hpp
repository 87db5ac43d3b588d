#pragma once

#include "record.hpp"
#include "settings.hpp"

#include <array>
#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace outbox::kafka {

/// A sender's unanswered records, and the rules for when each may enter the producer. Does no I/O.
///
/// A broker refuses a batch that skips sequence numbers, and that stops the records behind a failed record. But a
/// broker accepts any first number from a producer that it has not seen on the partition. So a lane's first record
/// is sent alone, and the lane is pipelined only after that record is confirmed.
///
/// A broker also refuses a whole batch because of one bad record. So a *risky* record, which its topic is likely to
/// refuse, is set aside in `Topic::risky`. If the broker refuses a batch and does not name the bad record, all records
/// of the batch become *suspects*. They are sent again in smaller and smaller groups, until the bad record is alone.
class Outgoing {
public:
    using LimitsOf = std::function<TopicLimits(std::string_view topic)>;
    /// Hands a record to the producer. Returns false if the producer did not take it.
    using Send = std::function<bool(Record&)>;

    using HasExpired = std::function<bool(const Entry&)>;

    Outgoing(
        Partitioner partitioner, LimitsOf limits_of, HasExpired has_expired = [](const Entry&) { return false; })
        : partitioner_{partitioner}, limits_of_{std::move(limits_of)}, has_expired_{std::move(has_expired)} {}

    /// Queues the entries, grouped by partition. librdkafka walks each partition's records several times, on two
    /// threads, and takes a third less time if they were allocated side by side.
    void add(std::span<const Entry* const> entries, Cutoff now);

    /// Offers each record that may be sent now. If `send` returns false, the record stays queued, and the rest of its
    /// topic waits for the next call.
    void send_ready(const Send& send, Cutoff now);

    /// A producer has taken the record.
    static void mark_in_flight(Record& record) {
        record.in_flight = true;
        ++record.topic->in_flight;
    }

    /// The producer has reported the record's success or failure.
    static void mark_reported(Record& record) {
        record.in_flight = false;
        --record.topic->in_flight;
    }

    /// Answers the head of a lane as delivered, and releases the records behind it.
    Result confirm(Record& record, Cutoff now);

    /// Answers the records that had expired when their turn came, and releases the records behind them.
    void answer_expired(std::vector<Result>& results);

    /// Whether `answer_expired` has any to answer.
    [[nodiscard]] bool has_expired_head() const;

    /// Answers a risky record that is not in flight as rejected, and the rest of its lane as skipped.
    void reject_risky(Record& record, std::string reason, std::vector<Result>& results);

    /// From now on the record is sent only with suspects of the same `group_size`, and at most that many at a time.
    void mark_suspect(const Record& record, std::size_t group_size) { suspects_[record.entry->position] = group_size; }

    /// Answers the records that have failed and those whose topic is unavailable, and skips the rest of their lanes.
    /// Every other record gets the outcome and reason of `fallback`, or stays unanswered if there is no fallback.
    /// No record that this answers may still be in a producer.
    void answer_failed(std::vector<Result>& results, const std::optional<Result>& fallback);

    /// Suspected topics are sent to one at a time, so that the next abort shows which topic causes it. This is the
    /// one that has been sent to since the last restart and has not confirmed yet, or null.
    [[nodiscard]] Topic* topic_under_test() const { return topic_under_test_; }

    /// A record of the oldest open submission whose topic has confirmed a record that was submitted more than `by`
    /// later, or null. Such a record's partition is stuck while the topic's other partitions work.
    [[nodiscard]] const Record* find_overtaken(Duration by);

    /// Null if no record is in flight.
    [[nodiscard]] Record* largest_in_flight();

    /// Forgets every record and returns their entries, each lane's in order. No record may be in a producer.
    std::vector<const Entry*> take_back();

    /// Queues every unanswered record again, for a new producer.
    void restart();

    [[nodiscard]] bool empty() const { return unanswered_ == 0; }
    [[nodiscard]] bool has_records_of(std::string_view topic) const;
    [[nodiscard]] std::map<std::string, Topic, std::less<>>& topics() { return topics_; }

private:
    void group_by_partition(std::span<const Entry* const> entries);
    void enqueue_groups(Submission& submission);
    void send_topic(Topic& topic, const Send& send);
    std::optional<Result> take_failure(const Record& record);
    void clean_up_topics();
    [[nodiscard]] bool has_expired(const Record& record) const {
        return record.entry->expires_at != never && has_expired_(*record.entry);
    }
    [[nodiscard]] bool is_expired_head(const Topic& topic) const;
    Topic& find_or_add(std::string_view name);
    void remove(Record& record);
    void forget_idle_lanes();

    Partitioner partitioner_;
    LimitsOf limits_of_;
    HasExpired has_expired_;
    /// Working space for `add`, kept to save allocations.
    std::array<std::vector<std::pair<const Entry*, Topic*>>, 64> partition_groups_;
    /// Oldest first.
    std::list<Submission> submissions_;
    std::size_t unanswered_ = 0;
    Topic* topic_under_test_ = nullptr;
    std::pmr::unsynchronized_pool_resource lane_memory_;
    /// An idle lane is kept, and stays pipelined, only until `forget_at_`, because a broker also forgets a producer.
    std::pmr::unordered_map<LaneId, Lane> lanes_{&lane_memory_};
    Cutoff forget_at_{};
    std::map<std::string, Topic, std::less<>> topics_;
    /// Each suspect's group size, by its position.
    std::unordered_map<Position, std::size_t> suspects_;
};

}  // namespace outbox::kafka
