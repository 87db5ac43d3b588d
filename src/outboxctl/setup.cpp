#include "setup.hpp"

#include "probes.hpp"

#include "output.hpp"

#include <outbox/config/kafka.hpp>
#include <outbox/config/postgres.hpp>
#include <outbox/config/redis.hpp>

#include <spdlog/fmt/fmt.h>

#include <iostream>

namespace outbox::tool {
namespace {

config::Configuration read(const Arguments& arguments, config::Parts parts,
                           const config::Factory<OutboxBackend>& postgres) {
    const config::Factories factories{{postgres, config::redis()}, {config::kafka(), config::streams()}};
    if (!arguments.schema.empty()) parts.environment["OUTBOX_POSTGRES_SCHEMA"] = arguments.schema;
    parts.default_route = "kafka";
    if (arguments.config.empty()) return {"{}", factories, parts};
    return config::Configuration::from_file(arguments.config, factories, parts);
}

}  // namespace

config::Configuration configure(const Arguments& arguments, config::Parts parts) {
    auto configuration = read(arguments, std::move(parts), config::postgres());
    for (auto& route : configuration.routes)
        route.options.exactly_once = route.options.exactly_once || arguments.exactly_once;
    return configuration;
}

config::Configuration configure_to_inspect(const Arguments& arguments) {
    return configure(arguments, {.environment = {{"OUTBOX_POSTGRES_MIGRATE", "false"}}, .lenient = true});
}

std::shared_ptr<OutboxBackend> open_store(const Arguments& arguments) {
    auto store = configure_to_inspect(arguments).backend();
    store->prepare({});
    return store;
}

std::vector<Route> usable_routes(config::Configuration& configuration) {
    std::vector<Route> routes;
    for (const auto& [name, publisher, options] : configuration.routes) {
        if (configuration.has_publisher(publisher))
            routes.emplace_back(Route{name, configuration.publisher(publisher), options}).validate();
    }
    return routes;
}

std::optional<Timestamp> parse_time(const std::optional<std::string>& text, OutboxBackend& store, std::string_view flag,
                                    int direction) {
    if (!text) return std::nullopt;
    std::tm parts{};
    const char* rest = strptime(text->c_str(), "%F", &parts);
    if (rest == nullptr)
        return store.read_stats({}).now +
               direction * config::parse_duration(*text, fmt::format("{} is not a date, so it", flag));
    Duration fraction{};
    if (*rest != '\0') {
        rest = *rest == 'T' || *rest == ' ' ? strptime(rest + 1, "%T", &parts) : nullptr;
        if (rest != nullptr && *rest == '.') {
            ++rest;
            for (Duration digit{100'000}; *rest >= '0' && *rest <= '9'; digit /= 10, ++rest)
                fraction += digit * (*rest - '0');
        }
        if (rest != nullptr) rest = strptime(rest, "%z", &parts);
    }
    const std::chrono::year_month_day day{std::chrono::year{parts.tm_year + 1900} / (parts.tm_mon + 1) / parts.tm_mday};
    util::require(rest != nullptr && *rest == '\0' && day.ok() && parts.tm_year >= 70, flag,
                  "must look like 2027-01-31, 2027-01-31T12:00:00Z (with its zone) or 2h");
    return std::chrono::sys_days{day} +
           std::chrono::seconds{parts.tm_hour * 3600 + parts.tm_min * 60 + parts.tm_sec - parts.tm_gmtoff} + fraction;
}

Exit migrate(const Arguments& arguments) {
    if (!arguments.print) {
        configure(arguments, {.environment = {{"OUTBOX_POSTGRES_MIGRATE", "true"}}, .lenient = true})
            .backend()
            ->prepare({});
        Output{arguments}.outcome("the store is up to date", {{"migrated", true}});
        return Exit::done;
    }
    std::string schema;
    auto postgres = config::postgres();
    postgres.read = [&](const config::Section& section) {
        schema = config::read_postgres(section).schema;
        return nullptr;
    };
    read(arguments, {.lenient = true}, postgres);
    std::cout << postgres_migration_sql(schema, arguments.from_version);
    for (const auto& [role, grantee] : arguments.grantees) {
        if (!grantee.empty()) std::cout << '\n' << postgres_grants_sql(role, grantee, schema);
    }
    return Exit::done;
}

Exit check_config(const Arguments& arguments) {
    // These stand in for the application's own.
    const std::shared_ptr<Publisher> handlers = std::make_shared<Handlers>();
    auto configuration = configure(arguments, {.publishers = {{"handlers", handlers}}});
    const auto store = configuration.backend();
    if (configuration.http_listen && configuration.http_listen != "off") check_address(*configuration.http_listen);
    configuration.check_password_files();
    auto rows = Json::array();
    for (const auto& [name, publisher, options] : configuration.routes) {
        Route{name, publisher.starts_with("handlers") ? handlers : configuration.publisher(publisher), options}
            .validate();
        rows.push_back({{"route", name},
                        {"publisher", publisher},
                        {"topics", options.topics},
                        {"exactly_once", options.exactly_once},
                        {"max_attempts", options.max_attempts}});
    }
    const Output output{arguments};
    output.table(rows, "");
    output.remark("the configuration is valid");
    return Exit::done;
}

}  // namespace outbox::tool
