// The commands that report on the outbox as a whole.

#include "output.hpp"
#include "setup.hpp"

#include <outbox/admin/snapshot.hpp>
#include <outbox/doctor.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::tool {
namespace {

using namespace std::chrono_literals;

/// The positions that each route passes in a second, between two catalogs.
std::map<std::string, std::int64_t> rates_between(const Catalog& before, const Catalog& after, Duration time) {
    std::map<std::string, std::int64_t> passed;
    for (const auto route : before.by_route()) passed[route.front().reader.route] = detail::count_passed(route);
    std::map<std::string, std::int64_t> rates;
    for (const auto route : after.by_route()) {
        const auto earlier = passed.find(route.front().reader.route);
        if (earlier != passed.end())
            rates[earlier->first] =
                std::max<std::int64_t>(detail::count_passed(route) - earlier->second, 0) * 1s / time;
    }
    return rates;
}

/// For people, an estimate is marked where it stands. JSON has a field for that.
Json marked(const Json& count, bool estimated, bool as_json) {
    return estimated && !as_json ? Json("~" + count.dump()) : count;
}

Json row_of(const RouteSnapshot& route, std::int64_t rate, bool as_json) {
    const auto count = [&](auto number) {
        return marked(static_cast<std::int64_t>(number), route.estimated && number > 0, as_json);
    };
    Json row{{"route", route.name},
             {"backlog", marked(route.backlog, route.estimated, as_json)},
             {"oldest_s", marked(seconds(route.lag), route.estimated, as_json)},
             {"per_s", rate},
             {"pending", count(route.pending)},
             {"retrying", count(route.retrying)},
             {"waiting", count(route.waiting)},
             {"dead", count(route.dead)}};
    if (as_json) row.update({{"held", route.held_lanes}, {"estimated", route.estimated}});
    row["owner"] = route.owners;
    return row;
}

Json status_of(const Snapshot& snapshot, std::map<std::string, std::int64_t> rates, bool as_json) {
    auto rows = Json::array();
    for (const auto* routes : {&snapshot.routes, &snapshot.groups}) {
        for (const auto& route : *routes) rows.push_back(row_of(route, rates[route.name], as_json));
    }
    Json report{{"health", to_string(snapshot.health.status)},
                {"scheduled",
                 marked(static_cast<std::int64_t>(snapshot.store.scheduled), snapshot.scheduled_estimated, as_json)},
                {"unrouted", marked(snapshot.unrouted.backlog, snapshot.unrouted.estimated, as_json)},
                {"bytes", snapshot.store.bytes},
                {"routes", rows}};
    if (!as_json) return report;
    report.update({{"scheduled_estimated", snapshot.scheduled_estimated},
                   {"unrouted_estimated", snapshot.unrouted.estimated},
                   {"reasons", snapshot.health.reasons},
                   {"problems", Json::array()}});
    for (const auto& problem : snapshot.problems) {
        report["problems"].push_back({{"check", problem.check},
                                      {"route", json_unless_empty(problem.route)},
                                      {"topic", json_unless_empty(problem.topic)},
                                      {"text", problem.text},
                                      {"example", json_unless_empty(problem.example)},
                                      {"messages", problem.messages},
                                      {"estimated", problem.estimated},
                                      {"since", json_of(problem.since)},
                                      {"remedy", problem.remedy}});
    }
    return report;
}

void print_problem(const Output& output, const Problem& problem) {
    output.remark("");
    output.remark(problem.text);
    if (!problem.example.empty()) output.remark("  such as:     " + problem.example);
    if (problem.since) {
        output.remark(fmt::format("  undelivered: {}{}, the oldest since {}", problem.estimated ? "about " : "",
                                  problem.messages, to_text(*problem.since)));
    }
    if (!problem.remedy.empty()) output.remark("  to mend:     " + problem.remedy);
}

/// `outboxctl relay` runs a route to Kafka if none is configured. A store that other programs serve has no such route.
void drop_unused_default_route(config::Configuration& configuration) {
    if (!configuration.has_default_route()) return;
    const auto& route = configuration.routes.front();
    const auto store = configuration.backend();
    try {
        const auto readers = store->read_catalog({}).readers;
        const bool used = readers.empty() ? configuration.has_publisher(route.publisher)
                                          : std::ranges::any_of(readers, [&](const ReaderState& state) {
                                                return state.reader.route == route.name;
                                            });
        if (!used) configuration.routes.clear();
    } catch (const StoreError&) {
        // `diagnose` reports that.
        if (!configuration.has_publisher(route.publisher)) configuration.routes.clear();
    }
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
    Inspected inspected{arguments};
    auto& store = *inspected.store;
    const auto retention = inspected.configuration.options.purger.retention.value_or(store.default_retention());
    const auto poison = inspected.configuration.poison_stores();
    const Output output{arguments};
    for (Duration pause = 500ms;; pause = 2s) {
        const auto start = std::chrono::steady_clock::now();
        Snapshot snapshot;
        std::map<std::string, std::int64_t> rates;
        try {
            const auto before = store.read_catalog({});
            // A snapshot takes a while, so it is taken during the pause, and as late as that allows.
            std::this_thread::sleep_until(start + pause - 500ms);
            snapshot = take_snapshot(store, retention, {}, poison);
            std::this_thread::sleep_until(start + pause);
            const auto time = std::chrono::ceil<Duration>(std::chrono::steady_clock::now() - start);
            rates = rates_between(before, store.read_catalog({}), time);
        } catch (const StoreError& error) {
            if (!arguments.watch) throw;
            snapshot = {.health = {Health::Status::down, {error.what()}}, .problems = {{"store", error.what()}}};
            std::this_thread::sleep_until(start + pause);
        }
        output.record(status_of(snapshot, std::move(rates), arguments.json));
        for (const auto& problem : snapshot.problems) print_problem(output, problem);
        if (!arguments.watch) return snapshot.health.status == Health::Status::up ? Exit::done : Exit::unhealthy;
        output.remark("");
    }
}

Exit doctor(const Arguments& arguments) {
    auto configuration = configure_to_inspect(arguments);
    drop_unused_default_route(configuration);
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
