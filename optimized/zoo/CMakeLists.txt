# Kernels with planted faults, and honest ones, for `gradgate selftest`.

add_library(gradgate_zoo STATIC
            batch_norm.cpp batch_norm_kernel.cpp channel_view.cpp coco.cpp flip.cpp numbers.cpp
            ofrecord.cpp pad.cpp
            plain/attention.cpp plain/indexing.cpp plain/kernel.cpp plain/linear.cpp
            plain/normalisation.cpp plain/pointwise.cpp plain/pooling.cpp plain/reduction.cpp
            plain/softmax.cpp plain/tensor_cores.cpp plain/fast_functions.cpp
            plain/quantization.cpp plain/transforms.cpp)
target_link_libraries(gradgate_zoo PUBLIC gradgate_reader_support)
set_target_properties(gradgate_zoo PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

gradgate_add_plugin(zoo SOURCES plugin.cpp LIBRARIES gradgate_zoo DIRECTORY ${GRADGATE_LIBRARY_DIRECTORY})
