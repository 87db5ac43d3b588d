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

/// The user who runs the tool, with the note in `--why`.
Author author_of(const Arguments& arguments);

/// A store with what an operator's commands need beside it.
struct Inspected {
    /// Checks the schema.
    explicit Inspected(const Arguments& arguments);

    config::Configuration configuration;
    std::shared_ptr<OutboxBackend> store = configuration.backend();
    DeadLetters dead;
};

}  // namespace outbox::tool
