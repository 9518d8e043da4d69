# Finds the system's libraries. Packages.cmake names the packages that hold them.
set(least_GNU 12)
set(least_Clang 14)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "cnnscope needs GCC ${least_GNU}, Clang ${least_Clang} or later, and "
    "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX.")
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
set(LINKED_MODULES fmt libexif libhwy libisal libjpeg libtiff-4 libwebp libwebpdemux libzip spng
  yaml-0.1 zlib)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET eigen3 ${LINKED_MODULES})
find_library(GIF_LIBRARY gif REQUIRED)
pkg_check_modules(HTTP_SERVER REQUIRED libmicrohttpd)
pkg_check_modules(HDF5 REQUIRED hdf5)

add_library(cnnscope_dependencies INTERFACE)
target_link_libraries(cnnscope_dependencies INTERFACE
  PkgConfig::LIBRARIES ${GIF_LIBRARY} ${HTTP_SERVER_LINK_LIBRARIES} Threads::Threads
  ${CMAKE_DL_LIBS})
target_include_directories(cnnscope_dependencies SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
# SSSE3 and AVX3_DL add nothing that the kernels use, and register tiles need vectors of known size.
target_compile_definitions(cnnscope_dependencies INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_link_options(cnnscope_dependencies INTERFACE LINKER:--as-needed)

add_library(hdf5_shared INTERFACE)
target_link_libraries(hdf5_shared INTERFACE ${HDF5_LINK_LIBRARIES})

# Debian's shared HDF5 loads curl and some 30 more libraries at every start, so the program links the
# archive where there is one that does without them. The Python module cannot: the archive is not
# position independent.
include(CheckCSourceCompiles)
find_library(HDF5_ARCHIVE libhdf5.a PATHS ${HDF5_LIBRARY_DIRS} NO_DEFAULT_PATH)
set(hdf5_static ${HDF5_ARCHIVE} sz z m ${CMAKE_DL_LIBS})
if(HDF5_ARCHIVE)
  block()
    set(CMAKE_REQUIRED_INCLUDES ${HDF5_INCLUDE_DIRS})
    set(CMAKE_REQUIRED_LIBRARIES ${hdf5_static})
    check_c_source_compiles("#include <hdf5.h>\nint main(void) { return H5open(); }" HDF5_ARCHIVE_LINKS)
  endblock()
endif()
add_library(hdf5_for_program INTERFACE)
if(HDF5_ARCHIVE_LINKS)
  target_link_libraries(hdf5_for_program INTERFACE ${hdf5_static})
else()
  target_link_libraries(hdf5_for_program INTERFACE hdf5_shared)
endif()
