#pragma once

// What a catalog and a lease keeper say about health.

#include <outbox/detail/lease_keeper.hpp>
#include <outbox/health.hpp>

#include <set>

namespace outbox::detail {

struct Symptom {
    std::string_view check;
    std::string text;
    std::string_view remedy;
};

/// What the store alone shows, whichever instances run the routes.
inline std::vector<Symptom> symptoms_of(const Catalog& catalog) {
    std::vector<Symptom> all;
    const auto capped = [](std::size_t count) { return cat(count, count >= count_limit ? " or more" : ""); };
    for (const auto& state : catalog.readers) {
        const auto label = state.reader.label();
        if (state.paused) all.push_back({"paused", label + " is paused", "resume it"});
        if (state.owner.empty() && !state.paused)
            all.push_back({"owner", label + " has no owner",
                           "start an instance that runs it, or remove it so that the log can be purged"});
        if (!state.trouble.empty())
            all.push_back({"delivery", cat(label, ": ", state.trouble), "its owner's log has more"});
        if (state.dead > 0)
            all.push_back({"dead", cat(label, " has dead messages: ", capped(state.dead)),
                           "list them, then replay or discard them"});
        if (state.held_lanes > 0)
            all.push_back({"held", cat(label, " has held lanes: ", capped(state.held_lanes)),
                           "they wait behind a retrying or dead message, which its owner's log names"});
        for (const auto& [topic, reason] : state.parked)
            all.push_back({"parked", cat(label, " has parked topic ", quote(topic), ": ", reason),
                           "it resumes by itself once that is mended"});
    }
    if (catalog.overdue > std::chrono::seconds{5}) {
        all.push_back({"scheduled",
                       cat("scheduled messages have been due for ", catalog.overdue / std::chrono::seconds{1},
                           " s and are not moving"),
                       "run an instance with its poller on"});
    }
    return all;
}

inline void report_catalog(Health& health, const Catalog& catalog) {
    for (const auto& symptom : symptoms_of(catalog)) degrade(health, symptom.text);
}

/// The store as of the last heartbeat, and this instance's relays.
inline void report_routes(Health& health, const LeaseKeeper& keeper, const std::set<std::string>& deadline_topics) {
    const auto [catalog, error, full] = keeper.view();
    if (!error.empty()) return health.report(Health::Status::down, "the store cannot be reached: " + error);
    report_catalog(health, catalog);
    if (full) degrade(health, "the store is full, or nearly so");
    for (const auto& topic : deadline_topics) {
        if (!catalog.routes(topic))
            degrade(health, "deadlines on ", quote(topic), " are due, and no DeadlineManager takes them");
    }
    for (const auto& [id, assignment] : keeper.assignments()) {
        if (!catalog.has(id)) degrade(health, assignment.reader.label(), " was removed from the store");
    }
    for (const auto& relay : keeper.relays()) {
        if (const auto trouble = relay->trouble(); !trouble.empty())
            degrade(health, relay->reader().label(), ": ", trouble);
    }
}

}  // namespace outbox::detail
