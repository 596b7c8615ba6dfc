# Generate, run, judge, shrink.

find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(rapidcheck REQUIRED)

# What both sides of the worker's socket need. It is apart so that the worker holds no judge.
add_library(gradgate_hosting STATIC backends/arena.cpp backends/plugin.cpp backends/wire.cpp)
target_link_libraries(gradgate_hosting PUBLIC gradgate_reference Threads::Threads ${CMAKE_DL_LIBS})

add_executable(gradgate-worker backends/worker_main.cpp)
target_link_libraries(gradgate-worker PRIVATE gradgate_hosting)
set_target_properties(gradgate-worker PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_LIBRARY_DIRECTORY})

add_library(gradgate_conformance STATIC
            backends/frameworks.cpp backends/locate.cpp backends/worker_backend.cpp
            backends/worker_process.cpp
            bench/bench.cpp bench/layers.cpp bench/peaks.cpp
            cases/case.cpp cases/case_folder.cpp cases/case_id.cpp cases/folder_entry.cpp
            cases/manifest.cpp cases/npy.cpp cases/spelling.cpp
            checks/checker.cpp checks/comparison.cpp checks/exact.cpp checks/execution.cpp
            checks/gradient.cpp checks/judge.cpp
            gate/baseline.cpp gate/baseline_file.cpp gate/decision.cpp gate/drafting.cpp
            gate/facts.cpp gate/known_cases.cpp gate/merge.cpp gate/sighting.cpp
            corpus.cpp group_run.cpp scope.cpp
            search/extent_conditions.cpp search/generator.cpp search/investigation.cpp
            search/heat_map.cpp machine.cpp
            search/pattern.cpp search/plan.cpp search/prober.cpp search/shrink.cpp
            search/trigger.cpp
            export.cpp export_audit.cpp new_folder.cpp
            files.cpp json_file.cpp own_files.cpp report.cpp run.cpp selection.cpp selftest.cpp
            single_case.cpp)
target_link_libraries(gradgate_conformance
                      PUBLIC gradgate_hosting PRIVATE fmt::fmt nlohmann_json::nlohmann_json rapidcheck)
set_source_files_properties(backends/locate.cpp PROPERTIES COMPILE_DEFINITIONS
                            GRADGATE_LIBRARY_DIRECTORY="${GRADGATE_LIBRARY_DIRECTORY}")
set_source_files_properties(report.cpp PROPERTIES COMPILE_DEFINITIONS
                            GRADGATE_VERSION="${PROJECT_VERSION}")
# These run once or seldom, and compile in half the time unoptimized.
set_source_files_properties(gate/baseline_file.cpp gate/decision.cpp gate/drafting.cpp gate/merge.cpp
                            bench/bench.cpp bench/layers.cpp corpus.cpp scope.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(bench/peaks.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
add_dependencies(gradgate_conformance gradgate-worker)

add_subdirectory(zoo)

gradgate_add_test(conformance
                  SOURCES tests/cases_test.cpp tests/files_test.cpp tests/judge_test.cpp
                          tests/figures_test.cpp tests/gate_test.cpp tests/search_test.cpp
                  LIBRARIES gradgate_conformance DEPENDS gradgate_plugin_cpu gradgate_plugin_zoo)
gradgate_add_test(exact_ops
                  SOURCES tests/coco_test.cpp tests/movement_test.cpp tests/ofrecord_test.cpp
                  LIBRARIES gradgate_conformance DEPENDS gradgate_plugin_cpu gradgate_plugin_zoo)
if(GRADGATE_TESTS)
  add_subdirectory(tests/onnx)
endif()
