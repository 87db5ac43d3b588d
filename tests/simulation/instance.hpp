#pragma once

#include "destination.hpp"
#include "faulty_backend.hpp"

#include <outbox/outbox.hpp>

#include <deque>
#include <memory>

namespace simulation {

/// One process: the real heartbeat, relays, breakers and ticks, with the world in place of their threads.
class Instance {
public:
    /// What one thread would run.
    struct Actor {
        std::function<outbox::TimePoint()> step;
        outbox::Signal* signal;
        outbox::TimePoint next{};
        /// It is in the middle of a step, further up the stack.
        bool busy = false;
    };

    Instance(outbox::OutboxBackend& store, FaultyBackend::Network network, const outbox::OutboxOptions& options,
             std::uint64_t seed)
        : context{std::make_shared<FaultyBackend>(store, std::move(network)), options},
          keeper{context, std::to_string(seed), seed, [this](const auto& relay) { run(relay); }} {}

    /// Throws if a fault hits the registration.
    void start() {
        maintenance_.start({});
        for (const auto& route : routes) keeper.add_route(route, {});
        actors.push_back({[this] { return keeper.step({}); }, &heartbeat});
        add_tick("poller", [this](const auto& stop) {
            announce(outbox::Notification::log);
            if (moves_deadlines && maintenance_.promote(stop).moved > 0) announce(outbox::Notification::log);
        });
        add_tick("purger", [this](const auto& stop) { maintenance_.purge(stop); });
    }

    void announce(outbox::Notification notification) const {
        for (const auto& relay : keeper.relays()) relay->announce(notification);
    }

    void retire(outbox::TimePoint until) {
        keeper.retire(until);
        heartbeat.raise();
    }

    bool moves_deadlines = false;
    bool dead = false;
    int frozen = 0;
    outbox::detail::Context context;
    std::deque<outbox::Route> routes;
    outbox::detail::LeaseKeeper keeper;
    outbox::Signal heartbeat;
    std::deque<Actor> actors;

private:
    void run(const std::shared_ptr<outbox::Relay>& relay) {
        const auto step = [this, relay] {
            const auto next = relay->step();
            if (relay->finished()) heartbeat.raise();
            return next;
        };
        actors.push_back({step, &relay->signal()});
    }

    void add_tick(const std::string& name, const std::function<void(const std::stop_token&)>& job) {
        const auto once = [job](const std::stop_token& stop) { return job(stop), std::nullopt; };
        const auto tick = std::make_shared<outbox::Tick>(outbox::TickOptions{name, std::chrono::seconds{1}, once},
                                                         *context.options.clock, context.logger, context.observer());
        actors.push_back({[tick] { return tick->step({}); }, nullptr});
    }

    outbox::detail::Maintenance maintenance_{context, {.size = 7, .read_ahead = false}};
};

}  // namespace simulation
