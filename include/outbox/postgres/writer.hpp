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

    /// Returns the deadline's id.
    Uuid schedule(pqxx::dbtransaction& transaction, const Deadline& deadline) const;
    std::vector<Uuid> schedule_many(pqxx::dbtransaction& transaction, std::span<const Deadline> deadlines) const;

    /// For a scheduled message or a deadline. True if it will never be sent, provided that the transaction commits.
    /// False if it has already joined the log, or there is none.
    bool cancel(pqxx::dbtransaction& transaction, const Uuid& id) const;

    /// Cancels the deadlines of that name, in one scope or in all. Returns how many will never fire.
    std::size_t cancel_all(pqxx::dbtransaction& transaction, const std::string& name,
                           const std::optional<Scope>& scope = {}) const;

    /// False if it is no longer scheduled.
    bool reschedule(pqxx::dbtransaction& transaction, const Uuid& id, const Due& due) const;

    /// The inbox, for a message from anywhere. True the first time that `handler` sees `id`: apply its effects
    /// in this transaction. A repeat waits for the first to end.
    [[nodiscard]] bool receive(pqxx::dbtransaction& transaction, const std::string& handler,
                               const std::string& id) const;

private:
    PostgresStatements statements_;
};

}  // namespace outbox
