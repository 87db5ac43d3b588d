// The commands for dead messages, and for the poison of streams.

#include "filters.hpp"
#include "setup.hpp"
#include "times.hpp"

namespace outbox::tool {
namespace {

DeadFilter dead_filter(const Arguments& arguments, OutboxBackend& store) {
    return {.route = arguments.route,
            .id = id_of(arguments),
            .topic = arguments.topic,
            .key = arguments.key,
            .reason = arguments.reason,
            .died_after = parse_time(arguments.since, store, "--since"),
            .died_before = parse_time(arguments.until, store, "--until")};
}

}  // namespace

Exit list_dead(const Arguments& arguments) {
    const Inspected inspected{arguments};
    auto rows = Json::array();
    for (const auto& letter : inspected.dead.list(dead_filter(arguments, *inspected.store), arguments.limit + 1)) {
        rows.push_back({{"id", letter.id.text()},
                        {"route", letter.route},
                        {"topic", letter.message.topic},
                        {"key", json_of(letter.message.key)},
                        {"attempts", letter.attempts},
                        {"died_at", to_text(letter.died_at)},
                        {"reason", letter.reason}});
    }
    return print_list(arguments, std::move(rows), "no dead message matches");
}

Exit list_dead_reasons(const Arguments& arguments) {
    const Inspected inspected{arguments};
    auto rows = Json::array();
    for (const auto& group : inspected.dead.group_by_reason(dead_filter(arguments, *inspected.store))) {
        if (rows.size() > arguments.limit) break;
        rows.push_back({{"count", group.count},
                        {"route", group.route},
                        {"topic", group.topic},
                        {"first_died_at", to_text(group.first_died_at)},
                        {"last_died_at", to_text(group.last_died_at)},
                        {"reason", group.reason}});
    }
    return print_list(arguments, std::move(rows), "no dead message matches");
}

Exit show_dead(const Arguments& arguments) {
    const Inspected inspected{arguments};
    const auto letters = inspected.dead.list(dead_filter(arguments, *inspected.store));
    if (letters.empty()) return not_found("no such dead message");
    auto report = describe(letters.front().id, letters.front().message);
    report["enqueued_at"] = to_text(letters.front().enqueued_at);
    for (const auto& letter : letters) {
        report["routes"].push_back({{"route", letter.route},
                                    {"attempts", letter.attempts},
                                    {"first_failed_at", to_text(letter.first_failed_at)},
                                    {"died_at", to_text(letter.died_at)},
                                    {"reason", letter.reason}});
    }
    Output{arguments}.record(report);
    return Exit::done;
}

Exit replay_dead(const Arguments& arguments) {
    Inspected inspected{arguments};
    const auto filter = dead_filter(arguments, *inspected.store);
    return change_messages(
        arguments, "replayed", [&] { return inspected.dead.count(filter); },
        [&] { return inspected.dead.replay(filter, Force{arguments.force}, ProgressLine{"replayed"}); });
}

Exit discard_dead(const Arguments& arguments) {
    Inspected inspected{arguments};
    const auto filter = dead_filter(arguments, *inspected.store);
    return change_messages(
        arguments, "discarded", [&] { return inspected.dead.count(filter); },
        [&] { return inspected.dead.discard(filter, ProgressLine{"discarded"}); });
}

}  // namespace outbox::tool
