#pragma once

#include <outbox/engine/prefetcher.hpp>
#include <outbox/spi/backend.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace outbox::detail {

struct PurgeBatches {
    std::size_t size = 10'000;
    /// Whether a thread reads the next batch while this one is deleted.
    bool read_ahead = true;
};

/// The positions of the entries that some route takes, and that every such route has passed. A held message has been
/// passed: the held set has its own copy.
inline Ranges finished_among(std::span<const Entry> entries, const Catalog& catalog) {
    Ranges finished;
    std::optional<std::string_view> topic;
    std::vector<const Cursor*> takers;
    for (const auto& entry : entries) {
        if (entry.topic != topic) {
            topic = entry.topic;
            takers.clear();
            for (const auto& state : catalog.readers) {
                if (state.reader.takes(entry.topic)) takers.push_back(&state.cursor);
            }
        }
        const auto passed = [&](const Cursor* cursor) { return cursor->passed(entry.position); };
        if (!takers.empty() && std::ranges::all_of(takers, passed)) finished.append({entry.position, entry.position});
    }
    return finished;
}

/// Deletes the finished log entries that are older than `retention`. Returns how many went.
inline std::size_t purge_older(LogStore& store, const Catalog& catalog, Duration retention, const std::stop_token& stop,
                               const PurgeBatches& batches = {}) {
    const Position furthest = catalog.high_water();
    if (furthest == 0) return 0;
    Position after = 0;
    // The pages end at the first entry that is too young, or where no reader has come yet.
    Prefetcher old_pages{
        batches.read_ahead ? 1U : 0U, [&](const std::stop_token& cancelled) {
            auto page = store.read({.high_water = after}, {.messages = batches.size, .bodies = false}, cancelled);
            const auto young = std::ranges::find_if(
                page.entries, [&](const Entry& entry) { return entry.enqueued_at + retention > page.read_at; });
            if (page.truncated) after = page.entries.back().position;
            page.truncated = page.truncated && young == page.entries.end() && after < furthest;
            page.entries.erase(young, page.entries.end());
            return page;
        }};
    std::size_t erased = 0;
    for (bool more = true; more;) {
        const auto page = old_pages.take(stop);
        if (page.timeline != catalog.timeline) break;
        more = page.truncated;
        const auto finished = finished_among(page.entries, catalog);
        if (finished.empty()) continue;
        const auto count = store.erase(catalog, finished, stop);
        // The routes have changed, or another instance is at the same work.
        if (count == 0) break;
        erased += count;
    }
    return erased;
}

/// The same, by the longer of `retention` and the stored one.
inline std::size_t purge(OutboxBackend& store, Duration retention, const std::stop_token& stop,
                         const PurgeBatches& batches = {}) {
    const auto catalog = store.read_catalog(stop);
    return purge_older(store, catalog, catalog.log_retention(retention), stop, batches);
}

}  // namespace outbox::detail
