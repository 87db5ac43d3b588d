#pragma once

#include "address.hpp"
#include "standby_watch.hpp"
#include "values.hpp"

#include <outbox/postgres/options.hpp>
#include <outbox/spi/socket_waiter.hpp>

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::postgres {

struct Query {
    std::string sql;
    std::vector<Value> values{};
};

/// A statement gave up waiting for a lock, or was chosen to end a deadlock.
class LockUnavailable : public StoreError {
public:
    using StoreError::StoreError;
};

/// The role lacks a right.
class Forbidden : public StoreError {
public:
    using StoreError::StoreError;
};

/// A schema, table, column or function does not exist.
class MissingObject : public StoreError {
public:
    using StoreError::StoreError;
};

/// A libpq connection whose every wait has a limit and ends on a stop request. After a call has thrown
/// `StoreError`, the connection must be dropped.
class Connection {
public:
    Connection(Address& address, const PostgresOptions& options, const std::stop_token& stop);

    /// Runs the queries as one transaction, in one round trip. The server never waits for the client in the middle
    /// of the transaction, so a frozen process holds no lock.
    std::vector<Rows> run(std::span<const Query> queries, const std::stop_token& stop);

    /// Runs statements without parameters, and returns the last result, as text. A transaction may stay open.
    Rows script(const std::string& sql, const std::stop_token& stop);

    /// Commits the transaction that a script left open.
    void commit(const std::stop_token& stop) { script(commit_, stop); }

    /// The payloads of the notifications that have come, waiting up to `deadline` for the first.
    std::vector<std::string> notifications(Cutoff deadline, const std::stop_token& stop);

    /// For an idle connection. Its socket is readable only if the server is closing it.
    [[nodiscard]] bool usable();

    /// Whether a pooler stands between us and the server.
    [[nodiscard]] bool pooled() const { return pooled_; }
    /// Whether a text column takes any UTF-8.
    [[nodiscard]] bool stores_unicode() const {
        const char* encoding = PQparameterStatus(handle_.get(), "server_encoding");
        return encoding != nullptr && std::string_view{encoding} == "UTF8";
    }
    [[nodiscard]] int server_version() const { return PQserverVersion(handle_.get()); }

private:
    void connect(Address& address, const PostgresOptions& options, const std::stop_token& stop);
    /// False if a server stayed silent until the deadline.
    bool try_connect(const Address::Settings& settings, Cutoff deadline, const std::stop_token& stop);
    void end_abandoned_commits(const std::stop_token& stop);
    void send(const Query& query);
    std::vector<Rows> receive(const std::stop_token& stop);
    void check(bool succeeded) const;

    Duration timeout_;
    /// The COMMIT statement. A comment in it marks our commits, and their timeout, in `pg_stat_activity`.
    std::string commit_;
    spi::SocketWaiter waiter_;
    StandbyWatch standby_;
    std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
    bool pooled_ = true;
    /// Statement names by their SQL. Empty behind a pooler, where the session is not ours.
    std::map<std::string, std::string> prepared_;
};

}  // namespace outbox::postgres
