cmake_minimum_required(VERSION 3.25)

file(STRINGS include/outbox/version.hpp outbox_version REGEX " version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" outbox_version "${outbox_version}")
project(outbox VERSION ${outbox_version} DESCRIPTION "A transactional outbox for C++" LANGUAGES CXX)

option(OUTBOX_BUILD_TESTS "Build the tests, examples and benchmark" OFF)
option(OUTBOX_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(OUTBOX_WERROR "Treat our own warnings as errors" OFF)
# AUTO builds a part if its dependencies are there; ON insists on them.
set(OUTBOX_WITH_POSTGRES AUTO CACHE STRING "Build outbox::postgres: ON, OFF or AUTO")
set(OUTBOX_WITH_KAFKA AUTO CACHE STRING "Build outbox::kafka: ON, OFF or AUTO")
if(PROJECT_IS_TOP_LEVEL)
  set(OUTBOX_WITH_TOOL AUTO CACHE STRING "Build outboxctl: ON, OFF or AUTO")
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
target_link_libraries(outbox_core INTERFACE spdlog::spdlog Threads::Threads)

outbox_add_component(testing)

outbox_add_optional(postgres src/postgres)
outbox_add_optional(kafka src/kafka)
outbox_add_optional(tool src/outboxctl)

if(OUTBOX_INSTALL)
  include(cmake/install.cmake)
endif()

if(OUTBOX_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
