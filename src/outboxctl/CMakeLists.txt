add_executable(outboxctl daemon.cpp environment.cpp main.cpp)
target_link_libraries(outboxctl PRIVATE outbox::postgres outbox::redis outbox::kafka CLI11::CLI11)
outbox_set_warnings(outboxctl)
