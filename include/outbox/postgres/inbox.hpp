#pragma once

#include <outbox/consume/event.hpp>
#include <outbox/postgres/options.hpp>

#include <memory>

namespace pqxx {
class dbtransaction;
}

namespace outbox {

/// Exactly-once effects: runs a handler in a transaction that also records the handler's name and the message's
/// id, and skips it if that record exists. It has up to `pool_size` connections, which copies share. Thread-safe.
///
/// A handler must not leave its transaction idle for longer than `long_transaction`.
/// In a transaction of your own, use `PostgresWriter::receive`.
class PostgresInbox {
public:
    /// The schema must be migrated before the first message. Does not connect. Throws `ConfigError`.
    explicit PostgresInbox(PostgresOptions options);

    /// A handler for `Handlers`. Its name must stay the same from release to release, and differ from that of any
    /// other handler of the same events. Throws `ConfigError`.
    [[nodiscard]] Handler wrap(std::string name, std::function<void(pqxx::dbtransaction&, const Event&)> handle) const;

    /// For a message from anywhere, by any id of 1 to 1024 bytes. Commits, and returns false for a repeat.
    /// Throws `Unavailable` if the database cannot be reached, `StoreError` for an SQL error, or what `effects` throws.
    bool handle(const std::string& name, const std::string& id,
                const std::function<void(pqxx::dbtransaction&)>& effects, const std::stop_token& stop = {}) const;

private:
    struct Parts;
    std::shared_ptr<Parts> parts_;
};

}  // namespace outbox
