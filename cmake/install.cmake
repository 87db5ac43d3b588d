include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/outbox)

# One export file each, so that a component's dependencies are needed only by those who ask for it.
get_property(components GLOBAL PROPERTY outbox_components)
foreach(component IN LISTS components)
  install(TARGETS outbox_${component} EXPORT outbox-${component})
  install(EXPORT outbox-${component} NAMESPACE outbox:: FILE ${component}.targets.cmake DESTINATION ${package_folder})
endforeach()

if(TARGET outboxctl)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(outboxctl PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS outboxctl)
endif()

write_basic_package_version_file(${PROJECT_BINARY_DIR}/outbox-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/outbox-config.cmake cmake/outbox-dependencies.cmake
  ${PROJECT_BINARY_DIR}/outbox-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/outbox TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
