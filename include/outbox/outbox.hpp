#pragma once

// The engine, with handlers. A file that only enqueues needs just its backend's writer header.

#include <outbox/admin/dead_letters.hpp>
#include <outbox/admin/erasure.hpp>
#include <outbox/admin/history.hpp>
#include <outbox/admin/retentions.hpp>
#include <outbox/admin/routes.hpp>
#include <outbox/admin/scheduled.hpp>
#include <outbox/admin/snapshot.hpp>
#include <outbox/admin/whereabouts.hpp>
#include <outbox/base/version.hpp>
#include <outbox/consume/handlers.hpp>
#include <outbox/delivery/breaker_watch.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/maintenance.hpp>
#include <outbox/engine/relay_threads.hpp>
#include <outbox/engine/route_health.hpp>
#include <outbox/engine/source_thread.hpp>
#include <outbox/fwd.hpp>
#include <outbox/memory/backend.hpp>
#include <outbox/service/health.hpp>
#include <outbox/service/options.hpp>
#include <outbox/service/route.hpp>
#include <outbox/service/scheduler.hpp>

#include <algorithm>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

namespace testing {
class Driver;
}

/// What a service owns: a store, its routes, and the threads that relay and maintain it. Thread-safe.
/// Any number of instances may run on one store; leases decide which of them runs a route.
class Outbox {
public:
    /// Validates the options and does no I/O. Throws `ConfigError`.
    explicit Outbox(std::shared_ptr<OutboxBackend> backend, OutboxOptions options = {})
        : context_{std::move(backend), std::move(options)},
          scheduler_{*context_.options.clock, context_.logger, context_.observer(), context_.options.stop_timeout} {
        const auto maintenance = std::make_shared<detail::Maintenance>(context_);
        const auto relays = std::make_shared<detail::RelayThreads>(context_, routes_, [this] {
            if (poller_ != nullptr) poller_->wake();
        });
        maintenance_ = maintenance.get();
        relays_ = relays.get();
        scheduler_.add("store", phase::setup, maintenance);
        scheduler_.add("relay", phase::relay, relays);

        const auto& chosen = context_.options;
        const auto tick = [&](const char* name, Duration interval, auto job) -> Tick& {
            const auto run = [job, &store = *maintenance](const std::stop_token& stop) {
                std::invoke(job, store, stop);
                return std::nullopt;
            };
            return scheduler_.add_tick({name, interval, run, phase::maintenance});
        };
        using Jobs = detail::Maintenance;
        if (chosen.poller.enabled) {
            poller_ = &scheduler_.add_tick(
                {"poller", chosen.poller.interval, [this](const auto& stop) { return poll(stop); }, phase::relay});
            poller_->wake();
        }
        tick("durability", chosen.durability.interval, &Jobs::check_durability);
        tick("unrouted", std::chrono::seconds{10}, &Jobs::find_unrouted);
        if (chosen.purger.enabled) {
            context_.on_full = [this, purger = &tick("purger", chosen.purger.interval, &Jobs::purge)] {
                if (maintenance_->may_purge_again()) purger->wake();
            };
        }
        if (chosen.retention.enabled) tick("retention", chosen.retention.interval, &Jobs::expire);
        if (chosen.repair.enabled) tick("repair", chosen.repair.interval, &Jobs::repair);
    }

    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;

    /// Stops, and then waits for any thread that is still stuck.
    ~Outbox() { watches_.clear(); }

    /// Before `start`. Throws `ConfigError`.
    void add_route(std::string name, std::shared_ptr<Publisher> publisher, RouteOptions options = {}) {
        Route route{std::move(name), std::move(publisher), std::move(options)};
        route.validate();
        scheduler_.before_start("add route " + route.name, [&] {
            util::require(std::ranges::count(routes_, route.name, &Route::name) == 0, "route " + route.name,
                          "was added twice");
            if (!route.options.breaker) {
                auto& shared = default_breakers_[route.publisher.get()];
                if (!shared) shared = std::make_shared<CircuitBreaker>(context_.options.breaker);
                route.options.breaker = shared;
            }
            watches_.emplace_back(route.options.breaker, context_.reporting(), "route", route.name);
            routes_.push_back(std::move(route));
        });
    }

    /// Before `start`. Adds a route of that name, whose handlers get the source's records and nothing else. The
    /// records are copied into the store first. Throws `ConfigError`.
    void add_source(const std::string& name, std::shared_ptr<Source> source, std::shared_ptr<Handlers> handlers,
                    SourceOptions options) {
        SourceOptions::validate_name(name);
        options.validate("route " + name + ": ");
        util::require(source != nullptr, "route " + name + ": source", "must not be null");
        auto delivery = options.delivery;
        delivery.topics = {spi::received_topics_of(name) + '*'};
        delivery.start_from = StartFrom::oldest;
        add_route(name, std::move(handlers), std::move(delivery));
        if (!context_.options.relay.enabled) return;
        context_.sources.set({.route = name});
        auto copier = std::make_unique<detail::SourceCopier>(context_, name, std::move(source), std::move(options),
                                                             [this] { relays_->announce(Notification::log); });
        scheduler_.add("source " + name, phase::relay,
                       std::make_shared<detail::SourceThread>(*context_.options.clock, std::move(copier)));
    }

    /// Prepares the store, registers the routes and starts the threads. Throws `StoreError`, `DurabilityError`
    /// or `ConfigError`, after which it may be called again. A destination that is down is no error.
    void start() { scheduler_.start(); }

    [[nodiscard]] bool is_running() const { return scheduler_.is_running(); }

    /// Takes what `Scheduler::stop` does: nothing, a timeout, a deadline or a callback.
    template <class... Limit>
    auto stop(Limit&&... limit) {
        return scheduler_.stop(std::forward<Limit>(limit)...);
    }

    /// For adding ticks and components of your own, before `start`.
    [[nodiscard]] Scheduler& scheduler() { return scheduler_; }
    [[nodiscard]] const Scheduler& scheduler() const { return scheduler_; }

    /// With the poison in the streams that this instance's routes send to. Not while another thread adds a route.
    [[nodiscard]] DeadLetters dead_letters() const {
        return DeadLetters{context_.backend, {}, poison_stores_of(routes_)};
    }

    /// The breaker of a route that was added. Not while another thread adds one.
    [[nodiscard]] CircuitBreaker& breaker(std::string_view route) const {
        const auto found = std::ranges::find(routes_, route, &Route::name);
        util::require(found != routes_.end(), "route " + util::quote(route), "was not added");
        return *found->options.breaker;
    }

    [[nodiscard]] Routes routes() const { return Routes{context_.backend}; }
    [[nodiscard]] StoredRetentions retentions() const { return StoredRetentions{context_.backend}; }
    [[nodiscard]] ScheduledMessages scheduled() const { return ScheduledMessages{context_.backend}; }

    [[nodiscard]] History history() const { return History{context_.backend}; }

    [[nodiscard]] Eraser eraser() const { return Eraser{context_.backend}; }

    /// This instance's part in each of its sources. Does no I/O.
    [[nodiscard]] std::vector<SourceStatus> sources() const { return context_.sources.list(); }

    /// Where a message is, by its id.
    [[nodiscard]] std::optional<Whereabouts> find(const Uuid& id, const std::stop_token& stop = {}) const {
        return find_message(*context_.backend, id, stop);
    }

    [[nodiscard]] std::vector<Whereabouts> search(const MessageFilter& filter, std::size_t limit = 100) const {
        return search_messages(*context_.backend, filter, limit);
    }

    [[nodiscard]] std::vector<Whereabouts> held(const HeldFilter& filter = {}, std::size_t limit = 100) const {
        return list_held(*context_.backend, filter, limit);
    }

    /// Asks the store, and takes a few reads for each route. Throws `StoreError`.
    [[nodiscard]] Snapshot snapshot(const std::stop_token& stop = {}) const {
        return take_snapshot(*context_.backend, context_.log_retention(), stop, poison_stores_of(routes_));
    }

    /// Whether a thread has been inside one step for five minutes, which no outage explains and only a restart may end.
    [[nodiscard]] bool is_wedged() const {
        const auto keeper = relays_->keeper();
        return keeper && keeper->stuck_for() > std::chrono::minutes{5};
    }

    /// As of the last heartbeat. Does no I/O.
    [[nodiscard]] Health health() const {
        if (!is_running()) return {Health::Status::down, {"not running"}};
        Health health;
        const auto degrade = [&](const auto&... why) { spi::degrade(health, why...); };
        detail::report_routes(health, *relays_->keeper(), maintenance_->deadline_topics(),
                              maintenance_->unrouted_topics());
        for (const auto& route : routes_) {
            if (route.options.breaker->state() == BreakerState::open) degrade("route ", route.name, ": breaker open");
        }
        for (const auto& source : sources()) {
            if (!source.trouble.empty()) degrade("the source of route ", source.route, ": ", source.trouble);
        }
        for (const auto* tick : scheduler_.ticks()) {
            if (const auto error = tick->error(); !error.empty()) degrade("tick ", tick->name(), " failed: ", error);
        }
        for (const auto& incident : context_.incidents.recent(context_.now())) degrade(incident);
        for (const auto& trouble : context_.backend->list_troubles()) degrade(trouble);
        return health;
    }

private:
    friend class testing::Driver;

    /// The relays are woken even if the move fails.
    std::optional<Duration> poll(const std::stop_token& stop) {
        relays_->announce(Notification::log);
        const auto promotion = maintenance_->promote(stop);
        if (promotion.moved > 0) relays_->announce(Notification::log);
        return promotion.look_again;
    }

    detail::Context context_;
    std::deque<Route> routes_;
    std::map<const Publisher*, std::shared_ptr<CircuitBreaker>> default_breakers_;
    std::list<spi::BreakerWatch> watches_;
    detail::RelayThreads* relays_ = nullptr;
    detail::Maintenance* maintenance_ = nullptr;
    Tick* poller_ = nullptr;
    /// Last, so that its threads end before anything that they use.
    Scheduler scheduler_;
};

}  // namespace outbox
