#pragma once

#include "commands.hpp"

#include <outbox/config.hpp>

namespace outbox::tool {

/// From `--config`, or the environment alone. With no routes it has the route `kafka`.
config::Configuration configure(const Arguments& arguments, config::Parts parts = {});

/// The same for a command that must not migrate.
config::Configuration configure_to_inspect(const Arguments& arguments);

/// The store of that, checked.
std::shared_ptr<OutboxBackend> open_store(const Arguments& arguments);

/// The routes whose publishers the tool can make.
std::vector<Route> usable_routes(config::Configuration& configuration);

/// Reads a date, an RFC 3339 time, or a duration such as `2h`, which counts from the store's time in `direction`.
std::optional<Timestamp> parse_time(const std::optional<std::string>& text, OutboxBackend& store, std::string_view flag,
                                    int direction = -1);

}  // namespace outbox::tool
