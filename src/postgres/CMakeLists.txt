outbox_add_component(postgres address.cpp backend.cpp connection.cpp gap_prover.cpp gap_sampler.cpp inbox.cpp
                     log_page_reader.cpp migrator.cpp notify_listener.cpp pages.cpp poll_pacer.cpp schema.cpp writer.cpp)
outbox_embed(outbox_postgres sql outbox::postgres::sql)
target_link_libraries(outbox_postgres PUBLIC libpqxx::pqxx PRIVATE PostgreSQL::PostgreSQL)
