#pragma once

#include <outbox/admin/log_count.hpp>
#include <outbox/admin/symptoms.hpp>
#include <outbox/admin/unrouted.hpp>
#include <outbox/spi/poison.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace outbox {

/// Messages that have not been delivered.
struct Undelivered {
    /// All of them: the sum of the four states below.
    std::int64_t backlog = 0;
    /// The age of the oldest. In a route's estimate, the age of the oldest message that could be the route's.
    Duration lag{};
    /// In the log, and not tried yet.
    std::int64_t pending = 0;
    /// First in a held lane, and to be tried again.
    std::int64_t retrying = 0;
    /// Behind another message of their lane, or held for a parked topic.
    std::int64_t waiting = 0;
    std::size_t dead = 0;
    std::size_t held_lanes = 0;
    /// There were too many to look at each, so the figures come from a sample.
    bool estimated = false;

    void add(const Undelivered& more) {
        pending += more.pending;
        retrying += more.retrying;
        waiting += more.waiting;
        dead += more.dead;
        backlog = pending + retrying + waiting + static_cast<std::int64_t>(dead);
        lag = std::max(lag, more.lag);
        held_lanes += more.held_lanes;
        estimated = estimated || more.estimated;
    }
};

struct UndeliveredByTopic : Undelivered {
    std::map<std::string, Undelivered> by_topic{};

    void add_to(const std::string& topic, const Undelivered& more) {
        add(more);
        by_topic[topic].add(more);
    }
};

/// One route over all its generations and partitions, as of their last checkpoints.
struct RouteSnapshot : UndeliveredByTopic {
    std::string name{};
    std::string kind{};
    std::set<std::string> topics{};
    int partitions = 1;
    std::set<std::string> owners{};
    /// How many of its readers have no owner.
    std::size_t unowned = 0;
    bool paused = false;
    std::set<std::string> parked{};
    /// The positions that its slowest reader has passed. Two snapshots give a rate.
    std::int64_t passed = 0;
    /// It has yet to pass messages that are older than the retention.
    bool blocks_purger = false;
};

struct Snapshot {
    StoreStats store{};
    bool scheduled_estimated = false;
    std::vector<RouteSnapshot> routes{};
    /// Groups of stream consumers that have poison, which counts as dead. Each is named `group:NAME`.
    std::vector<RouteSnapshot> groups{};
    /// Messages that no route takes.
    UndeliveredByTopic unrouted{};
    /// What the store shows, which includes what each route's owner has reported.
    Health health{};
    /// One for each of the health's reasons.
    std::vector<Problem> problems{};
};

namespace detail {

/// The positions that the slowest of these readers has passed.
inline std::int64_t count_passed(std::span<const ReaderState> route) {
    auto passed = last_position;
    for (const auto& state : route) passed = std::min(passed, state.cursor.high_water - state.cursor.open.count());
    return passed;
}

class SnapshotTaker {
public:
    SnapshotTaker(OutboxBackend& store, std::stop_token stop) : store_{store}, stop_{std::move(stop)} {}

    Snapshot take(Duration retention, const PoisonStores& poison) {
        // A message moves from the log to the held set, so in this order none slips between the two counts.
        catalog_ = store_.read_catalog(stop_);
        const auto census = store_.take_census(stop_);
        snapshot_.store = store_.read_stats(stop_);
        snapshot_.store.scheduled = static_cast<std::size_t>(census.scheduled);
        snapshot_.scheduled_estimated = census.scheduled_estimated;
        last_ = std::max(snapshot_.store.last_position, catalog_.high_water());

        add_routes(catalog_.log_retention(retention));
        add_held(census.held);
        for (auto& problem : symptoms_of(catalog_)) explain(std::move(problem));
        add_log(snapshot_.unrouted, count_unrouted(store_, catalog_, last_, 1000, stop_));
        for (const auto& [topic, count] : snapshot_.unrouted.by_topic) report(unrouted_problem(topic), count);
        for (const auto& one : poison) add_poison(*one);
        return std::move(snapshot_);
    }

private:
    [[nodiscard]] Duration age_of(Timestamp time) const { return std::max(snapshot_.store.now - time, Duration{}); }

    RouteSnapshot& route_named(const std::string& name) {
        return *std::ranges::find(snapshot_.routes, name, &RouteSnapshot::name);
    }

    void add_routes(Duration retention) {
        const auto routes = catalog_.by_route();
        const auto far_behind =
            std::ranges::count_if(routes, [&](auto route) { return last_ - count_passed(route) > 1000; });
        const auto effort = std::max<std::size_t>(
            LogCounter::usual_effort / static_cast<std::size_t>(std::max<std::ptrdiff_t>(far_behind, 1)), 1000);
        for (const auto readers : routes) {
            auto& route = snapshot_.routes.emplace_back();
            route.name = readers.front().reader.route;
            route.kind = readers.front().reader.kind;
            route.partitions = readers.front().reader.partitions;
            route.passed = count_passed(readers);
            for (const auto& state : readers) add_reader(route, state);
            const auto pending = count_pending(store_, readers, last_, effort, stop_);
            add_log(route, pending);
            if (pending.estimated) route.lag = std::max(route.lag, age_of(pending.unseen_from));
            route.blocks_purger = route.lag > retention;
        }
    }

    static void add_reader(RouteSnapshot& route, const ReaderState& state) {
        route.topics.insert(state.reader.patterns.begin(), state.reader.patterns.end());
        if (state.owner.empty()) {
            ++route.unowned;
        } else {
            route.owners.insert(state.owner);
        }
        route.paused = route.paused || state.paused;
        for (const auto& parked : state.parked) route.parked.insert(parked.topic);
    }

    void add_log(UndeliveredByTopic& into, const LogCount& count) const {
        into.estimated = count.estimated;
        for (const auto& [name, topic] : count.topics)
            into.add_to(name, {.lag = age_of(topic.oldest), .pending = topic.count(), .estimated = count.estimated});
    }

    /// Also replaces the catalog's counts, which stop at a limit.
    void add_held(const std::vector<HeldCount>& counts) {
        for (auto& state : catalog_.readers) {
            Undelivered sum;
            for (const auto& count : counts) {
                if (count.reader != state.reader.id) continue;
                const auto retrying =
                    state.find_parked(count.topic) != nullptr ? 0 : std::max<std::int64_t>(count.lanes - count.dead, 0);
                const Undelivered held{.lag = age_of(count.oldest),
                                       .retrying = retrying,
                                       .waiting = count.messages - retrying - count.dead,
                                       .dead = static_cast<std::size_t>(count.dead),
                                       .held_lanes = static_cast<std::size_t>(count.lanes),
                                       .estimated = count.estimated};
                route_named(state.reader.route).add_to(count.topic, held);
                held_[state.reader.route].add(held);
                if (count.dead > 0) beside_dead_[state.reader.route].add(held);
                sum.add(held);
            }
            state.dead = sum.dead;
            state.held_lanes = sum.held_lanes;
        }
    }

    void explain(Problem problem) {
        if (problem.route.empty()) return report(std::move(problem), {});
        const auto name = problem.route;
        auto& route = route_named(name);
        if (problem.check == "parked") {
            const auto found = route.by_topic.find(problem.topic);
            const auto affected = found == route.by_topic.end() ? Undelivered{} : found->second;
            return report(std::move(problem), affected);
        }
        if (problem.check != "dead" && problem.check != "held") return report(std::move(problem), route);
        const bool dead = problem.check == "dead";
        auto [example, is_new] = examples_.try_emplace(problem.check + name);
        for (const auto& state : catalog_.readers) {
            if (!is_new || !example->second.empty() || state.reader.route != name) continue;
            if (dead ? state.dead > 0 : route.retrying > 0 && state.held_lanes > state.dead)
                example->second = dead ? find_dead(state.reader.id) : find_retrying(state.reader.id);
        }
        problem.example = example->second;
        report(std::move(problem), (dead ? beside_dead_ : held_)[name]);
    }

    static std::string describe(const Entry& entry, const HeldState& state) {
        return util::cat(entry.id.text(), " on topic ", util::quote(spi::own_topic(entry.topic)), ": ", state.reason);
    }

    std::string find_dead(ReaderId reader) {
        const auto page = store_.read_dead(reader, 0, {.messages = 1, .bodies = false}, stop_);
        return page.entries.empty() ? "" : describe(page.entries.front(), page.states.front());
    }

    /// Gives up after a few lanes.
    std::string find_retrying(ReaderId reader) {
        constexpr Position end_of_lane = (Position{1} << 53U) - 1;
        std::optional<Release> after;
        for (int reads = 0; reads < 16; ++reads) {
            const auto page = store_.read_held(reader, after, {.messages = 16, .bodies = false}, stop_);
            for (std::size_t i = 0; i < page.entries.size(); ++i) {
                if (page.states[i].due_at && !page.states[i].reason.empty())
                    return describe(page.entries[i], page.states[i]);
            }
            if (!page.truncated) break;
            after = {end_of_lane, page.entries.back().lane};
        }
        return {};
    }

    /// A destination that is down must not hide what the store says.
    void add_poison(PoisonStore& poison) {
        try {
            for (const auto& group : poison.list_groups(stop_)) add_group(group);
        } catch (const StoreError&) {
            report({.check = "streams",
                    .text = "the streams cannot be checked for poison: " + util::current_error(),
                    .remedy = "mend that; `outboxctl doctor` checks the destination"},
                   {});
        }
    }

    void add_group(const PoisonedGroup& group) {
        const auto name = util::printable(group.route());
        auto found = std::ranges::find(snapshot_.groups, name, &RouteSnapshot::name);
        if (found == snapshot_.groups.end()) found = snapshot_.groups.emplace(found);
        found->name = name;
        Undelivered dead;
        dead.add({.lag = group.age, .dead = static_cast<std::size_t>(group.count)});
        found->add_to(util::printable(group.stream), dead);
        auto problem = dead_problem(name, util::cat("group ", group.group, " of stream ", util::quote(group.stream)),
                                    util::cat(group.count));
        problem.example = util::printable(group.reason);
        report(std::move(problem), dead);
    }

    void report(Problem problem, const Undelivered& affected) {
        problem.messages = affected.backlog;
        problem.estimated = affected.estimated;
        if (affected.backlog > 0 || affected.lag > Duration{}) problem.since = snapshot_.store.now - affected.lag;
        spi::degrade(snapshot_.health, problem.text);
        snapshot_.problems.push_back(std::move(problem));
    }

    OutboxBackend& store_;
    std::stop_token stop_;
    Catalog catalog_;
    Position last_ = 0;
    Snapshot snapshot_;
    /// By route: all that it holds, and what it holds of the topics that have dead messages.
    std::map<std::string, Undelivered> held_;
    std::map<std::string, Undelivered> beside_dead_;
    /// By check and route.
    std::map<std::string, std::string> examples_;
};

}  // namespace detail

/// `retention` counts unless the stored one is longer. Its cost does not grow with the store. Throws `StoreError`.
inline Snapshot take_snapshot(OutboxBackend& store, Duration retention, const std::stop_token& stop = {},
                              const PoisonStores& poison = {}) {
    return detail::SnapshotTaker{store, stop}.take(retention, poison);
}

}  // namespace outbox
