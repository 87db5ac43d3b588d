#pragma once

#include "connection.hpp"
#include "schema.hpp"

#include <outbox/spi/pool.hpp>
#include <outbox/util/require.hpp>

#include <array>
#include <atomic>
#include <utility>

namespace outbox::postgres {

/// The backend's options, schema and connections. Thread-safe.
class Database {
public:
    explicit Database(PostgresOptions chosen)
        : options{std::move(chosen)},
          schema{options.schema},
          pool{options.pool_size, connector()},
          address_{options.url, "url"},
          heartbeat_pool_{1, connector()} {
        util::require(options.pool_size >= 1, "pool_size", "must be at least 1");
        util::require(options.listen || options.listen_url.empty(), "listen_url", "has no use while listen is off");
        util::require_duration(options.fallback_poll, "fallback_poll");
        util::require_duration(options.connect_timeout, "connect_timeout");
        util::require_duration(options.timeout, "timeout");
        util::require(options.timeout <= std::chrono::hours{24}, "timeout", "must be at most 24 hours");
        util::require_duration(options.long_transaction, "long_transaction");
    }

    [[nodiscard]] Query query(std::string_view sql, std::vector<Value> values = {}) const {
        return {schema.render(sql), std::move(values)};
    }

    /// Runs the queries as one transaction, on a connection from the pool.
    template <std::same_as<Query>... Queries>
    std::vector<Rows> run_all(const std::stop_token& stop, Queries... queries) {
        const std::array all{std::move(queries)...};
        return pool.use(stop, [&](Connection& connection) { return connection.run(all, stop); });
    }

    Rows run(std::string_view sql, std::vector<Value> values, const std::stop_token& stop) {
        return run_all(stop, query(sql, std::move(values))).front();
    }

    /// Like `run`, on the connection that is kept for heartbeats.
    Rows run_for_heartbeat(std::string_view sql, std::vector<Value> values, const std::stop_token& stop) {
        const std::array queries{query(sql, std::move(values))};
        return heartbeat_pool_.use(stop, [&](Connection& connection) { return connection.run(queries, stop).front(); });
    }

    /// Advances the sequence if it is behind the log or a cursor. False if it was not behind.
    bool repair_sequence(const std::stop_token& stop) {
        return run("SELECT @schema@.repair_sequence()", {}, stop).only().flag();
    }

    /// Printable text for a text column. A database in another encoding could refuse it, so there it becomes ASCII.
    [[nodiscard]] std::string storable(const std::string& text) const {
        return stores_unicode_ ? text : util::escape_to_ascii(text);
    }

    const PostgresOptions options;
    const Schema schema;
    spi::Pool<Connection> pool;

private:
    spi::Pool<Connection>::Connect connector() {
        return [this](const auto& stop) {
            auto connection = std::make_unique<Connection>(address_, options, stop);
            stores_unicode_ = connection->stores_unicode();
            return connection;
        };
    }

    Address address_;
    std::atomic<bool> stores_unicode_ = false;
    /// Separate, so that relays that keep every other connection busy do not lose their leases.
    spi::Pool<Connection> heartbeat_pool_;
};

}  // namespace outbox::postgres
