outbox_add_component(redis backend.cpp client.cpp command.cpp connection.cpp failover_guard.cpp log_pages.cpp
                     sentinels.cpp socket.cpp stream_adder.cpp stream_consumer.cpp stream_group.cpp
                     stream_link.cpp stream_poison.cpp stream_publisher.cpp stream_reader.cpp tls.cpp writer.cpp)
outbox_embed(outbox_redis lua outbox::redis::lua)
target_link_libraries(outbox_redis PRIVATE hiredis::hiredis)
if(TARGET OpenSSL::SSL)
  target_link_libraries(outbox_redis PRIVATE OpenSSL::SSL)
  target_compile_definitions(outbox_redis PRIVATE OUTBOX_REDIS_TLS)
endif()
