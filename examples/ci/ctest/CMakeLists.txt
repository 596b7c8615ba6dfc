# Spreads one run over CTest's jobs, and lets the merge give the verdict:
#   cmake -S . -B build -DBACKEND=/path/to/my_kernels.so -DBASELINE=/path/to/baseline.json
#   ctest --test-dir build -j 4 --output-on-failure
cmake_minimum_required(VERSION 3.22)
project(kernel_gate NONE)
enable_testing()

find_program(GRADGATE gradgate REQUIRED)
set(BACKEND cpu CACHE STRING "A backend's name or a plugin's path")
set(BASELINE ${CMAKE_CURRENT_SOURCE_DIR}/baseline.json CACHE FILEPATH "The known failures")
set(SHARDS 4 CACHE STRING "How many parts the run has")
set(OPTIONS "" CACHE STRING "Further options of `gradgate run`, as a list")

# A shard that dies must not leave the results of an earlier run to the merge.
add_test(NAME kernels.clean COMMAND ${CMAKE_COMMAND} -E rm -rf shards)
set_tests_properties(kernels.clean PROPERTIES FIXTURES_SETUP no_shards)

foreach(shard RANGE 1 ${SHARDS})
  add_test(NAME kernels.shard.${shard}
           COMMAND ${GRADGATE} run --backend ${BACKEND} --baseline ${BASELINE} ${OPTIONS}
                   --shard ${shard}/${SHARDS} --jobs 1 --out shards/${shard})
  set_tests_properties(kernels.shard.${shard} PROPERTIES FIXTURES_REQUIRED no_shards)
  list(APPEND shard_tests kernels.shard.${shard})
  list(APPEND shard_folders shards/${shard})
endforeach()

# DEPENDS only orders the tests, so the merge also runs, and reports, after a shard has failed.
add_test(NAME kernels.merge
         COMMAND ${GRADGATE} merge ${shard_folders} --baseline ${BASELINE} --out results)
set_tests_properties(kernels.merge PROPERTIES DEPENDS "${shard_tests}")
