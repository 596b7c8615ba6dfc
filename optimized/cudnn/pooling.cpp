// max_pool2d and avg_pool2d. docs/gpu.md lists what this assumes of cuDNN.
#include "optimized/cudnn/operations.hpp"

namespace gradgate::cudnn {
namespace {

using Pooling = std::shared_ptr<cudnnPoolingStruct>;

cudnnPoolingMode_t mode_of(const plugin::Arguments& given) {
  // The gradient of plain CUDNN_POOLING_MAX uses atomics.
  if (given.op == "max_pool2d") return CUDNN_POOLING_MAX_DETERMINISTIC;
  if (given.integer("divisor_override") != 0) {
    plugin::throw_unsupported("cuDNN's pooling has no divisor_override");
  }
  return given.flag("count_include_pad") ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                         : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
}

Pooling describe_pooling(const plugin::Arguments& given, const Tensor& x, const Tensor& y) {
  const Windows windows(given);
  if (windows.dilations != std::array{1, 1}) {
    plugin::throw_unsupported("cuDNN's pooling has no dilation");
  }
  Pooling pooling = make_owned(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor,
                               "a pooling descriptor");
  check(cudnnSetPoolingNdDescriptor(pooling.get(), mode_of(given), CUDNN_PROPAGATE_NAN, 2,
                                    windows.sizes.data(), windows.paddings.data(),
                                    windows.strides.data()),
        "cudnnSetPoolingNdDescriptor");
  std::vector<int> extents(4);
  check(cudnnGetPoolingNdForwardOutputDim(pooling.get(), x.descriptor.get(), 4, extents.data()),
        "cudnnGetPoolingNdForwardOutputDim");
  if (given.flag("ceil_mode") && extents != y.axes.extents) {
    plugin::throw_unsupported("cuDNN's pooling has no window that overhangs");
  }
  return pooling;
}

}  // namespace

device::Work prepare_pooling(const Context& context, const gradgate_call& call,
                             device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  const plugin::View& pooled = given.is_backward ? given.dy : given.outputs[0];
  const cudnnTensorFormat_t format = format_of({given.inputs[0], pooled});
  const Tensor x(given.inputs[0], format), y_or_dy(pooled, format);
  const Pooling pooling = describe_pooling(given, x, y_or_dy);
  const Tensor y = given.is_backward ? y_or_dy.scratch_like(staging) : y_or_dy;
  const auto pool = [=] {
    check(cudnnPoolingForward(context.handle.get(), pooling.get(), one(x.type), x.descriptor.get(),
                              x.data, zero(x.type), y.descriptor.get(), y.data),
          "cudnnPoolingForward");
  };
  if (!given.is_backward) return {pool};

  const Tensor dx(given.outputs[0], format);
  require_same_strides(x, dx);
  pool();  // cuDNN's backward takes y too.
  return {[=] {
    check(cudnnPoolingBackward(context.handle.get(), pooling.get(), one(x.type), y.descriptor.get(),
                               y.data, y_or_dy.descriptor.get(), y_or_dy.data, x.descriptor.get(),
                               x.data, zero(x.type), dx.descriptor.get(), dx.data),
          "cudnnPoolingBackward");
  }};
}

}  // namespace gradgate::cudnn
