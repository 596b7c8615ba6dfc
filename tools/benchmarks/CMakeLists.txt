# Benchmarks against peers. Each is built only where its libraries are found.

if(NOT GRADGATE_BENCHMARKS)
  return()
endif()

foreach(name coco_benchmark movement_benchmark)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE gradgate_hosting)
  target_compile_definitions(${name} PRIVATE
                             GRADGATE_CPU_PLUGIN="$<TARGET_FILE:gradgate_plugin_cpu>")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_PROGRAM_DIRECTORY})
  add_dependencies(${name} gradgate_plugin_cpu)
endforeach()

find_package(benchmark QUIET)
if(NOT benchmark_FOUND OR NOT TARGET gradgate_dnnl)
  message(STATUS "Skipping batch_norm_benchmark, which needs Google Benchmark and oneDNN")
  return()
endif()

add_executable(batch_norm_benchmark batch_norm_benchmark.cpp onednn_contender.cpp
                                    plugin_contender.cpp problem.cpp)
target_link_libraries(batch_norm_benchmark PRIVATE gradgate_headers benchmark::benchmark gradgate_dnnl)
target_compile_definitions(batch_norm_benchmark PRIVATE
                           GRADGATE_CPU_PLUGIN="$<TARGET_FILE:gradgate_plugin_cpu>")
set_target_properties(batch_norm_benchmark PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_PROGRAM_DIRECTORY})
add_dependencies(batch_norm_benchmark gradgate_plugin_cpu)
# The elementwise add is a yardstick only if it is vectorised, which GCC's -O2 does not promise.
set_source_files_properties(problem.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(GRADGATE_TESTS)
  add_test(NAME batch_norm_benchmark.AgreesWithOneDnn COMMAND batch_norm_benchmark --check-only)
  set_tests_properties(batch_norm_benchmark.AgreesWithOneDnn PROPERTIES
                       LABELS benchmarks SKIP_RETURN_CODE 3)
endif()
