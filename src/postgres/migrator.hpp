#pragma once

#include "database.hpp"

#include <atomic>
#include <stop_token>

namespace outbox::postgres {

/// Decides when the schema is checked and migrated. Thread-safe.
class Migrator {
public:
    explicit Migrator(Database& database) : database_{database} {}

    /// Calls `Schema::prepare`, and retries while other transactions hold locks that the migration needs.
    void prepare(const std::stop_token& stop);

    /// Returns `read()`. A restore or a failover can take the schema back to an earlier version, so if `read` finds
    /// an object missing, this prepares the schema again and repeats the call.
    template <class Read>
    auto with_current_schema(const std::stop_token& stop, const Read& read) {
        try {
            return read();
        } catch (const MissingObject&) {
            if (!prepared_ || !prepare_again(stop)) throw;
        }
        return read();
    }

private:
    /// False if the schema is missing. A missing schema is not created, because a restore may be about to create it.
    bool prepare_again(const std::stop_token& stop);

    Database& database_;
    /// Whether `prepare` has succeeded. A backend that only inspects a store never migrates it.
    std::atomic<bool> prepared_ = false;
};

}  // namespace outbox::postgres
