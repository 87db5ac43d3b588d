#pragma once

// Walks through a store in bounded pages, for operators' questions. None reads bodies unless it says so.

#include <outbox/spi/backend.hpp>
#include <set>

namespace outbox {

/// Told how many messages so far, after each batch of a long call.
using Progress = std::function<void(std::size_t)>;

}  // namespace outbox

namespace outbox::detail {

/// The first entry past `after`. Its views are good for as long as the page lives.
inline Page entry_after(OutboxBackend& store, Position after, const std::stop_token& stop, bool bodies = false) {
    return store.read({.high_water = after}, {.messages = 1, .bodies = bodies}, stop);
}

/// The position after which entries are from `time` or later, by bisection. Times rise with positions, but for
/// the moment between a writer taking the one and the other.
inline Position position_before(OutboxBackend& store, Timestamp time, Position last, const std::stop_token& stop) {
    Position low = 0;
    for (Position high = last; low < high;) {
        const auto middle = low + (high - low) / 2;
        const auto page = entry_after(store, middle, stop);
        if (page.entries.empty() || page.entries.front().enqueued_at >= time) {
            high = middle;
        } else {
            low = page.entries.front().position;
        }
    }
    return low;
}

/// Visits the log's entries past `after` until `visit` returns false.
template <class Visit>
void scan_log(OutboxBackend& store, Position after, const std::stop_token& stop, const Visit& visit) {
    while (true) {
        const auto page = store.read({.high_water = after}, {.messages = 2000, .bodies = false}, stop);
        if (!std::ranges::all_of(page.entries, visit) || !page.truncated) return;
        after = page.entries.back().position;
    }
}

/// The topics of that many entries at each end of the log.
inline std::set<std::string> sample_topics(OutboxBackend& store, Position last, Position sample,
                                           const std::stop_token& stop) {
    std::set<std::string, std::less<>> topics;
    for (const Position after : {Position{0}, std::max<Position>(last - sample, 0)}) {
        Position left = sample;
        scan_log(store, after, stop, [&](const Entry& entry) {
            if (!topics.contains(entry.topic)) topics.emplace(entry.topic);
            return --left > 0;
        });
    }
    return {topics.begin(), topics.end()};
}

/// Visits a reader's held messages, each with its state, until `visit` returns false.
template <class Visit>
void scan_held(OutboxBackend& store, ReaderId reader, const std::stop_token& stop, const Visit& visit) {
    for (std::optional<Release> after;;) {
        const auto page = store.read_held(reader, after, {.bodies = false}, stop);
        for (std::size_t i = 0; i < page.entries.size(); ++i) {
            if (!visit(page.entries[i], page.states[i])) return;
        }
        if (!page.truncated) return;
        after = {page.entries.back().position, page.entries.back().lane};
    }
}

/// The page of one held message, or an empty one.
inline HeldPage held_copy(OutboxBackend& store, ReaderId reader, Release place, const std::stop_token& stop,
                          bool bodies = true) {
    auto page =
        store.read_held(reader, Release{place.position - 1, place.lane}, {.messages = 1, .bodies = bodies}, stop);
    return !page.entries.empty() && page.entries.front().position == place.position ? page : HeldPage{};
}

/// Visits pages of scheduled messages, soonest first, until `visit` returns false. With an id, just that message.
template <class Visit>
void scan_scheduled(OutboxBackend& store, const std::optional<Uuid>& id, bool bodies, const std::stop_token& stop,
                    const Visit& visit) {
    for (ScheduledQuery query{id};;) {
        const auto page = store.read_scheduled(query, {.bodies = bodies}, stop);
        if (!visit(page) || !page.truncated || id) return;
        query = {id, page.entries.back().enqueued_at, page.entries.back().position};
    }
}

/// Whether the entry has a topic that the pattern matches, and that key. Either may be absent.
inline bool has_topic_and_key(const Entry& entry, const std::optional<std::string>& pattern,
                              const std::optional<std::string>& key) {
    return (!key || entry.key == *key) && (!pattern || matches(*pattern, spi::own_topic(entry.topic)));
}

inline HistoryRecord record_about(const Entry& entry, Action action, const std::string& route, const Author& author,
                                  const std::string& reason = {}) {
    return {.action = action,
            .id = entry.id,
            .route = route,
            .topic = std::string{spi::own_topic(entry.topic)},
            .author = author,
            .reason = reason};
}

}  // namespace outbox::detail
