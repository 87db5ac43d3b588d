#pragma once

#include <outbox/base/clock.hpp>
#include <outbox/service/circuit_breaker.hpp>
#include <outbox/service/observer.hpp>
#include <outbox/util/require.hpp>

#include <spdlog/fwd.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox {

class Tracer;

struct RelayOptions {
    /// If false, this instance registers its routes but runs none.
    bool enabled = true;
    /// The most messages in one read.
    std::size_t batch_size = 2000;
    /// The memory for messages that are read and not yet answered, split evenly among this instance's
    /// relays. Each message counts its size plus 256 bytes, and each relay may always take one.
    /// Through a backlog, up to half as much again is read ahead.
    std::size_t in_flight_bytes = std::size_t{8} << 20U;
    /// How often progress is stored. A crash sends at most this much again.
    Duration checkpoint_interval = std::chrono::milliseconds{250};
};

struct LeaseOptions {
    /// A crashed owner is replaced within this, plus one heartbeat.
    Duration ttl = std::chrono::milliseconds{3500};
    /// An owner that could not renew stops sending this long before its lease ends.
    Duration renew_margin = std::chrono::milliseconds{500};

    /// Leaves room for two heartbeats to fail.
    [[nodiscard]] Duration heartbeat_interval() const { return (ttl - renew_margin) / 3; }
};

struct PollerOptions {
    bool enabled = true;
    Duration interval = std::chrono::seconds{1};
};

struct PurgerOptions {
    bool enabled = true;
    Duration interval = std::chrono::minutes{1};
    /// How long a finished message stays in the log, counted from its enqueue.
    /// If absent: 24 hours on PostgreSQL, and 1 hour on Redis. The store keeps the longest that any instance sets.
    std::optional<Duration> retention{};
};

struct DurabilityOptions {
    Duration interval = std::chrono::minutes{1};
    /// Names of checks whose findings are accepted. A refusal gives the name.
    std::vector<std::string> waive{};
};

/// The store keeps the longest of each retention that any instance sets.
struct RetentionOptions {
    bool enabled = true;
    Duration interval = std::chrono::minutes{1};
    /// If set, messages that have been dead this long are discarded.
    std::optional<Duration> dead_letters{};
    /// How long the inbox remembers a message. If absent, 30 days. It never forgets sooner than the log does.
    std::optional<Duration> inbox{};
};

struct RepairOptions {
    bool enabled = true;
    Duration interval = std::chrono::minutes{5};
};

struct OutboxOptions {
    RelayOptions relay{};
    LeaseOptions lease{};
    /// For routes that bring no breaker.
    BreakerOptions breaker{};
    PollerOptions poller{};
    PurgerOptions purger{};
    DurabilityOptions durability{};
    RetentionOptions retention{};
    RepairOptions repair{};
    /// For `stop()` with no limit of its own, and for the destructor.
    Duration stop_timeout = std::chrono::seconds{10};
    /// If null: standard error, at level info.
    std::shared_ptr<spdlog::logger> logger{};
    std::shared_ptr<Observer> observer{};
    std::shared_ptr<Clock> clock{};
    /// If set, it hears of each message that is sent or handled. See `OpenTelemetryTracer`.
    std::shared_ptr<Tracer> tracer{};

    void validate() const {
        using util::require;
        using util::require_duration;
        require(relay.batch_size >= 1 && relay.batch_size <= 1'000'000, "relay.batch_size",
                "must be from 1 to 1000000");
        require(relay.in_flight_bytes >= 1024, "relay.in_flight_bytes", "must be at least 1024");
        require_duration(relay.checkpoint_interval, "relay.checkpoint_interval");
        require_duration(lease.ttl, "lease.ttl", std::chrono::milliseconds{10});
        require_duration(lease.renew_margin, "lease.renew_margin");
        require(lease.renew_margin < lease.ttl, "lease.renew_margin", "must be below lease.ttl");
        breaker.validate();
        require_duration(poller.interval, "poller.interval");
        require_duration(purger.interval, "purger.interval");
        if (purger.retention) require_duration(*purger.retention, "purger.retention", Duration::zero());
        require_duration(durability.interval, "durability.interval");
        require_duration(retention.interval, "retention.interval");
        if (retention.dead_letters) require_duration(*retention.dead_letters, "retention.dead_letters");
        if (retention.inbox) require_duration(*retention.inbox, "retention.inbox");
        require_duration(repair.interval, "repair.interval");
        require_duration(stop_timeout, "stop_timeout");
    }
};

}  // namespace outbox
