# The kinds of target that the project builds.

add_library(gradgate_headers INTERFACE)
target_include_directories(gradgate_headers
                           INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
add_library(gradgate::backend ALIAS gradgate_headers)

# gradgate_sources(VARIABLE FOLDER...)
# Lists the .cpp files that lie directly in these folders.
function(gradgate_sources variable)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# gradgate_batch(TARGET SIZE)
# Compiles the target's files in batches of this size, which halves a cold build: most of a small
# file's time goes to its headers. So names in anonymous namespaces must differ within a target.
function(gradgate_batch target size)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size})
endfunction()

# gradgate_install_binary(TARGET)
# Installs a program or a plugin at the place that it has in the build tree. What gradgate's own
# code loads is copied along. A library under test stays the machine's.
function(gradgate_install_binary target)
  get_target_property(directory ${target} RUNTIME_OUTPUT_DIRECTORY)
  if(NOT directory)
    get_target_property(directory ${target} LIBRARY_OUTPUT_DIRECTORY)
  endif()
  file(RELATIVE_PATH destination ${PROJECT_BINARY_DIR} ${directory})
  set_target_properties(${target} PROPERTIES
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  set(dependency_set "")
  if(target MATCHES "^gradgate(-worker|-python-engine|_plugin_cpu|_plugin_zoo)?$")
    set(dependency_set RUNTIME_DEPENDENCY_SET gradgate_dependencies)
    file(RELATIVE_PATH copies ${directory} ${GRADGATE_LIBRARY_DIRECTORY}/dependencies)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${copies}")
  endif()
  install(TARGETS ${target} ${dependency_set} DESTINATION ${destination} COMPONENT runtime)
endfunction()

# gradgate_add_plugin(NAME SOURCES ... [LIBRARIES ...] [DIRECTORY ...])
# Builds NAME.so as the target gradgate_plugin_NAME. In the default directory, `--backend NAME`
# finds it. Those under lib/gradgate are installed.
function(gradgate_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "DIRECTORY" "SOURCES;LIBRARIES")
  if(NOT plugin_DIRECTORY)
    set(plugin_DIRECTORY ${GRADGATE_BACKEND_DIRECTORY})
  endif()
  add_library(gradgate_plugin_${name} MODULE ${plugin_SOURCES})
  gradgate_batch(gradgate_plugin_${name} 9)
  target_link_libraries(gradgate_plugin_${name} PRIVATE gradgate_headers ${plugin_LIBRARIES})
  set_target_properties(gradgate_plugin_${name} PROPERTIES
                        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${plugin_DIRECTORY}
                        C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                        CUDA_VISIBILITY_PRESET hidden)
  cmake_path(IS_PREFIX GRADGATE_LIBRARY_DIRECTORY ${plugin_DIRECTORY} is_installed)
  if(is_installed)
    gradgate_install_binary(gradgate_plugin_${name})
  endif()
endfunction()

if(GRADGATE_TESTS)
  add_library(gradgate_test_settings INTERFACE)
  target_link_libraries(gradgate_test_settings INTERFACE gradgate_headers GTest::gmock)
  # Test bodies spend their time in the libraries, and compile in half the time unoptimized.
  target_compile_options(gradgate_test_settings INTERFACE -O0)
  target_compile_definitions(gradgate_test_settings INTERFACE
                             GRADGATE_SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}"
                             GRADGATE_BUILD_DIRECTORY="${PROJECT_BINARY_DIR}")
endif()

# gradgate_add_test(NAME SOURCES ... [LIBRARIES ...] [DEPENDS ...])
# Builds a GoogleTest program whose tests CTest runs under the label NAME.
function(gradgate_add_test name)
  if(NOT GRADGATE_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES;DEPENDS")
  add_executable(${name}_test ${test_SOURCES})
  gradgate_batch(${name}_test 6)
  target_link_libraries(${name}_test
                        PRIVATE ${test_LIBRARIES} gradgate_test_settings GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_TEST_DIRECTORY})
  if(test_DEPENDS)
    add_dependencies(${name}_test ${test_DEPENDS})
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${name} TIMEOUT 900)
endfunction()
