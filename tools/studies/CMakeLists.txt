# Long measurements on the zoo. docs/verdicts.md and docs/ci.md have the figures.

if(NOT GRADGATE_BENCHMARKS)
  return()
endif()

foreach(study baseline_study usual_practices)
  add_executable(${study} ${study}.cpp)
  target_link_libraries(${study} PRIVATE gradgate_conformance fmt::fmt)
  set_target_properties(${study} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_PROGRAM_DIRECTORY})
  add_dependencies(${study} gradgate_plugin_zoo)
endforeach()

add_subdirectory(mutants)
