#include "setup.hpp"

#include "components.hpp"

#include <outbox/config/defaults.hpp>

#include <pwd.h>
#include <unistd.h>

#include <array>

namespace outbox::tool {

config::Configuration configure(const Arguments& arguments, config::Parts parts) {
    const auto factories = all_factories();
    if (!arguments.schema.empty()) {
        for (const auto& backend : factories.backends)
            parts.environment[config::variable_name(backend.name + ".schema")] = arguments.schema;
    }
    parts.default_route = config::defaults::publisher;
    auto configuration = arguments.config.empty()
                             ? config::Configuration{"{}", factories, std::move(parts)}
                             : config::Configuration::from_file(arguments.config, factories, std::move(parts));
    if (arguments.exactly_once) {
        for (auto& route : configuration.routes) route.options.exactly_once = true;
    }
    return configuration;
}

config::Configuration configure_to_inspect(const Arguments& arguments) {
    return configure(arguments, {.lenient = true, .migration = config::Migration::never});
}

std::shared_ptr<OutboxBackend> open_store(const Arguments& arguments) {
    auto store = configure_to_inspect(arguments).backend();
    store->prepare({});
    return store;
}

Author author_of(const Arguments& arguments) {
    std::array<char, 65> host{};
    gethostname(host.data(), host.size() - 1);
    const auto* user = getpwuid(getuid());
    return {.name = util::cat(user != nullptr ? user->pw_name : std::to_string(getuid()), "@", host.data()),
            .note = util::printable(arguments.why)};
}

Inspected::Inspected(const Arguments& arguments)
    : configuration{configure_to_inspect(arguments)}, dead{store, author_of(arguments), configuration.poison_stores()} {
    store->prepare({});
}

}  // namespace outbox::tool
