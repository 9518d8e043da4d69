# pip asks for the stable ABI, from Python 3.12 on.
find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A domain of its own keeps it from sharing nanobind's state with modules that use another C++ library.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN cnnscope NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP)
cnnscope_add_folders(_core python)
target_link_libraries(_core PRIVATE cnnscope hdf5_shared Python::NumPy)

# The package is assembled in the build folder, where the tests import it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/cnnscope)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS cnnscope/*.py cnnscope/*.pyi cnnscope/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS _core DESTINATION cnnscope COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${files} DESTINATION cnnscope COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  # The program itself, so that the command does not wait for an interpreter to start.
  install(TARGETS cnnscope_program DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
