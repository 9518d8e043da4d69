# `cmake --install` gives the program, and the library for find_package(cnnscope).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS cnnscope_program COMPONENT program)

target_compile_features(cnnscope INTERFACE cxx_std_20)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cnnscope)
install(TARGETS cnnscope EXPORT cnnscope-targets
  ARCHIVE COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/cnnscope TYPE INCLUDE COMPONENT library)
install(EXPORT cnnscope-targets NAMESPACE cnnscope:: DESTINATION ${package_folder} COMPONENT library)

configure_file(cmake/cnnscope-config.cmake.in cnnscope-config.cmake @ONLY)
write_basic_package_version_file(cnnscope-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/cnnscope-config.cmake ${PROJECT_BINARY_DIR}/cnnscope-config-version.cmake
  DESTINATION ${package_folder} COMPONENT library)
install(FILES THIRD_PARTY.md TYPE DOC COMPONENT library)
