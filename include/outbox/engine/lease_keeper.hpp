#pragma once

#include <outbox/engine/context.hpp>
#include <outbox/engine/fair_share.hpp>
#include <outbox/engine/relay.hpp>
#include <outbox/engine/route_registry.hpp>
#include <outbox/util/guarded.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace outbox::detail {

/// An instance's heartbeat: claims its share of the leases, and keeps one relay for each lease that it holds.
/// Like a relay it owns no thread. `step` belongs to one thread; the rest is thread-safe.
class LeaseKeeper {
public:
    /// The store as of the last heartbeat.
    struct View {
        Catalog catalog;
        /// Why the last heartbeat failed, or empty.
        std::string error;
        bool full = false;
    };

    /// `run` must see that the relay is stepped until it has finished.
    LeaseKeeper(Context& context, std::string owner, std::uint64_t seed,
                std::function<void(const std::shared_ptr<Relay>&)> run)
        : context_{context}, owner_{std::move(owner)}, seed_{seed}, run_{std::move(run)}, registry_{context, seed} {}

    /// Registers a route, which must outlive this. Before the first step.
    void add_route(const Route& route, const std::stop_token& stop) { registry_.add(route, stop); }

    [[nodiscard]] RouteRegistry::Assignments assignments() const { return registry_.assignments(); }
    [[nodiscard]] View view() const { return view_.get(); }

    [[nodiscard]] std::vector<std::shared_ptr<Relay>> relays() const {
        const std::scoped_lock lock{mutex_};
        std::vector<std::shared_ptr<Relay>> all;
        all.reserve(relays_.size());
        for (const auto& [id, relay] : relays_) all.push_back(relay);
        return all;
    }

    /// Drains every relay by `until`, releases the leases and finishes. The caller sees to the next step.
    void retire(TimePoint until) {
        retire_until_ = until;
        for (const auto& relay : relays()) relay->drain(until);
    }

    [[nodiscard]] bool finished() const { return finished_; }

    /// How long the longest step that is under way has lasted, of the heartbeat or of a relay.
    [[nodiscard]] Duration stuck_for() const {
        auto longest = stopwatch_.elapsed(context_.now());
        for (const auto& relay : relays()) longest = std::max(longest, relay->stuck_for());
        return longest;
    }

    /// One heartbeat. Returns when the next is due; one is also due when a relay has finished.
    TimePoint step(const std::stop_token& stop) {
        if (finished_) return never;
        const util::Stopwatch::Lap lap{stopwatch_, context_.now()};
        const bool retiring = retire_until_.load() != never;
        for (const auto& relay : relays()) {
            if (retiring) relay->drain(retire_until_);
            if (relay->finished()) forget(*relay);
        }
        finished_ = retiring && relays().empty();
        const auto started = context_.now();
        try {
            const bool had_failed = !view().error.empty();
            beat(retiring, stop);
            if (had_failed) context_.logger.info("the heartbeat has recovered");
        } catch (...) {
            if (!stop.stop_requested()) {
                view_.set({view_.get().catalog, util::current_error()});
                context_.logger.error("heartbeat", util::current_error());
            }
        }
        return finished_ ? never : started + context_.options.lease.heartbeat_interval();
    }

private:
    void beat(bool retiring, const std::stop_token& stop) {
        const auto& options = context_.options;
        auto catalog = retiring ? view_.get().catalog : registry_.catalog(stop);
        if (options.relay.enabled && !assignments().empty()) {
            const auto claim = plan(catalog, retiring);
            // Counted from before the request, so that it ends before the store's own count does.
            const auto until = context_.now() + options.lease.ttl - options.lease.renew_margin;
            const auto leases = context_.backend->renew_leases(claim, stop);
            adopt(leases, until, retiring);
            for (auto& state : catalog.readers) {
                if (std::ranges::count(leases, state.reader.id, &Lease::reader) == 0) continue;
                state.owner = owner_;
                // Its relay is here to be asked.
                state.trouble.clear();
            }
        }
        if (retiring) return view_.set({std::move(catalog), {}});
        raise_retentions(*context_.backend, catalog, context_.explicit_retentions(), stop);
        const bool full = context_.backend->measure_room(stop) == std::size_t{0};
        view_.set({.catalog = std::move(catalog), .error = {}, .full = full});
        if (full) context_.on_full();
    }

    Claim plan(const Catalog& catalog, bool retiring) {
        Claim claim{.owner = owner_, .ttl = context_.options.lease.ttl};
        std::set<ReaderId> hold;
        const auto assigned = assignments();
        const std::span readers{catalog.readers};
        for (std::size_t first = 0; first < readers.size() && !retiring; ++first) {
            const Reader& reader = readers[first].reader;
            if (!assigned.contains(reader.id)) continue;
            claim.candidate_for.push_back(reader.id);
            if (reader.partition != 0 || readers[first].paused) continue;
            const auto share = fair_share(readers.subspan(first, static_cast<std::size_t>(reader.partitions)), owner_);
            hold.insert(share.begin(), share.end());
        }
        // A relay keeps its lease until it has drained.
        for (const auto& relay : relays()) {
            const bool unwanted = hold.insert(relay->reader().id).second && !retiring;
            relay->hand_over(unwanted);
            if (unwanted && relay->reader().kind == handlers_kind && is_paused(catalog, relay->reader().id))
                relay->drain(context_.now() + longest_pausing);
            if (auto why = relay->trouble(); !why.empty()) claim.troubles.emplace(relay->reader().id, std::move(why));
        }
        // The store passes these on to `status`.
        for (const auto& source : context_.sources.list()) {
            for (const auto& [id, assignment] : assigned) {
                if (!source.trouble.empty() && assignment.reader.route == source.route && hold.contains(id))
                    claim.troubles.try_emplace(id, "its source: " + source.trouble);
            }
        }
        if (const auto incidents = context_.incidents.recent(context_.now()); !incidents.empty()) {
            for (const auto id : hold) claim.troubles.try_emplace(id, util::join(incidents, "; "));
        }
        claim.hold.assign(hold.begin(), hold.end());
        return claim;
    }

    static bool is_paused(const Catalog& catalog, ReaderId id) {
        return std::ranges::any_of(catalog.readers,
                                   [&](const ReaderState& state) { return state.reader.id == id && state.paused; });
    }

    void adopt(const std::vector<Lease>& leases, TimePoint until, bool retiring) {
        for (const auto& relay : relays()) {
            const auto lease = std::ranges::find(leases, relay->reader().id, &Lease::reader);
            if (lease != leases.end()) continue;
            context_.logger.warn(relay->reader().label() + " lost its lease", "another instance has taken over");
            relay->abandon();
            forget(*relay);
        }
        for (const auto& lease : leases) {
            std::unique_lock lock{mutex_};
            if (const auto found = relays_.find(lease.reader); found != relays_.end()) {
                found->second->renew(lease, until);
            } else if (!retiring) {
                const auto [route, reader] = assignments().at(lease.reader);
                const auto relay = std::make_shared<Relay>(context_, *route, reader, ++seed_);
                relay->renew(lease, until);
                lock.unlock();
                context_.logger.info(reader.label() + " runs here");
                context_.observer().on_lease(reader, true);
                run_(relay);
                lock.lock();
                relays_.emplace(lease.reader, relay);
                // The relay missed the notifications that came before it was listed.
                relay->announce(Notification::log);
            }
        }
    }

    void forget(const Relay& relay) {
        context_.observer().on_lease(relay.reader(), false);
        const std::scoped_lock lock{mutex_};
        relays_.erase(relay.reader().id);
    }

    /// How long a pause waits for running handlers. A rewind waits a minute for the pause.
    static constexpr Duration longest_pausing = std::chrono::seconds{45};

    Context& context_;
    const std::string owner_;
    std::uint64_t seed_;
    std::function<void(const std::shared_ptr<Relay>&)> run_;
    RouteRegistry registry_;
    util::Guarded<View> view_;
    util::Stopwatch stopwatch_;
    std::atomic<TimePoint> retire_until_ = never;
    std::atomic<bool> finished_ = false;
    mutable std::mutex mutex_;
    std::map<ReaderId, std::shared_ptr<Relay>> relays_;
};

}  // namespace outbox::detail
