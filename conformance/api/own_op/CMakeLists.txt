# The suite for an op that a user describes in their own program.

add_library(gradgate_own_op STATIC kernels.cpp mathematics.cpp records.cpp trace.cpp)
gradgate_batch(gradgate_own_op 4)
target_link_libraries(gradgate_own_op PUBLIC gradgate_headers PRIVATE gradgate_adapter gradgate_conformance)
target_compile_features(gradgate_own_op PUBLIC cxx_std_20)

gradgate_add_test(own_op SOURCES tests/own_op_test.cpp tests/subjects.cpp
                  LIBRARIES gradgate_program)
# Its kernels would take most of the test's time unoptimized.
set_source_files_properties(tests/subjects.cpp PROPERTIES COMPILE_OPTIONS -O1)
