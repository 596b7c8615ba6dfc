# Generate, run, judge, shrink.

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(rapidcheck REQUIRED)

# What both sides of the worker's pipes need. It is apart so that the worker holds no judge.
add_library(gradgate_hosting STATIC workers/arena.cpp workers/plugin.cpp workers/wire.cpp)
gradgate_batch(gradgate_hosting 3)
target_link_libraries(gradgate_hosting PUBLIC gradgate_reference Threads::Threads ${CMAKE_DL_LIBS})

add_executable(gradgate-worker workers/worker_main.cpp)
target_link_libraries(gradgate-worker PRIVATE gradgate_hosting)
set_target_properties(gradgate-worker PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_LIBRARY_DIRECTORY})

# What runs for every case. The linker keeps the first copy that it meets of a template's code, so
# a program that lists these objects first gets optimized ones, and is a fifth faster on small cases.
add_library(gradgate_checks OBJECT
            workers/worker_backend.cpp workers/worker_process.cpp cases/case.cpp
            checks/checker.cpp checks/comparison.cpp checks/exact.cpp checks/execution.cpp
            checks/accumulation.cpp checks/bias.cpp checks/convention_checks.cpp checks/conventions.cpp
            checks/gate.cpp checks/gradient.cpp checks/judge.cpp checks/shared_estimates.cpp
            search/case_factors.cpp search/design.cpp search/facts.cpp search/generator.cpp
            search/plan.cpp search/reach.cpp search/sizes.cpp)
gradgate_batch(gradgate_checks 8)
target_link_libraries(gradgate_checks
                      PRIVATE gradgate_hosting fmt::fmt nlohmann_json::nlohmann_json rapidcheck)

gradgate_sources(result_sources files results)
add_library(gradgate_results STATIC ${result_sources})
gradgate_batch(gradgate_results 9)
target_compile_options(gradgate_results PRIVATE -O1)
target_link_libraries(gradgate_results
                      PUBLIC gradgate_reference PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

gradgate_sources(sources cases workers checks search gate bench session)
foreach(target gradgate_hosting gradgate-worker gradgate_checks)
  get_target_property(taken ${target} SOURCES)
  list(REMOVE_ITEM sources ${taken})
endforeach()
add_library(gradgate_conformance STATIC $<TARGET_OBJECTS:gradgate_checks> ${sources})
gradgate_batch(gradgate_conformance 12)
target_link_libraries(gradgate_conformance
                      PUBLIC gradgate_hosting gradgate_reports
                      PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json rapidcheck)
target_compile_definitions(gradgate_conformance PRIVATE GRADGATE_VERSION="${PROJECT_VERSION}"
                           GRADGATE_LIBRARY_DIRECTORY="${GRADGATE_LIBRARY_DIRECTORY}")
# Little of a run's time is spent here, and this level compiles faster.
target_compile_options(gradgate_conformance PRIVATE -O1)
set_source_files_properties(bench/peaks.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
add_dependencies(gradgate_conformance gradgate-worker)

add_subdirectory(api)

gradgate_add_test(conformance
                  SOURCES tests/cases_test.cpp tests/files_test.cpp tests/judge_test.cpp
                          tests/figures_test.cpp tests/gate_test.cpp tests/search_test.cpp
                          tests/saved_cases_test.cpp tests/long_sums_test.cpp tests/special_values_test.cpp
                          tests/generator_test.cpp tests/vectors_test.cpp tests/zoo_test.cpp
                  LIBRARIES gradgate_conformance DEPENDS gradgate_plugin_cpu gradgate_plugin_zoo)
# Apart, since it replaces operator new, which the sanitizers have their own of.
if(NOT GRADGATE_SANITIZE)
  gradgate_add_test(memory SOURCES tests/memory_test.cpp LIBRARIES gradgate_conformance)
endif()
gradgate_add_test(exact_ops
                  SOURCES tests/coco_test.cpp tests/movement_test.cpp tests/ofrecord_test.cpp
                  LIBRARIES gradgate_conformance DEPENDS gradgate_plugin_cpu gradgate_plugin_zoo)
if(GRADGATE_TESTS)
  add_subdirectory(tests/onnx)
endif()
