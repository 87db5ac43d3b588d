// The commands that list and change routes.

#include "output.hpp"
#include "setup.hpp"
#include "times.hpp"

#include <outbox/admin/routes.hpp>
#include <outbox/admin/snapshot.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::tool {
namespace {

Exit report_route(const Arguments& arguments, const std::string& state) {
    Output{arguments}.outcome(fmt::format("route {} is {}", arguments.route.value(), state),
                              {{"route", arguments.route.value()}, {state, true}});
    return Exit::done;
}

}  // namespace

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
    return report_route(arguments, "paused");
}

Exit resume_route(const Arguments& arguments) {
    Routes{open_store(arguments)}.resume(arguments.route.value());
    return report_route(arguments, "resumed");
}

Exit rewind_route(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto from = arguments.since == "oldest" ? Timestamp{} : parse_time(arguments.since, *store, "--to").value();
    const auto& route = arguments.route.value();
    Routes routes{store, author_of(arguments)};
    const auto [only_from, messages, estimated] = arguments.dry_run
                                                      ? routes.preview_rewind(route, from, Force{arguments.force})
                                                      : routes.rewind(route, from, Force{arguments.force});
    auto text = fmt::format("route {} {} rewound", route, arguments.dry_run ? "would be" : "is");
    if (only_from)
        text += fmt::format(", but only to {}, as any messages before that have been purged", to_text(*only_from));
    Output{arguments}.outcome(fmt::format("{}: {}{} to send again", text, estimated ? "about " : "", messages),
                              {{"route", route},
                               {"rewound", !arguments.dry_run},
                               {"only_from", json_of(only_from)},
                               {"messages", messages},
                               {"estimated", estimated},
                               {"dry_run", arguments.dry_run}});
    return Exit::done;
}

Exit remove_route(const Arguments& arguments) {
    Routes{open_store(arguments), author_of(arguments)}.remove(arguments.route.value(), Force{arguments.force});
    return report_route(arguments, "removed");
}

}  // namespace outbox::tool
