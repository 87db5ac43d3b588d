outbox_add_component(prometheus metrics.cpp)
target_link_libraries(outbox_prometheus PUBLIC prometheus-cpp::core)
