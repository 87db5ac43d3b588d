function(outbox_add_example name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  outbox_set_warnings(${name})
endfunction()

outbox_add_example(order_service outbox::postgres outbox::kafka)
# GCC 15 wrongly finds an uninitialised value inside libpqxx's parameter list.
target_compile_options(order_service PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
outbox_add_example(redis_order_service outbox::redis outbox::kafka)
outbox_add_example(libpq_writer outbox::core PostgreSQL::PostgreSQL)
