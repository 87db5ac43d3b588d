#pragma once

#include "stream_appetite.hpp"
#include "stream_link.hpp"

#include <outbox/delivery/failure_policy.hpp>
#include <outbox/delivery/in_flight.hpp>
#include <outbox/delivery/recovery_pace.hpp>
#include <outbox/util/guarded.hpp>
#include <outbox/util/worker.hpp>

namespace outbox::redis {

/// Feeds handlers from the streams that one connection can read, on a thread of its own. Failures, memory and the
/// breaker follow the same rules as in a relay.
class StreamReader {
public:
    /// The references outlive it.
    StreamReader(StreamGroup& group, std::vector<std::string> streams, Handlers& handlers,
                 const spi::Reporting& reporting, StreamTally& tally);
    StreamReader(const StreamReader&) = delete;
    StreamReader& operator=(const StreamReader&) = delete;
    ~StreamReader() { ending_.request_stop(); }

    /// It reads no more, and ends once its running handlers have been acknowledged. At `give_up_at` they are asked to
    /// give up.
    void wind_down(TimePoint give_up_at);
    [[nodiscard]] bool wait_until(Cutoff deadline) const { return worker_.wait_until(deadline); }
    [[nodiscard]] Health health() const { return health_.get(); }

private:
    /// An entry in flight.
    struct Origin {
        StreamPlace place;
        /// Its failures so far, or -1 if it was replayed.
        int attempts = 0;
        LaneId lane = 0;
    };

    struct Source {
        /// Why it cannot be read, or empty.
        std::string fault;
        /// Why it cannot be trimmed, or empty.
        std::string trim_fault;
        std::string trim_from = "-";
        /// This reader has put the group on the list of those with poison.
        bool listed = false;
    };

    struct Memory {
        std::vector<Reply> replies;
        std::deque<std::string> headers;
    };

    /// Entries on their way from a reply to the handlers.
    struct Batch {
        std::vector<Entry> entries;
        std::shared_ptr<Memory> memory = std::make_shared<Memory>();
        std::size_t largest = 1;
        std::size_t bytes = 0;
    };

    std::optional<TimePoint> step(const std::stop_token& stop);
    TimePoint feed(const std::stop_token& stop);
    std::optional<TimePoint> finish(const std::stop_token& stop);
    void offer_pending(const std::stop_token& stop);
    void collect();
    void on_outage(const Result& result, const Origin& origin);
    void on_failure(const Result& result, const Origin& origin);
    void mark_poison(const Origin& origin, const std::string& reason);
    void sweep(const std::stop_token& stop);
    void claim(std::size_t stream, const std::set<StreamPlace>& in_flight, const std::stop_token& stop);
    void list_poison(const std::stop_token& stop);
    void lose(std::size_t count, const std::string& stream);
    void fetch(std::size_t most, const std::stop_token& stop);
    bool read(std::size_t most, const std::stop_token& stop);
    void admit(Batch& batch, Origin origin, const Value& stored, bool is_new);
    void release_waiting(std::size_t most);
    void refund_suspect();
    std::vector<Reply> ask_for_entries(std::vector<RedisWords> commands, std::size_t count,
                                       const std::stop_token& stop);
    void submit(Batch batch);
    void report(const std::string& error);
    [[nodiscard]] std::string describe(const StreamPlace& place) const;
    [[nodiscard]] bool too_old(StreamId id) const;
    [[nodiscard]] std::size_t room() const;
    [[nodiscard]] TimePoint now() const { return report_.clock.now(); }

    StreamGroup& group_;
    const StreamConsumerOptions& options_ = group_.options;
    const std::string label_ = "group " + options_.group;
    const std::vector<std::string> streams_;
    spi::Reporting report_;
    StreamTally& tally_;
    Signal signal_;
    std::stop_source ending_;
    std::atomic<TimePoint> give_up_at_;
    util::Guarded<Health> health_;

    const Reader reader_{.route = options_.group, .kind = std::string{handlers_kind}};
    /// A rejected entry is always poison, however many of its stream are rejected.
    const RouteOptions rules_{
        .max_attempts = options_.max_attempts, .backoff = options_.backoff, .park_after_rejections = SIZE_MAX};
    spi::FailurePolicy policy_;
    CircuitBreaker& breaker_ = *options_.breaker;
    spi::RecoveryPace server_pace_;
    spi::RecoveryPace handler_pace_;
    spi::InFlight in_flight_;

    StreamLink link_{group_, streams_, tally_};
    /// After an error, what is pending here may differ from what Redis has.
    bool unsure_ = true;
    bool restarted_ = true;
    TimePoint sweep_at_{};
    /// The server's time when this reader's clock read zero, as of the last sweep.
    Timestamp server_epoch_{};
    std::size_t largest_entry_ = 65536;
    /// How many streams the last read had entries for. A read's count applies to each.
    std::size_t busy_streams_ = streams_.size();
    std::vector<Source> sources_ = std::vector<Source>(streams_.size());
    /// The entry in flight may have crashed its last consumer, so it has the handlers to itself. It has been charged an
    /// attempt beforehand.
    std::optional<Origin> suspect_;
    StreamAppetite appetite_;
    TimePoint submitted_at_{};
    /// Entries are numbered as they are read, since a stream's ids do not fit in a position.
    Position last_position_ = 0;
    std::unordered_map<Position, Origin> origins_;
    StreamBacklog backlog_{streams_.size()};
    std::vector<std::string_view> parts_;
    std::vector<Duration> latencies_;

    std::unique_ptr<Session> session_;
    util::Worker worker_;
};

}  // namespace outbox::redis
