outbox_add_component(opentelemetry tracer.cpp)
target_link_libraries(outbox_opentelemetry PUBLIC opentelemetry-cpp::api)
