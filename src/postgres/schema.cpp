#include "schema.hpp"

#include "embedded_sql.hpp"

#include <outbox/base/version.hpp>
#include <outbox/postgres/schema.hpp>
#include <outbox/postgres/schema_name.hpp>
#include <outbox/util/hash.hpp>
#include <outbox/util/spelling.hpp>

#include <spdlog/fmt/fmt.h>

#include <array>

namespace outbox {
namespace {

/// Element n takes a schema from version n to n + 1, and ends by recording that in `state`.
constexpr std::array migrations{postgres::sql::migrations_1, postgres::sql::migrations_2};

/// Of the schemas that have an outbox, the one that is spelt most like `name`. Empty if there is none.
std::string nearest_outbox(postgres::Connection& connection, std::string_view name, const std::stop_token& stop) {
    const auto all = connection
                         .script(
                             "SELECT schemaname FROM pg_catalog.pg_tables "
                             "WHERE tablename IN ('state', 'readers', 'lanes') GROUP BY 1 HAVING count(*) = 3",
                             stop)
                         .map([](postgres::Row& row) { return row.text(); });
    return util::nearest(name, {all.begin(), all.end()});
}

}  // namespace

int postgres_schema_version() { return static_cast<int>(migrations.size()); }

std::string postgres_migration_sql(std::string_view schema, int from_version) {
    util::require(from_version >= 0 && from_version <= postgres_schema_version(), "from_version",
                  fmt::format("must be from 0 to {}", postgres_schema_version()));
    const auto pending = std::span{migrations}.subspan(static_cast<std::size_t>(from_version));
    return postgres::Schema{schema}.render(util::join(pending, "\n"));
}

std::string postgres_grants_sql(PostgresRole role, std::string_view grantee, std::string_view schema) {
    util::require(!grantee.empty() && grantee.size() <= 63 && grantee.find('\0') == std::string_view::npos,
                  "role " + util::quote(grantee), "must be 1 to 63 bytes, without NUL");
    namespace sql = postgres::sql;
    std::string grants{role == PostgresRole::writer ? sql::grants_writer : sql::grants_operator};
    if (role == PostgresRole::relay) grants += sql::grants_relay;
    const auto quoted = '"' + postgres::replace_all(std::string{grantee}, "\"", "\"\"") + '"';
    return postgres::replace_all(postgres::Schema{schema}.render(grants), "@role@", quoted);
}

namespace postgres {

std::string replace_all(std::string text, std::string_view placeholder, std::string_view value) {
    for (auto at = text.find(placeholder); at != std::string::npos; at = text.find(placeholder, at + value.size())) {
        text.replace(at, placeholder.size(), value);
    }
    return text;
}

Schema::Schema(std::string_view name)
    : name_{name}, quoted_{quote_postgres_schema(name)}, channel_{fmt::format("outbox_{}", util::stable_hash(name))} {}

std::string Schema::render(std::string_view sql) const {
    return replace_all(replace_all(replace_all(std::string{sql}, "@schema@", quoted_), "@name@", name_), "@channel@",
                       channel_);
}

int Schema::version(Connection& connection, const std::stop_token& stop) const {
    const auto exists = render("SELECT FROM pg_catalog.pg_tables WHERE schemaname = '@name@' AND tablename = 'state'");
    if (connection.script(exists, stop).size() == 0) return 0;
    const auto rows = connection.script(
        render(fmt::format(
            "SELECT version, oldest_release > '{{{}}}', array_to_string(oldest_release, '.') FROM @schema@.state",
            util::join(version_numbers))),
        stop);
    auto row = rows.only();
    const int stored = std::stoi(row.text());
    if (row.text() == "t") {
        throw ConfigError{fmt::format("schema {} needs outbox {} or later, and this is {}: upgrade", name_, row.text(),
                                      outbox::version)};
    }
    return stored;
}

void Schema::prepare(Connection& connection, bool may_migrate, const std::stop_token& stop) const {
    if (connection.server_version() < 140000) throw ConfigError{"outbox needs PostgreSQL 14 or later"};
    const int found = version(connection, stop);
    if (found >= postgres_schema_version()) return;
    if (!may_migrate) {
        const auto meant = found == 0 ? nearest_outbox(connection, name_, stop) : "";
        if (!meant.empty() && util::is_misspelling(name_, meant))
            throw ConfigError{fmt::format("schema {} has no outbox; the nearest that has one is {}", name_, meant)};
        throw ConfigError{fmt::format(
            "schema {} is at version {} of {} and migrate is off: run `outboxctl migrate`, or apply its SQL{}", name_,
            found, postgres_schema_version(), meant.empty() ? "" : "; or did you mean schema " + meant + "?")};
    }
    // A process that gets the lock second finds the work done. The timeout frees the lock if this process freezes.
    connection.script(render("BEGIN ISOLATION LEVEL READ COMMITTED;"
                             "SET LOCAL idle_in_transaction_session_timeout = '5s';"
                             "SELECT pg_advisory_xact_lock(hashtextextended('@channel@', 0))"),
                      stop);
    const int locked = std::min(version(connection, stop), postgres_schema_version());
    try {
        connection.script(postgres_migration_sql(name_, locked), stop);
    } catch (const Forbidden& error) {
        throw StoreError{fmt::format("{}, so schema {} stays at version {} of {}: run `outboxctl migrate` as its owner",
                                     error.what(), name_, locked, postgres_schema_version())};
    }
    connection.commit(stop);
}

}  // namespace postgres
}  // namespace outbox
