#pragma once

#include "commands.hpp"

#include <outbox/config.hpp>

namespace outbox::tool {

/// Reads the file in `--config`, if there is one, and the environment. If they name no route, there is one route with
/// the name of the default publisher.
config::Configuration configure(const Arguments& arguments, config::Parts parts);

/// The same, with a backend that cannot migrate. Every command that connects uses this, except `migrate` and `relay`.
config::Configuration configure_to_inspect(const Arguments& arguments);

/// The backend of `configure_to_inspect`, after its schema has been checked.
std::shared_ptr<OutboxBackend> open_store(const Arguments& arguments);

}  // namespace outbox::tool
