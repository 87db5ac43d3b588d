#pragma once

#include <outbox/admin/log_count.hpp>
#include <outbox/admin/scans.hpp>
#include <outbox/service/force.hpp>
#include <outbox/spi/backend.hpp>

#include <thread>

namespace outbox {

struct Rewind {
    /// Set if messages from the time asked for may have been purged: the time from which the log is whole.
    std::optional<Timestamp> only_from{};
    /// How many messages go again. A very large number is an estimate.
    std::int64_t messages = 0;
    bool estimated = false;
};

/// Changes a store's routes, for every instance. Works from any process. Calls throw `StoreError`, or
/// `ConfigError` if the store has no such route.
class Routes {
public:
    /// The history names `author` for each rewind and removal.
    explicit Routes(std::shared_ptr<OutboxBackend> backend, Author author = {})
        : backend_{std::move(backend)}, author_{std::move(author)} {}

    /// Its relays finish what is in flight and stop. Its messages stay until `resume`.
    void pause(std::string_view route, const std::stop_token& stop = {}) { amend(route, true, stop); }

    void resume(std::string_view route, const std::stop_token& stop = {}) { amend(route, false, stop); }

    /// Sends again what the log still has from `from` on. Held messages stay as they are. The route is paused
    /// meanwhile, and stays so if this fails half-way. Throws `NeedsForce` if the inbox may have forgotten any.
    Rewind rewind(std::string_view route, Timestamp from = {}, Force force = Force::no,
                  const std::stop_token& stop = {}) {
        const auto after = find_start(from, force, stop);
        const bool was_paused = catalog_of(route, stop).readers.front().paused;
        while (true) {
            const auto idle = pause_and_wait(route, stop);
            const auto again = find_passed(idle, after, stop);
            std::vector<Amendment> amendments;
            for (const auto& state : idle.readers) {
                const auto& [high_water, open] = state.cursor;
                amendments.push_back(
                    {state.reader.id, was_paused, Cursor{high_water, open | again.at(state.reader.id)}});
            }
            const auto outcome = describe_rewind(idle, again, from, after, stop);
            if (!backend_->amend(idle, amendments, stop)) continue;
            record(Action::rewound, route, {{after + 1, idle.high_water()}},
                   util::cat(outcome.estimated ? "about " : "", outcome.messages, " messages, from ",
                             from == Timestamp{} ? "the oldest" : to_text(from)),
                   stop);
            return outcome;
        }
    }

    /// What `rewind` would return or throw now. Changes nothing.
    [[nodiscard]] Rewind preview_rewind(std::string_view route, Timestamp from = {}, Force force = Force::no,
                                        const std::stop_token& stop = {}) const {
        const auto after = find_start(from, force, stop);
        const auto catalog = catalog_of(route, stop);
        return describe_rewind(catalog, find_passed(catalog, after, stop), from, after, stop);
    }

    /// Throws `NeedsForce` if it has undelivered messages. Forced, it discards those that are held; what only this
    /// route matched stays in the log for the next route that matches it.
    void remove(std::string_view route, Force force = Force::no, const std::stop_token& stop = {}) {
        const auto last = backend_->read_stats(stop).last_position;
        if (force == Force::no && has_undelivered(catalog_of(route, stop).readers, last, stop))
            throw NeedsForce{
                util::cat("route ", route, " has messages that it has not delivered: force it to give them up")};
        for (bool done = false; !done;) {
            const auto catalog = backend_->read_catalog(stop);
            done = backend_->swap_readers(catalog, {}, catalog.readers_of(route), stop);
        }
        record(Action::removed, route, {{1, last}}, force == Force::yes ? "by force" : "", stop);
    }

private:
    using Passed = std::map<ReaderId, Ranges>;

    void record(Action action, std::string_view route, Ranges positions, std::string reason,
                const std::stop_token& stop) {
        const HistoryRecord one{.action = action,
                                .route = std::string{route},
                                .author = author_,
                                .reason = std::move(reason),
                                .positions = std::move(positions)};
        backend_->record({&one, 1}, stop);
    }

    /// An estimate of none is not enough to give messages up.
    [[nodiscard]] bool has_undelivered(std::span<const ReaderState> route, Position last,
                                       const std::stop_token& stop) const {
        const auto has_pending = [&](std::size_t effort) {
            return !detail::count_pending(*backend_, route, last, effort, stop).topics.empty();
        };
        return std::ranges::any_of(route, [](const ReaderState& state) { return state.held_lanes > 0; }) ||
               has_pending(detail::LogCounter::usual_effort) || has_pending(detail::LogCounter::exact);
    }

    /// The position that a rewind starts after.
    [[nodiscard]] Position find_start(Timestamp from, Force force, const std::stop_token& stop) const {
        const auto stats = backend_->read_stats(stop);
        const auto after = detail::position_before(*backend_, from, stats.last_position, stop);
        const auto first = detail::entry_after(*backend_, after, stop);
        if (stats.inbox_horizon && force == Force::no && !first.entries.empty())
            spi::check_horizon(first.entries.front().enqueued_at, *stats.inbox_horizon);
        return after;
    }

    /// The positions past `after` that each reader has passed and does not hold.
    [[nodiscard]] Passed find_passed(const Catalog& route, Position after, const std::stop_token& stop) const {
        Passed passed;
        for (const auto& state : route.readers) {
            std::vector<Position> held;
            detail::scan_held(*backend_, state.reader.id, stop, [&](const Entry& entry, const HeldState& /*state*/) {
                held.push_back(entry.position);
                return true;
            });
            passed[state.reader.id] =
                Ranges{{after + 1, state.cursor.high_water}} - state.cursor.open - Ranges::of(std::move(held));
        }
        return passed;
    }

    [[nodiscard]] Rewind describe_rewind(const Catalog& route, const Passed& again, Timestamp from, Position after,
                                         const std::stop_token& stop) const {
        const auto goes_again = [&](const Entry& entry) {
            const auto* state = detail::reader_of(entry, route.readers);
            return state != nullptr && again.at(state->reader.id).contains(entry.position);
        };
        const auto count =
            detail::LogCounter{*backend_, goes_again, stop}.count({{after + 1, route.high_water()}}, 200'000);
        Rewind outcome{.messages = count.total(), .estimated = count.estimated};
        const auto stats = backend_->read_stats(stop);
        const auto first = detail::entry_after(*backend_, after, stop);
        const auto next = first.entries.empty() ? Entry{.position = stats.last_position + 1, .enqueued_at = stats.now}
                                                : first.entries.front();
        if (from != Timestamp{} && next.position != after + 1 && !is_taken(route, after, stop))
            outcome.only_from = next.enqueued_at;
        return outcome;
    }

    /// The catalog, with only that route's readers.
    [[nodiscard]] Catalog catalog_of(std::string_view route, const std::stop_token& stop) const {
        auto catalog = backend_->read_catalog(stop);
        catalog.require_route(route);
        std::erase_if(catalog.readers, [&](const ReaderState& state) { return state.reader.route != route; });
        return catalog;
    }

    /// The purger goes from old to new, so it has not come past an entry that the route took and the log still has.
    [[nodiscard]] bool is_taken(const Catalog& route, Position position, const std::stop_token& stop) const {
        if (position == 0) return false;
        const auto page = detail::entry_after(*backend_, position - 1, stop);
        return !page.entries.empty() && route.routes(page.entries.front().topic);
    }

    void amend(std::string_view route, bool paused, const std::stop_token& stop) {
        for (bool done = false; !done;) {
            const auto catalog = catalog_of(route, stop);
            std::vector<Amendment> amendments;
            amendments.reserve(catalog.readers.size());
            for (const auto& state : catalog.readers) amendments.push_back({state.reader.id, paused});
            done = backend_->amend(catalog, amendments, stop);
        }
    }

    /// It pauses once more after the leases are gone. That shuts out an owner which is frozen and may wake up.
    Catalog pause_and_wait(std::string_view route, const std::stop_token& stop) {
        const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::minutes{1};
        for (bool was_idle = false; std::chrono::steady_clock::now() < give_up_at;) {
            amend(route, true, stop);
            auto catalog = catalog_of(route, stop);
            const bool idle = std::ranges::all_of(
                catalog.readers, [](const ReaderState& state) { return state.paused && state.owner.empty(); });
            if (std::exchange(was_idle, idle) && idle) return catalog;
            if (!idle) std::this_thread::sleep_for(std::chrono::milliseconds{100});
        }
        throw StoreError{util::cat(
            "route ", route,
            " is paused, but its owner has not let go in a minute: see to that instance, then rewind and resume")};
    }

    std::shared_ptr<OutboxBackend> backend_;
    Author author_;
};

}  // namespace outbox
