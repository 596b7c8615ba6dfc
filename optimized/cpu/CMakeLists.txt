# The cpu backend.
#   runtime/   what every op uses: dispatch targets, threads, 16-bit conversions, staging
#   channels/  sums and maps over the channels of tensors with any strides
#   rows/      dense rows, and the rules that are applied to them
#   products/  matrix products
#   ops/       for each family, a driver compiled once and kernels compiled for each target

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)

add_library(gradgate_cpu STATIC
            channels/layout.cpp
            channels/pass.cpp
            channels/walk.cpp
            ops/attention.cpp
            ops/batch_norm.cpp
            ops/batch_norm_kernels.cpp
            ops/batch_statistics.cpp
            ops/coco.cpp
            ops/convolution.cpp
            ops/embedding_bag.cpp
            ops/flip.cpp
            ops/flip_kernels.cpp
            ops/grid_sample.cpp
            ops/indexing.cpp
            ops/linear.cpp
            ops/linear_cross_entropy.cpp
            ops/mixed_types.cpp
            ops/normalisation.cpp
            ops/normalisation_kernels.cpp
            ops/ofrecord.cpp
            ops/ordering.cpp
            ops/pad.cpp
            ops/pointwise.cpp
            ops/pooling.cpp
            ops/pooling_kernels.cpp
            ops/quantization.cpp
            ops/quantization_kernels.cpp
            ops/rearrangement.cpp
            ops/reduction.cpp
            ops/rope.cpp
            ops/softmax.cpp
            ops/softmax_kernels.cpp
            ops/table.cpp
            products/amx.cpp
            products/matrix.cpp
            products/tiles.cpp
            products/vector_product.cpp
            rows/dense.cpp
            rows/kernels.cpp
            rows/pieces.cpp
            rows/rule.cpp
            rows/sums.cpp
            runtime/conversions.cpp
            runtime/scratch.cpp
            runtime/staging.cpp
            runtime/stream_writer.cpp
            runtime/target.cpp
            runtime/thread_pool.cpp)
gradgate_batch(gradgate_cpu 14)
# Highway includes each of its files again for every target, and AMX, Eigen and the pool stand alone.
set_source_files_properties(
    ops/batch_norm_kernels.cpp ops/flip_kernels.cpp ops/normalisation_kernels.cpp
    ops/pooling_kernels.cpp ops/quantization_kernels.cpp ops/softmax_kernels.cpp products/amx.cpp
    products/tiles.cpp products/vector_product.cpp rows/kernels.cpp
    runtime/conversions.cpp runtime/stream_writer.cpp runtime/target.cpp runtime/thread_pool.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(gradgate_cpu PUBLIC gradgate_reader_support Threads::Threads
                      PRIVATE Eigen3::Eigen hwy::hwy)
set_target_properties(gradgate_cpu PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# Otherwise GCC vectorises no loop that chooses by a comparison, or whose length it does not know.
target_compile_options(gradgate_cpu PRIVATE -fno-trapping-math
                       $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
# Every target compiles every kernel again, so keep one for each vector width, and the portable one.
target_compile_definitions(gradgate_cpu PRIVATE
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

gradgate_add_plugin(cpu SOURCES plugin.cpp LIBRARIES gradgate_cpu)
add_subdirectory(tests)
