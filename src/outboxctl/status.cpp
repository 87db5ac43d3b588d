// The commands that concern routes and the outbox as a whole.

#include "output.hpp"
#include "setup.hpp"

#include <outbox/admin/doctor.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::tool {
namespace {

using namespace std::chrono_literals;

Json status_of(const Snapshot& before, const Snapshot& now) {
    auto rows = Json::array();
    for (const auto& route : now.routes) {
        const auto earlier = std::ranges::find(before.routes, route.name, &RouteSnapshot::name);
        const auto passed =
            earlier == before.routes.end() ? 0 : std::max<std::int64_t>(route.passed - earlier->passed, 0);
        rows.push_back({{"route", route.name},
                        {"backlog", route.backlog},
                        {"oldest_s", seconds(route.lag)},
                        {"per_s", passed * 1s / std::max<Duration>(now.store.now - before.store.now, 1ms)},
                        {"held", route.held_lanes},
                        {"dead", route.dead},
                        {"owner", route.owners}});
    }
    return {{"health", to_string(now.health.status)},
            {"scheduled", now.store.scheduled},
            {"bytes", now.store.bytes},
            {"routes", rows}};
}

Exit changed(const Arguments& arguments, const std::string& what) {
    Output{arguments}.outcome(fmt::format("route {} is {}", arguments.route.value(), what),
                              {{"route", arguments.route.value()}, {what, true}});
    return Exit::done;
}

}  // namespace

Exit status(const Arguments& arguments) {
    auto configuration = configure_to_inspect(arguments);
    const auto store = configuration.backend();
    store->prepare({});
    const auto look = [&] {
        return take_snapshot(*store, configuration.options.purger.retention.value_or(store->default_retention()));
    };
    const Output output{arguments};
    auto before = look();
    for (Duration pause = 500ms;; pause = 2s) {
        std::this_thread::sleep_for(pause);
        Snapshot now;
        try {
            now = look();
        } catch (const StoreError& error) {
            if (!arguments.watch) throw;
            now.health.report(Health::Status::down, error.what());
        }
        auto report = status_of(before, now);
        if (arguments.json) report["reasons"] = now.health.reasons;
        output.record(report);
        if (!now.health.reasons.empty()) output.remark("");
        for (const auto& reason : now.health.reasons) output.remark(reason);
        if (!arguments.watch) return now.health.status == Health::Status::up ? Exit::done : Exit::unwell;
        output.remark("");
        before = std::move(now);
    }
}

Exit doctor(const Arguments& arguments) {
    auto configuration = configure_to_inspect(arguments);
    auto rows = Json::array();
    bool unwell = false;
    for (const auto& [check, text, certain] :
         diagnose(*configuration.backend(), usable_routes(configuration), configuration.options.durability.waive)) {
        rows.push_back({{"check", check}, {"certain", certain}, {"finding", text}});
        unwell = unwell || certain;
    }
    for (const auto& route : configuration.routes) {
        if (route.publisher.starts_with("handlers") || configuration.has_publisher(route.publisher)) continue;
        rows.push_back({{"check", "destination"},
                        {"certain", false},
                        {"finding", fmt::format("route {}: not checked, as {} is not configured here", route.name,
                                                route.publisher)}});
    }
    Output{arguments}.table(rows, "nothing is wrong");
    return unwell ? Exit::unwell : Exit::done;
}

Exit list_routes(const Arguments& arguments) {
    auto rows = Json::array();
    const auto snapshot = take_snapshot(*open_store(arguments), {});
    for (const auto& route : snapshot.routes) {
        rows.push_back({{"route", route.name},
                        {"kind", route.kind},
                        {"topics", route.topics},
                        {"partitions", route.partitions},
                        {"paused", route.paused},
                        {"owner", route.owners}});
    }
    Output{arguments}.table(rows, "there are no routes");
    return Exit::done;
}

Exit pause_route(const Arguments& arguments) {
    Routes{open_store(arguments)}.pause(arguments.route.value());
    return changed(arguments, "paused");
}

Exit resume_route(const Arguments& arguments) {
    Routes{open_store(arguments)}.resume(arguments.route.value());
    return changed(arguments, "resumed");
}

Exit rewind_route(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto from = arguments.since == "oldest" ? Timestamp{} : parse_time(arguments.since, *store, "--to").value();
    const auto& route = arguments.route.value();
    const auto [only_from] = Routes{store}.rewind(route, from, Force{arguments.force});
    if (!only_from) return changed(arguments, "rewound");
    Output{arguments}.outcome(
        fmt::format("route {} is rewound, but only to {}: any messages before that have been purged", route,
                    to_text(*only_from)),
        {{"route", route}, {"rewound", true}, {"only_from", json_of(only_from)}});
    return Exit::done;
}

Exit remove_route(const Arguments& arguments) {
    Routes{open_store(arguments)}.remove(arguments.route.value(), Force{arguments.force});
    return changed(arguments, "removed");
}

}  // namespace outbox::tool
