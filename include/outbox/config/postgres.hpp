#pragma once

#include <outbox/config/section.hpp>
#include <outbox/postgres/backend.hpp>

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

/// Needs `outbox::postgres`.
inline Factory<OutboxBackend> postgres() {
    return {"postgres", "url", [](const Section& section) {
                return [options = read_postgres(section)] { return std::make_shared<PostgresBackend>(options); };
            }};
}

}  // namespace outbox::config
