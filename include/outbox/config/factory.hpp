#pragma once

// How a store or destination describes itself to the configuration and to `outboxctl`.

#include <outbox/config/section.hpp>

#include <cstdint>
#include <functional>
#include <stop_token>

namespace outbox {

class OutboxBackend;
class PoisonStore;
class Publisher;
class Source;

namespace config {

/// A job for which a database role can be given rights.
enum class Role : std::uint8_t { writer, relay, operator_ };

/// What an operator can do with one kind of store or destination, beyond what all kinds can. Any member may be null.
template <class Product>
struct Operations;

template <>
struct Operations<OutboxBackend> {
    /// Throws `ConfigError` if this release cannot run on the store as it is. Under `Migration::never`, this is called
    /// in place of the backend's `prepare`.
    std::function<void(const std::stop_token&)> check_schema{};
    /// For `outboxctl migrate --print`: the SQL that brings a schema of that version up to date. Does not connect.
    std::function<std::string(int from_version)> migration_sql{};
    /// For `outboxctl migrate --print`: the SQL that gives `grantee` the rights for a job. Does not connect.
    std::function<std::string(Role, const std::string& grantee)> grants_sql{};
    /// For a server that may hold streams too: their poison. It is asked if no publisher has any. Does not connect.
    std::function<std::shared_ptr<PoisonStore>()> make_poison_store{};
};

template <>
struct Operations<Publisher> {
    static constexpr Duration forever = Duration::max();

    /// For `outboxctl retention --stream`. Set both or neither. Each gets the publisher that the factory made.
    std::function<std::optional<Duration>(Publisher&, const std::string& stream)> read_retention{};
    std::function<void(Publisher&, const std::string& stream, std::optional<Duration>)> set_retention{};

    /// Whether `Publisher::poison` is not null.
    bool has_poison = false;
    /// For a route that names this section as its `source`. Checks the options, and does not connect.
    std::function<std::shared_ptr<Source>()> make_source{};
};

/// Tells the configuration how to make one kind of backend or publisher.
///
/// A backend that has a schema reads the key `migrate`, which `Parts::migration` overrides.
template <class Product>
struct Factory {
    /// Checks the options, and does not connect.
    using Make = std::function<std::shared_ptr<Product>()>;

    /// The name of the factory's section, and the value of `backend` or `publisher` that chooses it.
    std::string name{};
    /// The section counts as configured if this key is set.
    std::string address_key{};
    /// Reads every key of the section. It is called even if the product is never made.
    std::function<Make(const Section&)> read{};
    /// Optional. It gets the same section as `read`.
    std::function<Operations<Product>(const Section&)> read_operations{};
    /// If set, the program was built without this factory's component, and only `name` is used. The section is
    /// accepted unread, and using the product throws a `ConfigError` with this text.
    std::string why_unavailable{};
};

struct Factories {
    std::vector<Factory<OutboxBackend>> backends{};
    std::vector<Factory<Publisher>> publishers{};
};

}  // namespace config
}  // namespace outbox
