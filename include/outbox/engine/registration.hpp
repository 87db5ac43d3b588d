#pragma once

// Brings what the store knows of a route in line with what this instance was given.

#include <outbox/service/route.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::detail {

/// The cursor for a new generation, found by reading the retained log without its bodies.
/// Absent if the store changed timeline meanwhile.
inline std::optional<Cursor> starting_cursor(OutboxBackend& store, const Catalog& catalog, const Reader& reader,
                                             std::optional<StartFrom> start_from, const std::stop_token& stop) {
    if (start_from == StartFrom::oldest || catalog.readers.empty()) return Cursor{};
    Cursor seen;
    Ranges owed;
    for (bool more = true; more;) {
        const auto page = store.read(seen, {.messages = 10'000, .bodies = false}, stop);
        if (page.timeline != catalog.timeline) return std::nullopt;
        // Entries that the reader does not take can lie inside a range, which keeps the ranges few.
        Ranges found;
        std::optional<Position> run_start;
        for (const auto& entry : page.entries) {
            if (!reader.takes(entry.topic)) continue;
            if (!catalog.routes(entry.topic)) {
                run_start = run_start.value_or(entry.position);
                found.append({*run_start, entry.position});
                continue;
            }
            run_start.reset();
            util::require(start_from.has_value(), util::cat(reader.label(), ": start_from"),
                          util::cat("must be set to oldest or now, because the log holds messages of topic ",
                                    util::quote(entry.topic), " that another route takes too"));
        }
        owed = owed | (found & seen.remaining());
        seen.pass(page.covered());
        more = page.truncated;
    }
    seen.open = seen.open | owed;
    return seen;
}

/// How an instance's patterns relate to a route's stored readers.
struct RouteFit {
    /// The readers whose every topic the instance takes, and which it may therefore run.
    std::vector<Reader> known;
    /// The generation to add, without id and partition, if the instance takes more than is stored.
    std::optional<Reader> widening;
};

inline RouteFit fit_route(const Catalog& catalog, const Route& route) {
    Reader next{
        .route = route.name, .partitions = route.options.partitions.value_or(1), .kind = route.publisher->kind()};
    const auto field = [&](std::string_view which) { return util::cat("route ", route.name, ": ", which); };
    auto wanted = route.options.topics;
    RouteFit fit;
    std::vector<std::string> served;
    for (const auto& state : catalog.readers) {
        const Reader& stored = state.reader;
        if (stored.route != route.name) continue;
        util::require(stored.kind == next.kind, field("publisher"),
                      util::cat("is of kind ", util::quote(next.kind), ", but the route is stored for ",
                                util::quote(stored.kind), "; use another name, or remove the route first"));
        util::require(route.options.partitions.value_or(stored.partitions) == stored.partitions, field("partitions"),
                      util::cat("cannot change from the stored ", stored.partitions));
        next.partitions = stored.partitions;
        next.generation = std::max(next.generation, stored.generation + 1);
        const bool known = wanted.empty() || std::ranges::all_of(stored.patterns, [&](const auto& pattern) {
                               return matches_any(wanted, pattern);
                           });
        if (known) fit.known.push_back(stored);
        if (stored.partition != 0) continue;
        next.excluded.insert(next.excluded.end(), stored.patterns.begin(), stored.patterns.end());
        if (known) served.insert(served.end(), stored.patterns.begin(), stored.patterns.end());
    }
    if (wanted.empty() && next.generation == 1) wanted = {"*"};
    for (const auto& pattern : wanted) {
        if (matches_any(served, pattern)) continue;
        util::require(!matches_any(next.excluded, pattern), field("topics"),
                      util::cat("would narrow the stored patterns (", util::join(next.excluded),
                                "), which could strand messages; keep them all, or remove the route first"));
        next.patterns.push_back(pattern);
    }
    if (!next.patterns.empty()) fit.widening = next;
    return fit;
}

struct Registration {
    Catalog catalog;
    /// Those of the route that this instance may run.
    std::vector<Reader> readers;
};

/// Creates or widens the route as needed.
inline Registration register_route(OutboxBackend& store, const Route& route,
                                   const std::function<std::uint64_t()>& random, const std::stop_token& stop) {
    while (true) {
        const auto catalog = store.read_catalog(stop);
        auto [known, widening] = fit_route(catalog, route);
        if (!widening) return {catalog, known};
        const auto cursor = starting_cursor(store, catalog, *widening, route.options.start_from, stop);
        if (!cursor) continue;
        std::vector<NewReader> readers;
        for (; widening->partition < widening->partitions; ++widening->partition) {
            widening->id = static_cast<ReaderId>(random() >> 1U);
            readers.push_back({*widening, *cursor});
        }
        if (!store.swap_readers(catalog, readers, {}, stop) || route.options.start_from != StartFrom::now) continue;
        const HistoryRecord skipped{.action = Action::skipped,
                                    .route = route.name,
                                    .reason = "the route started from now",
                                    .positions = Ranges{{1, cursor->high_water}} - cursor->open,
                                    .generation = widening->generation};
        if (!skipped.positions.empty()) store.record({&skipped, 1}, stop);
    }
}

}  // namespace outbox::detail
