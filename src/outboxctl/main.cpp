#include "commands.hpp"
#include "components.hpp"

#include <outbox/base/error.hpp>
#include <outbox/base/version.hpp>
#include <outbox/config/defaults.hpp>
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
        app_.add_flag("--json", arguments_.json, "JSON, one value a line, in place of tables");

        add(app_, "status", "Whether messages flow, and why not", tool::status)
            .add_flag("--watch", arguments_.watch, "Again every 2 s");
        add(app_, "doctor", "Look for faults in the set-up, and give their remedies", tool::doctor);
        add_text(add(app_, "show", "Where a message is", tool::show), "id", arguments_.id)->required();
        add_dead();
        add_routes();
        add_scheduled();
        auto& tail = add(app_, "tail", "Print messages as they commit", tool::tail);
        tail.add_option("-n,--back", arguments_.back, "Start this many positions back")
            ->check(CLI::NonNegativeNumber)
            ->capture_default_str();
        tail.add_option("--count", arguments_.count, "Stop after this many");
        add_text(tail, "--topic", arguments_.topic, "A pattern");
        add_text(tail, "--key", arguments_.key);
        add_retention();
        add_migrate();
        const auto relay_help =
            fmt::format("Run the routes until SIGTERM; with none, the route `{}`", config::defaults::publisher);
        for (auto* command : {&add(add_group("config", "The configuration"), "check", "Check it, without connecting",
                                   tool::check_config),
                              &add(app_, "relay", relay_help, tool::relay)}) {
            command->add_flag("--exactly-once", arguments_.exactly_once, "Deliver in transactions of the destination");
        }
    }

    Exit run(int argc, char** argv) {
        try {
            app_.parse(argc, argv);
        } catch (const CLI::Success& request) {
            app_.exit(request);
            return Exit::done;
        } catch (const CLI::ParseError& error) {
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

    /// Refuses an empty value, so that an unset shell variable cannot switch a filter off. Only a key may be empty.
    CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& into,
                          const char* help = "") {
        const auto take = [this, name, &into](const std::string& value) {
            if (value.empty() && &into != &arguments_.key) throw CLI::ValidationError{name, "must not be empty"};
            into = value;
        };
        return command.add_option_function<std::string>(name, take, help);
    }

    CLI::App& add_group(const char* name, const char* help) {
        return *app_.add_subcommand(name, help)->require_subcommand(1);
    }

    CLI::App& add_filters(CLI::App& command, bool changes) {
        add_text(command, "id,--id", arguments_.id, "One message");
        add_text(command, "--topic", arguments_.topic);
        add_text(command, "--key", arguments_.key);
        if (changes) {
            command.add_flag("--all", arguments_.all, "Every one, with no filter");
            command.add_flag("--dry-run", arguments_.dry_run, "Only count them");
        } else {
            command.add_option("--limit", arguments_.limit)->check(CLI::Range(1, 1'000'000))->capture_default_str();
        }
        return command;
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
              &add_filters(add(dead, "discard", "Give them up, which frees their keys", tool::discard_dead), true)}) {
            add_text(*command, "--route", arguments_.route);
            add_text(*command, "--reason", arguments_.reason, "Part of the reason");
            add_text(*command, "--since", arguments_.since,
                     "Died after: a date, an RFC 3339 time, or how long ago, as in 2h");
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
        auto& remove =
            add(routes, "remove", "Forget it, so that it keeps nothing from being purged", tool::remove_route);
        remove.add_flag("--force", arguments_.force, "Even with undelivered messages");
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
        return static_cast<int>(dynamic_cast<const ConfigError*>(&error) != nullptr ? Exit::usage_error : Exit::failed);
    }
}
