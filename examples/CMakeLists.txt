find_package(opentelemetry-cpp REQUIRED CONFIG COMPONENTS sdk)

add_custom_target(examples)

function(outbox_add_example name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  outbox_set_warnings(${name})
  # Nothing times these, so they are built for a short build.
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(examples ${name})
endfunction()

outbox_add_example(order_service outbox::postgres outbox::kafka)
outbox_add_example(redis_order_service outbox::redis outbox::kafka)
outbox_add_example(libpq_writer outbox::core PostgreSQL::PostgreSQL)
outbox_add_example(subscriber outbox::postgres)
outbox_add_example(streams outbox::redis)
outbox_add_example(orders outbox::postgres outbox::kafka)
outbox_add_example(payments outbox::postgres outbox::kafka)
outbox_add_example(payment_saga outbox::postgres)
outbox_add_example(configured outbox::config outbox::postgres outbox::kafka outbox::prometheus
  outbox::opentelemetry opentelemetry-cpp::trace)
outbox_add_example(unit_test outbox::testing)
