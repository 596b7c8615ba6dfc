# Measures of what a run misses, on faults that nobody picked. The scripts here need these programs.

add_library(gradgate_mutant_run STATIC mutant_run.cpp)
target_link_libraries(gradgate_mutant_run PUBLIC gradgate_conformance fmt::fmt)

add_executable(source_mutant_trial source_mutant_trial.cpp)
add_executable(generic_mutants conditions.cpp damage.cpp generic_mutants.cpp witness.cpp)
gradgate_batch(generic_mutants 4)
foreach(study generic_mutants source_mutant_trial)
  target_link_libraries(${study} PRIVATE gradgate_mutant_run)
  set_target_properties(${study} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_PROGRAM_DIRECTORY})
  add_dependencies(${study} gradgate_plugin_cpu)
endforeach()

# source_mutants.py compiles this itself. Here it gets the warnings and the lint.
add_library(gradgate_schemata_plugin OBJECT schemata_plugin.cpp)
target_link_libraries(gradgate_schemata_plugin PRIVATE gradgate_headers)
