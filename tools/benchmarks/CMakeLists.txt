# Benchmarks of OneFlow's operators against their peers.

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
