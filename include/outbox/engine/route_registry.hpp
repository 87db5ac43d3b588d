#pragma once

#include <outbox/admin/retentions.hpp>
#include <outbox/admin/scans.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/registration.hpp>
#include <outbox/util/guarded.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <stop_token>
#include <vector>

namespace outbox::detail {

/// The readers that an instance may run. Remembers the catalog, and puts it back if the store loses it.
/// `assignments` is thread-safe; the rest belongs to the heartbeat's thread.
///
/// Other instances' routes are put back too, so that nothing is purged or skipped before those instances return.
/// Readers keep their ids, since destinations fence by them.
class RouteRegistry {
public:
    struct Assignment {
        const Route* route;
        Reader reader;
    };
    using Assignments = std::map<ReaderId, Assignment>;

    RouteRegistry(Context& context, std::uint64_t seed) : context_{context}, random_{seed} {}

    /// Creates or widens the route as needed. It must outlive this.
    void add(const Route& route, const std::stop_token& stop) { assign(route, route, stop); }

    [[nodiscard]] Assignments assignments() const { return assignments_.get(); }

    /// Returns the store's catalog, after putting back whatever the store has lost from it.
    Catalog catalog(const std::stop_token& stop) {
        while (true) {
            const auto asked_at = context_.now();
            auto catalog = store().read_catalog(stop);
            if (restore_next(catalog, stop)) continue;
            known_ = catalog;
            known_at_ = asked_at;
            return catalog;
        }
    }

private:
    [[nodiscard]] OutboxBackend& store() const { return *context_.backend; }

    /// Registers `definition`, and assigns the readers that fit it to `route`.
    void assign(const Route& route, const Route& definition, const std::stop_token& stop) {
        const auto [seen, readers] = register_route(store(), definition, [this] { return random_(); }, stop);
        auto all = assignments();
        std::erase_if(all, [&](const auto& item) { return item.second.route == &route; });
        for (const auto& reader : readers) all.emplace(reader.id, Assignment{&route, reader});
        assignments_.set(std::move(all));
        // Only this route is updated. If `seen` lacks other routes, the next heartbeat must still notice that.
        if (!known_) known_ = seen;
        std::erase_if(known_->readers, [&](const ReaderState& state) { return state.reader.route == route.name; });
        for (const auto& state : seen.readers) {
            if (state.reader.route == route.name) known_->readers.push_back({.reader = state.reader});
        }
    }

    /// Readers vanish when an operator removes them, which the store records, or on a new timeline.
    [[nodiscard]] std::vector<ReaderState> lost_from(const Catalog& catalog) const {
        std::vector<ReaderState> lost;
        if (!known_ || catalog.timeline == known_->timeline || catalog.last_removal > known_->last_removal) return lost;
        std::ranges::copy_if(known_->readers, std::back_inserter(lost),
                             [&](const ReaderState& state) { return !catalog.has(state.reader.id); });
        return lost;
    }

    /// Restores one part of a lost catalog. False if nothing is left to restore.
    bool restore_next(const Catalog& catalog, const std::stop_token& stop) {
        const auto lost = lost_from(catalog);
        if (!lost.empty()) report_loss(catalog.timeline);
        if (lost_retentions(catalog)) {
            raise_retentions(store(), catalog, known_->retentions, stop);
            return true;
        }
        if (lost.empty() || assignments().empty()) return false;
        if (!put_back(catalog, lost, stop)) follow_replacement(lost.front().reader.route, stop);
        return true;
    }

    /// Within one timeline, only an operator lowers a retention.
    [[nodiscard]] bool lost_retentions(const Catalog& catalog) const {
        return known_ && catalog.timeline != known_->timeline &&
               longest(catalog.retentions, known_->retentions) != catalog.retentions;
    }

    void report_loss(Timeline timeline) {
        if (std::exchange(reported_, timeline) == timeline) return;
        const std::string what = "the store lost routes, and the messages that they had yet to deliver";
        context_.logger.error(
            what,
            "it was emptied, or restored from before they existed; they are registered again, and what "
            "is enqueued from now on is delivered");
        context_.incidents.add(what, context_.now());
        context_.observer().on_store_loss();
    }

    /// False if nothing was put back, because an instance that started after the loss has created those routes anew.
    bool put_back(const Catalog& catalog, const std::vector<ReaderState>& lost, const std::stop_token& stop) {
        const auto finished = last_position_from_before(catalog, stop);
        std::vector<NewReader> readers;
        for (const auto& state : lost) {
            const auto replaces_it = [&](const ReaderState& stored) {
                return stored.reader.route == state.reader.route && !known_->has(stored.reader.id);
            };
            if (std::ranges::any_of(catalog.readers, replaces_it)) continue;
            // Held messages were passed but not delivered, and their copies are gone.
            const auto mark = state.held_lanes > 0 ? 0 : std::min(finished, state.cursor.high_water);
            readers.push_back({state.reader, {mark, state.cursor.open.up_to(mark)}, state.paused});
        }
        if (!readers.empty()) store().swap_readers(catalog, readers, {}, stop);
        return !readers.empty();
    }

    /// A restored log starts with entries from before the loss, and only for those is an old cursor still right.
    /// The cutoff is by the clock of the server that runs now, as are the times of the newer entries.
    Position last_position_from_before(const Catalog& catalog, const std::stop_token& stop) const {
        const auto survived = [&](const ReaderState& state) { return known_->has(state.reader.id); };
        if (known_at_ == TimePoint{} || std::ranges::none_of(catalog.readers, survived)) return 0;
        const auto stats = store().read_stats(stop);
        const auto cutoff = stats.now - (context_.now() - known_at_) - std::chrono::minutes{1};
        return position_before(store(), cutoff, stats.last_position, stop);
    }

    /// Takes up the readers that replace those of a lost route.
    void follow_replacement(const std::string& name, const std::stop_token& stop) {
        const auto all = assignments();
        const auto ours = std::ranges::find(all, name, [](const auto& item) { return item.second.route->name; });
        try {
            if (ours != all.end()) {
                auto definition = *ours->second.route;
                definition.options.start_from = StartFrom::oldest;
                return assign(*ours->second.route, definition, stop);
            }
        } catch (const ConfigError& error) {
            context_.logger.error("route " + name + " cannot run here any more", error.what());
        }
        std::erase_if(known_->readers, [&](const ReaderState& state) { return state.reader.route == name; });
    }

    Context& context_;
    std::mt19937_64 random_;
    util::Guarded<Assignments> assignments_;
    std::optional<Catalog> known_;
    TimePoint known_at_{};
    /// The timeline whose loss has been reported.
    std::optional<Timeline> reported_;
};

}  // namespace outbox::detail
