#include "document.hpp"

#include <outbox/config.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::config {
namespace {

/// Puts the section's path before the field that an options' own check names.
template <class Work>
auto within(const std::string& prefix, const Work& work) {
    try {
        return work();
    } catch (const ConfigError& error) {
        throw ConfigError{prefix + error.what()};
    }
}

std::string canonical(const std::string& name) {
    return name.ends_with(":default") ? name.substr(0, name.size() - 8) : name;
}

template <class Value>
std::map<std::string, Value> with_canonical_names(const std::map<std::string, Value>& given) {
    std::map<std::string, Value> all;
    for (const auto& [name, value] : given) all[canonical(name)] = value;
    return all;
}

template <class Options>
Section read_tick(const Section& section, Options& options) {
    section.read("enabled", options.enabled);
    section.read("interval", options.interval);
    return section;
}

OutboxOptions read_options(const Section& root) {
    OutboxOptions options;
    const auto relay = root.child("relay");
    relay.read("enabled", options.relay.enabled);
    relay.read("batch_size", options.relay.batch_size);
    relay.read_size("in_flight_bytes", options.relay.in_flight_bytes);
    relay.read("checkpoint_interval", options.relay.checkpoint_interval);
    const auto lease = root.child("lease");
    lease.read("ttl", options.lease.ttl);
    lease.read("renew_margin", options.lease.renew_margin);
    const auto breaker = root.child("breaker");
    breaker.read("window", options.breaker.window);
    breaker.read("minimum", options.breaker.minimum);
    breaker.read("failure_rate", options.breaker.failure_rate);
    breaker.read("stall_timeout", options.breaker.stall_timeout);
    breaker.read("open_time", options.breaker.open_time);
    breaker.read("probes", options.breaker.probes);
    read_tick(root.child("poller"), options.poller);
    read_tick(root.child("purger"), options.purger).read("retention", options.purger.retention);
    read_tick(root.child("repair"), options.repair);
    const auto retention = read_tick(root.child("retention"), options.retention);
    retention.read("dead_letters", options.retention.dead_letters);
    retention.read("inbox", options.retention.inbox);
    const auto durability = root.child("durability");
    durability.read("interval", options.durability.interval);
    durability.read("waive", options.durability.waive);
    root.read("stop_timeout", options.stop_timeout);

    auto level = spdlog::level::info;
    root.read_choice("log_level", level,
                     {{"debug", spdlog::level::debug},
                      {"info", spdlog::level::info},
                      {"warn", spdlog::level::warn},
                      {"error", spdlog::level::err}});
    options.logger = default_logger();
    options.logger->set_level(level);
    return options;
}

}  // namespace

template <class Product>
Configuration::Recipe<Product> Configuration::read_recipe(const Factory<Product>& factory, const Section& section) {
    std::string address;
    section.read(factory.address_key, address);
    const auto missing = fmt::format("{} is not set, nor is {}", section.variable_of(factory.address_key),
                                     section.path_of(factory.address_key));
    return {!address.empty(),
            [configured = !address.empty(), missing, prefix = section.path_of(""), make = factory.read(section)] {
                if (!configured) throw ConfigError{missing};
                return within(prefix, make);
            }};
}

Configuration::Configuration(std::string_view text, const Factories& factories, Parts parts)
    : parts_{std::move(parts)} {
    util::require(text.size() <= max_bytes, "the configuration", "is over 1 MiB");
    parts_.publishers = with_canonical_names(parts_.publishers);
    parts_.breakers = with_canonical_names(parts_.breakers);
    Document document{text, parts_.environment};
    const auto root = document.root();
    options = read_options(root);
    if (parts_.logger) options.logger = parts_.logger;
    options.clock = parts_.clock;
    options.observer = parts_.observer;
    root.child("http").read("listen", http_listen);

    // Redis is used only when chosen, even in a program that links nothing else.
    std::vector<std::string> kinds{"postgres", "redis"};
    for (const auto& factory : factories.backends) {
        if (std::ranges::count(kinds, factory.name) == 0) kinds.push_back(factory.name);
    }
    const auto kind = root.choose("backend", kinds).value_or("postgres");
    backend_.make = [kind]() -> std::shared_ptr<OutboxBackend> {
        throw ConfigError{"backend is " + kind + ", but this program has no factory for it"};
    };
    const auto read = [&](const auto& factory, const Section& section) {
        auto recipe = read_recipe(factory, section);
        recipe.password_files = std::exchange(document.password_files, {});
        return recipe;
    };
    for (const auto& factory : factories.backends) {
        auto recipe = read(factory, root.child(factory.name));
        if (factory.name == kind) backend_ = std::move(recipe);
    }
    for (const auto& factory : factories.publishers) {
        const auto section = root.child(factory.name);
        publishers_[factory.name] = read(factory, section);
        const auto connections = section.child("connections");
        for (const auto& name : connections.names()) {
            util::require(name != "default", connections.path_of(name),
                          "is another name for " + factory.name + " itself: put its options there");
            publishers_[factory.name + ':' + name] = read(factory, connections.child(name));
        }
    }
    const auto all_routes = root.child("routes");
    for (const auto& name : all_routes.names()) read_route(name, all_routes.child(name));
    if (routes.empty() && !parts_.default_route.empty())
        read_route(parts_.default_route, all_routes.child(parts_.default_route));

    // First, as a misspelt key is the likeliest cause of any other fault.
    document.refuse_unknown_keys();
    options.validate();
    for (auto& route : routes) {
        const auto prefix = all_routes.path_of(route.name) + '.';
        route.options.validate(prefix);
        try {
            route.publisher = resolve(route.publisher, prefix + "publisher");
        } catch (const ConfigError&) {
            if (!parts_.lenient) throw;
        }
    }
    option_names_ = std::move(document.option_names);
}

Configuration Configuration::from_file(const std::filesystem::path& file, const Factories& factories, Parts parts) {
    const auto text = read_text(file, max_bytes);
    return within(util::printable(file.string()) + ": ",
                  [&] { return Configuration{text, factories, std::move(parts)}; });
}

void Configuration::read_route(const std::string& name, const Section& section) {
    auto& [route, destination, chosen] = routes.emplace_back(RoutePlan{name, "kafka", {}});
    section.read("publisher", destination);
    section.read("topics", chosen.topics);
    section.read_choice("start_from", chosen.start_from, {{"oldest", StartFrom::oldest}, {"now", StartFrom::now}});
    section.read("partitions", chosen.partitions);
    section.read("exactly_once", chosen.exactly_once);
    section.read("max_attempts", chosen.max_attempts);
    section.read_choice("on_dead", chosen.on_dead,
                        {{"hold_lane", OnDead::hold_lane}, {"continue_lane", OnDead::continue_lane}});
    section.read("park_after_rejections", chosen.park_after_rejections);
    const auto backoff = section.child("backoff");
    backoff.read("first", chosen.backoff.first);
    backoff.read("factor", chosen.backoff.factor);
    backoff.read("cap", chosen.backoff.cap);
    backoff.read("jitter", chosen.backoff.jitter);
}

std::string Configuration::resolve(const std::string& name, const std::string& path) const {
    if (name == "auto") {
        for (const auto* choice : {"kafka", "streams", "handlers"}) {
            if (!has_publisher(choice)) continue;
            options.logger->info(fmt::format("{} is auto, and takes {}", path, choice));
            return choice;
        }
        throw ConfigError{path + " is auto, but none of kafka, streams and handlers is configured"};
    }
    auto wanted = canonical(name);
    std::set<std::string> known{"auto", "handlers"};
    for (const auto& [each, recipe] : publishers_) known.insert(each);
    for (const auto& [each, given] : parts_.publishers) known.insert(each);
    util::require(known.contains(wanted) || wanted.starts_with("handlers:"), path,
                  "names no publisher; the nearest is " + nearest(wanted, known));
    return wanted;
}

bool Configuration::has_publisher(const std::string& name) const {
    const auto recipe = publishers_.find(canonical(name));
    return parts_.publishers.contains(canonical(name)) || (recipe != publishers_.end() && recipe->second.configured);
}

void Configuration::check_password_files() const {
    auto files = backend_.password_files;
    for (const auto& route : routes) {
        if (const auto recipe = publishers_.find(route.publisher); recipe != publishers_.end())
            files.insert(recipe->second.password_files.begin(), recipe->second.password_files.end());
    }
    for (const auto& [option, file] : files) read_password(option, file);
}

std::shared_ptr<OutboxBackend> Configuration::backend() {
    if (!parts_.backend) parts_.backend = backend_.make();
    return parts_.backend;
}

std::shared_ptr<Publisher> Configuration::publisher(const std::string& name) {
    const auto wanted = canonical(name);
    if (const auto made = parts_.publishers.find(wanted); made != parts_.publishers.end()) return made->second;
    const auto recipe = publishers_.find(wanted);
    util::require(recipe != publishers_.end(), "the publisher " + util::quote(name),
                  "must be supplied by the application");
    auto made = recipe->second.make();
    return parts_.publishers[wanted] = std::move(made);
}

std::unique_ptr<Outbox> Configuration::make_outbox() {
    auto box = std::make_unique<Outbox>(backend(), options);
    for (auto [name, destination, chosen] : routes) {
        if (const auto breaker = parts_.breakers.find(destination); breaker != parts_.breakers.end())
            chosen.breaker = breaker->second;
        box->add_route(name, publisher(destination), chosen);
    }
    return box;
}

}  // namespace outbox::config
