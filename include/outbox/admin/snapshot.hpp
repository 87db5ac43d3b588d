#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/admin/symptoms.hpp>
#include <outbox/service/health.hpp>

#include <set>

namespace outbox {

/// One route over all its generations and partitions, as of their last checkpoints.
struct RouteSnapshot {
    std::string name{};
    std::string kind{};
    std::set<std::string> topics{};
    int partitions = 1;
    std::set<std::string> owners{};
    /// How many of its readers have no owner.
    std::size_t unowned = 0;
    bool paused = false;
    /// Its messages that are still in the log to be sent. Past 1,000 it is an upper bound: the positions that its
    /// slowest reader has yet to pass, whatever their topics.
    std::int64_t backlog = 0;
    /// The age of the oldest of those.
    Duration lag{};
    /// The positions that its slowest reader has passed. Two snapshots give a rate.
    std::int64_t passed = last_position;
    /// Each reader's part of these stops at `count_limit`.
    std::size_t held_lanes = 0;
    std::size_t dead = 0;
    /// It has yet to finish messages that are past the retention.
    bool blocks_purger = false;
};

struct Snapshot {
    StoreStats store{};
    std::vector<RouteSnapshot> routes{};
    /// What the store shows, which includes what each route's owner has reported.
    Health health{};
};

/// `retention` counts unless the stored one is longer. Its cost does not grow with the log. Throws `StoreError`.
inline Snapshot take_snapshot(OutboxBackend& store, Duration retention, const std::stop_token& stop = {}) {
    const auto catalog = store.read_catalog(stop);
    Snapshot snapshot{store.read_stats(stop)};
    detail::report_catalog(snapshot.health, catalog);
    const auto last = std::max(snapshot.store.last_position, catalog.high_water());
    for (const auto& topic : detail::sample_topics(store, last, 2000, stop)) {
        if (!catalog.routes(topic)) spi::degrade(snapshot.health, "no route takes topic ", util::quote(topic));
    }
    for (const auto& state : catalog.readers) {
        const Reader& reader = state.reader;
        if (snapshot.routes.empty() || snapshot.routes.back().name != reader.route)
            snapshot.routes.push_back({reader.route, reader.kind, {}, reader.partitions});
        auto& route = snapshot.routes.back();
        route.topics.insert(reader.patterns.begin(), reader.patterns.end());
        if (state.owner.empty()) {
            ++route.unowned;
        } else {
            route.owners.insert(state.owner);
        }
        route.paused = route.paused || state.paused;
        route.held_lanes += state.held_lanes;
        route.dead += state.dead;

        const auto page = store.read(state.cursor, {.bodies = false}, stop);
        std::int64_t taken = 0;
        for (const auto& entry : page.entries) {
            const bool ours = reader.takes(entry.topic) && reader.owns_key_of(entry);
            if (ours) ++taken;
            if (ours || page.truncated) route.lag = std::max(route.lag, page.read_at - entry.enqueued_at);
        }
        const auto left = state.cursor.remaining().up_to(last);
        route.passed = std::min(route.passed, last - left.count());
        route.backlog = page.truncated
                            ? std::max(route.backlog, (left - Ranges{{1, page.entries.front().position - 1}}).count())
                            : route.backlog + taken;
        route.blocks_purger = route.lag > catalog.log_retention(retention);
    }
    return snapshot;
}

}  // namespace outbox
