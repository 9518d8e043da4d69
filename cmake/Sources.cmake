# Adds every .cpp file of each folder to a target. With CMAKE_UNITY_BUILD a folder compiles as one
# unit, which is how the sanitizer build and clang-tidy stay quick.
function(cnnscope_add_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    # Highway includes a kernel's file again for each instruction set, so those stay apart.
    if(NOT folder STREQUAL "src/kernels")
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
