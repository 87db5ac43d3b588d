#pragma once

#include <outbox/spi/backend.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace chaos {

struct Undelivered {
    std::string key;
    /// Empty unless bodies were asked for.
    std::string payload;
};

/// The messages that the store still has to send. Any other that was committed before the call counts as delivered.
inline std::vector<Undelivered> backlog(outbox::OutboxBackend& store, bool bodies) {
    std::vector<Undelivered> found;
    const auto add = [&](const outbox::Entry& entry) {
        found.push_back({std::string{entry.key.value_or("")}, std::string{entry.payload.value_or("")}});
    };
    // A message moves from the log to the held set, so reading in this order misses none.
    const auto readers = store.read_catalog({}).readers;
    for (outbox::Page page{.truncated = true}; page.truncated;) {
        page =
            store.read({.high_water = page.entries.empty() ? 0 : page.entries.back().position}, {.bodies = bodies}, {});
        for (const auto& entry : page.entries) {
            const auto passed = [&](const outbox::ReaderState& state) {
                return state.reader.takes(entry.topic) && state.cursor.passed(entry.position);
            };
            if (std::ranges::none_of(readers, passed)) add(entry);
        }
    }
    for (const auto& state : readers) {
        for (outbox::HeldPage page{.truncated = true}; page.truncated;) {
            std::optional<outbox::Release> after;
            if (!page.entries.empty()) after = {page.entries.back().position, page.entries.back().lane};
            page = store.read_held(state.reader.id, after, {.bodies = bodies}, {});
            std::ranges::for_each(page.entries, add);
        }
    }
    return found;
}

}  // namespace chaos
