cmake_minimum_required(VERSION 3.25)
project(cnnscope VERSION 0.2.0 LANGUAGES NONE)

option(CNNSCOPE_TESTS "Build the C++ tests and benchmarks" OFF)
option(CNNSCOPE_PYTHON "Build the Python module" OFF)
option(CNNSCOPE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(CNNSCOPE_FUZZ "Build the fuzzers, which need Clang" OFF)

include(cmake/Packages.cmake)
enable_language(C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Most of the code handles names and shapes, where -O2 takes half as long again to compile and gains
# 2% of a command. The engine, which loops over values and pixels, has -O2.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

# Without contraction, a fused stage rounds exactly as the same operation does alone.
add_compile_options(-ffp-contract=off)
if(NOT SKBUILD)
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
endif()
if(CNNSCOPE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(CNNSCOPE_SANITIZE _GLIBCXX_ASSERTIONS)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Sources.cmake)

file(GLOB features RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/features/*)
add_library(cnnscope_engine OBJECT)
cnnscope_add_folders(cnnscope_engine src/core src/kernels src/ops src/runtime src/media)
target_compile_options(cnnscope_engine PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(cnnscope_engine PRIVATE include src)
target_link_libraries(cnnscope_engine PRIVATE cnnscope_dependencies)

add_library(cnnscope STATIC $<TARGET_OBJECTS:cnnscope_engine>)
cnnscope_add_folders(cnnscope src/graph src/formats src/formats/keras src/formats/onnx
  src/formats/pt2 src/formats/saved_model src/formats/tflite src/model src/render ${features})
# Without optimisation, fmt's pragmas would leak out of the precompiled header.
if(CMAKE_UNITY_BUILD AND CMAKE_BUILD_TYPE STREQUAL Release)
  target_precompile_headers(cnnscope PRIVATE <algorithm> <cmath> <filesystem> <functional> <map>
    <memory> <mutex> <optional> <set> <span> <variant> <fmt/ranges.h> <nlohmann/json.hpp>)
endif()
cnnscope_embed_web_files(cnnscope)
cnnscope_compile_schema(src/formats/tflite/model.fbs)
target_include_directories(cnnscope PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src>")
target_compile_definitions(cnnscope PUBLIC CNNSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cnnscope PUBLIC
  $<BUILD_INTERFACE:cnnscope_dependencies> $<INSTALL_INTERFACE:cnnscope::dependencies>)

add_executable(cnnscope_program)
cnnscope_add_folders(cnnscope_program src/cli)
set_target_properties(cnnscope_program PROPERTIES OUTPUT_NAME cnnscope)
target_link_libraries(cnnscope_program PRIVATE cnnscope hdf5_for_program)

include(cmake/Install.cmake)
if(CNNSCOPE_PYTHON)
  add_subdirectory(python)
endif()
if(CNNSCOPE_TESTS)
  find_package(GTest REQUIRED)
  add_executable(cnnscope_tests)
  cnnscope_add_folders(cnnscope_tests tests/cpp)
  target_compile_options(cnnscope_tests PRIVATE -O1)  # in the sanitizers' build too
  set_source_files_properties(tests/cpp/gradient_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_DEFINITIONS CNNSCOPE_OPS_FOLDER="${PROJECT_SOURCE_DIR}/src/ops")
  target_link_libraries(cnnscope_tests PRIVATE cnnscope hdf5_shared GTest::gmock GTest::gtest_main)

  add_executable(cnnscope_thread_tests EXCLUDE_FROM_ALL tests/cpp/threads_test.cpp src/core/cgroup.cpp
    src/core/interrupt.cpp src/core/memory.cpp src/core/threads.cpp src/core/workers.cpp)
  target_include_directories(cnnscope_thread_tests PRIVATE include src)
  target_compile_options(cnnscope_thread_tests PRIVATE -fsanitize=thread -O1 -g1)
  target_link_options(cnnscope_thread_tests PRIVATE -fsanitize=thread)
  target_link_libraries(cnnscope_thread_tests PRIVATE cnnscope_dependencies GTest::gtest_main)

  find_package(benchmark REQUIRED)
  add_executable(cnnscope_bench EXCLUDE_FROM_ALL bench/kernels.cpp)
  target_link_libraries(cnnscope_bench PRIVATE cnnscope hdf5_shared benchmark::benchmark)
  add_executable(cnnscope_loops EXCLUDE_FROM_ALL bench/loops.cpp)
  target_link_libraries(cnnscope_loops PRIVATE cnnscope hdf5_shared)
endif()
if(CNNSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
