#pragma once

// What a catalog says about health.

#include <outbox/service/health.hpp>
#include <outbox/spi/catalog.hpp>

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
    const auto capped = [](std::size_t count) { return util::cat(count, count >= count_limit ? " or more" : ""); };
    for (const auto& state : catalog.readers) {
        const auto label = state.reader.label();
        if (state.paused) all.push_back({"paused", label + " is paused", "resume it"});
        if (state.owner.empty() && !state.paused)
            all.push_back({"owner", label + " has no owner",
                           "start an instance that runs it, or remove it so that the log can be purged"});
        if (!state.trouble.empty())
            all.push_back({"delivery", util::cat(label, ": ", state.trouble), "its owner's log has more"});
        if (state.dead > 0)
            all.push_back({"dead", util::cat(label, " has dead messages: ", capped(state.dead)),
                           "list them, then replay or discard them"});
        if (state.held_lanes > 0)
            all.push_back(
                {"held", util::cat(label, " has held lanes: ", capped(state.held_lanes)),
                 "they wait behind a retrying or dead message, which its owner's log names, or behind a slow handler"});
        for (const auto& [topic, reason] : state.parked)
            all.push_back({"parked", util::cat(label, " has parked topic ", util::quote(topic), ": ", reason),
                           "it resumes by itself once that is mended"});
    }
    if (catalog.overdue > std::chrono::seconds{5}) {
        all.push_back({"scheduled",
                       util::cat("scheduled messages have been due for ", catalog.overdue / std::chrono::seconds{1},
                                 " s and are not moving"),
                       "run an instance with its poller on"});
    }
    return all;
}

inline void report_catalog(Health& health, const Catalog& catalog) {
    for (const auto& symptom : symptoms_of(catalog)) spi::degrade(health, symptom.text);
}

}  // namespace outbox::detail
