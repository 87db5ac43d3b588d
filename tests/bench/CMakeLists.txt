

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(outbox_bench ${sources})
target_link_libraries(outbox_bench PRIVATE outbox_test_support PostgreSQL::PostgreSQL CLI11::CLI11)
set_target_properties(outbox_bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
outbox_set_warnings(outbox_bench)
