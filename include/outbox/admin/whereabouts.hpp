#pragma once

#include <outbox/admin/scans.hpp>

namespace outbox {

enum class MessageState : std::uint8_t {
    pending,
    /// The route has finished with it. That also covers one that was discarded, or from before the route began.
    delivered,
    retrying,
    /// Behind a retrying or dead message of its lane.
    waiting,
    dead,
};

constexpr std::string_view to_string(MessageState state) {
    constexpr std::array names{"pending", "delivered", "retrying", "waiting", "dead"};
    return names.at(static_cast<std::size_t>(state));
}

/// A message's state on one route, as of that route's last checkpoint.
struct RouteState {
    std::string route{};
    MessageState state = MessageState::pending;
    /// Attempts, the last error and times, while it is retrying, waiting or dead.
    HeldState held{};
};

struct Whereabouts {
    Uuid id{};
    Message message{};
    /// When it entered the log. Absent while it is scheduled, and then `due_at` is set.
    std::optional<Timestamp> enqueued_at{};
    std::optional<Timestamp> due_at{};
    /// Empty if it is scheduled, or no route takes it.
    std::vector<RouteState> routes{};
    /// For a record from a source, its place there. In Kafka that is `PARTITION@OFFSET`.
    std::string received_from{};
};

namespace detail {

/// Looks first where the id's own time points, and then everywhere else, since an id from outside may hold no time.
inline std::optional<Position> find_in_log(OutboxBackend& store, const Uuid& id, const std::stop_token& stop) {
    const auto likely =
        position_before(store, id.time() - std::chrono::seconds{1}, store.read_stats(stop).last_position, stop);
    std::optional<Position> found;
    for (const auto [after, last] : {Range{likely, last_position}, Range{0, likely}}) {
        if (found) break;
        scan_log(store, after, stop, [&, end = last](const Entry& entry) {
            if (entry.id == id) found = entry.position;
            return !found && entry.position < end;
        });
    }
    return found;
}

/// The page of one held message, or an empty one.
inline HeldPage held_copy(OutboxBackend& store, ReaderId reader, Release place, const std::stop_token& stop) {
    auto page = store.read_held(reader, Release{place.position - 1, place.lane}, {.messages = 1}, stop);
    return !page.entries.empty() && page.entries.front().position == place.position ? page : HeldPage{};
}

inline RouteState state_on(OutboxBackend& store, const ReaderState& reader, const Entry& entry,
                           const std::stop_token& stop) {
    const auto& route = reader.reader.route;
    for (const auto lane : {lane_of(entry), lane_of_its_own(entry.position)}) {
        const auto copy = held_copy(store, reader.reader.id, {entry.position, lane}, stop);
        if (copy.entries.empty()) continue;
        const auto& held = copy.states.front();
        if (!held.due_at) return {route, MessageState::dead, held};
        const auto head = store.read_held(reader.reader.id, Release{0, copy.entries.front().lane},
                                          {.messages = 1, .bodies = false}, stop);
        const bool first = !head.entries.empty() && head.entries.front().position == entry.position;
        return {route, first ? MessageState::retrying : MessageState::waiting, held};
    }
    return {route, reader.cursor.passed(entry.position) ? MessageState::delivered : MessageState::pending};
}

inline Whereabouts whereabouts_of(OutboxBackend& store, const Entry& entry, const std::stop_token& stop) {
    Whereabouts found{entry.id, spi::as_produced(entry).salvage(), entry.enqueued_at};
    if (const auto origin = spi::origin_of(entry)) found.received_from = origin->place;
    for (const auto& state : store.read_catalog(stop).readers) {
        if (state.reader.takes(entry.topic) && state.reader.owns_key_of(entry))
            found.routes.push_back(state_on(store, state, entry, stop));
    }
    return found;
}

}  // namespace detail

/// Absent if the store has no such message: it never committed, was cancelled, or was delivered and purged.
/// Ids have no index, so that answer takes a pass over the log. Throws `StoreError`.
inline std::optional<Whereabouts> find_message(OutboxBackend& store, const Uuid& id, const std::stop_token& stop = {}) {
    // The places are searched in the order that a message moves through them, so it cannot slip past the search.
    if (const auto page = store.read_scheduled({.id = id}, {}, stop); !page.entries.empty()) {
        return Whereabouts{id, page.entries.front().salvage(), {}, page.entries.front().enqueued_at};
    }
    if (const auto position = detail::find_in_log(store, id, stop)) {
        const auto page = detail::entry_after(store, *position - 1, stop, true);
        if (!page.entries.empty() && page.entries.front().id == id)
            return detail::whereabouts_of(store, page.entries.front(), stop);
    }
    for (const auto& state : store.read_catalog(stop).readers) {
        HeldPage copy;
        detail::scan_held(store, state.reader.id, stop, [&](const Entry& entry) {
            if (entry.id == id) copy = detail::held_copy(store, state.reader.id, {entry.position, entry.lane}, stop);
            return entry.id != id;
        });
        if (!copy.entries.empty()) return detail::whereabouts_of(store, copy.entries.front(), stop);
    }
    return std::nullopt;
}

}  // namespace outbox
