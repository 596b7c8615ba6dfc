#include "optimized/cuda/operations.hpp"

#include <cuda_runtime.h>

#include <string>

#include "optimized/cuda/common/launch.cuh"
#include "optimized/support/elements.hpp"

namespace gradgate::cuda {
namespace {

__global__ void do_nothing() {}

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
       {"object_segmentation_polygon_flip", prepare_object_flip, 0, plugin::is_wide_float_type}}};
  backend.add_pairs(activation_names(), prepare_activation, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"layer_norm", "rms_norm"}, prepare_normalisation, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"softmax", "log_softmax"}, prepare_softmax, GRADGATE_DECLARES_IN_PLACE);
  backend.add_pairs({"cross_entropy"}, prepare_cross_entropy);
  return backend;
}

}  // namespace gradgate::cuda
