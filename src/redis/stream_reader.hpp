#pragma once

#include "stream_backlog.hpp"
#include "stream_group.hpp"

#include <outbox/detail/flights.hpp>
#include <outbox/detail/guarded.hpp>
#include <outbox/detail/worker.hpp>

namespace outbox::redis {

/// What the readers of one consumer add to.
class StreamTally {
public:
    void add(std::size_t StreamCounts::* count, std::size_t amount = 1) {
        const std::scoped_lock lock{mutex_};
        counts_.*count += amount;
    }

    [[nodiscard]] StreamCounts get() const {
        const std::scoped_lock lock{mutex_};
        return counts_;
    }

private:
    mutable std::mutex mutex_;
    StreamCounts counts_;
};

/// Feeds handlers from the streams that one connection can read, on a thread of its own.
class StreamReader {
public:
    /// The references outlive it.
    StreamReader(StreamGroup& group, std::vector<std::string> streams, Handlers& handlers, Log& log,
                 StreamTally& tally);
    StreamReader(const StreamReader&) = delete;
    StreamReader& operator=(const StreamReader&) = delete;
    ~StreamReader() { ending_.request_stop(); }

    /// It reads no more, and ends once its running handlers have been acknowledged. At `patience` they are asked to
    /// give up.
    void wind_down(Cutoff patience);
    [[nodiscard]] bool wait_until(Cutoff deadline) const { return worker_.wait_until(deadline); }
    [[nodiscard]] Health health() const { return health_.get(); }

private:
    struct Origin {
        StreamPlace place;
        int attempts = 0;
    };

    struct Source {
        /// Why it cannot be read, or empty.
        std::string fault;
        /// Why it cannot be trimmed, or empty.
        std::string trim_fault;
        bool has_poison = false;
        std::string trim_from = "-";
        /// Ids that Redis has yet to be told of.
        RedisWords acknowledged;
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
    std::optional<TimePoint> finish(const std::stop_token& stop);
    void collect();
    void judge(const Result& result, const Origin& origin);
    void condemn(const Origin& origin, const std::string& reason);
    std::vector<Reply> exchange(std::vector<RedisWords> commands, const std::stop_token& stop);
    void sweep(const std::stop_token& stop);
    void claim(std::size_t stream, const std::set<StreamPlace>& in_flight, const std::stop_token& stop);
    void lose(std::size_t count, const std::string& stream);
    void fetch(const std::stop_token& stop);
    bool read(const std::stop_token& stop);
    void admit(Batch& batch, const Origin& origin, const Value& stored);
    void submit(Batch batch);
    void report(const std::string& error);
    [[nodiscard]] bool too_old(StreamId id) const;
    [[nodiscard]] std::size_t room() const;

    StreamGroup& group_;
    const StreamConsumerOptions& options_ = group_.options;
    const std::vector<std::string> streams_;
    Log& log_;
    StreamTally& tally_;
    Clock clock_;
    Signal signal_;
    std::stop_source ending_;
    std::atomic<Cutoff> patience_;
    detail::Guarded<Health> health_;

    std::unique_ptr<Connection> connection_;
    /// After an error, what is pending here may differ from what Redis has.
    bool unsure_ = true;
    TimePoint sweep_at_{};
    TimePoint resume_at_{};
    int failures_ = 0;
    /// The server's time as of the last sweep.
    Timestamp server_time_{};
    std::size_t largest_entry_ = 65536;
    /// How many the last read had entries for. A count applies to each.
    std::size_t busy_streams_ = streams_.size();
    std::vector<Source> sources_ = std::vector<Source>(streams_.size());
    bool restarted_ = true;
    /// What is in flight is a suspect, and has the handlers to itself.
    bool on_trial_ = false;
    /// A handler's outage keeps new entries away until then.
    TimePoint quiet_until_{};

    Position last_position_ = 0;
    detail::Flights flights_;
    std::unordered_map<Position, Origin> origins_;
    StreamBacklog backlog_{streams_.size()};
    std::vector<std::string_view> parts_;
    /// What else Redis has yet to be told: failures, and poison with its reason.
    std::vector<Origin> failed_;
    std::vector<std::pair<Origin, std::string>> condemned_;

    std::unique_ptr<Session> session_;
    detail::Worker worker_;
};

}  // namespace outbox::redis
