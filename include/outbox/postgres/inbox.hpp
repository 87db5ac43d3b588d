#pragma once

#include <outbox/consume/event.hpp>
#include <outbox/postgres/options.hpp>

#include <memory>

namespace pqxx {
class dbtransaction;
}

namespace outbox {

/// Exactly-once effects: runs a handler in a transaction that also records the handler's name and the message's
/// id, and skips the handler if that record exists. An inbox and its copies share up to `pool_size` connections.
/// Thread-safe.
///
/// A handler must not leave its transaction idle for longer than `long_transaction`.
/// In a transaction of your own, use `PostgresWriter::receive`.
class PostgresInbox {
public:
    /// The schema must be migrated before the first message. Does not connect. Throws `ConfigError`.
    explicit PostgresInbox(PostgresOptions options);

    /// Returns a handler for `Handlers`. `name` must stay the same from release to release, and must differ from the
    /// name of every other handler of the same events. Throws `ConfigError`.
    [[nodiscard]] Handler wrap(std::string name, std::function<void(pqxx::dbtransaction&, const Event&)> handle) const;

    /// Runs `effects` and commits, for a message from any source. `id` is 1 to 1024 bytes. Returns false for a repeat.
    /// Throws `Unavailable` if the database cannot be reached, `StoreError` for an SQL error, or what `effects` throws.
    bool handle(const std::string& name, const std::string& id,
                const std::function<void(pqxx::dbtransaction&)>& effects, const std::stop_token& stop = {}) const;

private:
    struct Parts;
    std::shared_ptr<Parts> parts_;
};

}  // namespace outbox
