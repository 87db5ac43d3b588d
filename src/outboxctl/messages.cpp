// The commands that show and change messages: dead, scheduled or in the log.

#include "output.hpp"
#include "setup.hpp"
#include "times.hpp"

#include <outbox/admin/dead_letters.hpp>
#include <outbox/admin/scheduled.hpp>
#include <outbox/admin/whereabouts.hpp>
#include <outbox/tail.hpp>

#include <iostream>

namespace outbox::tool {
namespace {

std::optional<Uuid> id_of(const Arguments& arguments) {
    try {
        return arguments.id ? std::optional{Uuid::parse(*arguments.id)} : std::nullopt;
    } catch (const FormatError& error) {
        throw ConfigError{error.what()};
    }
}

DeadFilter dead_filter(const Arguments& arguments, OutboxBackend& store) {
    return {.route = arguments.route,
            .id = id_of(arguments),
            .topic = arguments.topic,
            .key = arguments.key,
            .reason = arguments.reason,
            .died_after = parse_time(arguments.since, store, "--since"),
            .died_before = parse_time(arguments.until, store, "--until")};
}

ScheduledFilter scheduled_filter(const Arguments& arguments, OutboxBackend& store) {
    return {.id = id_of(arguments),
            .topic = arguments.topic,
            .key = arguments.key,
            .name = arguments.name,
            .due_before = parse_time(arguments.until, store, "--until", Direction::future)};
}

Json describe(const Uuid& id, const Message& message) {
    auto headers = Json::array();
    for (const auto& [name, value] : message.headers)
        headers.push_back({{"name", json_of(name)}, {"value", json_of(value)}});
    return {{"id", id.text()},
            {"topic", message.topic},
            {"key", json_of(message.key)},
            {"headers", headers},
            {"payload", json_of(message.payload)}};
}

Exit not_found(std::string_view what) {
    std::cerr << "outboxctl: " << what << '\n';
    return Exit::not_found;
}

/// The caller reads one row more than the limit, which shows whether the list is complete.
Exit print_list(const Arguments& arguments, Json rows, std::string_view if_empty) {
    const bool more = rows.size() > arguments.limit;
    if (more) rows.erase(rows.size() - 1);
    Output{arguments}.table(rows, if_empty);
    if (more) std::cerr << "there are more: narrow the filter, or raise --limit\n";
    return Exit::done;
}

/// Runs `act`, or only `count` for a dry run. Refuses to act on every message unless `--all` is given.
Exit change_messages(const Arguments& arguments, const std::string& verb, const std::function<std::size_t()>& count,
                     const std::function<std::size_t()>& act) {
    const bool filtered = arguments.route || arguments.id || arguments.topic || arguments.key || arguments.reason ||
                          arguments.name || arguments.since || arguments.until;
    util::require(filtered || arguments.all || arguments.dry_run,
                  "this would apply to every message:", "give an id, a filter or --all");
    const auto total = arguments.dry_run ? count() : act();
    Output{arguments}.outcome(util::cat(total, arguments.dry_run ? " would be " : " ", verb),
                              {{verb, total}, {"dry_run", arguments.dry_run}});
    return total == 0 && arguments.id ? Exit::not_found : Exit::done;
}

}  // namespace

Exit show(const Arguments& arguments) {
    const auto id = id_of(arguments).value();
    const auto found = find_message(*open_store(arguments), id);
    if (!found) return not_found("no such message: it never committed, was cancelled, or was delivered and purged");
    auto report = describe(found->id, found->message);
    report[found->due_at ? "due_at" : "enqueued_at"] = json_of(found->due_at ? found->due_at : found->enqueued_at);
    auto& rows = report["routes"] = Json::array();
    for (const auto& [route, state, held] : found->routes) {
        rows.push_back({{"route", route},
                        {"state", to_string(state)},
                        {"attempts", held.attempts},
                        {"first_failed_at", json_of(held.first_failed_at)},
                        {"last_failed_at", json_of(held.last_failed_at)},
                        {"due_at", json_of(held.due_at)},
                        {"reason", held.reason}});
    }
    const Output output{arguments};
    if (!found->received_from.empty()) report["received_from"] = found->received_from;
    output.record(report);
    if (found->routes.empty() && !found->due_at) output.remark("no route takes it");
    return Exit::done;
}

Exit tail(const Arguments& arguments) {
    Tail log{open_store(arguments), arguments.back};
    const Output output{arguments};
    for (auto left = arguments.count.value_or(SIZE_MAX); left > 0;) {
        const auto page = log.next();
        for (const auto& entry : page.entries) {
            if (left == 0 || !matches(arguments.topic.value_or(std::string{entry.topic}), entry.topic) ||
                (arguments.key && entry.key != *arguments.key))
                continue;
            Json line{{"enqueued_at", to_text(entry.enqueued_at)}};
            line.update(describe(entry.id, entry.salvage()));
            output.line(line);
            --left;
        }
        if (!page.truncated && left > 0) std::this_thread::sleep_for(std::chrono::milliseconds{100});
    }
    return Exit::done;
}

Exit list_dead(const Arguments& arguments) {
    const auto store = open_store(arguments);
    auto rows = Json::array();
    for (const auto& letter : DeadLetters{store}.list(dead_filter(arguments, *store), arguments.limit + 1)) {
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

Exit show_dead(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto letters = DeadLetters{store}.list(dead_filter(arguments, *store));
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
    const auto store = open_store(arguments);
    const auto filter = dead_filter(arguments, *store);
    DeadLetters dead{store};
    return change_messages(
        arguments, "replayed", [&] { return dead.count(filter); },
        [&] { return dead.replay(filter, Force{arguments.force}, Output::progress()); });
}

Exit discard_dead(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto filter = dead_filter(arguments, *store);
    DeadLetters dead{store};
    return change_messages(
        arguments, "discarded", [&] { return dead.count(filter); },
        [&] { return dead.discard(filter, Output::progress()); });
}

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
    ScheduledMessages scheduled{store};
    return change_messages(
        arguments, "cancelled", [&] { return scheduled.count(filter); },
        [&] { return scheduled.cancel(filter, Output::progress()); });
}

}  // namespace outbox::tool
