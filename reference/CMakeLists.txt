# What each op means. Only core/ and signatures/ may go into a backend.

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(nlohmann_json 3.10 REQUIRED)

gradgate_sources(signature_sources core signatures)
add_library(gradgate_signatures STATIC ${signature_sources})
gradgate_batch(gradgate_signatures 10)
target_link_libraries(gradgate_signatures PUBLIC gradgate_headers Threads::Threads)
set_target_properties(gradgate_signatures PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

protobuf_generate_cpp(schema_source schema_header ops/oneflow/ofrecord/schema.proto)
add_library(gradgate_ofrecord_schema STATIC ${schema_source})
target_include_directories(gradgate_ofrecord_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gradgate_ofrecord_schema PUBLIC protobuf::libprotobuf-lite)

# Each ops/NAME.cpp has a function define_NAME, which adds its ops to the catalogue.
gradgate_sources(op_sources ops ops/oneflow)
list(TRANSFORM op_sources REPLACE ".*/(.+)\\.cpp" "define_\\1" OUTPUT_VARIABLE functions)
list(JOIN functions "(Catalogue&), " declarations)
list(JOIN functions "(ops), " calls)
file(CONFIGURE OUTPUT define_ops.cpp @ONLY CONTENT [[
#include "reference/catalogue/catalogue.hpp"
namespace gradgate {
void @declarations@(Catalogue&);
void define_ops(Catalogue& ops) { @calls@(ops); }
}
]])

gradgate_sources(sources numerics graph catalogue ops/family ops/oneflow/coco ops/oneflow/ofrecord)
add_library(gradgate_reference STATIC ${sources} ${op_sources} define_ops.cpp)
gradgate_batch(gradgate_reference 9)
set_source_files_properties(numerics/precise.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(graph/product.cpp ops/family/screened_attention.cpp
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(graph/decisions.cpp graph/perturbation.cpp graph/primitives.cpp
                            graph/sampled_bounds.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
target_link_libraries(gradgate_reference PUBLIC gradgate_signatures
                      PRIVATE Boost::headers gradgate_ofrecord_schema nlohmann_json::nlohmann_json)

gradgate_add_test(tape SOURCES tests/tape_test.cpp tests/three_way_test.cpp
                  LIBRARIES gradgate_reference)
gradgate_add_test(primitives SOURCES tests/parallel_test.cpp tests/primitives_test.cpp
                  LIBRARIES gradgate_reference)
gradgate_add_test(reference
                  SOURCES tests/bounded_test.cpp tests/graph_test.cpp tests/signature_test.cpp
                          tests/values_test.cpp
                  LIBRARIES gradgate_reference)
