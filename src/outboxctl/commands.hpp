#pragma once

#include <outbox/config/factory.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace outbox::tool {

enum class Exit : std::uint8_t {
    done = 0,
    failed = 1,
    /// A mistake in the arguments or the configuration.
    usage_error = 2,
    /// The command worked, and found a problem.
    unhealthy = 3,
    not_found = 4,
};

inline Exit exit_for(const std::exception& error) {
    return dynamic_cast<const ConfigError*>(&error) != nullptr ? Exit::usage_error : Exit::failed;
}

/// The command line. Each command reads only the fields of its own flags.
struct Arguments {
    std::string config;
    std::string schema;
    bool json = false;

    std::optional<std::string> route, id, topic, key, reason, name, since, until, state;
    /// The operator's note for the history.
    std::string why;
    bool expired = false;
    std::size_t limit = 100;
    bool all = false;
    bool unrouted = false;
    bool dry_run = false;
    bool force = false;
    bool watch = false;
    std::int64_t back = 10;
    std::optional<std::size_t> count;
    bool exactly_once = false;

    std::optional<std::string> log, inbox, dead_letters, stream, stream_retention, publisher;

    bool print = false;
    int from_version = 0;
    std::map<config::Role, std::string> grantees;
};

// migrate.cpp
Exit migrate(const Arguments& arguments);

// configuration.cpp
Exit check_config(const Arguments& arguments);
Exit show_config(const Arguments& arguments);

// daemon.cpp
Exit relay(const Arguments& arguments);

// retention.cpp
Exit retention(const Arguments& arguments);

// status.cpp
Exit status(const Arguments& arguments);
Exit doctor(const Arguments& arguments);

// routes.cpp
Exit list_routes(const Arguments& arguments);
Exit pause_route(const Arguments& arguments);
Exit resume_route(const Arguments& arguments);
Exit rewind_route(const Arguments& arguments);
Exit remove_route(const Arguments& arguments);

// messages.cpp
Exit show(const Arguments& arguments);
Exit tail(const Arguments& arguments);
Exit search(const Arguments& arguments);
Exit list_held(const Arguments& arguments);
Exit show_held(const Arguments& arguments);
Exit erase(const Arguments& arguments);

// dead.cpp
Exit list_dead(const Arguments& arguments);
Exit list_dead_reasons(const Arguments& arguments);
Exit show_dead(const Arguments& arguments);
Exit replay_dead(const Arguments& arguments);
Exit discard_dead(const Arguments& arguments);

// scheduled.cpp
Exit list_scheduled(const Arguments& arguments);
Exit cancel_scheduled(const Arguments& arguments);

// history.cpp
Exit list_history(const Arguments& arguments);

}  // namespace outbox::tool
