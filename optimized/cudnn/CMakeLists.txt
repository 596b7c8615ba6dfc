# NVIDIA's cuDNN as a library under test.

if(NOT GRADGATE_HAS_CUDNN)
  return()
endif()

set(sources activations.cpp batch_norm.cpp convolution.cpp library.cpp plugin.cpp pooling.cpp
            vectors.cpp)

gradgate_add_plugin(cudnn SOURCES ${sources} LIBRARIES gradgate_cudnn gradgate_device)
target_compile_definitions(gradgate_plugin_cudnn
                           PRIVATE GRADGATE_BACKEND_NAME="cudnn" GRADGATE_LIBRARY_NAME="cuDNN")

if(GRADGATE_HAS_EMULATION)
  gradgate_add_plugin(cudnn_emulation
                      SOURCES ${sources} tests/stand_in.cpp tests/stand_in_layers.cpp
                      LIBRARIES gradgate_cudnn gradgate_emulated_device
                      DIRECTORY ${GRADGATE_TEST_DIRECTORY})
  target_compile_definitions(gradgate_plugin_cudnn_emulation PRIVATE
                             GRADGATE_BACKEND_NAME="cudnn_emulation"
                             GRADGATE_LIBRARY_NAME="a stand-in for cuDNN")
endif()
