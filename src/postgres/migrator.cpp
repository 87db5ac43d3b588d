#include "migrator.hpp"

#include <spdlog/fmt/fmt.h>

namespace outbox::postgres {

void Migrator::prepare(const std::stop_token& stop) {
    const auto attempt = [&](Connection& connection) {
        database_.schema.prepare(connection, database_.options.migrate, stop);
        return true;
    };
    // Each attempt waits half a second for its locks. The transactions that queued behind it run before the next.
    for (int attempts_left = 60;;) {
        try {
            database_.pool.use(stop, attempt);
            prepared_ = true;
            return;
        } catch (const LockUnavailable& error) {
            if (--attempts_left > 0) continue;
            throw StoreError{fmt::format(
                "{}, in every attempt to migrate schema {}: end the transaction that holds a lock in it, and try again",
                error.what(), database_.options.schema)};
        }
    }
}

bool Migrator::prepare_again(const std::stop_token& stop) {
    try {
        return database_.pool.use(stop, [&](Connection& connection) {
            if (database_.schema.version(connection, stop) == 0) return false;
            database_.schema.prepare(connection, database_.options.migrate, stop);
            return true;
        });
    } catch (const ConfigError& error) {
        // Callers never retry after a ConfigError, but this error ends as soon as someone migrates.
        throw StoreError{error.what()};
    }
}

}  // namespace outbox::postgres
