# Names every Debian package that is missing or too old at once, before anything fails for want of
# one. Only what the product needs is here: scripts/debian-packages.txt adds the tools of the tests.

# Each package, with a program, a pkg-config module or a header that shows it is there, and its
# least version. Those are Debian 12's, the oldest that are tested.
set(needed_programs flatbuffers-compiler=flatc pkg-config=pkg-config)
set(needed_modules
  libcli11-dev=CLI11=2.1 libeigen3-dev=eigen3=3.4 libexif-dev=libexif=0.6.24 libfmt-dev=fmt=9.1
  libhdf5-dev=hdf5=1.10.8 libheif-dev=libheif=1.15 libhwy-dev=libhwy=1.0.3
  libisal-dev=libisal=2.30 libjpeg-dev=libjpeg=2.1
  libmicrohttpd-dev=libmicrohttpd=0.9.75 libspng-dev=spng=0.7 libtiff-dev=libtiff-4=4.5
  libwebp-dev=libwebp=1.2 libyaml-dev=yaml-0.1=0.2.5 libzip-dev=libzip=1.7
  nlohmann-json3-dev=nlohmann_json=3.11 zlib1g-dev=zlib=1.2.13)
set(needed_headers
  libflatbuffers-dev=flatbuffers/base.h=2.0 libgif-dev=gif_lib.h=5.2 libnifti2-dev=nifti/nifti2.h
  libprotozero-dev=protozero/version.hpp=1.7 libstb-dev=stb/stb_image.h=2.27)

# Sets `version` to the major and minor numbers in macros, or in a title such as "name - v2.27".
function(cnnscope_header_version header)
  file(READ ${header} text LIMIT 8000)
  string(REGEX MATCH "(_MAJOR +| - v)([0-9]+)[^0-9]+([0-9]+)" ignored "${text}")
  set(version ${CMAKE_MATCH_2}.${CMAKE_MATCH_3} PARENT_SCOPE)
endfunction()

function(cnnscope_require_packages)
  set(missing)
  set(problems)
  if(NOT CMAKE_CXX_COMPILER)
    # pip names the compiler that built Python in CXX, whether or not it is installed.
    string(REGEX MATCH "[^ ]+" compiler "$ENV{CXX} c++")
    list(APPEND needed_programs g++=${compiler})
  endif()
  foreach(kind IN ITEMS programs modules headers)
    foreach(entry IN LISTS needed_${kind})
      string(REPLACE "=" ";" entry ${entry})
      list(POP_FRONT entry package sign least)
      unset(found)
      if(kind STREQUAL "programs")
        find_program(found ${sign} NO_CACHE)
      elseif(kind STREQUAL "headers")
        find_file(found ${sign} NO_CACHE)
        if(found)
          cnnscope_header_version(${found})
        endif()
      else()
        execute_process(COMMAND pkg-config --modversion ${sign} RESULT_VARIABLE status
          OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
        string(COMPARE EQUAL "${status}" 0 found)
      endif()
      if(NOT found)
        list(APPEND missing ${package})
      elseif(least AND version VERSION_LESS least)
        string(APPEND problems "cnnscope needs a newer library:\n"
          "  ${sign} ${least} or later, not ${version} (Debian's ${package})\n")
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
    string(APPEND problems "cnnscope needs packages that are missing. On Debian, run:\n"
      "  sudo apt-get install ${missing}\n")
  endif()
  if(problems)
    message(FATAL_ERROR "${problems}")
  endif()
endfunction()

# Another machine's libraries are not where these probes look.
if(NOT CMAKE_CROSSCOMPILING)
  cnnscope_require_packages()
endif()
