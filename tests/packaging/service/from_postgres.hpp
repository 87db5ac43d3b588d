#pragma once

#include "relay_one.hpp"

#include <outbox/postgres.hpp>

#include <pqxx/connection>
#include <pqxx/transaction>

inline int relay_from_postgres(std::shared_ptr<outbox::Publisher> destination) {
    const outbox::PostgresOptions options{.url = variable("OUTBOX_POSTGRES_URL"), .schema = new_name()};
    const auto enqueue = [&] {
        pqxx::connection connection{options.url};
        pqxx::work tx{connection};
        outbox::PostgresWriter{{.schema = options.schema}}.enqueue(tx, {.topic = options.schema, .payload = "hello"});
        tx.commit();
    };
    return relay_one(std::make_shared<outbox::PostgresBackend>(options), enqueue, std::move(destination));
}
