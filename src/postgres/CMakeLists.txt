outbox_add_component(postgres address.cpp backend.cpp connection.cpp doorbell.cpp gap_prover.cpp inbox.cpp
                     pages.cpp schema.cpp writer.cpp)
outbox_embed(outbox_postgres sql outbox::postgres::sql)
target_link_libraries(outbox_postgres PUBLIC libpqxx::pqxx PRIVATE PostgreSQL::PostgreSQL)
