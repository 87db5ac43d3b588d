cmake_minimum_required(VERSION 3.25)

file(STRINGS include/outbox/base/version.hpp outbox_version REGEX " version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" outbox_version "${outbox_version}")
project(outbox VERSION ${outbox_version} DESCRIPTION "A transactional outbox for C++" LANGUAGES CXX)

option(OUTBOX_BUILD_TESTS "Build the tests, examples and benchmark" OFF)
option(OUTBOX_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(OUTBOX_WERROR "Treat our own warnings as errors" OFF)
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
else()
  set(OUTBOX_WITH_TOOL OFF CACHE STRING "Build outboxctl: ON, OFF or AUTO")
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/outbox-dependencies.cmake)
include(cmake/components.cmake)
include(cmake/embed.cmake)

outbox_find_dependencies(core missing)
if(missing)
  message(FATAL_ERROR "outbox needs ${missing}")
endif()
outbox_add_component(core)
target_include_directories(outbox_core INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(outbox_core INTERFACE cxx_std_20)
target_link_libraries(outbox_core INTERFACE spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads)

outbox_add_component(testing)

# Each has an option OUTBOX_WITH_<NAME>. The tool comes last, because it takes in whichever of the others are built.
outbox_add_optional(postgres src/postgres BACKENDS postgres)
outbox_add_optional(kafka src/kafka PUBLISHERS kafka)
outbox_add_optional(redis src/redis BACKENDS redis PUBLISHERS streams)
outbox_add_optional(config src/config)
outbox_add_optional(prometheus src/prometheus)
outbox_add_optional(opentelemetry src/opentelemetry)
outbox_add_optional(tool src/outboxctl)

if(OUTBOX_INSTALL)
  include(cmake/install.cmake)
endif()

if(OUTBOX_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
