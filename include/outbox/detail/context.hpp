#pragma once

#include <outbox/backend.hpp>
#include <outbox/detail/incidents.hpp>
#include <outbox/log.hpp>
#include <outbox/options.hpp>

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <utility>

namespace outbox::detail {

/// What all the parts of one outbox share. It outlives them.
struct Context {
    Context(std::shared_ptr<OutboxBackend> store, OutboxOptions chosen)
        : options{completed(std::move(chosen))}, backend{std::move(store)}, log{options.logger, options.clock} {
        require(backend != nullptr, "backend", "must not be null");
    }

    [[nodiscard]] TimePoint now() const { return options.clock->now(); }
    [[nodiscard]] Observer& observer() const { return *options.observer; }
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
    Log log;
    Incidents incidents;
    /// Called at each heartbeat that finds the store full.
    std::function<void()> on_full = [] {};
    /// How many relays share `relay.in_flight_bytes`.
    std::atomic<std::size_t> relays = 0;
    /// How relays fetch ahead. Tests that step them by hand leave it deferred, and so have no threads.
    std::launch read_ahead = std::launch::deferred;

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
