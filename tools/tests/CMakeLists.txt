# Tests of the program as its users run it.

find_package(nlohmann_json REQUIRED)

add_library(gradgate_command_test STATIC command.cpp)
target_link_libraries(gradgate_command_test PUBLIC gradgate_conformance gradgate_test_settings
                      PRIVATE nlohmann_json::nlohmann_json)

gradgate_add_plugin(hostile SOURCES hostile_plugin.cpp LIBRARIES gradgate_zoo Threads::Threads
                    DIRECTORY ${GRADGATE_TEST_DIRECTORY})

gradgate_add_plugin(changing SOURCES changing_plugin.cpp LIBRARIES gradgate_zoo
                    DIRECTORY ${GRADGATE_TEST_DIRECTORY})

# One plugin for each way in which a table can be wrong.
foreach(flaw no_symbol no_table no_version future_version short_table no_run)
  string(TOUPPER ${flaw} macro)
  gradgate_add_plugin(${flaw} SOURCES flawed_plugin.c DIRECTORY ${GRADGATE_TEST_DIRECTORY})
  target_compile_definitions(gradgate_plugin_${flaw} PRIVATE ${macro})
  list(APPEND flawed_plugins gradgate_plugin_${flaw})
endforeach()

gradgate_add_test(program SOURCES ops_page_test.cpp program_test.cpp
                  LIBRARIES gradgate_command_test
                  DEPENDS gradgate gradgate_plugin_c_backend ${flawed_plugins})
if(TARGET gradgate_plugin_onednn)
  add_dependencies(program_test gradgate_plugin_onednn)
  gradgate_add_test(onednn SOURCES onednn_test.cpp LIBRARIES gradgate_conformance
                    DEPENDS gradgate_plugin_onednn)
endif()
gradgate_add_test(runner SOURCES runner_test.cpp LIBRARIES gradgate_command_test
                  DEPENDS gradgate gradgate_plugin_hostile)
gradgate_add_test(gate SOURCES baseline_test.cpp green_test.cpp results_test.cpp
                  LIBRARIES gradgate_command_test DEPENDS gradgate gradgate_plugin_changing)
gradgate_add_test(arithmetic
                  SOURCES looser_arithmetic_test.cpp mixed_types_test.cpp tensor_cores_test.cpp
                  LIBRARIES gradgate_command_test DEPENDS gradgate)
gradgate_add_test(user_files SOURCES baseline_update_test.cpp user_files_test.cpp
                  LIBRARIES gradgate_command_test gradgate_program
                  DEPENDS gradgate gradgate_plugin_changing)
gradgate_add_plugin(clocked SOURCES clocked_plugin.c DIRECTORY ${GRADGATE_TEST_DIRECTORY})
gradgate_add_test(bench SOURCES bench_test.cpp LIBRARIES gradgate_command_test
                  DEPENDS gradgate gradgate_plugin_clocked)
gradgate_add_test(own_files SOURCES config_test.cpp own_files_test.cpp workload_test.cpp
                  LIBRARIES gradgate_command_test DEPENDS gradgate)

# The header beside it comes before today's.
gradgate_add_plugin(interface_1 SOURCES data/interface_1/plugin.c
                    DIRECTORY ${GRADGATE_TEST_DIRECTORY})
gradgate_add_test(vendor_kit SOURCES export_test.cpp plugin_kit_test.cpp
                  LIBRARIES gradgate_command_test DEPENDS gradgate gradgate_plugin_interface_1)
find_package(Python3 3.10)
if(Python3_FOUND)
  target_compile_definitions(vendor_kit_test PRIVATE GRADGATE_PYTHON="${Python3_EXECUTABLE}")
endif()

# A consumer of a sanitized library would need the same flags.
if(NOT GRADGATE_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test ${PROJECT_BINARY_DIR})
  set(same_tools CMAKE_GENERATOR=${CMAKE_GENERATOR} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})
  set_tests_properties(install PROPERTIES LABELS vendor_kit TIMEOUT 900 ENVIRONMENT "${same_tools}")
endif()
