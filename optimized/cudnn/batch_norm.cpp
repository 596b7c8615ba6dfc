// Batch norm through cuDNN's Ex functions. x, y and their gradients reach cuDNN as they are, with
// their strides and alignment. docs/gpu.md lists what this assumes of cuDNN, and on what evidence.
#include <cmath>
#include <cstddef>
#include <vector>

#include "optimized/cudnn/operations.hpp"
#include "optimized/cudnn/vectors.hpp"
#include "optimized/support/batch_norm_call.hpp"

namespace gradgate::cudnn {
namespace {

constexpr cudnnBatchNormOps_t kNoActivation = CUDNN_BATCHNORM_OPS_BN;

void require_epsilon(const plugin::BatchNormSettings& call) {
  if (call.epsilon < CUDNN_BN_MIN_EPSILON) plugin::throw_unsupported("epsilon is below cuDNN's 0");
}

Descriptor describe_channels(const Descriptor& x, cudnnBatchNormMode_t mode) {
  Descriptor descriptor = make_descriptor();
  check(cudnnDeriveBNTensorDescriptor(descriptor.get(), x.get(), mode),
        "cudnnDeriveBNTensorDescriptor");
  return descriptor;
}

std::size_t reserve_size(const Context& context, const Descriptor& x) {
  std::size_t size = 0;
  check(cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
            context.handle.get(), context.training_mode, kNoActivation, nullptr, x.get(), &size),
        "cudnnGetBatchNormalizationTrainingExReserveSpaceSize");
  return size;
}

// What training and inference share.
struct Forward {
  Forward(const plugin::BatchNormCall& call, cudnnBatchNormMode_t mode, device::Staging& staging)
      : x_descriptor(describe(axes_of(*call.x, call.channel_axis), call.type)),
        y_descriptor(describe(axes_of(*call.y, call.channel_axis), call.type)),
        channel_descriptor(describe_channels(x_descriptor, mode)),
        x(staging.address(*call.x)),
        y(staging.address(*call.y)),
        scale(staging, *call.scale),
        offset(staging, *call.offset) {}

  Descriptor x_descriptor, y_descriptor, channel_descriptor;
  void *x, *y;
  DeviceVector scale, offset;
};

device::Work prepare_inference(const Context& context, const plugin::BatchNormCall& call,
                               device::Staging& staging) {
  const Forward forward(call, CUDNN_BATCHNORM_SPATIAL, staging);
  const DeviceVector mean(staging, *call.mean), variance(staging, *call.variance);
  const auto enqueue = [=] {
    check(cudnnBatchNormalizationForwardInference(
              context.handle.get(), CUDNN_BATCHNORM_SPATIAL, one(call.type), zero(call.type),
              forward.x_descriptor.get(), forward.x, forward.y_descriptor.get(), forward.y,
              forward.channel_descriptor.get(), forward.scale.data(), forward.offset.data(),
              mean.data(), variance.data(), call.epsilon),
          "cudnnBatchNormalizationForwardInference");
  };
  const auto finish = [=] {
    write(*call.batch_mean, read(*call.mean));
    write(*call.batch_variance, read(*call.variance));
  };
  return {enqueue, finish};
}

device::Work prepare_training(const Context& context, const plugin::BatchNormCall& call,
                              device::Staging& staging) {
  if (call.count == 1) {
    plugin::throw_unsupported("cuDNN's unbiased variance is undefined for one element a channel");
  }
  const Forward forward(call, context.training_mode, staging);
  std::size_t workspace_size = 0;
  check(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
            context.handle.get(), context.training_mode, kNoActivation, forward.x_descriptor.get(),
            forward.x_descriptor.get(), forward.y_descriptor.get(),
            forward.channel_descriptor.get(), nullptr, &workspace_size),
        "cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize");
  const Space workspace = make_space(staging, workspace_size);
  const Space reserve = make_space(staging, reserve_size(context, forward.x_descriptor));
  const DeviceVector batch_mean(staging, *call.batch_mean);
  const DeviceVector batch_variance(staging, *call.batch_variance);
  const DeviceVector saved_mean(staging, *call.saved_mean);
  const DeviceVector saved_inverse(staging, *call.saved_statistic);

  const auto train = [=](double average_factor) {
    check(cudnnBatchNormalizationForwardTrainingEx(
              context.handle.get(), context.training_mode, kNoActivation, one(call.type),
              zero(call.type), forward.x_descriptor.get(), forward.x, nullptr, nullptr,
              forward.y_descriptor.get(), forward.y, forward.channel_descriptor.get(),
              forward.scale.data(), forward.offset.data(), average_factor, batch_mean.data(),
              batch_variance.data(), call.epsilon, saved_mean.data(), saved_inverse.data(), nullptr,
              workspace.data, workspace.size, reserve.data, reserve.size),
          "cudnnBatchNormalizationForwardTrainingEx");
  };

  // cuDNN updates the running statistics in place, and may read them even with a factor of 1.
  const std::vector<double> zeros(call.channels);
  std::vector<double> variances;
  if (!call.saves_inverse_deviation) {
    // 1 / r^2 - epsilon would cancel. An extra run with a factor of 1 gives the unbiased variance.
    batch_mean.set(zeros);
    batch_variance.set(zeros);
    train(1);
    variances = batch_variance.get();
    const auto count = static_cast<double>(call.count);
    for (double& variance : variances) variance *= (count - 1) / count;
  }
  batch_mean.set(call.reads_running_statistics ? read(*call.mean) : zeros);
  batch_variance.set(call.reads_running_statistics ? read(*call.variance) : zeros);

  const auto finish = [=] {
    for (const DeviceVector& output : {batch_mean, batch_variance, saved_mean, saved_inverse}) {
      output.deliver();
    }
    if (!call.saves_inverse_deviation) write(*call.saved_statistic, variances);
  };
  return {[=] { train(call.average_factor); }, finish};
}

DeviceVector inverse_deviations(const plugin::BatchNormGradCall& call, device::Staging& staging) {
  if (call.saves_inverse_deviation) return {staging, *call.saved_statistic};
  std::vector<double> values = read(*call.saved_statistic);
  for (double& value : values) value = 1 / std::sqrt(value + call.epsilon);
  return {staging, *call.saved_statistic, values};
}

}  // namespace

device::Work prepare_batch_norm(const Context& context, const gradgate_call& call,
                                device::Staging& staging) {
  const plugin::BatchNormCall arguments = plugin::read_batch_norm(call);
  require_epsilon(arguments);
  return arguments.is_training ? prepare_training(context, arguments, staging)
                               : prepare_inference(context, arguments, staging);
}

device::Work prepare_batch_norm_grad(const Context& context, const gradgate_call& call,
                                     device::Staging& staging) {
  const plugin::BatchNormGradCall arguments = plugin::read_batch_norm_grad(call);
  require_epsilon(arguments);
  if (!arguments.is_training) plugin::throw_unsupported("cuDNN has no gradient for inference");
  const Axes axes = axes_of(*arguments.x, arguments.channel_axis);
  if (axes != axes_of(*arguments.y_backprop, arguments.channel_axis) ||
      axes != axes_of(*arguments.x_backprop, arguments.channel_axis)) {
    plugin::throw_unsupported("cuDNN needs the same strides in x, y_backprop and x_backprop");
  }
  const Descriptor descriptor = describe(axes, arguments.type);
  const Descriptor channel_descriptor = describe_channels(descriptor, context.training_mode);
  if (reserve_size(context, descriptor) != 0) {
    plugin::throw_unsupported("cuDNN needs the opaque reserve space of its own forward call");
  }
  std::size_t workspace_size = 0;
  check(cudnnGetBatchNormalizationBackwardExWorkspaceSize(
            context.handle.get(), context.training_mode, kNoActivation, descriptor.get(),
            descriptor.get(), descriptor.get(), nullptr, descriptor.get(), channel_descriptor.get(),
            nullptr, &workspace_size),
        "cudnnGetBatchNormalizationBackwardExWorkspaceSize");
  const Space workspace = make_space(staging, workspace_size);

  void* const x = staging.address(*arguments.x);
  void* const y_backprop = staging.address(*arguments.y_backprop);
  void* const x_backprop = staging.address(*arguments.x_backprop);
  const DeviceVector scale(staging, *arguments.scale), mean(staging, *arguments.saved_mean);
  const DeviceVector inverse = inverse_deviations(arguments, staging);
  const DeviceVector scale_backprop(staging, *arguments.scale_backprop);
  const DeviceVector offset_backprop(staging, *arguments.offset_backprop);

  const auto enqueue = [=, type = arguments.type, epsilon = arguments.epsilon] {
    check(cudnnBatchNormalizationBackwardEx(
              context.handle.get(), context.training_mode, kNoActivation, one(type), zero(type),
              one(type), zero(type), descriptor.get(), x, nullptr, nullptr, descriptor.get(),
              y_backprop, nullptr, nullptr, descriptor.get(), x_backprop, channel_descriptor.get(),
              scale.data(), nullptr, scale_backprop.data(), offset_backprop.data(), epsilon,
              mean.data(), inverse.data(), nullptr, workspace.data, workspace.size, nullptr, 0),
          "cudnnBatchNormalizationBackwardEx");
  };
  const auto finish = [=] {
    scale_backprop.deliver();
    offset_backprop.deliver();
  };
  return {enqueue, finish};
}

}  // namespace gradgate::cudnn
