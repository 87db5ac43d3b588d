// The commands that check and show the configuration.

#include "output.hpp"
#include "probe_server.hpp"
#include "setup.hpp"

namespace outbox::tool {

Exit check_config(const Arguments& arguments) {
    // The application supplies the real handlers, so an empty set takes their place here.
    const std::shared_ptr<Publisher> handlers = std::make_shared<Handlers>();
    auto configuration = configure(arguments, {.publishers = {{"handlers", handlers}}});
    // Making the backend checks its options, and does not connect.
    std::ignore = configuration.backend();
    if (configuration.http_listen && configuration.http_listen != "off") check_address(*configuration.http_listen);
    configuration.check_password_files();
    auto rows = Json::array();
    for (const auto& [name, publisher, options, source, source_options] : configuration.routes) {
        const auto destination = publisher.starts_with("handlers") ? handlers : configuration.publisher(publisher);
        Route{.name = name, .publisher = destination, .options = options}.validate();
        if (!source.empty()) std::ignore = configuration.source(source);
        rows.push_back({{"route", name},
                        {"publisher", publisher},
                        {"source", source},
                        {"topics", source.empty() ? options.topics : source_options.topics},
                        {"exactly_once", options.exactly_once},
                        {"max_attempts", options.max_attempts}});
    }
    const Output output{arguments};
    output.table(rows, "");
    if (const auto& unused = configuration.unused_variables(); !unused.empty())
        output.remark("these variables are not options, and have no effect: " + util::join(unused));
    output.remark("the configuration is valid");
    return Exit::done;
}

Exit show_config(const Arguments& arguments) {
    const auto configuration = configure(arguments, {.lenient = true});
    auto rows = Json::array();
    for (const auto& [path, option] : configuration.values()) {
        const bool from_flag = !arguments.schema.empty() && path.ends_with(".schema");
        rows.push_back(
            {{"option", path}, {"from", from_flag ? "--schema" : option.origin}, {"value", json_of(option.value)}});
    }
    for (const auto& name : configuration.unused_variables())
        rows.push_back({{"option", nullptr}, {"from", name}, {"value", "not an option, and without effect"}});
    Output{arguments}.table(rows, "");
    return Exit::done;
}

}  // namespace outbox::tool
