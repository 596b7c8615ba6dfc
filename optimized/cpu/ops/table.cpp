#include "optimized/cpu/ops/families.hpp"
#include "optimized/support/arguments.hpp"
#include "optimized/support/call.hpp"
#include "optimized/support/elements.hpp"
#include "optimized/support/oneflow/ofrecord_call.hpp"

namespace gradgate::cpu {
namespace {

using plugin::is_float_type;
using plugin::is_plain_type;
using plugin::is_wide_float_type;

bool is_single_type(gradgate_dtype dtype) { return is_wide_float_type(dtype) && dtype.bits == 32; }

constexpr Op kOps[] = {
    {"fused_batch_norm", fused_batch_norm, is_float_type, GRADGATE_DECLARES_IN_PLACE},
    {"fused_batch_norm_grad", fused_batch_norm_grad, is_float_type, GRADGATE_DECLARES_IN_PLACE},
    {"constant_pad", constant_pad, is_plain_type},
    {"constant_pad_grad", constant_pad, is_plain_type},
    {"image_flip", image_flip, is_plain_type},
    {"image_flip_grad", image_flip, is_plain_type},
    {"object_bbox_flip", object_flip, is_wide_float_type},
    {"object_segmentation_polygon_flip", object_flip, is_wide_float_type},
    {"ofrecord_raw_decode", ofrecord_raw_decode, plugin::is_record_type},
    {"coco_read", coco_read, is_single_type},
};

// Each name stands for a forward op and its gradient.
constexpr Op kFamilies[] = {
    {" relu leaky_relu elu softplus hardswish sigmoid tanh silu gelu mish abs clamp ", pointwise,
     is_float_type, GRADGATE_DECLARES_IN_PLACE},
    {" exp expm1 log log1p sqrt rsqrt reciprocal sin cos erf ", pointwise, is_float_type,
     GRADGATE_DECLARES_IN_PLACE},
    {" swiglu geglu add sub mul div pow maximum minimum where dropout ", pointwise, is_float_type},
    {" mse_loss bce_with_logits kl_div ", pointwise, is_float_type},
    {" softmax log_softmax logsumexp ", softmax, is_float_type, GRADGATE_DECLARES_IN_PLACE},
    {" cross_entropy ", cross_entropy, is_float_type},
    {" linear_cross_entropy ", linear_cross_entropy, is_float_type},
    {" sum mean var amax amin prod cumsum cumprod ", reduction, is_float_type,
     GRADGATE_DECLARES_IN_PLACE},
    {" sort topk ", ordering, is_float_type},
    {" add_rms_norm ", add_rms_norm, is_float_type},
    {" layer_norm rms_norm group_norm instance_norm ", normalisation, is_float_type,
     GRADGATE_DECLARES_IN_PLACE},
    {" matmul linear ", matrix_product, is_float_type},
    {" conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d ", convolution,
     is_float_type},
    {" max_pool2d avg_pool2d adaptive_avg_pool2d resize_bilinear resize_nearest ", pooling,
     is_float_type},
    {" max_pool3d avg_pool3d adaptive_avg_pool3d ", pooling, is_float_type},
    {" grid_sample2d ", grid_sample, is_float_type},
    {" scaled_dot_product_attention ", attention, is_float_type, 0,
     "causal_alignment=...; window=...; soft_cap=...; query_starts=...; key_starts=..."},
    {" quantize dequantize scaled_matmul ", quantization, is_float_type},
    {" rope ", rope, is_float_type, GRADGATE_DECLARES_IN_PLACE},
    {" reflect_pad replicate_pad flip permute slice ", rearrangement, is_float_type},
    {" concat ", rearrangement, is_float_type, 0, "further_parts=..."},
    {" gather scatter_add index_select embedding ", indexing, is_float_type},
    {" embedding_bag ", embedding_bag, is_float_type},
};

}  // namespace

const Op* find_op(std::string_view name, gradgate_dtype dtype) {
  for (const Op& op : kOps) {
    if (op.name == name && op.accepts(dtype)) return &op;
  }
  for (const Op& family : kFamilies) {
    if (plugin::is_listed(plugin::without_grad(name), family.name) && family.accepts(dtype))
      return &family;
  }
  return nullptr;
}

}  // namespace gradgate::cpu
