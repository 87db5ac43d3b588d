#pragma once

#include <outbox/delivery/reporting.hpp>
#include <outbox/engine/incidents.hpp>
#include <outbox/engine/sightings.hpp>
#include <outbox/engine/source_board.hpp>
#include <outbox/service/options.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/entropy.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>

namespace outbox::detail {

/// What all the parts of one outbox share. It outlives them.
struct Context {
    Context(std::shared_ptr<OutboxBackend> store, OutboxOptions chosen)
        : options{completed(std::move(chosen))}, backend{std::move(store)}, logger{options.logger, options.clock} {
        util::require(backend != nullptr, "backend", "must not be null");
    }

    [[nodiscard]] TimePoint now() const { return options.clock->now(); }
    [[nodiscard]] Observer& observer() const { return *options.observer; }
    [[nodiscard]] spi::Reporting reporting() {
        return {.clock = *options.clock, .logger = logger, .observer = observer()};
    }
    [[nodiscard]] Duration log_retention() const {
        return options.purger.retention.value_or(backend->default_retention());
    }
    /// What this instance sets itself, and so holds the store to.
    [[nodiscard]] Retentions explicit_retentions() const {
        return {.log = options.purger.retention,
                .inbox = options.retention.inbox,
                .dead_letters = options.retention.dead_letters};
    }

    const OutboxOptions options;
    const std::shared_ptr<OutboxBackend> backend;
    Logger logger;
    Incidents incidents;
    SourceBoard sources;
    Sightings sightings;
    /// Called at each heartbeat that finds the store full.
    std::function<void()> on_full = [] {};
    /// How many relays share `relay.in_flight_bytes`.
    std::atomic<std::size_t> relays = 0;
    /// Tells this outbox from others in a `CrashGuard`'s note. Not 0.
    std::uint64_t process = util::random_number() | 1U;
    /// A relay is running a message alone.
    std::atomic<bool> turn_taken = false;
    /// Whether relays fetch ahead on threads. Tests that step relays by hand leave it off.
    bool read_ahead = false;

private:
    static OutboxOptions completed(OutboxOptions options) {
        options.validate();
        if (!options.logger) options.logger = default_logger();
        if (!options.observer) options.observer = std::make_shared<Observer>();
        if (!options.clock) options.clock = std::make_shared<Clock>();
        return options;
    }
};

}  // namespace outbox::detail
