#include "setup.hpp"

#include "components.hpp"

#include <outbox/config/defaults.hpp>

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

}  // namespace outbox::tool
