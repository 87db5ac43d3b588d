#pragma once

// What a catalog says about health.

#include <outbox/service/health.hpp>
#include <outbox/spi/catalog.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace outbox {

/// One reason why messages do not flow.
struct Problem {
    /// Its kind, in one word.
    std::string check{};
    /// The line that health has for it.
    std::string text{};
    /// What to do, with the command.
    std::string remedy{};
    /// Each is empty unless the problem is about one.
    std::string route{};
    std::string topic{};
    /// These are set in a `Snapshot`. `example` is a message that has failed, with its reason.
    std::string example{};
    std::int64_t messages = 0;
    bool estimated = false;
    /// When the oldest of those entered the log.
    std::optional<Timestamp> since{};
};

namespace detail {

inline Problem dead_problem(const std::string& route, const std::string& label, std::string_view count) {
    return {.check = "dead",
            .text = util::cat(label, " has dead messages: ", count),
            .remedy = util::cat("see `outboxctl dead list --route ", route,
                                "`, mend the cause, and replay or discard them: ", "`outboxctl dead replay --route ",
                                route, "`"),
            .route = route};
}

inline Problem unrouted_problem(const std::string& topic) {
    return {.check = "unrouted",
            .text = "no route takes topic " + util::quote(topic),
            .remedy = util::cat("add a route for it, or a pattern to routes.NAME.topics; or give its messages up: ",
                                "`outboxctl erase --unrouted --topic ", topic, " --force`"),
            .topic = topic};
}

/// What the store alone shows, whichever instances run the routes.
inline std::vector<Problem> symptoms_of(const Catalog& catalog) {
    std::vector<Problem> all;
    const auto capped = [](std::size_t count) { return util::cat(count, count == count_limit ? " or more" : ""); };
    for (const auto& state : catalog.readers) {
        const auto& route = state.reader.route;
        const auto label = state.reader.label();
        const auto add = [&](const char* check, std::string_view what, std::string remedy, std::string topic = {}) {
            all.push_back({check, util::cat(label, what), std::move(remedy), route, std::move(topic)});
        };
        const auto held_list = "`outboxctl held list --route " + route + "`";
        if (state.paused) add("paused", " is paused", "run `outboxctl route resume " + route + "`");
        if (state.owner.empty() && !state.paused) {
            add("owner", " has no owner",
                "start an instance that runs it, such as `outboxctl relay`; or if it is obsolete, run "
                "`outboxctl route remove " +
                    route + "`");
        }
        if (!state.trouble.empty()) {
            add("delivery", ": " + state.trouble,
                "mend that, and delivery resumes by itself; `outboxctl doctor` checks the destination");
        }
        if (state.dead > 0) all.push_back(dead_problem(route, label, capped(state.dead)));
        if (state.held_lanes > 0) {
            add("held", " has held lanes: " + capped(state.held_lanes),
                "mend what " + held_list + " names, and they go on by themselves");
        }
        for (const auto& [topic, reason] : state.parked) {
            add("parked", util::cat(" has parked topic ", util::quote(topic), ": ", reason),
                "create the topic or mend what is named, and it resumes by itself; " + held_list + " lists what waits",
                topic);
        }
    }
    if (catalog.overdue > std::chrono::seconds{5}) {
        all.push_back({"scheduled",
                       util::cat("scheduled messages have been due for ", catalog.overdue / std::chrono::seconds{1},
                                 " s and are not moving"),
                       "run an instance with its poller on, such as `outboxctl relay`"});
    }
    return all;
}

}  // namespace detail
}  // namespace outbox
