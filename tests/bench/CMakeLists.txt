file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(outbox_bench ${sources})
target_link_libraries(outbox_bench PRIVATE outbox_test_support outbox::prometheus PostgreSQL::PostgreSQL CLI11::CLI11)
target_compile_definitions(outbox_bench PRIVATE OUTBOX_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_target_properties(outbox_bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
outbox_set_warnings(outbox_bench)
# When it optimises, GCC finds a false one in the variant of pqxx::params.
target_compile_options(outbox_bench PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
