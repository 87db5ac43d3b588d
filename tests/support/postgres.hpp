#pragma once

#include "process.hpp"

#include <outbox/postgres.hpp>
#include <outbox/testing/store.hpp>

#include <memory>
#include <string>

namespace pqxx {
class connection;
}

namespace support {

/// A libpqxx session for plain SQL. `@` in a statement stands for the schema.
class Sql {
public:
    Sql(const std::string& url, std::string schema);
    Sql(const Sql&) = delete;
    Sql& operator=(const Sql&) = delete;
    ~Sql();

    /// Returns the first value of the last result as text, or nothing. A `BEGIN` lasts past the call.
    std::string operator()(const std::string& statements);

    /// Enqueues text through the SQL function.
    std::string enqueue(const std::string& topic, const std::string& key, const std::string& payload,
                        const std::string& more_arguments = "");

    [[nodiscard]] pqxx::connection& connection() { return *connection_; }

private:
    std::unique_ptr<pqxx::connection> connection_;
    std::string schema_;
};

/// A schema of its own, dropped afterwards.
class PostgresStore final : public outbox::testing::Store {
public:
    explicit PostgresStore(const std::string& url = variable("OUTBOX_POSTGRES_URL"), bool migrate = true);
    ~PostgresStore() override;

    std::shared_ptr<outbox::OutboxBackend> connect() override;
    using Store::begin;
    std::unique_ptr<Transaction> begin(outbox::Duration dedup_window) override;

    [[nodiscard]] Sql session() const { return {options.url, options.schema}; }
    /// On a session that ends with the call.
    std::string sql(const std::string& statements) const { return session()(statements); }
    /// Creates a role that can log in, and returns `url` as that role.
    [[nodiscard]] std::string add_role(const std::string& name) const;
    /// For `outboxctl`.
    [[nodiscard]] Environment environment() const;

    outbox::PostgresOptions options;

private:
    std::string own_url_;
};

/// A database of its own, for programs that use the default schema.
struct Database {
    Database();

    [[nodiscard]] Environment environment() const { return {{"OUTBOX_POSTGRES_URL", url}}; }
    std::string operator()(const std::string& statements) const { return Sql{url, "outbox"}(statements); }

    std::string url;
};

}  // namespace support
