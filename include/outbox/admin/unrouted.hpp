#pragma once

// Finds the messages that no route takes.
//
// Such a message can be anywhere among millions that were delivered. Relays pass every entry, so they note where each
// such topic starts, and the store keeps those notes as the bookmarks of a source that does not exist.

#include <outbox/admin/log_count.hpp>
#include <outbox/admin/scans.hpp>

#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <vector>

namespace outbox::detail {

inline constexpr const char* unrouted_source = "outbox.unrouted";

/// The note of the last removal of a route that the other notes account for. No topic has this name.
inline constexpr const char* removal_note = "last removal";

/// The position of a message of each topic.
using TopicSightings = std::map<std::string, Position, std::less<>>;

inline TopicSightings sightings_in(const Bookmarks& notes) {
    TopicSightings sightings;
    for (const auto& [topic, place] : notes) {
        Position position = 0;
        std::from_chars(place.data(), place.data() + place.size(), position);
        if (position > 0 && topic != removal_note) sightings[topic] = position;
    }
    return sightings;
}

/// Looks where the notes point, at the start of the log, where the purger leaves such messages, at the last `recent`
/// positions, and where no relay has been yet. If that finds any, it counts them all.
inline LogCount count_unrouted(OutboxBackend& store, const Catalog& catalog, Position last, Position recent,
                               const std::stop_token& stop) {
    const auto start = entry_after(store, 0, stop);
    if (start.entries.empty()) return {};
    std::vector<Position> noted;
    for (const auto& [topic, position] : sightings_in(store.read_bookmarks(unrouted_source, stop))) {
        if (!catalog.routes(topic)) noted.push_back(position);
    }
    const auto first = start.entries.front().position;
    LogCounter counter{store, [&](const Entry& entry) { return !catalog.routes(entry.topic); }, stop};
    auto found = counter.count(Ranges::of(std::move(noted)), LogCounter::exact);
    for (const auto range : {Range{first, first + 99}, Range{std::min(last - recent, catalog.high_water()) + 1, last}})
        found.take_larger(counter.count({{std::max(range.first, first), range.last}}, 1000));

    Position from = last + 1;
    for (const auto& [name, topic] : found.topics) from = std::min(from, topic.first);
    auto all = counter.count({{from, last}}, LogCounter::usual_effort);
    all.take_larger(found);
    return all;
}

/// Where each topic starts in the log. Reads all of it.
inline TopicSightings find_topics(OutboxBackend& store, const std::stop_token& stop) {
    const auto last = store.read_stats(stop).last_position;
    TopicSightings topics;
    scan_log(store, 0, stop, [&](const Entry& entry) {
        if (!topics.contains(entry.topic)) topics.emplace(entry.topic, entry.position);
        return entry.position < last;
    });
    return topics;
}

/// Brings the notes up to date with what relays have seen, and with what has been routed or erased since.
inline void note_unrouted(OutboxBackend& store, const Catalog& catalog, TopicSightings seen,
                          const std::stop_token& stop) {
    auto notes = store.read_bookmarks(unrouted_source, stop);
    for (const auto& [topic, position] : sightings_in(notes)) seen[topic] = position;
    ReceivedBatch batch{.source = unrouted_source};
    const auto removal = util::cat(catalog.last_removal.time_since_epoch().count());
    if (catalog.last_removal != Timestamp{} && notes[removal_note] != removal) {
        // The other relays passed that route's messages while those still had a route.
        for (const auto& [topic, position] : find_topics(store, stop)) seen[topic] = position;
        batch.moves.push_back({.partition = removal_note, .from = notes[removal_note], .to = removal});
    }
    for (const auto& [topic, position] : seen) {
        std::string place;
        const auto is_next = [&, &name = topic](const Entry& entry) {
            if (entry.topic == name) place = util::cat(entry.position);
            return !place.empty();
        };
        if (!catalog.routes(topic) && std::ranges::none_of(entry_after(store, position - 1, stop).entries, is_next))
            scan_log(store, position, stop, [&](const Entry& entry) { return !is_next(entry); });
        if (place != notes[topic]) batch.moves.push_back({.partition = topic, .from = notes[topic], .to = place});
    }
    std::ranges::sort(batch.moves, {}, &BookmarkMove::partition);
    if (!batch.moves.empty()) store.receive(batch, stop);
}

}  // namespace outbox::detail
