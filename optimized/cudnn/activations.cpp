// The activations and the softmaxes. docs/gpu.md lists what this assumes of cuDNN.
#include <map>

#include "optimized/cudnn/operations.hpp"

namespace gradgate::cudnn {
namespace {

using Activation = std::shared_ptr<cudnnActivationStruct>;

Activation describe_activation(const plugin::Arguments& given) {
  static const std::map<std::string_view, cudnnActivationMode_t> kModes = {
      {"relu", CUDNN_ACTIVATION_RELU},
      {"elu", CUDNN_ACTIVATION_ELU},
      {"sigmoid", CUDNN_ACTIVATION_SIGMOID},
      {"tanh", CUDNN_ACTIVATION_TANH},
      {"silu", CUDNN_ACTIVATION_SWISH}};
  Activation activation = make_owned(cudnnCreateActivationDescriptor,
                                     cudnnDestroyActivationDescriptor, "an activation descriptor");
  check(cudnnSetActivationDescriptor(activation.get(), kModes.at(given.op), CUDNN_PROPAGATE_NAN,
                                     given.has("alpha") ? given.real("alpha") : 0),
        "cudnnSetActivationDescriptor");
  if (given.op == "silu") {
    check(cudnnSetActivationDescriptorSwishBeta(activation.get(), 1),
          "cudnnSetActivationDescriptorSwishBeta");
  }
  return activation;
}

void activate(const Context& context, const Activation& activation, const Tensor& x,
              const Tensor& y) {
  check(
      cudnnActivationForward(context.handle.get(), activation.get(), one(x.type),
                             x.descriptor.get(), x.data, zero(x.type), y.descriptor.get(), y.data),
      "cudnnActivationForward");
}

// cuDNN's backward takes both x and y, and the op has one of them. These are the calls in which
// making up the other would cause an error that is the adapter's and not cuDNN's.
void require_usable_saved_tensor(const plugin::Arguments& given) {
  if (given.receives_output()) {
    if (given.op == "elu") plugin::throw_unsupported("cuDNN's gradient of elu needs x");
  } else if (given.call.dtype.bits == 16 && given.op != "relu" && given.op != "silu") {
    plugin::throw_unsupported("cuDNN's gradient reads y, which 16 bits would round");
  }
}

}  // namespace

device::Work prepare_activation(const Context& context, const gradgate_call& call,
                                device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  const Activation activation = describe_activation(given);
  const Tensor x(given.inputs[0]), result(given.outputs[0]);
  if (!given.is_backward) return {[=] { activate(context, activation, x, result); }};

  require_usable_saved_tensor(given);
  const Tensor dy(given.dy);
  require_same_strides(x, result);
  if (given.receives_output()) require_same_strides(x, dy);
  const Tensor y = given.receives_output() ? x : dy.scratch_like(staging);
  if (!given.receives_output()) activate(context, activation, x, y);
  return {[=] {
    check(cudnnActivationBackward(context.handle.get(), activation.get(), one(x.type),
                                  y.descriptor.get(), y.data, dy.descriptor.get(), dy.data,
                                  x.descriptor.get(), x.data, zero(x.type), result.descriptor.get(),
                                  result.data),
          "cudnnActivationBackward");
  }};
}

device::Work prepare_softmax(const Context& context, const gradgate_call& call,
                             device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  const auto algorithm = given.op == "log_softmax" ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
  // The axis becomes the channels, which need a batch before them.
  const auto by_channel = [axis = static_cast<int>(given.axis())](const plugin::View& view) {
    return axis == 0 ? Tensor(view.with_unit_axes(0, 1)) : Tensor(view, axis);
  };
  const Tensor input = by_channel(given.inputs[0]), result = by_channel(given.outputs[0]);
  if (!given.is_backward) {
    return {[=] {
      check(cudnnSoftmaxForward(context.handle.get(), algorithm, CUDNN_SOFTMAX_MODE_CHANNEL,
                                one(input.type), input.descriptor.get(), input.data,
                                zero(input.type), result.descriptor.get(), result.data),
            "cudnnSoftmaxForward");
    }};
  }
  const Tensor dy = by_channel(given.dy);
  require_same_strides(input, dy);
  require_same_strides(input, result);
  return {[=] {
    check(
        cudnnSoftmaxBackward(context.handle.get(), algorithm, CUDNN_SOFTMAX_MODE_CHANNEL,
                             one(dy.type), input.descriptor.get(), input.data, dy.descriptor.get(),
                             dy.data, zero(dy.type), result.descriptor.get(), result.data),
        "cudnnSoftmaxBackward");
  }};
}

}  // namespace gradgate::cudnn
