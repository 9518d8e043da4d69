# Writes the scripts and styles of viewer/ as a C++ table, so the program carries its own pages.
# It is done when configuring, which an edit to any of them repeats.
function(cnnscope_embed_web_files target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/viewer/*.js ${PROJECT_SOURCE_DIR}/viewer/*.css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(table ${PROJECT_BINARY_DIR}/generated/web_files.inc)
  file(WRITE ${table}.new "")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    file(APPEND ${table}.new "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(COPY_FILE ${table}.new ${table} ONLY_IF_DIFFERENT)
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()

# Writes the reader for a FlatBuffers schema beside that table. This too is done when configuring,
# so that clang-tidy finds it.
function(cnnscope_compile_schema schema)
  find_program(FLATC flatc REQUIRED)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema} ${FLATC})
  execute_process(COMMAND ${FLATC} --cpp --scoped-enums --reflect-types --no-warnings
    -o ${PROJECT_BINARY_DIR}/generated ${PROJECT_SOURCE_DIR}/${schema} COMMAND_ERROR_IS_FATAL ANY)
endfunction()
