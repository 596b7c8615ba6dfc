// Batch norm and its gradient. Each reduces its channels, turns the results into a few
// coefficients for each channel, and maps every element with them.
#include <cmath>
#include <cstdint>

#include "optimized/cuda/channels/passes.cuh"
#include "optimized/cuda/common/moments.cuh"
#include "optimized/cuda/operations.hpp"
#include "optimized/support/batch_norm_call.hpp"

namespace gradgate::cuda {
namespace batch_norm {

// Not rsqrt, which is approximate. This runs once for each channel or thread.
template <class Real>
__device__ Real inverse_deviation_of(Real variance, Real epsilon) {
  return 1 / std::sqrt(variance + epsilon);
}

template <class Real>
struct ReduceMoments {
  static constexpr int kInputs = 1;
  using State = Moments<Real>;
  struct Constants {};

  __device__ Constants constants(std::int64_t /*channel*/) const { return {}; }

  template <int Count>
  __device__ static State summarize(Constants, const Real (&values)[kInputs][Count]) {
    return moments_of(values[0]);
  }
};

// y = (x - mean) * factor + offset. Folding the mean into the offset would cancel.
template <class Real>
struct MapAffine {
  static constexpr int kInputs = 1;
  struct Constants {
    Real mean, factor, offset;
  };

  __device__ Constants constants(std::int64_t channel) const { return table[channel]; }

  __device__ static Real apply(const Constants& channel, const Real (&values)[kInputs]) {
    return std::fma(values[0] - channel.mean, channel.factor, channel.offset);
  }

  Constants* table;
};

template <class Real>
struct FinishForward {
  __device__ void operator()(std::int64_t channel, Moments<Real> moments) const {
    // Read before anything is written, since the new statistics may replace these.
    const Real old_mean = call.reads_running_statistics ? mean[channel] : 0;
    const Real old_variance = call.reads_running_statistics ? variance[channel] : 0;

    const auto count = static_cast<Real>(call.count);
    const Real used_mean = call.is_training ? moments.mean : old_mean;
    const Real used_variance = call.is_training ? moments.squares / count : old_variance;
    const Real inverse = inverse_deviation_of(used_variance, static_cast<Real>(call.epsilon));
    affine.table[channel] = {used_mean, inverse * scale[channel], offset[channel]};
    saved_mean[channel] = used_mean;
    saved_statistic[channel] = call.saves_inverse_deviation ? inverse : used_variance;

    if (call.count == 0) {
      batch_mean[channel] = batch_variance[channel] = NAN;
    } else if (call.is_training) {
      batch_mean[channel] = average(old_mean, used_mean);
      batch_variance[channel] =
          average(old_variance, moments.squares / (call.count > 1 ? count - 1 : 1));
    } else {
      batch_mean[channel] = old_mean;
      batch_variance[channel] = old_variance;
    }
  }

  __device__ Real average(Real running, Real current) const {
    return static_cast<Real>((1 - call.average_factor) * running + call.average_factor * current);
  }

  plugin::BatchNormCall call;  // For its numbers: its pointers are the host's.
  MapAffine<Real> affine;
  Strided<Real> scale, offset, mean, variance;
  Strided<Real> batch_mean, batch_variance, saved_mean, saved_statistic;
};

template <class T>
device::Work prepare_forward(const plugin::BatchNormCall& call, device::Staging& staging) {
  using Real = Compute<T>;
  FinishForward<Real> finisher{call};
  finisher.affine.table = staging.scratch<typename MapAffine<Real>::Constants>(call.channels);
  finisher.scale = {staging, *call.scale};
  finisher.offset = {staging, *call.offset};
  if (call.reads_running_statistics) {
    finisher.mean = {staging, *call.mean};
    finisher.variance = {staging, *call.variance};
  }
  finisher.batch_mean = {staging, *call.batch_mean};
  finisher.batch_variance = {staging, *call.batch_variance};
  finisher.saved_mean = {staging, *call.saved_mean};
  finisher.saved_statistic = {staging, *call.saved_statistic};

  const Pass statistics = call.is_training ? reduce_pass<T>(staging, {call.x}, call.channel_axis,
                                                            ReduceMoments<Real>{}, finisher)
                                           : finish_pass<Moments<Real>>(call.channels, finisher);
  const Pass normalize = map_pass<T>(staging, {call.x, call.y}, call.channel_axis, finisher.affine);
  return {in_turn({statistics, normalize})};
}

// Below, h = (x - mean) * inverse deviation, and the inputs are dy and x.
template <class Real>
struct GradientSums {
  Real offset;  // The sum of dy.
  Real scale;   // The sum of dy * h.
};

template <class Real>
__device__ GradientSums<Real> merge(GradientSums<Real> first, GradientSums<Real> second) {
  return {first.offset + second.offset, first.scale + second.scale};
}

template <class Real>
struct ReduceGradients {
  static constexpr int kInputs = 2;
  using State = GradientSums<Real>;
  struct Constants {
    Real mean, inverse_deviation;
  };

  __device__ Constants constants(std::int64_t channel) const {
    const Real statistic = saved_statistic[channel];
    return {saved_mean[channel],
            saves_inverse_deviation ? statistic : inverse_deviation_of(statistic, epsilon)};
  }

  template <int Count>
  __device__ static State summarize(Constants channel, const Real (&values)[kInputs][Count]) {
    Real products = 0;
#pragma unroll
    for (int index = 0; index < Count; ++index) {
      const Real h = (values[1][index] - channel.mean) * channel.inverse_deviation;
      products = std::fma(values[0][index], h, products);
    }
    return {pairwise_sum<Count>(values[0]), products};
  }

  Strided<Real> saved_mean, saved_statistic;
  Real epsilon;
  bool saves_inverse_deviation;
};

// dx = factor * (dy - mean(dy) - h * mean(dy * h))
template <class Real>
struct MapTrainingGradient {
  static constexpr int kInputs = 2;
  struct Constants {
    Real mean, inverse_deviation, factor;
    GradientSums<Real> means;
  };

  __device__ Constants constants(std::int64_t channel) const { return table[channel]; }

  __device__ static Real apply(const Constants& channel, const Real (&values)[kInputs]) {
    const Real h = (values[1] - channel.mean) * channel.inverse_deviation;
    return channel.factor * std::fma(-h, channel.means.scale, values[0] - channel.means.offset);
  }

  Constants* table;
};

template <class Real>
struct FinishBackward {
  __device__ void operator()(std::int64_t channel, GradientSums<Real> sums) const {
    const auto [mean, inverse] = reducer.constants(channel);
    const Real factor = scale[channel] * inverse;
    if (training.table != nullptr) {
      training.table[channel] = {mean, inverse, factor, {sums.offset / count, sums.scale / count}};
    } else {
      // dx = factor * dy. Only an offset of -0 leaves the sign of a zero alone.
      inference.table[channel] = {0, factor, -Real{0}};
    }
    scale_backprop[channel] = sums.scale;
    offset_backprop[channel] = sums.offset;
  }

  ReduceGradients<Real> reducer;
  Real count;
  Strided<Real> scale, scale_backprop, offset_backprop;
  MapTrainingGradient<Real> training;  // Only one of these two has a table.
  MapAffine<Real> inference;
};

template <class T>
device::Work prepare_backward(const plugin::BatchNormGradCall& call, device::Staging& staging) {
  using Real = Compute<T>;
  const ReduceGradients<Real> reducer{{staging, *call.saved_mean},
                                      {staging, *call.saved_statistic},
                                      static_cast<Real>(call.epsilon),
                                      call.saves_inverse_deviation};
  FinishBackward<Real> finisher{reducer,
                                static_cast<Real>(call.count),
                                {staging, *call.scale},
                                {staging, *call.scale_backprop},
                                {staging, *call.offset_backprop}};
  Pass propagate;
  if (call.is_training) {
    finisher.training.table =
        staging.scratch<typename MapTrainingGradient<Real>::Constants>(call.channels);
    propagate = map_pass<T>(staging, {call.y_backprop, call.x, call.x_backprop}, call.channel_axis,
                            finisher.training);
  } else {
    finisher.inference.table = staging.scratch<typename MapAffine<Real>::Constants>(call.channels);
    propagate = map_pass<T>(staging, {call.y_backprop, call.x_backprop}, call.channel_axis,
                            finisher.inference);
  }
  const Pass sums =
      reduce_pass<T>(staging, {call.y_backprop, call.x}, call.channel_axis, reducer, finisher);
  return {in_turn({sums, propagate})};
}

}  // namespace batch_norm

device::Work prepare_batch_norm(const gradgate_call& call, device::Staging& staging) {
  const plugin::BatchNormCall arguments = plugin::read_batch_norm(call);
  return with_storage_type(arguments.type, [&](auto type) {
    return batch_norm::prepare_forward<typename decltype(type)::type>(arguments, staging);
  });
}

device::Work prepare_batch_norm_grad(const gradgate_call& call, device::Staging& staging) {
  const plugin::BatchNormGradCall arguments = plugin::read_batch_norm_grad(call);
  return with_storage_type(arguments.type, [&](auto type) {
    return batch_norm::prepare_backward<typename decltype(type)::type>(arguments, staging);
  });
}

}  // namespace gradgate::cuda
