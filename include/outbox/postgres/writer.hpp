#pragma once

#include <outbox/postgres/statement.hpp>

#include <span>
#include <utility>
#include <vector>

namespace pqxx {
class dbtransaction;
}

namespace outbox {

/// Enqueues inside the caller's libpqxx transaction, in one round trip. It has no connection, thread or
/// session state, and threads can share one.
///
/// `InvalidMessage` is thrown before anything is sent, and leaves the transaction usable. Errors from the
/// database are libpqxx's own, so that a retry loop sees a deadlock or a lost connection for what it is.
class PostgresWriter {
public:
    /// Throws `ConfigError`.
    explicit PostgresWriter(PostgresWriterOptions options = {}) : statements_{std::move(options)} {}

    /// Returns the message's id, or the first one's if it repeats a `dedup_key`.
    Uuid enqueue(pqxx::dbtransaction& transaction, const Message& message) const;

    /// In order, and all or none. Returns an id for each.
    std::vector<Uuid> enqueue_many(pqxx::dbtransaction& transaction, std::span<const Message> messages) const;

private:
    PostgresStatements statements_;
};

}  // namespace outbox
