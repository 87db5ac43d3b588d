#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/admin/snapshot.hpp>
#include <outbox/service/force.hpp>
#include <outbox/spi/backend.hpp>

#include <thread>

namespace outbox {

struct Rewind {
    /// Set if messages from the time asked for may have been purged: the time from which the log is whole.
    std::optional<Timestamp> only_from{};
};

/// Changes a store's routes, for every instance. Works from any process. Calls throw `StoreError`, or
/// `ConfigError` if the store has no such route.
class Routes {
public:
    explicit Routes(std::shared_ptr<OutboxBackend> backend) : backend_{std::move(backend)} {}

    /// Its relays finish what is in flight and stop. Its messages stay until `resume`.
    void pause(std::string_view route, const std::stop_token& stop = {}) { amend(route, true, stop); }

    void resume(std::string_view route, const std::stop_token& stop = {}) { amend(route, false, stop); }

    /// Sends again what the log still has from `from` on. Held messages stay as they are. The route is paused
    /// meanwhile, and stays so if this fails half-way. Throws `NeedsForce` if the inbox may have forgotten any.
    Rewind rewind(std::string_view route, Timestamp from = {}, Force force = Force::no,
                  const std::stop_token& stop = {}) {
        const auto stats = backend_->read_stats(stop);
        const auto after = detail::position_before(*backend_, from, stats.last_position, stop);
        const auto first = detail::entry_after(*backend_, after, stop);
        if (stats.inbox_horizon && force == Force::no && !first.entries.empty()) {
            spi::check_horizon(first.entries.front().enqueued_at, *stats.inbox_horizon);
        }
        const auto stored = catalog_of(route, stop);
        const bool was_paused = stored.readers.front().paused;
        for (bool done = false; !done;) {
            const auto idle = pause_and_wait(route, stop);
            std::vector<Amendment> amendments;
            for (const auto& state : idle.readers) {
                std::vector<Position> held;
                detail::scan_held(*backend_, state.reader.id, stop, [&](const Entry& entry) {
                    held.push_back(entry.position);
                    return true;
                });
                const auto& [high_water, open] = state.cursor;
                const auto again = Ranges{{after + 1, high_water}} - Ranges::of(std::move(held));
                amendments.push_back({state.reader.id, was_paused, Cursor{high_water, open | again}});
            }
            done = backend_->amend(idle, amendments, stop);
        }
        const auto next = first.entries.empty() ? Entry{.position = stats.last_position + 1, .enqueued_at = stats.now}
                                                : first.entries.front();
        if (from == Timestamp{} || next.position == after + 1 || is_taken(stored, after, stop)) return {};
        return {next.enqueued_at};
    }

    /// Throws `NeedsForce` if it has undelivered messages. Forced, it discards those that are held; what only this
    /// route matched stays in the log for the next route that matches it.
    void remove(std::string_view route, Force force = Force::no, const std::stop_token& stop = {}) {
        const auto snapshot = take_snapshot(*backend_, {}, stop);
        for (const auto& one : snapshot.routes) {
            if (one.name != route || force == Force::yes || (one.backlog == 0 && one.held_lanes == 0)) continue;
            throw NeedsForce{"route " + one.name + " has messages that it has not delivered: force it to give them up"};
        }
        for (bool done = false; !done;) {
            const auto catalog = backend_->read_catalog(stop);
            done = backend_->swap_readers(catalog, {}, catalog.readers_of(route), stop);
        }
    }

private:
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
};

}  // namespace outbox
