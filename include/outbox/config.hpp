#pragma once

// Builds an outbox from a JSON file and the environment. The factories of the component NAME are in config/NAME.hpp:
// include that header for each component that the program links.

#include <outbox/config/factory.hpp>
#include <outbox/outbox.hpp>

#include <filesystem>

namespace outbox::config {

/// Whether the backend's `prepare`, which `Outbox::start` calls, may create or update the store's schema.
enum class Migration : std::uint8_t {
    /// The store's option `migrate` decides.
    as_configured,
    /// The option `migrate` is on, whatever the file and the environment say.
    always,
    /// The backend is wrapped, so that its own `prepare` cannot be reached. This holds for any factory, and for
    /// `Parts::backend`. The factory's `check_schema` runs instead.
    never,
};

/// What the application supplies itself. Each part overrides the file and the environment.
struct Parts {
    std::shared_ptr<OutboxBackend> backend{};
    /// By the name that routes use, such as `kafka`, `kafka:eu` or `handlers`.
    std::map<std::string, std::shared_ptr<Publisher>> publishers{};
    /// By the name of their publisher.
    std::map<std::string, std::shared_ptr<CircuitBreaker>> breakers{};
    std::shared_ptr<Clock> clock{};
    std::shared_ptr<spdlog::logger> logger{};
    std::shared_ptr<Observer> observer{};
    std::shared_ptr<Tracer> tracer{};
    /// Variables that override the process's environment.
    std::map<std::string, std::string> environment{};
    /// For a program that only inspects the store: a route may name a publisher that the program does not know.
    bool lenient = false;
    /// If this is set and the file has no routes, one route of this name is added.
    std::string default_route{};
    Migration migration = Migration::as_configured;
};

struct RoutePlan {
    std::string name;
    /// With `auto` and `:default` resolved.
    std::string publisher;
    RouteOptions options;
    /// The section that the route's records come from, such as `kafka`. Empty for a route of the log.
    std::string source{};
    /// If there is a source. `options` takes the place of its `delivery`.
    SourceOptions source_options{};
};

/// A configuration that has been read and checked. It connects to nothing. Calls throw `ConfigError`, which names
/// the path and never quotes a value that could be a secret.
class Configuration {
public:
    /// The size limit of a file.
    static constexpr std::size_t max_bytes = std::size_t{1} << 20U;

    /// `text` is UTF-8 JSON, with comments allowed.
    Configuration(std::string_view text, const Factories& factories, Parts parts = {});

    static Configuration from_file(const std::filesystem::path& file, const Factories& factories, Parts parts = {});

    /// The outbox is not started yet, so you can add more routes to it.
    [[nodiscard]] std::unique_ptr<Outbox> make_outbox();

    /// Each object is made once, so routes that name the same connection share a publisher and its breaker.
    [[nodiscard]] std::shared_ptr<OutboxBackend> backend();
    [[nodiscard]] std::shared_ptr<Publisher> publisher(const std::string& name);

    /// The source that a section such as `kafka` or `kafka:eu` describes.
    [[nodiscard]] std::shared_ptr<Source> source(const std::string& name) const;

    /// Whether the publisher of that name is configured, or was supplied in `Parts`.
    [[nodiscard]] bool has_publisher(const std::string& name) const;

    /// The `why_unavailable` of the publisher's factory. Empty if the program has the component.
    [[nodiscard]] std::string why_unavailable(const std::string& publisher) const;

    /// The value of the option `backend`.
    [[nodiscard]] const std::string& backend_name() const { return backend_name_; }

    /// What the factory of that name offers. Every member is null if there is no such factory. Throws if the program
    /// was built without the component.
    [[nodiscard]] Operations<OutboxBackend> backend_operations(const std::string& name) const;
    [[nodiscard]] Operations<Publisher> publisher_operations(const std::string& name) const;

    /// Throws if a password file of the store, or of a route's publisher, cannot be read.
    void check_password_files() const;

    /// The path of every option that exists.
    [[nodiscard]] const std::set<std::string>& option_names() const { return option_names_; }

    /// Those that are in force, by path. The sections of stores and destinations that are not configured are left out.
    [[nodiscard]] const std::map<std::string, OptionValue>& values() const { return values_; }

    /// The variables that start with `OUTBOX_` and are not options of this configuration.
    [[nodiscard]] const std::set<std::string>& unused_variables() const { return unused_variables_; }

    /// The file has no routes, so `Parts::default_route` is the only one.
    [[nodiscard]] bool has_default_route() const { return has_default_route_; }

    /// The poison in the streams of every publisher that is configured, or else on the store's own server.
    [[nodiscard]] PoisonStores poison_stores();

    OutboxOptions options;
    std::vector<RoutePlan> routes;
    /// Where `outboxctl relay` serves its metrics and probes, if the configuration sets it.
    std::optional<std::string> http_listen;

private:
    /// What a factory made of one section.
    template <class Product>
    struct Recipe {
        bool configured = false;
        /// What to say if it is not.
        std::string missing{};
        /// The paths of its options start with this.
        std::string prefix{};
        std::function<std::shared_ptr<Product>()> make{};
        Operations<Product> operations{};
        /// By the path of their option.
        std::map<std::string, std::string> password_files{};
        std::string why_unavailable{};
    };

    template <class Product>
    static Recipe<Product> read_recipe(const Factory<Product>& factory, const Section& section, Document& document);

    void read_backends(const std::vector<Factory<OutboxBackend>>& factories, Document& document);
    void read_publishers(const std::vector<Factory<Publisher>>& factories, Document& document);
    void read_routes(const Section& section);
    void keep_values(const Document& document);
    void check_routes(const Section& section);
    void check_source(const RoutePlan& route, const std::string& prefix) const;
    [[nodiscard]] std::string resolve_publisher(const std::string& name, const std::string& path) const;
    [[nodiscard]] std::string resolve_auto(const std::string& path) const;

    Parts parts_;
    std::string backend_name_;
    std::shared_ptr<OutboxBackend> backend_;
    std::map<std::string, Recipe<OutboxBackend>> backends_;
    std::map<std::string, Recipe<Publisher>> publishers_;
    std::set<std::string> option_names_;
    std::map<std::string, OptionValue> values_;
    std::set<std::string> unused_variables_;
    bool has_default_route_ = false;
};

/// Returns an outbox with the file's routes. It is not started yet.
inline std::unique_ptr<Outbox> load(const std::filesystem::path& file, const Factories& factories, Parts parts = {}) {
    return Configuration::from_file(file, factories, std::move(parts)).make_outbox();
}

}  // namespace outbox::config
