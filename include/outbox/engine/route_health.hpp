#pragma once

#include <outbox/admin/symptoms.hpp>
#include <outbox/engine/lease_keeper.hpp>

#include <set>
#include <string>

namespace outbox::detail {

/// The store as of the last heartbeat, and this instance's relays.
inline void report_routes(Health& health, const LeaseKeeper& keeper, const std::set<std::string>& deadline_topics,
                          const std::set<std::string>& unrouted_topics) {
    const auto [catalog, error, full] = keeper.view();
    if (!error.empty()) return health.report(Health::Status::down, "the store cannot be reached: " + error);
    for (const auto& problem : symptoms_of(catalog)) spi::degrade(health, problem.text);
    for (const auto& topic : unrouted_topics) {
        if (!catalog.routes(topic) && !deadline_topics.contains(topic))
            spi::degrade(health, unrouted_problem(topic).text);
    }
    if (full) spi::degrade(health, "the store is full, or nearly so");
    for (const auto& topic : deadline_topics) {
        if (!catalog.routes(topic))
            spi::degrade(health, "deadlines on ", util::quote(topic), " are due, and no DeadlineManager takes them");
    }
    for (const auto& [id, assignment] : keeper.assignments()) {
        if (!catalog.has(id)) spi::degrade(health, assignment.reader.label(), " was removed from the store");
    }
    for (const auto& relay : keeper.relays()) {
        if (const auto trouble = relay->trouble(); !trouble.empty())
            spi::degrade(health, relay->reader().label(), ": ", trouble);
    }
}

}  // namespace outbox::detail
