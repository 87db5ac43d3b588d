#pragma once

// Lists messages by topic and key. None of these reads a payload or headers. Calls throw `StoreError`.

#include <outbox/admin/whereabouts.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox {

/// Selects the messages that match every field that is set.
struct MessageFilter {
    /// A pattern. If absent, every topic, with those of deadlines.
    std::optional<std::string> topic{};
    std::optional<std::string> key{};
    /// When it entered the log, or will.
    std::optional<Timestamp> since{};
    /// Only messages in the log that no route takes. `topic` then matches the name that `status` gives.
    bool unrouted = false;

    /// For a held or scheduled message.
    [[nodiscard]] bool selects(const Entry& entry) const {
        return !unrouted && detail::has_topic_and_key(entry, topic, key) && is_recent(entry);
    }

    [[nodiscard]] bool selects_in_log(const Entry& entry, const Catalog& catalog) const {
        if (!unrouted) return selects(entry);
        return (!topic || matches(*topic, entry.topic)) && (!key || entry.key == *key) && is_recent(entry) &&
               !catalog.routes(entry.topic);
    }

private:
    [[nodiscard]] bool is_recent(const Entry& entry) const { return !since || entry.enqueued_at >= *since; }
};

namespace detail {

/// Visits the selected entries that are in the log when it starts, until `visit` returns false.
inline void search_log(OutboxBackend& store, const MessageFilter& filter, const Progress& progress,
                       const std::stop_token& stop, const std::function<bool(const Entry&)>& visit) {
    const auto last = store.read_stats(stop).last_position;
    const auto catalog = store.read_catalog(stop);
    std::size_t seen = 0;
    scan_log(store, filter.since ? position_before(store, *filter.since, last, stop) : 0, stop,
             [&](const Entry& entry) {
                 if (++seen % 1000 == 0 && progress) progress(seen);
                 return entry.position <= last && (!filter.selects_in_log(entry, catalog) || visit(entry));
             });
}

}  // namespace detail

/// The first `limit` messages in the log and the held sets, oldest first, and then those that are scheduled. `progress`
/// is told how many entries of the log have been looked at.
inline std::vector<Whereabouts> search_messages(OutboxBackend& store, const MessageFilter& filter,
                                                std::size_t limit = 100, const Progress& progress = {},
                                                const std::stop_token& stop = {}) {
    std::vector<Whereabouts> scheduled;
    detail::scan_scheduled(store, {}, false, stop, [&](const Page& page) {
        for (const auto& entry : page.entries) {
            if (filter.selects(entry) && scheduled.size() < limit)
                scheduled.push_back(detail::Locator::locate_scheduled(entry));
        }
        return scheduled.size() < limit;
    });
    std::map<Position, Whereabouts> found;
    detail::Locator locator{store, stop};
    const auto keep = [&](const Entry& entry) {
        // Each look-up takes several reads, so only the entries that are listed in the end get one.
        found.try_emplace(entry.position, Whereabouts{entry.id, entry.salvage(), entry.enqueued_at});
        if (found.size() > limit) found.erase(std::prev(found.end()));
        return found.size() < limit;
    };
    detail::search_log(store, filter, progress, stop, keep);
    for (const auto& state : locator.catalog().readers) {
        detail::scan_held(store, state.reader.id, stop, [&](const Entry& entry, const HeldState& /*held*/) {
            if (filter.selects(entry)) keep(entry);
            return true;
        });
    }

    std::vector<Whereabouts> all;
    all.reserve(found.size() + scheduled.size());
    for (const auto& [position, one] : found)
        all.push_back(locator.locate({position, one.id, one.enqueued_at.value(), one.message.topic, one.message.key},
                                     /*has_headers=*/false));
    for (auto& one : scheduled) {
        if (all.size() < limit && std::ranges::count(all, one.id, &Whereabouts::id) == 0) all.push_back(std::move(one));
    }
    return all;
}

/// Selects the held messages that match every field that is set.
struct HeldFilter {
    std::optional<std::string> route{};
    std::optional<Uuid> id{};
    std::optional<MessageState> state{};
    MessageFilter message{};
};

/// The first `limit` messages that are retrying, waiting or dead: by route, and then lane after lane. Each has the
/// state on that one route. Throws `ConfigError` if the filter names a route that the store does not have.
inline std::vector<Whereabouts> list_held(OutboxBackend& store, const HeldFilter& filter = {}, std::size_t limit = 100,
                                          const std::stop_token& stop = {}) {
    const auto catalog = store.read_catalog(stop);
    if (filter.route) catalog.require_route(*filter.route);
    std::vector<Whereabouts> all;
    for (const auto& reader : catalog.readers) {
        if (reader.held_lanes == 0 || all.size() >= limit || (filter.route && reader.reader.route != *filter.route))
            continue;
        Entry head;
        HeldState head_state;
        detail::scan_held(store, reader.reader.id, stop, [&](const Entry& entry, const HeldState& held) {
            if (head.position == 0 || head.lane != entry.lane) {
                head = {.position = entry.position, .id = entry.id, .lane = entry.lane};
                head_state = held;
            }
            if (!filter.message.selects(entry) || (filter.id && entry.id != *filter.id)) return true;
            auto state = detail::held_state_of(reader, entry, held, head, head_state);
            if (filter.state && state.state != *filter.state) return true;
            all.push_back({.id = entry.id,
                           .message = spi::as_produced(entry).message(),
                           .enqueued_at = entry.enqueued_at,
                           .routes = {std::move(state)}});
            return all.size() < limit;
        });
    }
    return all;
}

}  // namespace outbox
