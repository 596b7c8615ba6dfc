# Finite differences over any callable.

add_library(gradgate_gradcheck STATIC
            comparison.cpp derivative.cpp gradcheck.cpp locate.cpp noise.cpp repetition.cpp
            search.cpp sparsity.cpp function_pair.cpp narrow_types.cpp wording.cpp)
add_library(gradgate::gradcheck ALIAS gradgate_gradcheck)
gradgate_batch(gradgate_gradcheck 10)
target_link_libraries(gradgate_gradcheck PUBLIC gradgate_headers PRIVATE gradgate_reference)
target_compile_features(gradgate_gradcheck PUBLIC cxx_std_20)

if(GRADGATE_TESTS OR GRADGATE_BENCHMARKS)
  # Functions with known gradients, optimized because the checks spend their time in them.
  add_library(gradgate_gradcheck_problems STATIC tests/problems.cpp)
  target_link_libraries(gradgate_gradcheck_problems PUBLIC gradgate_gradcheck gradgate_reference)
endif()

if(GRADGATE_TESTS)
  find_package(Eigen3 3.4 REQUIRED NO_MODULE)
endif()
gradgate_add_test(gradcheck
                  SOURCES tests/eigen_test.cpp tests/gradcheck_test.cpp tests/misbehaviour_test.cpp
                          tests/population_test.cpp
                  LIBRARIES gradgate_gradcheck_problems Eigen3::Eigen)

if(GRADGATE_BENCHMARKS)
  add_executable(gradcheck_benchmark benchmarks/gradcheck_benchmark.cpp)
  target_link_libraries(gradcheck_benchmark PRIVATE gradgate_gradcheck_problems)
  set_target_properties(gradcheck_benchmark PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
endif()
