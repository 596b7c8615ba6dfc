# The project's own CUDA kernels. A new .cu file goes in kernels.cu.

if(NOT GRADGATE_HAS_CUDA AND NOT GRADGATE_HAS_EMULATION)
  return()
endif()

add_library(gradgate_cuda_plans STATIC channels/plan.cpp rows/plan.cpp)
target_link_libraries(gradgate_cuda_plans PUBLIC gradgate_plugin_support)
set_target_properties(gradgate_cuda_plans PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

if(GRADGATE_HAS_CUDA)
  gradgate_add_plugin(cuda SOURCES kernels.cu plugin.cpp
                      LIBRARIES gradgate_cuda_plans gradgate_device)
  target_compile_definitions(gradgate_plugin_cuda PRIVATE GRADGATE_BACKEND_NAME="cuda")
endif()

if(GRADGATE_HAS_EMULATION)
  add_library(gradgate_emulated_kernels STATIC tests/emulated_kernels.cpp)
  target_link_libraries(gradgate_emulated_kernels
                        PUBLIC gradgate_cuda_plans gradgate_emulated_device)
  set_target_properties(gradgate_emulated_kernels PROPERTIES
                        POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

  gradgate_add_plugin(cuda_emulation SOURCES plugin.cpp LIBRARIES gradgate_emulated_kernels
                      DIRECTORY ${GRADGATE_TEST_DIRECTORY})
  target_compile_definitions(gradgate_plugin_cuda_emulation
                             PRIVATE GRADGATE_BACKEND_NAME="cuda_emulation")
  gradgate_add_plugin(faulty_emulation SOURCES tests/faulty_plugin.cpp
                      LIBRARIES gradgate_emulated_kernels DIRECTORY ${GRADGATE_TEST_DIRECTORY})

  gradgate_add_test(cuda_plan SOURCES tests/plan_test.cpp LIBRARIES gradgate_cuda_plans)
endif()
