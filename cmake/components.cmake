function(outbox_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
    $<$<BOOL:${OUTBOX_WERROR}>:-Werror>)
endfunction()

# Adds outbox::<name> from the given sources. With none it is header-only.
function(outbox_add_component name)
  if(ARGN)
    add_library(outbox_${name} ${ARGN})
    target_link_libraries(outbox_${name} PUBLIC outbox::core)
    set_target_properties(outbox_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
    outbox_set_warnings(outbox_${name})
    # A parent project builds only the components that it links, unless it installs them.
    if(NOT PROJECT_IS_TOP_LEVEL AND NOT OUTBOX_INSTALL)
      set_target_properties(outbox_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  else()
    add_library(outbox_${name} INTERFACE)
    if(NOT name STREQUAL "core")
      target_link_libraries(outbox_${name} INTERFACE outbox::core)
    endif()
  endif()
  add_library(outbox::${name} ALIAS outbox_${name})
  set_target_properties(outbox_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY outbox_components ${name})
endfunction()

# Adds `folder`, depending on the option OUTBOX_WITH_<NAME>. With AUTO, the folder is built if its dependencies are
# found. With ON, a missing dependency is an error.
#
# BACKENDS and PUBLISHERS list the factories in <outbox/config/NAME.hpp>, for outboxctl. A factory's function has the
# same name as its section of the configuration.
function(outbox_add_optional name folder)
  cmake_parse_arguments(PARSE_ARGV 2 factory "" "" "BACKENDS;PUBLISHERS")
  if(factory_BACKENDS OR factory_PUBLISHERS)
    set_property(GLOBAL APPEND PROPERTY outbox_components_with_factories ${name})
    set_property(GLOBAL PROPERTY outbox_${name}_backends ${factory_BACKENDS})
    set_property(GLOBAL PROPERTY outbox_${name}_publishers ${factory_PUBLISHERS})
  endif()
  string(TOUPPER "OUTBOX_WITH_${name}" option)
  set(${option} AUTO CACHE STRING "Build the component ${name}: ON, OFF or AUTO")
  if(NOT ${option})
    return()
  endif()
  outbox_find_dependencies(${name} missing)
  if(NOT missing)
    add_subdirectory(${folder})
  elseif(${option} STREQUAL "AUTO")
    message(STATUS "outbox: leaving out ${name}, which needs ${missing}")
  else()
    message(FATAL_ERROR "outbox: ${name} needs ${missing}")
  endif()
endfunction()
