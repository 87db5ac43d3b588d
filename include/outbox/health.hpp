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

namespace detail {

/// Covers every route in the store, whichever instance runs it.
inline void report_routes(Health& health, const LeaseKeeper& keeper) {
    const auto [catalog, error] = keeper.view();
    if (!error.empty()) return health.report(Health::Status::down, "the store cannot be reached: " + error);
    const auto degrade = [&](const Reader& reader, const auto&... why) {
        health.report(Health::Status::degraded, printable(cat(reader.label(), why...)));
    };
    const auto count = [](std::size_t number) { return cat(number, number >= count_limit ? " or more" : ""); };
    for (const auto& state : catalog.readers) {
        if (state.owner.empty()) degrade(state.reader, " has no owner");
        if (state.dead > 0) degrade(state.reader, " has dead messages: ", count(state.dead));
        if (state.held_lanes > 0) degrade(state.reader, " has held lanes: ", count(state.held_lanes));
        for (const auto& [topic, reason] : state.parked) {
            degrade(state.reader, " has parked topic ", quote(topic), ": ", reason);
        }
    }
    for (const auto& [id, assignment] : keeper.assignments()) {
        const auto is_it = [wanted = id](const ReaderState& state) { return state.reader.id == wanted; };
        if (std::ranges::none_of(catalog.readers, is_it)) degrade(assignment.reader, " was removed from the store");
    }
    for (const auto& relay : keeper.relays()) {
        if (const auto trouble = relay->trouble(); !trouble.empty()) degrade(relay->reader(), ": ", trouble);
    }
}

}  // namespace detail
}  // namespace outbox
