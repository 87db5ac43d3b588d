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

    /// Returns the message's id. If the message repeats a `dedup_key`, returns the id of the earlier message.
    Uuid enqueue(pqxx::dbtransaction& transaction, const Message& message) const;

    /// Enqueues all of the messages in order, or none. Returns an id for each.
    std::vector<Uuid> enqueue_many(pqxx::dbtransaction& transaction, std::span<const Message> messages) const;

    /// Returns the deadline's id.
    Uuid schedule(pqxx::dbtransaction& transaction, const Deadline& deadline) const;
    std::vector<Uuid> schedule_many(pqxx::dbtransaction& transaction, std::span<const Deadline> deadlines) const;

    /// Cancels a scheduled message or a deadline. True if it will never be sent, provided that the transaction commits.
    /// False if it has already joined the log, or the id is unknown.
    bool cancel(pqxx::dbtransaction& transaction, const Uuid& id) const;

    /// Cancels the deadlines of that name, in one scope or in all. Returns how many will never fire.
    std::size_t cancel_all(pqxx::dbtransaction& transaction, const std::string& name,
                           const std::optional<Scope>& scope = {}) const;

    /// False if the message or deadline is no longer scheduled.
    bool reschedule(pqxx::dbtransaction& transaction, const Uuid& id, const Due& due) const;

    /// Records a message from any source in the inbox. True the first time that `handler` sees `id`: apply the
    /// message's effects in this transaction. A repeat waits until the first transaction has ended.
    [[nodiscard]] bool receive(pqxx::dbtransaction& transaction, const std::string& handler,
                               const std::string& id) const;

private:
    PostgresStatements statements_;
};

}  // namespace outbox
