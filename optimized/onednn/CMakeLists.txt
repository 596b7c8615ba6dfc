# oneDNN as a library under test.

option(GRADGATE_ONEDNN "Build the onednn backend if its library is found" ON)
if(NOT GRADGATE_ONEDNN)
  return()
endif()

# Not find_package(dnnl): Debian's config file ends the whole configuration if OpenCL is missing.
find_path(GRADGATE_DNNL_INCLUDE_DIRECTORY oneapi/dnnl/dnnl.hpp)
find_library(GRADGATE_DNNL_LIBRARY dnnl)
set(version "")
if(GRADGATE_DNNL_INCLUDE_DIRECTORY AND GRADGATE_DNNL_LIBRARY)
  file(STRINGS ${GRADGATE_DNNL_INCLUDE_DIRECTORY}/oneapi/dnnl/dnnl_version.h version
       REGEX "^#define DNNL_VERSION_(MAJOR|MINOR) ")
  string(REGEX REPLACE "[^0-9]+([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" version "${version}")
endif()
if(NOT version OR version VERSION_LESS 2.6)
  message(STATUS "Skipping the onednn backend, which needs oneDNN 2.6 or later")
  return()
endif()

add_library(gradgate_dnnl INTERFACE)
target_include_directories(gradgate_dnnl SYSTEM INTERFACE ${GRADGATE_DNNL_INCLUDE_DIRECTORY})
target_link_libraries(gradgate_dnnl INTERFACE ${GRADGATE_DNNL_LIBRARY} ${CMAKE_DL_LIBS})

gradgate_add_plugin(onednn SOURCES launch.cpp layers.cpp normalisation.cpp plugin.cpp tensors.cpp
                    LIBRARIES gradgate_dnnl gradgate_plugin_support)
# The time is spent in oneDNN, and its header compiles in half the time unoptimized.
target_compile_options(gradgate_plugin_onednn PRIVATE -O0)
# OpenMP's threads outlive the last call, so their code must stay mapped.
target_link_options(gradgate_plugin_onednn PRIVATE LINKER:-z,nodelete)
