#pragma once

#include <outbox/admin/history.hpp>
#include <outbox/admin/scans.hpp>

namespace outbox {

enum class MessageState : std::uint8_t {
    pending,
    delivered,
    retrying,
    /// Behind another message of its lane, or held for a parked topic.
    waiting,
    dead,
    discarded,
    expired,
    /// It was in the log before the route began, with `StartFrom::now`.
    skipped,
    /// Delivered or given up, so long ago that the history would no longer say which.
    finished,
};

constexpr std::string_view to_string(MessageState state) {
    constexpr std::array names{"pending",   "delivered", "retrying", "waiting", "dead",
                               "discarded", "expired",   "skipped",  "finished"};
    return names.at(static_cast<std::size_t>(state));
}

/// A message's state on one route, as of that route's last checkpoint.
struct RouteState {
    std::string route{};
    MessageState state = MessageState::pending;
    /// Attempts, the last error and times, while it is retrying, waiting or dead.
    HeldState held{};
    /// What a waiting message waits for.
    std::string waits_for{};
    /// When and why it was discarded, expired or was skipped.
    std::optional<HistoryRecord> record{};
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
    std::optional<Timestamp> expires_at{};
    /// It was discarded or expired, and only the history still knows it. Of the message, just the topic is set.
    bool purged = false;
};

namespace detail {

/// Looks first where the id's own time points, and then everywhere else, since an id from outside may hold no time.
inline std::optional<Position> find_in_log(OutboxBackend& store, const Uuid& id, const std::stop_token& stop,
                                           const Progress& progress) {
    const auto likely =
        position_before(store, id.time() - std::chrono::seconds{1}, store.read_stats(stop).last_position, stop);
    std::optional<Position> found;
    std::size_t seen = 0;
    for (const auto [after, last] : {Range{likely, last_position}, Range{0, likely}}) {
        if (found) break;
        scan_log(store, after, stop, [&, end = last](const Entry& entry) {
            if (entry.id == id) found = entry.position;
            if (++seen % 1000 == 0 && progress) progress(seen);
            return !found && entry.position < end;
        });
    }
    return found;
}

/// The state of a held message. `head` and `head_state` are those of the first in its lane.
inline RouteState held_state_of(const ReaderState& reader, const Entry& entry, const HeldState& held, const Entry& head,
                                const HeldState& head_state) {
    RouteState state{reader.reader.route, held.due_at ? MessageState::waiting : MessageState::dead, held};
    if (!held.due_at) return state;
    const auto* parked = reader.find_parked(entry.topic);
    if (head.position != entry.position && (parked == nullptr || !head_state.due_at)) {
        state.waits_for =
            util::cat("behind ", head.id.text(), head_state.due_at ? ", which is retrying" : ", which is dead",
                      head_state.reason.empty() ? "" : ": ", head_state.reason);
    } else if (parked != nullptr) {
        state.waits_for = "its topic is parked: " + parked->reason;
    } else {
        state.state = MessageState::retrying;
    }
    return state;
}

/// The state that a record leaves a message in, once its route has passed it.
inline RouteState state_after(const HistoryRecord& record) {
    if (record.action == Action::discarded)
        return {.route = record.route, .state = MessageState::discarded, .record = record};
    if (record.action == Action::expired)
        return {.route = record.route, .state = MessageState::expired, .record = record};
    if (record.action == Action::skipped)
        return {.route = record.route, .state = MessageState::skipped, .record = record};
    return {record.route, MessageState::delivered};
}

/// Works out where messages are.
class Locator {
public:
    Locator(OutboxBackend& store, std::stop_token stop)
        : store_{store},
          stop_{std::move(stop)},
          catalog_{store_.read_catalog(stop_)},
          now_{store_.read_stats(stop_).now} {}

    [[nodiscard]] const Catalog& catalog() const { return catalog_; }

    /// For an entry of the log or of a held set.
    Whereabouts locate(const Entry& entry, bool has_headers = true) {
        auto found = describe(entry);
        const auto part = has_headers && !found.expires_at ? HistoryPart::changes : HistoryPart::expiries;
        const auto remembered = kept_for(part, catalog_.retentions.log.value_or(store_.default_retention()));
        found.enqueued_at = entry.enqueued_at;
        if (const auto origin = spi::origin_of(entry)) found.received_from = origin->place;
        for (const auto& state : catalog_.readers) {
            if (state.reader.takes(entry.topic) && state.reader.owns_key_of(entry))
                found.routes.push_back(state_on(state, entry, now_ - remembered));
        }
        return found;
    }

    static Whereabouts locate_scheduled(const Entry& entry) {
        auto found = describe(entry);
        found.due_at = entry.enqueued_at;
        return found;
    }

    /// For a message that the store no longer has.
    std::optional<Whereabouts> recall(const Uuid& id) {
        Whereabouts found{.id = id, .purged = true};
        std::set<std::string> routes;
        for (const auto& record : store_.read_history({.id = id}, stop_)) {
            if (record.action == Action::erased) return std::nullopt;
            if (!routes.insert(record.route).second || !state_after(record).record) continue;
            found.message.topic = record.topic;
            found.routes.push_back(state_after(record));
        }
        return found.routes.empty() || id == Uuid{} ? std::nullopt : std::optional{found};
    }

private:
    static Whereabouts describe(Entry entry) {
        const auto expires_at = spi::take_expiry(entry);
        return {.id = entry.id, .message = spi::as_produced(entry).salvage(), .expires_at = expires_at};
    }

    RouteState state_on(const ReaderState& reader, const Entry& entry, Timestamp history_from) {
        for (const auto lane : {lane_of(entry), lane_of_its_own(entry.position)}) {
            const auto copy = held_copy(store_, reader.reader.id, {entry.position, lane}, stop_, false);
            if (copy.entries.empty()) continue;
            const auto head = store_.read_held(reader.reader.id, Release{0, copy.entries.front().lane},
                                               {.messages = 1, .bodies = false}, stop_);
            const auto& first = head.entries.empty() ? copy : head;
            return held_state_of(reader, entry, copy.states.front(), first.entries.front(), first.states.front());
        }
        if (!reader.cursor.passed(entry.position)) return {reader.reader.route, MessageState::pending};
        const auto record = latest_record(reader.reader, entry);
        if (record.at == Timestamp{} && entry.enqueued_at < history_from)
            return {reader.reader.route, MessageState::finished};
        return state_after(record);
    }

    /// The last that says what became of the message on that route. If there is none, one that says it was sent.
    HistoryRecord latest_record(const Reader& reader, const Entry& entry) {
        HistoryRecord latest{.action = Action::replayed, .route = reader.route};
        for (const auto& record : store_.read_history({.id = entry.id}, stop_)) {
            if (record.route == reader.route && record.at > latest.at) latest = record;
        }
        if (!about_routes_) about_routes_ = store_.read_history({.id = Uuid{}, .limit = 100'000}, stop_);
        for (const auto& record : *about_routes_) {
            const bool applies = record.route == reader.route && record.positions.contains(entry.position) &&
                                 (record.generation == 0 || record.generation == reader.generation);
            // After a restore, a later message can have the same position.
            if (applies && record.at >= entry.enqueued_at && record.at > latest.at) latest = record;
        }
        return latest;
    }

    OutboxBackend& store_;
    std::stop_token stop_;
    Catalog catalog_;
    Timestamp now_;
    std::optional<std::vector<HistoryRecord>> about_routes_;
};

}  // namespace detail

/// Absent if the store has no such message: it never committed, was cancelled or erased, or was delivered and purged.
/// Ids have no index, so that answer takes a pass over the log. Throws `StoreError`.
inline std::optional<Whereabouts> find_message(OutboxBackend& store, const Uuid& id, const std::stop_token& stop = {},
                                               const Progress& progress = {}) {
    // The places are searched in the order that a message moves through them, so it cannot slip past the search.
    if (const auto page = store.read_scheduled({.id = id}, {}, stop); !page.entries.empty())
        return detail::Locator::locate_scheduled(page.entries.front());
    const auto position = detail::find_in_log(store, id, stop, progress);
    detail::Locator locator{store, stop};
    if (position) {
        const auto page = detail::entry_after(store, *position - 1, stop, true);
        if (!page.entries.empty() && page.entries.front().id == id) return locator.locate(page.entries.front());
    }
    for (const auto& state : locator.catalog().readers) {
        HeldPage copy;
        detail::scan_held(store, state.reader.id, stop, [&](const Entry& entry, const HeldState& /*held*/) {
            if (entry.id == id) copy = detail::held_copy(store, state.reader.id, {entry.position, entry.lane}, stop);
            return entry.id != id;
        });
        if (!copy.entries.empty()) return locator.locate(copy.entries.front());
    }
    return locator.recall(id);
}

}  // namespace outbox
