#include "commands.hpp"
#include "components.hpp"
#include "keys.hpp"

#include <outbox/base/error.hpp>
#include <outbox/base/version.hpp>
#include <outbox/config/defaults.hpp>
#include <outbox/util/spelling.hpp>
#include <outbox/util/text.hpp>

#include <CLI/CLI.hpp>

#include <spdlog/fmt/fmt.h>

#include <iostream>

namespace {

using namespace outbox;
using tool::Exit;

/// For `--help`: the variables that choose each store and destination, and what this build lacks.
std::string describe_components() {
    std::string text = "Without --config, the environment gives the store and the destination:\n";
    const auto address = [](const auto& factory) {
        return config::variable_name(factory.name + '.' + factory.address_key);
    };
    const auto [backends, publishers] = tool::all_factories();
    for (const auto& backend : backends) {
        if (!backend.why_unavailable.empty()) continue;
        text += fmt::format("OUTBOX_BACKEND={}{} with {}\n", backend.name,
                            backend.name == config::defaults::backend ? " (the default)" : "", address(backend));
    }
    for (const auto& publisher : publishers) {
        if (publisher.why_unavailable.empty())
            text += fmt::format("{} for the publisher {}\n", address(publisher), publisher.name);
    }
    if (const auto left_out = tool::components_left_out(); !left_out.empty())
        text += fmt::format("\nBuilt without: {}\n", util::join(left_out));
    return text;
}

/// Names the nearest command or flag that would be right in its place.
[[noreturn]] void refuse_word(const CLI::App& command, const std::string& word) {
    std::set<std::string> known;
    for (const auto* app = &command; app != nullptr && word.starts_with('-'); app = app->get_parent()) {
        for (const auto* option : app->get_options()) {
            for (const auto& name : option->get_lnames()) known.insert("--" + name);
        }
    }
    if (word.starts_with('-')) {
        const auto flag = word.substr(0, word.find('='));
        throw ConfigError{fmt::format("{} is not a flag of {}; the nearest is {}", flag, command.get_name(),
                                      util::nearest(flag, known))};
    }
    for (const auto* one : command.get_subcommands({})) known.insert(one->get_name());
    if (known.empty())
        throw ConfigError{fmt::format("{} does not take {}; see --help", command.get_name(), util::quote(word))};
    throw ConfigError{fmt::format("{} is not a command of {}; the nearest is {}", util::quote(word), command.get_name(),
                                  util::nearest(word, known))};
}

/// Words that no command takes fall through to the first, so the last command that was named is asked about them.
void refuse_unknown_words(const CLI::App& app) {
    const auto* last = &app;
    while (!last->get_subcommands().empty()) last = last->get_subcommands().front();
    if (const auto words = app.remaining(true); !words.empty()) refuse_word(*last, words.front());
}

class CommandLine {
public:
    CommandLine() {
        app_.footer(
            describe_components() +
            "\nExit codes: 0 done, 1 failed, 2 a mistake in the arguments or configuration, 3 unwell, 4 not found.");
        app_.set_version_flag("--version", std::string{version});
        app_.require_subcommand(1)->fallthrough();
        app_.add_option("-c,--config", arguments_.config, "A JSON file")->envname("OUTBOX_CONFIG");
        app_.add_option("--schema", arguments_.schema, "The database schema that holds the outbox");
        app_.add_flag("--json", arguments_.json, "JSON, one value a line, in place of tables and of the relay's log");

        add(app_, "status", "Whether messages flow, and why not", tool::status)
            .add_flag("--watch", arguments_.watch, "Again every 2 s");
        add(app_, "doctor", "Look for faults in the set-up, and give their remedies", tool::doctor);
        add_text(add(app_, "show", "Where a message is", tool::show), "id", arguments_.id)->required();
        add_search();
        add_held();
        add_dead();
        add_routes();
        add_scheduled();
        auto& tail = add(app_, "tail", "Print messages as they commit", tool::tail);
        tail.add_option("-n,--back", arguments_.back, "Start this many positions back")
            ->check(CLI::NonNegativeNumber)
            ->capture_default_str();
        tail.add_option("--count", arguments_.count, "Stop after this many");
        add_topic_and_key(tail);
        add_history();
        add_retention();
        add_migrate();
        const auto relay_help =
            fmt::format("Run the routes until SIGTERM; with none, the route `{}`", config::defaults::publisher);
        auto& configuration = add_group("config", "The configuration");
        add(configuration, "show", "The options in force and where each comes from, without secrets",
            tool::show_config);
        for (auto* command : {&add(configuration, "check", "Check it, without connecting", tool::check_config),
                              &add(app_, "relay", relay_help, tool::relay)}) {
            command->add_flag("--exactly-once", arguments_.exactly_once, "Deliver in transactions of the destination");
        }
    }

    Exit run(int argc, char** argv) {
        try {
            std::vector<std::string> words{argv + 1, argv + argc};
            if (!words.empty() && words.front() == "help") {
                words.erase(words.begin());
                words.emplace_back("--help");
            }
            std::ranges::reverse(words);
            app_.parse(words);
        } catch (const CLI::Success& request) {
            app_.exit(request);
            return Exit::done;
        } catch (const CLI::ParseError& error) {
            refuse_unknown_words(app_);
            throw ConfigError{fmt::format("{}; see --help", error.what())};
        }
        const auto exit = command_(arguments_);
        if (!std::cout.flush()) throw Error{"could not write the output"};
        return exit;
    }

private:
    using Command = Exit (*)(const tool::Arguments&);

    CLI::App& add(CLI::App& parent, const char* name, const std::string& help, Command command) {
        return *parent.add_subcommand(name, help)->callback([this, command] { command_ = command; });
    }

    /// Refuses an empty value, so that an unset shell variable cannot switch a filter off.
    static CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& into,
                                 const char* help = "") {
        const auto take = [name, &into](const std::string& value) {
            if (value.empty()) throw CLI::ValidationError{name, "must not be empty"};
            into = value;
        };
        return command.add_option_function<std::string>(name, take, help);
    }

    void add_topic_and_key(CLI::App& command) {
        add_text(command, "--topic", arguments_.topic, "A pattern, in which * is any run of characters");
        command.add_option_function<std::string>(
            "--key", [this](const std::string& text) { arguments_.key = tool::key_from_text(text); },
            "As it is printed: \\xNN stands for that byte");
    }

    void add_limit(CLI::App& command) {
        command.add_option("--limit", arguments_.limit)->check(CLI::Range(1, 1'000'000))->capture_default_str();
    }

    void add_since(CLI::App& command, const std::string& what) {
        add_text(command, "--since", arguments_.since)
            ->description(what + ": a date, an RFC 3339 time, or how long ago, as in 2h");
    }

    void add_why(CLI::App& command) { command.add_option("--why", arguments_.why, "A note for the history"); }

    CLI::App& add_group(const char* name, const char* help) {
        return *app_.add_subcommand(name, help)->require_subcommand(1);
    }

    CLI::App& add_filters(CLI::App& command, bool changes) {
        add_text(command, "id,--id", arguments_.id, "One message");
        add_topic_and_key(command);
        if (changes) {
            command.add_flag("--all", arguments_.all, "Every one, with no filter");
            command.add_flag("--dry-run", arguments_.dry_run, "Only count them");
            add_why(command);
        } else {
            add_limit(command);
        }
        return command;
    }

    void add_search() {
        auto& search = add(app_, "search", "List messages by topic and key, with their states", tool::search);
        add_topic_and_key(search);
        add_since(search, "Enqueued after");
        add_limit(search);
        auto& erase = add(app_, "erase", "Delete a key's messages from the store", tool::erase);
        add_topic_and_key(erase);
        erase.add_flag("--all", arguments_.all, "Those of every key")->excludes("--key")->needs("--topic");
        erase.add_flag("--force", arguments_.force, "Even those that are not delivered");
        erase.add_flag("--dry-run", arguments_.dry_run, "Only count them");
        add_why(erase);
        for (auto* command : {&search, &erase})
            command->add_flag("--unrouted", arguments_.unrouted, "Only those that no route takes");
    }

    void add_held() {
        auto& held = add_group("held", "Messages that are retrying, waiting or dead");
        add_text(add(held, "show", "One, with its payload", tool::show_held), "id", arguments_.id)->required();
        auto& list =
            add_filters(add(held, "list", "Lane after lane, with what each waits for", tool::list_held), false);
        add_text(list, "--route", arguments_.route);
        add_text(list, "--state", arguments_.state)->check(CLI::IsMember({"retrying", "waiting", "dead"}));
    }

    void add_history() {
        auto& history = add(app_, "history", "What operators have done, newest first", tool::list_history);
        add_text(history, "id,--id", arguments_.id, "One message");
        add_text(history, "--route", arguments_.route);
        add_text(history, "--topic", arguments_.topic, "A pattern");
        add_since(history, "Done after");
        history.add_flag("--expired", arguments_.expired, "The messages that expired, instead");
        add_limit(history);
    }

    void add_dead() {
        auto& dead = add_group("dead", "Messages that have failed for good");
        auto& one = add(dead, "show", "One, with its payload", tool::show_dead);
        add_text(one, "id", arguments_.id)->required();
        auto& replay = add_filters(
            add(dead, "replay", "Send them again, ahead of what waits behind them", tool::replay_dead), true);
        add_force(replay);
        for (auto* command :
             {&add_filters(add(dead, "list", "Oldest first", tool::list_dead), false), &replay,
              &add_filters(add(dead, "reasons", "How many for each reason", tool::list_dead_reasons), false),
              &add_filters(add(dead, "discard", "Give them up, which frees their keys", tool::discard_dead), true)}) {
            add_text(*command, "--route", arguments_.route);
            add_text(*command, "--reason", arguments_.reason, "Part of the reason");
            add_since(*command, "Died after");
            add_text(*command, "--until", arguments_.until, "Died before");
        }
    }

    void add_routes() {
        auto& routes = add_group("route", "The routes in the store");
        add(routes, "list", "With their topics and owners", tool::list_routes);
        auto& rewind = add(routes, "rewind", "Send again what the log still has", tool::rewind_route);
        add_text(rewind, "--to", arguments_.since, "oldest, a date, an RFC 3339 time, or how long ago, as in 2h")
            ->required();
        add_force(rewind);
        rewind.add_flag("--dry-run", arguments_.dry_run, "Only count what would be sent again");
        add_why(rewind);
        auto& remove =
            add(routes, "remove", "Forget it, so that it keeps nothing from being purged", tool::remove_route);
        remove.add_flag("--force", arguments_.force, "Even with undelivered messages");
        add_why(remove);
        for (auto* command : {&add(routes, "pause", "Stop sending, in every instance", tool::pause_route),
                              &add(routes, "resume", "Go on sending", tool::resume_route), &rewind, &remove}) {
            add_text(*command, "route", arguments_.route)->required();
        }
    }

    void add_scheduled() {
        auto& scheduled = add_group("scheduled", "Scheduled messages and deadlines");
        for (auto* command :
             {&add_filters(add(scheduled, "list", "Soonest first", tool::list_scheduled), false),
              &add_filters(add(scheduled, "cancel", "Delete them before they are due", tool::cancel_scheduled),
                           true)}) {
            add_text(*command, "--name", arguments_.name, "A deadline's name");
            add_text(*command, "--until", arguments_.until,
                     "Due before: a date, an RFC 3339 time, or how long from now");
        }
    }

    void add_retention() {
        auto& retention =
            add(app_, "retention", "Show the retentions that the store keeps, or set them", tool::retention);
        auto* stream =
            add_text(retention, "--stream", arguments_.stream, "Use this stream's retention instead of the store's");
        stream->excludes(
            add_text(retention, "--log", arguments_.log, "For finished messages: a duration such as 7d, or none"),
            add_text(retention, "--inbox", arguments_.inbox, "For the inbox"),
            add_text(retention, "--dead-letters", arguments_.dead_letters, "For dead messages"));
        add_text(retention, "--set", arguments_.stream_retention, "For the stream: a duration, forever, or none")
            ->needs(stream);
        add_text(retention, "--publisher", arguments_.publisher, "The connection whose server has the stream")
            ->needs(stream);
    }

    void add_migrate() {
        auto& migrate = add(app_, "migrate", "Create the schema, or bring it up to date", tool::migrate);
        auto* print = migrate.add_flag("--print", arguments_.print, "Print the SQL instead of running it");
        migrate.add_option("--from", arguments_.from_version, "The version that the schema is at")->needs(print);
        for (const auto& [flag, role] : {std::pair{"--writer", config::Role::writer},
                                         {"--relay", config::Role::relay},
                                         {"--operator", config::Role::operator_}}) {
            migrate.add_option(flag, arguments_.grantees[role], "Add that job's grants for this database role")
                ->needs(print);
        }
    }

    void add_force(CLI::App& command) {
        command.add_flag("--force", arguments_.force, "Even from before what the inbox remembers");
    }

    CLI::App app_{"Runs and maintains an outbox.", "outboxctl"};
    tool::Arguments arguments_;
    Command command_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
    try {
        return static_cast<int>(CommandLine{}.run(argc, argv));
    } catch (const std::exception& error) {
        std::cerr << "outboxctl: " << util::printable(error.what(), 4000) << '\n';
        return static_cast<int>(tool::exit_for(error));
    }
}
