# Backends. Each is a plugin like a vendor's, and none may use reference/.

add_library(gradgate_plugin_support STATIC
            support/arguments.cpp support/batch_norm_call.cpp support/call.cpp support/flip_call.cpp
            support/pad_call.cpp support/view.cpp)
target_link_libraries(gradgate_plugin_support PUBLIC gradgate_headers)
set_target_properties(gradgate_plugin_support PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# Apart, so that only the backends that read files need simdjson.
find_package(simdjson REQUIRED)
add_library(gradgate_reader_support STATIC
            support/coco_call.cpp support/coco_file.cpp support/ofrecord_call.cpp)
target_link_libraries(gradgate_reader_support
                      PUBLIC gradgate_plugin_support PRIVATE simdjson::simdjson)
set_target_properties(gradgate_reader_support PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

add_subdirectory(cpu)
add_subdirectory(device)
add_subdirectory(cuda)
add_subdirectory(cudnn)
add_subdirectory(onednn)
