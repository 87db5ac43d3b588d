#pragma once

#include "sentinels.hpp"

#include <outbox/util/guarded.hpp>
#include <outbox/util/per_process.hpp>

namespace outbox::redis {

/// The server answered, but a failover may undo what it wrote or showed.
class Unconfirmed : public StoreError {
public:
    using StoreError::StoreError;
};

/// Keeps a planned failover from undoing what was acknowledged. Thread-safe.
///
/// Sentinel promotes a replica without telling the primary, which takes writes for some seconds more. So an answer
/// counts only once every replica that keeps up has what it rests on. A promoted replica stops confirming, and leaves
/// the primary's list, exactly as one that went down does. The Sentinels can tell which it was, so they are asked
/// whenever that list has changed or a replica is late.
class FailoverGuard {
public:
    /// Throws `StoreError` if no Sentinel answers.
    using AskSentinels = std::function<SentinelView(const std::stop_token&)>;

    /// `ask` is empty without Sentinel. A replica that takes longer than `timeout` is left out until it is near the
    /// primary again.
    /// `WAIT` covers only what precedes a connection's last write, so to confirm reads, `mark` must be a write.
    FailoverGuard(AskSentinels ask, Duration timeout, RedisWords mark)
        : ask_{std::move(ask)}, timeout_{timeout}, mark_{std::move(mark)} {}

    /// Throws `TryAgain` if the primary was replaced while the connection was idle. That spares the next write an
    /// unknown outcome.
    void check_idle(Connection& connection, const std::stop_token& stop);

    /// Waits for the replicas. Throws `Unconfirmed`.
    void confirm(Connection& connection, const std::stop_token& stop);

private:
    struct Replication;

    /// The primary as it was just before the Sentinels last said that it was not being replaced.
    struct Baseline {
        std::string history;
        std::string roster;
        /// The offset that a replica was late for. Zero once all keep up again.
        std::int64_t missed = 0;
        /// How many to wait for.
        std::size_t keeping_up = 0;
        /// How many the Sentinels know, or may know.
        std::size_t replicas = 0;
    };

    /// An offset that the primary had a moment ago.
    struct Recent {
        std::int64_t offset = 0;
        Cutoff stale_at{};
    };

    /// How many replicas to wait for.
    std::size_t keeping_up(const Replication& seen, const Baseline& baseline);
    /// True for one caller in each interval.
    bool takes_turn_to_ask();
    SentinelView ask(bool lost_replica, const std::stop_token& stop) const;
    void await_replicas(Connection& connection, const std::stop_token& stop);
    void check_primary(Connection& connection, const Replication& seen, std::optional<std::int64_t> missed,
                       const std::stop_token& stop);

    AskSentinels ask_;
    Duration timeout_;
    RedisWords mark_;
    util::PerProcess<util::Guarded<Baseline>> baseline_;
    util::PerProcess<util::Guarded<Recent>> recent_;
    /// When to ask again, if a replica that the Sentinels know is not keeping up.
    std::atomic<Cutoff> ask_at_{};
};

}  // namespace outbox::redis
