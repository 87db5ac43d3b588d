// The commands that find messages wherever they are, and erase them.

#include "filters.hpp"
#include "setup.hpp"
#include "times.hpp"

#include <outbox/admin/erasure.hpp>
#include <outbox/admin/history.hpp>
#include <outbox/tail.hpp>

namespace outbox::tool {
namespace {

MessageFilter message_filter(const Arguments& arguments, OutboxBackend& store) {
    return {.topic = arguments.topic,
            .key = arguments.key,
            .since = parse_time(arguments.since, store, "--since"),
            .unrouted = arguments.unrouted};
}

std::string explain(const HistoryRecord& record) {
    return util::cat(to_string(record.action), " at ", to_text(record.at),
                     record.action == Action::expired ? "" : " by " + record.author.name,
                     record.author.note.empty() ? "" : " (" + record.author.note + ")",
                     record.reason.empty() ? "" : ": ", record.reason);
}

std::string reason_of(const RouteState& state) {
    if (state.record) return explain(*state.record);
    return state.waits_for.empty() ? state.held.reason : state.waits_for;
}

Json row_of(const RouteState& state) {
    return {{"route", state.route},
            {"state", to_string(state.state)},
            {"attempts", state.held.attempts},
            {"first_failed_at", json_of(state.held.first_failed_at)},
            {"last_failed_at", json_of(state.held.last_failed_at)},
            {"due_at", json_of(state.held.due_at)},
            {"reason", reason_of(state)}};
}

/// Poison is dead to its group, whatever the route that delivered it says.
void add_poison(std::optional<Whereabouts>& found, const Uuid& id, Inspected& inspected) {
    for (const auto& poison : inspected.configuration.poison_stores()) {
        std::set<std::string> groups;
        try {
            for (const auto& group : poison->list_groups({})) groups.insert(util::printable(group.route()));
        } catch (const StoreError& error) {
            Output::warn(util::cat("the streams cannot be checked for poison: ", error.what()));
        }
        for (const auto& group : groups) {
            for (const auto& letter : inspected.dead.list({.route = group, .id = id})) {
                if (!found) found = {.id = id, .message = letter.message, .enqueued_at = letter.enqueued_at};
                found->routes.push_back(
                    {group,
                     MessageState::dead,
                     {.attempts = letter.attempts, .reason = letter.reason, .last_failed_at = letter.died_at}});
            }
        }
    }
}

Exit print_message(const Arguments& arguments, const Whereabouts& found) {
    auto report = found.purged ? Json{{"id", found.id.text()}, {"topic", found.message.topic}, {"purged", true}}
                               : describe(found.id, found.message);
    if (found.enqueued_at) report["enqueued_at"] = json_of(found.enqueued_at);
    if (found.due_at) report["due_at"] = json_of(found.due_at);
    if (found.expires_at) report["expires_at"] = json_of(found.expires_at);
    auto& rows = report["routes"] = Json::array();
    for (const auto& state : found.routes) rows.push_back(row_of(state));
    if (!found.received_from.empty()) report["received_from"] = found.received_from;
    const Output output{arguments};
    output.record(report);
    if (found.routes.empty() && !found.due_at) output.remark("no route takes it");
    return Exit::done;
}

}  // namespace

Exit show(const Arguments& arguments) {
    const auto id = id_of(arguments).value();
    Inspected inspected{arguments};
    auto found = find_message(*inspected.store, id, {}, ProgressLine{"searched"});
    add_poison(found, id, inspected);
    if (found) return print_message(arguments, *found);
    const auto last = History{inspected.store}.list({.id = id}, 1);
    if (!last.empty() && id != Uuid{}) return not_found("no such message any more: it was " + explain(last.front()));
    return not_found("no such message: it never committed, was cancelled or erased, or was delivered and purged");
}

Exit tail(const Arguments& arguments) {
    Tail log{open_store(arguments), arguments.back};
    const Output output{arguments};
    const auto is_wanted = [&](const Entry& entry) {
        const bool by_stored_topic = arguments.topic && matches(*arguments.topic, entry.topic);
        return detail::has_topic_and_key(entry, by_stored_topic ? std::nullopt : arguments.topic, arguments.key);
    };
    for (auto left = arguments.count.value_or(SIZE_MAX); left > 0;) {
        const auto page = log.next();
        for (const auto& entry : page.entries) {
            if (left == 0 || !is_wanted(entry)) continue;
            Json line{{"enqueued_at", to_text(entry.enqueued_at)}};
            line.update(describe(entry.id, spi::as_produced(entry).salvage()));
            output.line(line);
            --left;
        }
        if (!page.truncated && left > 0) std::this_thread::sleep_for(std::chrono::milliseconds{100});
    }
    return Exit::done;
}

Exit search(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const auto found =
        search_messages(*store, message_filter(arguments, *store), arguments.limit + 1, ProgressLine{"searched"});
    auto rows = Json::array();
    for (const auto& one : found) {
        std::vector<std::string> states;
        states.reserve(one.routes.size() + 1);
        for (const auto& state : one.routes) states.push_back(util::cat(state.route, ":", to_string(state.state)));
        if (states.empty()) states.emplace_back(one.due_at ? "scheduled" : "unrouted");
        rows.push_back({{"id", one.id.text()},
                        {"topic", one.message.topic},
                        {"key", json_of(one.message.key)},
                        {"time", json_of(one.due_at ? one.due_at : one.enqueued_at)},
                        {"states", states}});
    }
    return print_list(arguments, std::move(rows), "no message matches");
}

Exit list_held(const Arguments& arguments) {
    const auto store = open_store(arguments);
    HeldFilter filter{.route = arguments.route, .id = id_of(arguments), .message = message_filter(arguments, *store)};
    for (const auto state : {MessageState::retrying, MessageState::waiting, MessageState::dead}) {
        if (arguments.state == to_string(state)) filter.state = state;
    }
    auto rows = Json::array();
    for (const auto& one : outbox::list_held(*store, filter, arguments.limit + 1)) {
        const auto& state = one.routes.front();
        rows.push_back({{"id", one.id.text()},
                        {"route", state.route},
                        {"topic", one.message.topic},
                        {"key", json_of(one.message.key)},
                        {"state", to_string(state.state)},
                        {"attempts", state.held.attempts},
                        {"enqueued_at", json_of(one.enqueued_at)},
                        {"reason", reason_of(state)}});
    }
    return print_list(arguments, std::move(rows), "no held message matches");
}

Exit show_held(const Arguments& arguments) {
    auto found = find_message(*open_store(arguments), id_of(arguments).value(), {}, ProgressLine{"searched"});
    if (found) {
        std::erase_if(found->routes, [](const RouteState& one) {
            return one.state != MessageState::retrying && one.state != MessageState::waiting &&
                   one.state != MessageState::dead;
        });
    }
    return found && !found->routes.empty() ? print_message(arguments, *found) : not_found("no such held message");
}

Exit erase(const Arguments& arguments) {
    util::require(arguments.key || arguments.all || arguments.unrouted,
                  "this would erase the messages of every key:", "give --key, --unrouted or --all");
    const auto store = open_store(arguments);
    const auto filter = message_filter(arguments, *store);
    Eraser eraser{store, author_of(arguments)};
    const auto [finished, undelivered] = arguments.dry_run
                                             ? eraser.count(filter, ProgressLine{"searched"})
                                             : eraser.erase(filter, Force{arguments.force}, ProgressLine{"searched"});
    Output{arguments}.outcome(
        util::cat(finished + undelivered, arguments.dry_run ? " would be" : "", " erased, ", undelivered,
                  " of them undelivered"),
        {{"erased", finished + undelivered}, {"undelivered", undelivered}, {"dry_run", arguments.dry_run}});
    return Exit::done;
}

}  // namespace outbox::tool
