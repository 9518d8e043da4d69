# A project that knows cnnscope only as it is installed. tests/python/test_install.py builds it.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

find_package(cnnscope 0.1 REQUIRED)
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE cnnscope::cnnscope)
