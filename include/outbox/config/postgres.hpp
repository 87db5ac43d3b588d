#pragma once

#include <outbox/config/factory.hpp>
#include <outbox/postgres/backend.hpp>
#include <outbox/postgres/schema.hpp>

namespace outbox::config {

inline PostgresOptions read_postgres(const Section& section) {
    PostgresOptions options{.credentials = section.credentials()};
    section.read("url", options.url);
    section.read("schema", options.schema);
    section.read("migrate", options.migrate);
    section.read("listen", options.listen);
    section.read("listen_url", options.listen_url);
    section.read("fallback_poll", options.fallback_poll);
    section.read("pool_size", options.pool_size);
    section.read("connect_timeout", options.connect_timeout);
    section.read("timeout", options.timeout);
    section.read("long_transaction", options.long_transaction);
    return options;
}

inline Operations<OutboxBackend> read_postgres_operations(const Section& section) {
    auto options = read_postgres(section);
    options.migrate = false;
    const auto grants_sql = [schema = options.schema](Role role, const std::string& grantee) {
        const auto job = role == Role::writer  ? PostgresRole::writer
                         : role == Role::relay ? PostgresRole::relay
                                               : PostgresRole::operator_;
        return postgres_grants_sql(job, grantee, schema);
    };
    return {.check_schema = [options](const std::stop_token& stop) { PostgresBackend{options}.prepare(stop); },
            .migration_sql = [schema = options.schema](int from) { return postgres_migration_sql(schema, from); },
            .grants_sql = grants_sql};
}

/// Needs `outbox::postgres`.
inline Factory<OutboxBackend> postgres() {
    const auto read = [](const Section& section) {
        return [options = read_postgres(section)] { return std::make_shared<PostgresBackend>(options); };
    };
    return {.name = "postgres", .address_key = "url", .read = read, .read_operations = read_postgres_operations};
}

}  // namespace outbox::config
