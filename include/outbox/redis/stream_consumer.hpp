#pragma once

#include <outbox/consume/handlers.hpp>
#include <outbox/redis/options.hpp>
#include <outbox/redis/stream_fields.hpp>
#include <outbox/redis/stream_retention.hpp>
#include <outbox/service/backoff.hpp>
#include <outbox/service/component.hpp>
#include <outbox/service/force.hpp>
#include <outbox/service/health.hpp>
#include <outbox/service/observer.hpp>
#include <outbox/service/route.hpp>

namespace outbox {

struct StreamConsumerOptions {
    std::vector<std::string> streams{};
    /// Created if it is missing.
    std::string group{};
    /// Unique among the group's running consumers. One that restarts under its name takes up where it left off.
    std::string consumer{};
    /// Where a new group starts.
    StartFrom start_from = StartFrom::oldest;
    StreamFields fields{};
    /// The most entries from each stream in one read.
    std::size_t batch_size = 1000;
    /// The memory for entries that are read and not yet handled.
    std::size_t in_flight_bytes = std::size_t{8} << 20U;
    /// After this many failures an entry is poison.
    int max_attempts = 10;
    Backoff backoff{};
    /// If set, an entry this old is poison when it fails or is claimed.
    std::optional<Duration> max_age{};
    /// The consumer that poison passes to. It reads nothing.
    std::string poison_consumer = "poison";
    /// How often pending entries are claimed, and this consumer shows that its own are still wanted.
    Duration claim_interval = std::chrono::seconds{5};
    /// Another consumer's entry is claimed after it has been idle this long.
    Duration claim_after = std::chrono::seconds{30};
    /// Entries that a `RedisStreamPublisher` added are trimmed once they are this old and every group has
    /// acknowledged them: 24 hours by default, and never with `std::nullopt`. The longest that any consumer sets
    /// is stored beside the stream, and holds for all until `RedisStreamPublisher::set_retention` lowers it.
    StreamRetention retention = StreamRetention::by_default();
    /// If null: standard error, at level info.
    std::shared_ptr<spdlog::logger> logger{};
    /// Stops the reading while handlers throw `Unavailable`. If null, the consumer has one of its own.
    std::shared_ptr<CircuitBreaker> breaker{};
    /// To the observer, the group is a route, and poison is a dead message.
    std::shared_ptr<Observer> observer{};
    /// Times retries, claims and the breaker. Idle times and `max_age` go by the server's clock.
    std::shared_ptr<Clock> clock{};
    /// If set, it hears of each entry that is handled.
    std::shared_ptr<Tracer> tracer{};
};

/// Since the consumer was made.
struct StreamCounts {
    std::size_t handled = 0;
    std::size_t retried = 0;
    std::size_t poisoned = 0;
    /// Pending entries that were trimmed or deleted before they were handled.
    std::size_t lost = 0;
    /// Groups that had vanished, with whatever they had not read, and were created again.
    std::size_t rebuilt = 0;
    std::size_t trimmed = 0;
};

struct PoisonEntry {
    std::string stream{};
    /// Redis's id for it, such as 1700000000000-0.
    std::string entry{};
    /// For a malformed entry, every field is a header.
    Message message{};
    int attempts = 0;
    std::string reason{};
};

/// Reads streams as one consumer of a group, into handlers. Run it by itself, or as a component of an outbox's
/// scheduler. Thread-safe.
class RedisStreamConsumer final : public Component {
public:
    /// Does not connect, and ignores `prefix`. Throws `ConfigError`.
    RedisStreamConsumer(RedisOptions redis, StreamConsumerOptions options, std::shared_ptr<Handlers> handlers);
    RedisStreamConsumer(const RedisStreamConsumer&) = delete;
    RedisStreamConsumer& operator=(const RedisStreamConsumer&) = delete;

    /// Stops, and waits for any handler that is still running.
    ~RedisStreamConsumer() override;

    /// Creates the groups, and starts reading. Throws `StoreError`. Does nothing if running.
    void start(const std::stop_token& cancelled) override;
    void start() { start({}); }

    /// Lets running handlers finish, and offers the rest to other consumers. False if that took past `deadline`.
    bool stop(Cutoff deadline) override;
    bool stop(Duration timeout = std::chrono::seconds{10}) { return stop(std::chrono::steady_clock::now() + timeout); }

    /// Does no I/O.
    [[nodiscard]] Health health() const;
    [[nodiscard]] StreamCounts counts() const;

    /// The group's poison, by stream and then oldest first. These three work without `start`, and throw `StoreError`.
    [[nodiscard]] std::vector<PoisonEntry> poison(std::size_t limit = 100) const;

    /// Some consumer takes it within `claim_interval`, with a fresh budget of attempts. False if it is not poison.
    /// Throws `NeedsForce` if the inbox of one of its handlers may have forgotten it.
    bool replay(const std::string& stream, const std::string& entry, Force force = Force::no);

    /// Acknowledges it unhandled. False if it is not poison.
    bool discard(const std::string& stream, const std::string& entry);

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace outbox
