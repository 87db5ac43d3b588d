find_package(Catch2 3 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(opentelemetry-cpp REQUIRED CONFIG COMPONENTS sdk exporters_in_memory)
include(Catch)

add_library(outbox_test_support STATIC support/kafka.cpp support/postgres.cpp support/process.cpp support/proxy.cpp
  support/redis.cpp)
target_include_directories(outbox_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(outbox_test_support PUBLIC outbox::testing outbox::postgres outbox::redis outbox::kafka RdKafka::rdkafka
  hiredis::hiredis)
outbox_set_warnings(outbox_test_support)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp conformance/*.cpp integration/*.cpp)
add_executable(outbox_tests ${sources})
target_link_libraries(outbox_tests PRIVATE outbox_test_support outbox::config outbox::prometheus outbox::opentelemetry
  opentelemetry-cpp::in_memory_span_exporter Catch2::Catch2WithMain OpenSSL::Crypto)
outbox_set_warnings(outbox_tests)
# These tests wait far more than they compute, so they are built for a short build.
target_compile_options(outbox_tests PRIVATE -O0)
target_include_directories(outbox_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(outbox_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
target_compile_definitions(outbox_tests PRIVATE OUTBOX_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# A test tagged [alone] needs the processors or the shared servers to itself. One tagged [slow] mostly waits, so it
# starts first. One tagged [outage] waits too, while it keeps one of the spare servers down. Those tagged
# [proxied] take turns on the broker's one port for a proxy. The sanitizers run those, and the rest.
catch_discover_tests(outbox_tests TEST_SPEC "~[alone]~[slow]~[outage]~[proxied]~[.]" DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 240 LABELS sanitize)
catch_discover_tests(outbox_tests TEST_SPEC "[proxied]" DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 240 LABELS sanitize COST 60 RESOURCE_LOCK proxied)
catch_discover_tests(outbox_tests TEST_SPEC "[slow]" DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 240 COST 100)
catch_discover_tests(outbox_tests TEST_SPEC "[alone]" DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 240 RUN_SERIAL ON)
set(spare ${PROJECT_SOURCE_DIR}/cmake/dev/spare.sh)
set(on_spare TIMEOUT 240 COST 200 RESOURCE_LOCK spare ENVIRONMENT OUTBOX_ON_SPARE_SERVERS=1)
set_target_properties(outbox_tests PROPERTIES CROSSCOMPILING_EMULATOR ${spare})
catch_discover_tests(outbox_tests TEST_SPEC "[outage]" DISCOVERY_MODE PRE_TEST PROPERTIES ${on_spare})

add_executable(outbox_simulation simulation/consuming.cpp simulation/main.cpp simulation/world.cpp)
target_link_libraries(outbox_simulation PRIVATE outbox::testing)
outbox_set_warnings(outbox_simulation)
add_test(NAME "simulation: 3,000 seeds keep every guarantee" COMMAND outbox_simulation 3000)
add_test(NAME "simulation: 100 more" COMMAND outbox_simulation 100 3001)
set_tests_properties("simulation: 100 more" PROPERTIES LABELS sanitize)

add_executable(outbox_demo demo/main.cpp)
target_link_libraries(outbox_demo PRIVATE outbox_test_support)
outbox_set_warnings(outbox_demo)
foreach(backend postgres redis)
  add_test(NAME "demo: ${backend}" COMMAND ${spare} $<TARGET_FILE:outbox_demo> ${backend})
  set_tests_properties("demo: ${backend}" PROPERTIES ${on_spare})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS chaos/*.cpp)
add_executable(outbox_chaos ${sources})
target_link_libraries(outbox_chaos PRIVATE outbox_test_support CLI11::CLI11)
target_compile_options(outbox_chaos PRIVATE -O0)
outbox_set_warnings(outbox_chaos)
add_test(NAME "chaos: PostgreSQL, exactly once" COMMAND outbox_chaos --minutes 0.5 --brokers 1 --exactly-once)
add_test(NAME "chaos: Redis, at least once" COMMAND outbox_chaos --minutes 0.5 --brokers 1 --backend redis)
add_test(NAME "chaos: consuming" COMMAND outbox_chaos --minutes 0.5 --consume)
# `./dev chaos` has no shared servers, so these must not lean on any.
set_tests_properties("chaos: PostgreSQL, exactly once" "chaos: Redis, at least once" "chaos: consuming"
  PROPERTIES COST 50 ENVIRONMENT_MODIFICATION "OUTBOX_KAFKA_BROKERS=unset:;OUTBOX_POSTGRES_URL=unset:;OUTBOX_REDIS_URL=unset:")

# `./dev fuzz` links this with libFuzzer. Here it is only compiled, so that it cannot rot.
add_library(outbox_fuzz OBJECT fuzz/main.cpp)
target_include_directories(outbox_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(outbox_fuzz PRIVATE outbox::core)
outbox_set_warnings(outbox_fuzz)

# `./dev bench` builds it, and the lint compiles it.
add_subdirectory(bench EXCLUDE_FROM_ALL)

# What `./dev run` builds.
add_custom_target(programs)
add_dependencies(programs outboxctl outbox_simulation examples)
