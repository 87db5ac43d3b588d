// The commands for scheduled messages.

#include "filters.hpp"
#include "setup.hpp"
#include "times.hpp"

#include <outbox/admin/scheduled.hpp>

namespace outbox::tool {
namespace {

ScheduledFilter scheduled_filter(const Arguments& arguments, OutboxBackend& store) {
    return {.id = id_of(arguments),
            .topic = arguments.topic,
            .key = arguments.key,
            .name = arguments.name,
            .due_before = parse_time(arguments.until, store, "--until", Direction::future)};
}

}  // namespace

Exit list_scheduled(const Arguments& arguments) {
    const auto store = open_store(arguments);
    auto rows = Json::array();
    for (const auto& [id, due_at, message, name] :
         ScheduledMessages{store}.list(scheduled_filter(arguments, *store), arguments.limit + 1)) {
        rows.push_back({{"id", id.text()},
                        {"due_at", to_text(due_at)},
                        {"name", name.empty() ? Json() : Json(name)},
                        {"topic", message.topic},
                        {"key", json_of(message.key)}});
    }
    return print_list(arguments, std::move(rows), "no scheduled message matches");
}

Exit cancel_scheduled(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto filter = scheduled_filter(arguments, *store);
    ScheduledMessages scheduled{store, author_of(arguments)};
    return change_messages(
        arguments, "cancelled", [&] { return scheduled.count(filter); },
        [&] { return scheduled.cancel(filter, ProgressLine{"cancelled"}); });
}

}  // namespace outbox::tool
