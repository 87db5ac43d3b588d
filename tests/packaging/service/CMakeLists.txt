# A stranger's project. OUTBOX_SOURCE chooses add_subdirectory over find_package.
cmake_minimum_required(VERSION 3.25)
project(service CXX)

if(OUTBOX_SOURCE)
  add_subdirectory(${OUTBOX_SOURCE} outbox)
  if(TARGET outboxctl OR TARGET outbox_tests)
    message(FATAL_ERROR "a subproject must build only the libraries")
  endif()
else()
  find_package(outbox 0.1 REQUIRED COMPONENTS postgres kafka)
endif()

add_executable(service main.cpp)
target_link_libraries(service PRIVATE outbox::postgres outbox::kafka)
