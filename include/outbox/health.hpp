#pragma once

#include <outbox/detail/lease_keeper.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

struct Health {
    enum class Status : std::uint8_t {
        up,
        /// Some messages are not flowing, or need an operator.
        degraded,
        /// Not running, or the store cannot be reached.
        down,
    };

    Status status = Status::up;
    /// Printable ASCII, with no keys, payloads or secrets.
    std::vector<std::string> reasons{};

    void report(Status severity, std::string reason) {
        status = std::max(status, severity);
        reasons.push_back(std::move(reason));
    }
};

constexpr std::string_view to_string(Health::Status status) {
    if (status == Health::Status::up) return "up";
    return status == Health::Status::degraded ? "degraded" : "down";
}

namespace detail {

template <class... Parts>
void degrade(Health& health, const Parts&... why) {
    health.report(Health::Status::degraded, printable(cat(why...)));
}

inline std::string capped(std::size_t count) { return cat(count, count >= count_limit ? " or more" : ""); }

/// What the store alone shows, whichever instances run the routes.
inline void report_catalog(Health& health, const Catalog& catalog) {
    for (const auto& state : catalog.readers) {
        const auto label = state.reader.label();
        if (state.paused) degrade(health, label, " is paused");
        if (state.owner.empty() && !state.paused) degrade(health, label, " has no owner");
        if (!state.trouble.empty()) degrade(health, label, ": ", state.trouble);
        if (state.dead > 0) degrade(health, label, " has dead messages: ", capped(state.dead));
        if (state.held_lanes > 0) degrade(health, label, " has held lanes: ", capped(state.held_lanes));
        for (const auto& [topic, reason] : state.parked)
            degrade(health, label, " has parked topic ", quote(topic), ": ", reason);
    }
    if (catalog.overdue > std::chrono::seconds{5}) {
        degrade(health, "scheduled messages have been due for ", catalog.overdue / std::chrono::seconds{1},
                " s and are not moving: run an instance with its poller on");
    }
}

/// The store as of the last heartbeat, and this instance's relays.
inline void report_routes(Health& health, const LeaseKeeper& keeper, const std::set<std::string>& deadline_topics) {
    const auto [catalog, error] = keeper.view();
    if (!error.empty()) return health.report(Health::Status::down, "the store cannot be reached: " + error);
    report_catalog(health, catalog);
    for (const auto& topic : deadline_topics) {
        if (!catalog.routes(topic))
            degrade(health, "deadlines on ", quote(topic), " are due, and no DeadlineManager takes them");
    }
    for (const auto& [id, assignment] : keeper.assignments()) {
        const auto is_it = [wanted = id](const ReaderState& state) { return state.reader.id == wanted; };
        if (std::ranges::none_of(catalog.readers, is_it))
            degrade(health, assignment.reader.label(), " was removed from the store");
    }
    for (const auto& relay : keeper.relays()) {
        if (const auto trouble = relay->trouble(); !trouble.empty())
            degrade(health, relay->reader().label(), ": ", trouble);
    }
}

}  // namespace detail
}  // namespace outbox
