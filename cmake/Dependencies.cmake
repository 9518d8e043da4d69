# Finds the system's libraries. Packages.cmake names the packages that hold them.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
set(LINKED_MODULES fmt libexif libhwy libisal libjpeg libtiff-4 libwebp libwebpdemux libzip spng zlib)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET eigen3 ${LINKED_MODULES})
find_library(GIF_LIBRARY gif REQUIRED)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(HDF5 REQUIRED hdf5)

add_library(cnnscope_dependencies INTERFACE)
target_link_libraries(cnnscope_dependencies INTERFACE
  PkgConfig::LIBRARIES ${GIF_LIBRARY} Threads::Threads)
target_include_directories(cnnscope_dependencies SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
# SSSE3 and AVX3_DL add nothing that the kernels use, and register tiles need vectors of known size.
target_compile_definitions(cnnscope_dependencies INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_link_options(cnnscope_dependencies INTERFACE LINKER:--as-needed)

add_library(hdf5_shared INTERFACE)
target_link_libraries(hdf5_shared INTERFACE ${HDF5_LINK_LIBRARIES})

# The shared HDF5 loads some 35 libraries at every start, so the program links the static one.
# The Python module cannot: that archive is not position independent.
find_library(HDF5_ARCHIVE libhdf5.a HINTS ${HDF5_LIBRARY_DIRS} REQUIRED)
add_library(hdf5_static INTERFACE)
target_link_libraries(hdf5_static INTERFACE ${HDF5_ARCHIVE} sz z ${CMAKE_DL_LIBS})
