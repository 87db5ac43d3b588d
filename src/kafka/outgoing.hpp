#pragma once

#include "settings.hpp"
#include "topic_limits.hpp"

#include <outbox/spi/publisher.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace outbox::kafka {

struct Record;

struct Topic {
    std::string name;
    TopicLimits limits;
    /// Records that their lanes have let go, in order.
    std::deque<Record*> ready{};
    /// Records that the topic is likely to refuse. Each heads its lane, and the rest of the lane waits.
    std::vector<Record*> doubtful{};
    std::size_t unanswered = 0;
    /// How many of those are in a producer.
    std::size_t sent = 0;
    /// While suspects are among those, how many it may have.
    std::size_t limit = 0;
    /// When it last confirmed a record, or was given one while it had none.
    Cutoff progress_at{};
    /// Set by librdkafka's threads the moment a record fails, so that none enters the producer behind it.
    std::atomic<bool> failed = false;
    /// How many partitions librdkafka's threads last saw, and a copy that `Outgoing::add` keeps steady while it runs.
    /// A wrong count only costs speed.
    std::atomic<std::int32_t> partitions_seen = 1;
    std::int32_t partitions = 1;
    /// Why the topic takes nothing, once that is known.
    std::optional<std::string> outage{};
    /// It may be out, so the cluster is asked before any record is risked on it.
    bool doubted = false;
    /// It has confirmed nothing since a failure that it may have caused. One such topic is tried at a time.
    bool suspected = false;
    /// When the latest of the records that it confirmed was submitted.
    Cutoff newest_confirmed{};
    Cutoff confirmed_at{};

    struct Stall {
        Cutoff at;
        /// The sum of its partitions' in-sync replicas when first asked about afterwards.
        std::optional<int> in_sync{};
    };

    /// Set while it is out for having left records unanswered.
    std::optional<Stall> stalled{};
};

struct Lane {
    std::uint32_t submitted = 0;
    std::uint32_t answered = 0;
    /// The present producer has had a record of this lane confirmed.
    bool proven = false;
    /// The last record that it let go is doubtful.
    bool blocked = false;
    /// The records that it has not let go, linked by `Record::next`.
    Record* first_waiting = nullptr;
    Record* last_waiting = nullptr;
};

/// The records of one `submit`, side by side in memory.
struct Chunk {
    std::vector<Record> records;
    std::size_t unanswered;
    Cutoff submitted_at;
};

struct Record {
    /// Null once answered.
    const Entry* entry = nullptr;
    Topic* topic = nullptr;
    /// Null if it has no key.
    Lane* lane = nullptr;
    Chunk* chunk = nullptr;
    Record* next = nullptr;
    std::uint32_t ordinal = 0;
    bool doubtful = false;
    bool in_producer = false;
    /// Set once it is known to have failed on its own account.
    std::optional<Outcome> verdict{};
    const char* reason = "";

    [[nodiscard]] bool heads_lane() const { return lane == nullptr || ordinal == lane->answered; }
};

/// A sender's unanswered records, and the rules for when each may enter the producer. Does no I/O.
///
/// A broker refuses a batch that skips sequence numbers, which is what stops the records behind a failed one.
/// But it takes any first number from a producer that it has not seen on that partition. So a lane's first
/// record goes alone, and the lane is pipelined only once that is confirmed.
///
/// A broker also refuses a whole batch for one bad record. A *doubtful* record, which its topic is likely to refuse,
/// is therefore kept out of batches. If a batch is refused and the broker does not say for which record, its records
/// become *suspects*, and go again in ever smaller groups until the bad one is alone.
class Outgoing {
public:
    using LimitsOf = std::function<TopicLimits(std::string_view topic)>;

    Outgoing(Partitioner partitioner, LimitsOf limits_of)
        : partitioner_{partitioner}, limits_of_{std::move(limits_of)} {}

    /// Queues the entries partition by partition. librdkafka walks each partition's records several times, on two
    /// threads, and takes a third less time if they were allocated side by side.
    void add(std::span<const Entry* const> entries, Cutoff now);

    /// Offers each record that may go to `send`. If that returns false, the record stays, and its topic waits.
    void pump(const std::function<bool(Record&)>& send, Cutoff now);

    /// A producer has taken the record.
    static void entered(Record& record) {
        record.in_producer = true;
        ++record.topic->sent;
    }

    /// The producer is done with the record, for better or worse.
    static void returned(Record& record) {
        record.in_producer = false;
        --record.topic->sent;
    }

    /// For the head of a lane.
    Result confirm(Record& record, Cutoff now);

    /// Answers a doubtful record that no producer has, and skips the rest of its lane.
    void fail_doubtful(Record& record, Outcome outcome, std::string reason, std::vector<Result>& results);

    void suspect(const Record& record, std::size_t group_size) { suspects_[record.entry->position] = group_size; }

    /// Answers what has a verdict or a topic that is out, and what is behind those. The rest get `others`, if set.
    /// Only for records that the producer no longer has.
    void answer_failed(std::vector<Result>& results, const std::optional<Result>& others);

    /// The suspected topic that has been sent to since the last restart, and has not confirmed yet.
    [[nodiscard]] Topic* on_trial() const { return on_trial_; }

    /// One of the oldest records, if its topic has confirmed one that came more than `by` later.
    [[nodiscard]] const Record* overtaken(Duration by);

    /// The largest record that a producer has, or null.
    [[nodiscard]] Record* largest_sent();

    /// Forgets every record, and returns their entries, each lane's in order. No producer may have any.
    std::vector<const Entry*> take_back();

    /// Queues every record afresh, for a new producer.
    void restart();

    [[nodiscard]] bool empty() const { return unanswered_ == 0; }
    [[nodiscard]] bool has_records_of(std::string_view topic) const;
    [[nodiscard]] std::map<std::string, Topic, std::less<>>& topics() { return topics_; }

private:
    static void enqueue(Record& record);
    static bool may_go(const Record& record);
    static void let_go(Record& record);
    Topic& find_or_add(std::string_view name);
    void remove(Record& record);
    void forget_idle_lanes();
    [[nodiscard]] std::size_t partition_of(const Entry& entry, const Topic& topic) const;

    Partitioner partitioner_;
    LimitsOf limits_of_;
    /// Empty outside `add`.
    std::array<std::vector<std::pair<const Entry*, Topic*>>, 64> groups_;
    /// In the order submitted.
    std::list<Chunk> chunks_;
    std::size_t unanswered_ = 0;
    Topic* on_trial_ = nullptr;
    std::pmr::unsynchronized_pool_resource lane_memory_;
    /// Idle lanes stay, and stay proven, only until `forget_at_`: a broker forgets a producer too.
    std::pmr::unordered_map<LaneId, Lane> lanes_{&lane_memory_};
    Cutoff forget_at_{};
    std::map<std::string, Topic, std::less<>> topics_;
    /// The size of the group that each suspect may go in, by position.
    std::unordered_map<Position, std::size_t> suspects_;
};

}  // namespace outbox::kafka
