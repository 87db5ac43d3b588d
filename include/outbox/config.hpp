#pragma once

// An outbox from a JSON file and the environment. The factories are in config/postgres.hpp, config/redis.hpp and
// config/kafka.hpp: include those of the components that the program links.

#include <outbox/config/section.hpp>
#include <outbox/outbox.hpp>

#include <filesystem>

namespace outbox::config {

struct Factories {
    std::vector<Factory<OutboxBackend>> backends{};
    std::vector<Factory<Publisher>> publishers{};
};

/// What the application supplies itself. Each part wins over the file.
struct Parts {
    std::shared_ptr<OutboxBackend> backend{};
    /// By the name that routes use, such as `kafka`, `kafka:eu` or `handlers`.
    std::map<std::string, std::shared_ptr<Publisher>> publishers{};
    /// By the same names.
    std::map<std::string, std::shared_ptr<CircuitBreaker>> breakers{};
    std::shared_ptr<Clock> clock{};
    std::shared_ptr<spdlog::logger> logger{};
    std::shared_ptr<Observer> observer{};
    /// Values that win over the process's environment, by the same names.
    std::map<std::string, std::string> environment{};
    /// For a program that only inspects the store: routes may name publishers that it does not know.
    bool lenient = false;
    /// If set, and the file has no routes, there is one of this name.
    std::string default_route{};
};

struct RoutePlan {
    std::string name;
    /// With `auto` and `:default` resolved.
    std::string publisher;
    RouteOptions options;
};

/// A configuration that has been read and checked. It connects to nothing. Calls throw `ConfigError`, which names
/// the path and never quotes a value that could be a secret.
class Configuration {
public:
    /// The most that a file may hold.
    static constexpr std::size_t max_bytes = std::size_t{1} << 20U;

    /// `text` is UTF-8 JSON, with comments allowed.
    Configuration(std::string_view text, const Factories& factories, Parts parts = {});

    static Configuration from_file(const std::filesystem::path& file, const Factories& factories, Parts parts = {});

    /// Not started, so that more can be added.
    [[nodiscard]] std::unique_ptr<Outbox> make_outbox();

    /// Each is made once, so routes that name one connection share a publisher and its breaker.
    [[nodiscard]] std::shared_ptr<OutboxBackend> backend();
    [[nodiscard]] std::shared_ptr<Publisher> publisher(const std::string& name);

    /// Whether `publisher` has what it needs for that name.
    [[nodiscard]] bool has_publisher(const std::string& name) const;

    /// Reads the password files of the store and of the routes' publishers, which are otherwise read on each connect.
    void check_password_files() const;

    /// Every key that was looked for, as a path.
    [[nodiscard]] const std::set<std::string>& option_names() const { return option_names_; }

    OutboxOptions options;
    std::vector<RoutePlan> routes;
    /// Where `outboxctl relay` serves its metrics and probes, if the configuration says.
    std::optional<std::string> http_listen;

private:
    template <class Product>
    struct Recipe {
        bool configured = false;
        std::function<std::shared_ptr<Product>()> make;
        /// By the path of their option.
        std::map<std::string, std::string> password_files{};
    };

    template <class Product>
    static Recipe<Product> read_recipe(const Factory<Product>& factory, const Section& section);

    void read_route(const std::string& name, const Section& section);
    [[nodiscard]] std::string resolve(const std::string& name, const std::string& path) const;

    Parts parts_;
    Recipe<OutboxBackend> backend_;
    std::map<std::string, Recipe<Publisher>> publishers_;
    std::set<std::string> option_names_;
};

/// The one call: an outbox with the file's routes, not yet started.
inline std::unique_ptr<Outbox> load(const std::filesystem::path& file, const Factories& factories, Parts parts = {}) {
    return Configuration::from_file(file, factories, std::move(parts)).make_outbox();
}

}  // namespace outbox::config
