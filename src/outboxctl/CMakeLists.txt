add_executable(outboxctl daemon.cpp main.cpp messages.cpp output.cpp probes.cpp retention.cpp setup.cpp status.cpp)
target_link_libraries(outboxctl PRIVATE outbox::config outbox::postgres outbox::redis outbox::kafka outbox::prometheus
                                        CLI11::CLI11 httplib::httplib)
outbox_set_warnings(outboxctl)
