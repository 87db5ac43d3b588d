#pragma once

// The schema as SQL text, for teams that run their own migration tool.

#include <cstdint>
#include <string>
#include <string_view>

namespace outbox {

/// The schema version that this release migrates to.
int postgres_schema_version();

/// The statements that bring a schema from `from_version` (0 if there is none) up to date. Run them in one transaction.
std::string postgres_migration_sql(std::string_view schema = "outbox", int from_version = 0);

enum class PostgresRole : std::uint8_t {
    /// Enqueues. Cannot read messages.
    writer,
    /// Runs an `Outbox` on a schema that is already migrated.
    relay,
    /// Inspects, replays, discards, and removes routes.
    operator_,
};

/// The statements that give the database role `grantee` what it needs for that job.
std::string postgres_grants_sql(PostgresRole role, std::string_view grantee, std::string_view schema = "outbox");

}  // namespace outbox
