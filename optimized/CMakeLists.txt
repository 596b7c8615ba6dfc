# Backends. Each is a plugin like a vendor's, and may use only the signatures of reference/.

add_library(gradgate_plugin_support STATIC
            support/arguments.cpp support/batch_norm_call.cpp support/call.cpp
            support/checked_call.cpp support/codec.cpp support/quantized.cpp
            support/flip_call.cpp support/pad_call.cpp support/view.cpp)
gradgate_batch(gradgate_plugin_support 8)
target_link_libraries(gradgate_plugin_support PUBLIC gradgate_headers PRIVATE gradgate_signatures)
set_target_properties(gradgate_plugin_support PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# Apart, so that only the backends that read files need simdjson.
find_package(simdjson REQUIRED)
add_library(gradgate_reader_support STATIC
            support/oneflow/coco_call.cpp support/oneflow/coco_file.cpp
            support/oneflow/ofrecord_call.cpp)
target_link_libraries(gradgate_reader_support
                      PUBLIC gradgate_plugin_support PRIVATE simdjson::simdjson)
set_target_properties(gradgate_reader_support PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

add_subdirectory(cpu)
add_subdirectory(zoo)
add_subdirectory(device)
add_subdirectory(cuda)
add_subdirectory(cudnn)
add_subdirectory(onednn)
