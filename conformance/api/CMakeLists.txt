# The suite inside a user's test program.

add_library(gradgate_adapter STATIC conformance.cpp kernel_call.cpp kernels_backend.cpp)
add_library(gradgate::conformance ALIAS gradgate_adapter)
gradgate_batch(gradgate_adapter 3)
target_link_libraries(gradgate_adapter
                      PUBLIC gradgate_headers PRIVATE gradgate_conformance)
target_compile_features(gradgate_adapter PUBLIC cxx_std_20)

add_subdirectory(own_op)

gradgate_add_test(adapter SOURCES tests/adapter_test.cpp tests/conventions_test.cpp
                  LIBRARIES gradgate_adapter DEPENDS gradgate_plugin_zoo)
gradgate_add_test(main_path SOURCES tests/main_path_test.cpp
                  LIBRARIES gradgate_adapter gradgate_conformance)
# Its kernels would take most of the test's time unoptimized.
set_source_files_properties(tests/main_path_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
