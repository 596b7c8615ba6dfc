#include "optimized/cuda/operations.hpp"

#include <cuda_runtime.h>

#include <string>

#include "optimized/cuda/common/launch.cuh"
#include "optimized/support/elements.hpp"

namespace gradgate::cuda {
namespace {

__global__ void do_nothing() {}

// No op of the catalogue: the yardstick of the benchmark. It copies one whole buffer to another.
device::Work prepare_device_copy(const gradgate_call& call, device::Staging& staging) {
  plugin::require_operand_counts(call, 1, 1);
  const gradgate_operand &source = *call.inputs[0], &target = *call.outputs[0];
  const std::size_t size = source.buffer_size;
  if (target.buffer_size != size || source.tensor.data != source.buffer ||
      target.tensor.data != target.buffer) {
    plugin::throw_invalid("device_copy takes tensors that begin two buffers of one size");
  }
  return {[from = staging.address(source), to = staging.address(target), size] {
    device::check(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice), "cudaMemcpyAsync");
  }};
}

}  // namespace

device::Backend open_backend(std::string_view options) {
  if (!options.empty()) {
    plugin::throw_invalid("the cuda backend takes no options, not " + std::string(options));
  }
  const device::Device device = device::open_device();
  // A card that the build has no code for is refused here, and not by every case.
  launch(do_nothing, Grid{1, 1});
  device::Backend backend{
      device,
      "gradgate's kernels",
      {{"fused_batch_norm", prepare_batch_norm, GRADGATE_DECLARES_IN_PLACE},
       {"fused_batch_norm_grad", prepare_batch_norm_grad, GRADGATE_DECLARES_IN_PLACE},
       {"constant_pad", prepare_constant_pad, 0, plugin::is_plain_type},
       {"constant_pad_grad", prepare_constant_pad, 0, plugin::is_plain_type},
       {"image_flip", prepare_image_flip, 0, plugin::is_plain_type},
       {"image_flip_grad", prepare_image_flip, 0, plugin::is_plain_type},
       {"object_bbox_flip", prepare_object_flip, 0, plugin::is_wide_float_type},
       {"object_segmentation_polygon_flip", prepare_object_flip, 0, plugin::is_wide_float_type},
       {"device_copy", prepare_device_copy}}};
  backend.add_pairs(activation_names(), prepare_activation, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"layer_norm", "rms_norm"}, prepare_normalisation, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"softmax", "log_softmax"}, prepare_softmax, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"cross_entropy"}, prepare_cross_entropy);
  return backend;
}

}  // namespace gradgate::cuda
