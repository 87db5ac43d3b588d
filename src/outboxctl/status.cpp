// The commands that report on the outbox as a whole.

#include "output.hpp"
#include "setup.hpp"

#include <outbox/admin/snapshot.hpp>
#include <outbox/doctor.hpp>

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

/// The routes whose publishers the tool can make.
std::vector<Route> usable_routes(config::Configuration& configuration) {
    std::vector<Route> routes;
    for (const auto& [name, publisher, options, source, source_options] : configuration.routes) {
        if (!configuration.has_publisher(publisher)) continue;
        routes.push_back({.name = name, .publisher = configuration.publisher(publisher), .options = options});
        routes.back().validate();
    }
    return routes;
}

}  // namespace

Exit status(const Arguments& arguments) {
    auto configuration = configure_to_inspect(arguments);
    const auto store = configuration.backend();
    store->prepare({});
    const auto read_snapshot = [&] {
        return take_snapshot(*store, configuration.options.purger.retention.value_or(store->default_retention()));
    };
    const Output output{arguments};
    auto before = read_snapshot();
    for (Duration pause = 500ms;; pause = 2s) {
        std::this_thread::sleep_for(pause);
        Snapshot now;
        try {
            now = read_snapshot();
        } catch (const StoreError& error) {
            if (!arguments.watch) throw;
            now.health.report(Health::Status::down, error.what());
        }
        auto report = status_of(before, now);
        if (arguments.json) report["reasons"] = now.health.reasons;
        output.record(report);
        if (!now.health.reasons.empty()) output.remark("");
        for (const auto& reason : now.health.reasons) output.remark(reason);
        if (!arguments.watch) return now.health.status == Health::Status::up ? Exit::done : Exit::unhealthy;
        output.remark("");
        before = std::move(now);
    }
}

Exit doctor(const Arguments& arguments) {
    auto configuration = configure_to_inspect(arguments);
    auto rows = Json::array();
    bool found_fault = false;
    for (const auto& [check, text, certain] :
         diagnose(*configuration.backend(), usable_routes(configuration), configuration.options.durability.waive)) {
        rows.push_back({{"check", check}, {"certain", certain}, {"finding", text}});
        found_fault = found_fault || certain;
    }
    for (const auto& route : configuration.routes) {
        if (route.publisher.starts_with("handlers") || configuration.has_publisher(route.publisher)) continue;
        auto why = configuration.why_unavailable(route.publisher);
        if (why.empty()) why = route.publisher + " is not configured here";
        rows.push_back({{"check", "destination"},
                        {"certain", false},
                        {"finding", fmt::format("route {}: not checked, as {}", route.name, why)}});
    }
    Output{arguments}.table(rows, "nothing is wrong");
    return found_fault ? Exit::unhealthy : Exit::done;
}

}  // namespace outbox::tool
