#include "document.hpp"
#include "files.hpp"
#include "non_migrating_backend.hpp"
#include "options.hpp"

#include <outbox/config.hpp>
#include <outbox/config/defaults.hpp>
#include <outbox/util/spelling.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::config {
namespace {

/// An options struct names only its field in an error, so the path before the field is added here.
template <class Work>
auto with_error_prefix(const std::string& prefix, const Work& work) {
    try {
        return work();
    } catch (const ConfigError& error) {
        throw ConfigError{prefix + error.what()};
    }
}

/// `NAME:default` is another spelling of `NAME`.
std::string canonical(const std::string& name) {
    constexpr std::string_view suffix = ":default";
    return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

template <class Value>
std::map<std::string, Value> with_canonical_names(const std::map<std::string, Value>& given) {
    std::map<std::string, Value> all;
    for (const auto& [name, value] : given) all[canonical(name)] = value;
    return all;
}

/// Null if there is no such recipe. Throws if the program was built without its component.
template <class Recipe>
const Recipe* find_available(const std::map<std::string, Recipe>& recipes, const std::string& name) {
    const auto found = recipes.find(name);
    if (found == recipes.end()) return nullptr;
    if (const auto& why = found->second.why_unavailable; !why.empty())
        throw ConfigError{fmt::format("{} cannot be used: {}", name, why)};
    return &found->second;
}

}  // namespace

Configuration::Configuration(std::string_view text, const Factories& factories, Parts parts)
    : parts_{std::move(parts)} {
    util::require(text.size() <= max_bytes, "the configuration", "is over 1 MiB");
    parts_.publishers = with_canonical_names(parts_.publishers);
    parts_.breakers = with_canonical_names(parts_.breakers);
    if (parts_.migration != Migration::as_configured) {
        for (const auto& factory : factories.backends) {
            parts_.environment[variable_name(factory.name + ".migrate")] =
                parts_.migration == Migration::always ? "true" : "false";
        }
    }
    Document document{text, parts_.environment};
    const auto root = document.root();
    options = read_outbox_options(root);
    if (parts_.logger) options.logger = parts_.logger;
    options.clock = parts_.clock;
    options.observer = parts_.observer;
    options.tracer = parts_.tracer;
    root.child("http").read("listen", http_listen);
    read_backends(factories.backends, document);
    read_publishers(factories.publishers, document);
    read_routes(root.child("routes"));

    // This check comes first, because a misspelt key is the likeliest cause of any other error.
    document.refuse_unknown_keys();
    unused_variables_ = document.check_variables();
    options.validate();
    check_routes(root.child("routes"));
    keep_values(document);
}

void Configuration::keep_values(const Document& document) {
    values_ = document.options;
    for (const auto& [path, option] : values_) option_names_.insert(path);
    const auto drop_defaults = [&](const std::string& prefix) {
        std::erase_if(values_, [&](const auto& item) {
            return !prefix.empty() && item.first.starts_with(prefix) && item.second.origin == "default" &&
                   item.first.find("connections.", prefix.size()) == std::string::npos;
        });
    };
    for (const auto& [name, recipe] : backends_) {
        if (name != backend_name_) drop_defaults(recipe.prefix);
    }
    for (const auto& [name, recipe] : publishers_) {
        if (!recipe.configured) drop_defaults(recipe.prefix);
    }
}

Configuration Configuration::from_file(const std::filesystem::path& file, const Factories& factories, Parts parts) {
    const auto text = read_text(file, max_bytes);
    return with_error_prefix(util::printable(file.string()) + ": ",
                             [&] { return Configuration{text, factories, std::move(parts)}; });
}

template <class Product>
Configuration::Recipe<Product> Configuration::read_recipe(const Factory<Product>& factory, const Section& section,
                                                          Document& document) {
    if (!factory.why_unavailable.empty()) {
        section.skip();
        return {.why_unavailable = factory.why_unavailable};
    }
    std::string address;
    section.read(factory.address_key, address);
    const auto missing = fmt::format("{} is not set, nor is {}", section.variable_of(factory.address_key),
                                     section.path_of(factory.address_key));
    Recipe<Product> recipe{.configured = !address.empty(), .missing = missing, .prefix = section.path_of("")};
    const auto checked = [&](auto make) {
        return [configured = recipe.configured, missing, prefix = section.path_of(""), make = std::move(make)] {
            if (!configured) throw ConfigError{missing};
            return with_error_prefix(prefix, make);
        };
    };
    recipe.make = checked(factory.read(section));
    if (factory.read_operations) recipe.operations = factory.read_operations(section);
    if constexpr (std::is_same_v<Product, Publisher>) {
        if (auto& make = recipe.operations.make_source) make = checked(make);
    }
    recipe.password_files = std::exchange(document.password_files, {});
    return recipe;
}

void Configuration::read_backends(const std::vector<Factory<OutboxBackend>>& factories, Document& document) {
    std::vector<std::string> names{defaults::accepted_backends.begin(), defaults::accepted_backends.end()};
    for (const auto& factory : factories) {
        if (std::ranges::count(names, factory.name) == 0) names.push_back(factory.name);
    }
    const auto root = document.root();
    backend_name_ = root.choose("backend", names).value_or(defaults::backend);
    root.show("backend", backend_name_);
    for (const auto& factory : factories)
        backends_[factory.name] = read_recipe(factory, root.child(factory.name), document);
}

void Configuration::read_publishers(const std::vector<Factory<Publisher>>& factories, Document& document) {
    for (const auto& factory : factories) {
        const auto section = document.root().child(factory.name);
        publishers_[factory.name] = read_recipe(factory, section, document);
        const auto connections = section.child("connections");
        for (const auto& name : connections.names()) {
            util::require(name != "default", connections.path_of(name),
                          "is another name for " + factory.name + " itself: put its options there");
            publishers_[factory.name + ':' + name] = read_recipe(factory, connections.child(name), document);
        }
    }
}

void Configuration::read_routes(const Section& section) {
    auto names = section.names();
    has_default_route_ = names.empty() && !parts_.default_route.empty();
    if (has_default_route_) names.push_back(parts_.default_route);
    for (const auto& name : names) {
        const auto route = section.child(name);
        RoutePlan plan{.name = name, .publisher = defaults::publisher, .options = read_route_options(route)};
        if (route.read("source", plan.source)) {
            plan.source = canonical(plan.source);
            plan.publisher = "handlers";
            plan.source_options = read_source_options(route, plan.options);
        }
        route.read("publisher", plan.publisher);
        routes.push_back(std::move(plan));
    }
}

void Configuration::check_routes(const Section& section) {
    for (auto& route : routes) {
        const auto prefix = section.path_of(route.name) + '.';
        route.options.validate(prefix);
        try {
            route.publisher = resolve_publisher(route.publisher, prefix + "publisher");
            if (!route.source.empty()) check_source(route, prefix);
        } catch (const ConfigError&) {
            if (!parts_.lenient) throw;
        }
    }
}

void Configuration::check_source(const RoutePlan& route, const std::string& prefix) const {
    SourceOptions::validate_name(route.name);
    route.source_options.validate(prefix);
    util::require(route.publisher.starts_with("handlers"), prefix + "publisher",
                  "must be handlers, since the route has a source");
    std::set<std::string> known;
    for (const auto& [name, recipe] : publishers_) {
        if (recipe.operations.make_source || !recipe.why_unavailable.empty()) known.insert(name);
    }
    util::require(known.contains(route.source), prefix + "source",
                  known.empty() ? "cannot be used, since this program has no factory for a source"
                                : "names no source; the nearest is " + util::nearest(route.source, known));
}

std::string Configuration::resolve_publisher(const std::string& name, const std::string& path) const {
    if (name == "auto") return resolve_auto(path);
    auto wanted = canonical(name);
    std::set<std::string> known{"auto", "handlers"};
    for (const auto& [each, recipe] : publishers_) known.insert(each);
    for (const auto& [each, given] : parts_.publishers) known.insert(each);
    util::require(known.contains(wanted) || wanted.starts_with("handlers:"), path,
                  "names no publisher; the nearest is " + util::nearest(wanted, known));
    return wanted;
}

std::string Configuration::resolve_auto(const std::string& path) const {
    const std::span choices{defaults::auto_publishers};
    for (const auto* choice : choices) {
        if (has_publisher(choice)) {
            options.logger->info(fmt::format("{} is auto, and takes {}", path, choice));
            return choice;
        }
        // Passing over it could send the route elsewhere than a complete program does with the same file.
        const auto why = why_unavailable(choice);
        util::require(why.empty(), path,
                      fmt::format("is auto, which tries {}, but {}: name the route's publisher", choice, why));
    }
    throw ConfigError{fmt::format("{} is auto, but none of {} and {} is configured", path,
                                  util::join(choices.first(choices.size() - 1)), choices.back())};
}

bool Configuration::has_publisher(const std::string& name) const {
    const auto recipe = publishers_.find(canonical(name));
    return parts_.publishers.contains(canonical(name)) || (recipe != publishers_.end() && recipe->second.configured);
}

std::string Configuration::why_unavailable(const std::string& publisher) const {
    const auto recipe = publishers_.find(canonical(publisher));
    return recipe != publishers_.end() ? recipe->second.why_unavailable : "";
}

Operations<OutboxBackend> Configuration::backend_operations(const std::string& name) const {
    const auto* recipe = find_available(backends_, name);
    return recipe != nullptr ? recipe->operations : Operations<OutboxBackend>{};
}

Operations<Publisher> Configuration::publisher_operations(const std::string& name) const {
    const auto* recipe = find_available(publishers_, canonical(name));
    return recipe != nullptr ? recipe->operations : Operations<Publisher>{};
}

void Configuration::check_password_files() const {
    std::map<std::string, std::string> files;
    if (const auto recipe = backends_.find(backend_name_); recipe != backends_.end())
        files = recipe->second.password_files;
    for (const auto& route : routes) {
        for (const auto& name : {route.publisher, route.source}) {
            if (const auto recipe = publishers_.find(name); recipe != publishers_.end())
                files.insert(recipe->second.password_files.begin(), recipe->second.password_files.end());
        }
    }
    for (const auto& [option, file] : files) read_password(option, file);
}

std::shared_ptr<OutboxBackend> Configuration::backend() {
    if (backend_) return backend_;
    auto made = parts_.backend;
    NonMigratingBackend::Check check_schema;
    if (!made) {
        const auto* recipe = find_available(backends_, backend_name_);
        if (recipe == nullptr)
            throw ConfigError{fmt::format("backend is {}, but this program has no factory for it", backend_name_)};
        for (const auto& [name, other] : backends_) {
            if (recipe->configured || !other.configured) continue;
            throw ConfigError{fmt::format("{}; to use {}, which is configured, set {}={}", recipe->missing, name,
                                          variable_name("backend"), name)};
        }
        made = recipe->make();
        check_schema = recipe->operations.check_schema;
    }
    if (parts_.migration == Migration::never) made = std::make_shared<NonMigratingBackend>(made, check_schema);
    return backend_ = std::move(made);
}

std::shared_ptr<Publisher> Configuration::publisher(const std::string& name) {
    const auto wanted = canonical(name);
    if (const auto made = parts_.publishers.find(wanted); made != parts_.publishers.end()) return made->second;
    const auto* recipe = find_available(publishers_, wanted);
    if (recipe == nullptr)
        throw ConfigError{fmt::format("the publisher {} must be supplied by the application", util::quote(name))};
    auto made = recipe->make();
    return parts_.publishers[wanted] = std::move(made);
}

PoisonStores Configuration::poison_stores() {
    PoisonStores all;
    for (const auto& [name, recipe] : publishers_) {
        if (!recipe.configured || !recipe.operations.has_poison) continue;
        all.push_back(publisher(name)->poison());
    }
    if (const auto make = backend_operations(backend_name_).make_poison_store; make && all.empty())
        all.push_back(make());
    return all;
}

std::shared_ptr<Source> Configuration::source(const std::string& name) const {
    const auto make = publisher_operations(name).make_source;
    util::require(make != nullptr, util::quote(name), "is not a source");
    return make();
}

std::unique_ptr<Outbox> Configuration::make_outbox() {
    auto box = std::make_unique<Outbox>(backend(), options);
    for (auto route : routes) {
        if (const auto breaker = parts_.breakers.find(route.publisher); breaker != parts_.breakers.end())
            route.options.breaker = breaker->second;
        if (route.source.empty()) {
            box->add_route(route.name, publisher(route.publisher), route.options);
            continue;
        }
        const auto handlers = std::dynamic_pointer_cast<Handlers>(publisher(route.publisher));
        util::require(handlers != nullptr, "the publisher " + route.publisher, "must be a Handlers object");
        route.source_options.delivery = route.options;
        box->add_source(route.name, source(route.source), handlers, route.source_options);
    }
    return box;
}

}  // namespace outbox::config
