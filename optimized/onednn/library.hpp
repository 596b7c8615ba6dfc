// What differs between oneDNN 2.6 and 3.x. The names and the order of arguments are those of 3.x.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#define GRADGATE_ONEDNN_VERSION (DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR)

// Group and RMS normalisation, and selection.
#define GRADGATE_ONEDNN_HAS_LATER_OPS (GRADGATE_ONEDNN_VERSION >= 310)

namespace gradgate::onednn {

using Layout = dnnl::memory::desc;
using Algorithm = dnnl::algorithm;

inline constexpr bool kIsVersion3 = DNNL_VERSION_MAJOR >= 3;
inline constexpr dnnl::prop_kind kTraining = dnnl::prop_kind::forward_training;

inline const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

#if DNNL_VERSION_MAJOR >= 3

using SoftmaxForward = dnnl::softmax_forward;
using SoftmaxBackward = dnnl::softmax_backward;
using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;

// The layouts of a source and its destination, of which 2.6 takes only one.
#define GRADGATE_BOTH_LAYOUTS(first, second) first, second

template <class Primitive, class... Parts>
typename Primitive::primitive_desc describe(const Parts&... parts) {
  return {engine(), parts...};
}

template <class Primitive, class Forward, class... Parts>
typename Primitive::primitive_desc describe_backward(const Forward& hint, const Parts&... parts) {
  return {engine(), parts..., hint};
}

inline dnnl::concat::primitive_desc describe_concat(const Layout& joined, int axis,
                                                    const std::vector<Layout>& parts) {
  return {engine(), joined, axis, parts};
}

// The factor itself is an operand of the call.
inline dnnl::binary::primitive_desc describe_scaled(Algorithm algorithm, const Layout& a,
                                                    const Layout& b, const Layout& y,
                                                    float /*factor*/) {
  dnnl::primitive_attr scaled;
  scaled.set_scales_mask(DNNL_ARG_SRC_1, 0);
  return {engine(), algorithm, a, b, y, scaled};
}

#else

using SoftmaxForward = dnnl::softmax_v2_forward;
using SoftmaxBackward = dnnl::softmax_v2_backward;
using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;

inline Layout shared_layout(const Layout& first, const Layout& second) {
  if (first != second) throw dnnl::error(dnnl_unimplemented, "two operands need one layout");
  return first;
}

#define GRADGATE_BOTH_LAYOUTS(first, second) shared_layout(first, second)

template <class Primitive, class... Parts>
typename Primitive::primitive_desc describe(const Parts&... parts) {
  return {typename Primitive::desc(parts...), engine()};
}

template <class Primitive, class Forward, class... Parts>
typename Primitive::primitive_desc describe_backward(const Forward& hint, const Parts&... parts) {
  return {typename Primitive::desc(parts...), engine(), hint};
}

inline dnnl::concat::primitive_desc describe_concat(const Layout& joined, int axis,
                                                    const std::vector<Layout>& parts) {
  return {joined, axis, parts, engine()};
}

inline dnnl::binary::primitive_desc describe_scaled(Algorithm algorithm, const Layout& a,
                                                    const Layout& b, const Layout& y,
                                                    float factor) {
  dnnl::primitive_attr scaled;
  scaled.set_scales(DNNL_ARG_SRC_1, 0, {factor});
  return {dnnl::binary::desc(algorithm, a, b, y), scaled, engine()};
}

#endif

}  // namespace gradgate::onednn
