#pragma once

// A store's readers and retentions.

#include <outbox/spi/checkpoint.hpp>
#include <outbox/spi/reader.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace outbox {

/// A catalog's counts stop here, so that every heartbeat can read it. A `Census` has the full ones.
inline constexpr std::size_t count_limit = 1000;

/// A reader as the catalog shows it.
struct ReaderState {
    Reader reader{};
    Cursor cursor{};
    /// Empty if the lease is free or has expired.
    std::string owner{};
    std::vector<std::string> candidates{};
    std::vector<ParkedTopic> parked{};
    std::size_t held_lanes = 0;
    std::size_t dead = 0;
    bool paused = false;
    /// What the owner said at its last heartbeat. Empty if there is no owner.
    std::string trouble{};

    /// Null unless the topic is parked.
    [[nodiscard]] const ParkedTopic* find_parked(std::string_view topic) const {
        const auto found = std::ranges::find(parked, topic, &ParkedTopic::topic);
        return found == parked.end() ? nullptr : &*found;
    }
};

/// The longest retentions that any instance has set explicitly. Absent where none has.
struct Retentions {
    std::optional<Duration> log{};
    std::optional<Duration> inbox{};
    std::optional<Duration> dead_letters{};

    friend bool operator==(const Retentions&, const Retentions&) = default;
};

/// Every reader, at one moment.
struct Catalog {
    /// Rises when readers are added, removed or amended, and when the retentions are set.
    std::int64_t revision = 0;
    Timeline timeline = 0;
    /// By route, generation and partition.
    std::vector<ReaderState> readers{};
    /// How long ago the first scheduled message became due, or zero.
    Duration overdue{};
    Retentions retentions{};
    /// When a reader was last removed, or zero. It rises with each removal.
    Timestamp last_removal{};

    [[nodiscard]] bool has(ReaderId id) const {
        return std::ranges::any_of(readers, [&](const ReaderState& state) { return state.reader.id == id; });
    }

    /// Throws `ConfigError` if there is no such route.
    void require_route(std::string_view route) const {
        const auto of_route = [&](const ReaderState& state) { return state.reader.route == route; };
        util::require(std::ranges::any_of(readers, of_route), "route " + util::quote(route), "is not in the store");
    }

    /// The ids of a route's readers. Throws `ConfigError` if there is no such route.
    [[nodiscard]] std::vector<ReaderId> readers_of(std::string_view route) const {
        require_route(route);
        std::vector<ReaderId> ids;
        for (const auto& state : readers) {
            if (state.reader.route == route) ids.push_back(state.reader.id);
        }
        return ids;
    }

    /// The readers of each route.
    [[nodiscard]] std::vector<std::span<const ReaderState>> by_route() const {
        std::vector<std::span<const ReaderState>> all;
        for (const auto& state : readers) {
            const bool same = !all.empty() && all.back().front().reader.route == state.reader.route;
            if (!same) all.emplace_back(&state, 0);
            all.back() = {all.back().data(), all.back().size() + 1};
        }
        return all;
    }

    /// The longer of an instance's retention for the log, and the stored one.
    [[nodiscard]] Duration log_retention(Duration own) const { return std::max(own, retentions.log.value_or(own)); }

    void sort() {
        std::ranges::sort(readers, {}, [](const ReaderState& state) {
            return std::tie(state.reader.route, state.reader.generation, state.reader.partition);
        });
    }

    [[nodiscard]] bool routes(std::string_view topic) const {
        return std::ranges::any_of(readers, [&](const ReaderState& state) { return state.reader.takes(topic); });
    }

    /// The furthest that any reader has come.
    [[nodiscard]] Position high_water() const {
        Position furthest = 0;
        for (const auto& state : readers) furthest = std::max(furthest, state.cursor.high_water);
        return furthest;
    }
};

struct NewReader {
    Reader reader{};
    Cursor cursor{};
    bool paused = false;
};

/// An operator's change to a reader. It also takes away a lease that has expired.
struct Amendment {
    ReaderId reader = 0;
    bool paused = false;
    /// Only for a reader that is paused and has no owner. Replaces its cursor, and drops its intent.
    std::optional<Cursor> cursor{};
    /// Raises the lease's epoch. The owner keeps the lease, but its relay must drop what it has read and load again.
    bool restart = false;
};

}  // namespace outbox
