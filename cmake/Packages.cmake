# Names every missing Debian package at once, before anything fails for want of one. Only what the
# product needs is here: scripts/debian-packages.txt adds the tools of the tests.

# Each package, with a program, a pkg-config module or a header that shows it is there.
set(needed_programs pkg-config=pkg-config)
set(needed_modules
  libcpp-httplib-dev=cpp-httplib libeigen3-dev=eigen3 libexif-dev=libexif libfmt-dev=fmt
  libhdf5-dev=hdf5 libhwy-dev=libhwy libisal-dev=libisal libjpeg-dev=libjpeg libspng-dev=spng
  libssl-dev=openssl libtiff-dev=libtiff-4 libwebp-dev=libwebp libzip-dev=libzip zlib1g-dev=zlib)
set(needed_headers
  libaec-dev=szlib.h libcli11-dev=CLI/CLI.hpp libgif-dev=gif_lib.h
  libprotozero-dev=protozero/pbf_reader.hpp libstb-dev=stb/stb_image.h
  nlohmann-json3-dev=nlohmann/json.hpp)

function(cnnscope_require_packages)
  set(missing)
  if(NOT CMAKE_CXX_COMPILER)
    # pip names the compiler that built Python in CXX, whether or not it is installed.
    string(REGEX MATCH "[^ ]+" compiler "$ENV{CXX} c++")
    list(APPEND needed_programs g++=${compiler})
  endif()
  foreach(kind IN ITEMS programs modules headers)
    foreach(entry IN LISTS needed_${kind})
      string(REPLACE "=" ";" entry ${entry})
      list(POP_FRONT entry package sign)
      unset(found)
      if(kind STREQUAL "programs")
        find_program(found ${sign} NO_CACHE)
      elseif(kind STREQUAL "headers")
        find_path(found ${sign} NO_CACHE)
      else()
        execute_process(COMMAND pkg-config --exists ${sign} RESULT_VARIABLE status)
        string(COMPARE EQUAL "${status}" 0 found)
      endif()
      if(NOT found)
        list(APPEND missing ${package})
      endif()
    endforeach()
  endforeach()
  if(CNNSCOPE_PYTHON AND Python_EXECUTABLE)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
      OUTPUT_VARIABLE python_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT EXISTS ${python_headers}/Python.h)
      list(APPEND missing python3-dev)
    endif()
  endif()
  if(missing)
    list(SORT missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "cnnscope needs packages that are missing. On Debian, run:\n"
      "  sudo apt-get install ${missing}\n")
  endif()
endfunction()

# Another machine's libraries are not where these probes look.
if(NOT CMAKE_CROSSCOMPILING)
  cnnscope_require_packages()
endif()
