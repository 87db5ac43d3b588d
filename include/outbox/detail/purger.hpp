#pragma once

#include <future>
#include <outbox/backend.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <vector>

namespace outbox::detail {

struct PurgeBatches {
    std::size_t size = 10'000;
    std::launch read_ahead = std::launch::async;
};

/// Deletes the log entries that are older than `retention`, that some route takes, and that every such route
/// has passed. A held message has been passed: the held set has its own copy. Returns how many went.
inline std::size_t purge_older(OutboxBackend& store, const Catalog& catalog, Duration retention,
                               const std::stop_token& stop, const PurgeBatches& batches = {}) {
    const Position furthest = catalog.high_water();

    std::size_t erased = 0;
    const auto read_after = [&](Position position) {
        return std::async(batches.read_ahead, [&store, &stop, batch_size = batches.size, position] {
            return store.read({.high_water = position}, {.messages = batch_size, .bodies = false}, stop);
        });
    };
    auto next = read_after(0);
    for (Position after = 0; after < furthest;) {
        const auto page = next.get();
        if (page.timeline != catalog.timeline) break;
        after = page.truncated ? page.entries.back().position : furthest;
        Ranges finished;
        std::optional<std::string_view> topic;
        std::vector<const Cursor*> takers;
        for (const auto& entry : page.entries) {
            if (entry.enqueued_at + retention > page.read_at) {
                after = furthest;
                break;
            }
            if (entry.topic != topic) {
                topic = entry.topic;
                takers.clear();
                for (const auto& state : catalog.readers) {
                    if (state.reader.takes(entry.topic)) takers.push_back(&state.cursor);
                }
            }
            const auto passed = [&](const Cursor* cursor) { return cursor->passed(entry.position); };
            if (!takers.empty() && std::ranges::all_of(takers, passed)) {
                finished.append({entry.position, entry.position});
            }
        }
        if (after < furthest) next = read_after(after);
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
    const auto catalog = store.catalog(stop);
    return purge_older(store, catalog, catalog.log_retention(retention), stop, batches);
}

}  // namespace outbox::detail
