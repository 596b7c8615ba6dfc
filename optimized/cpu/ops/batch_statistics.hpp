// The mean and the spread of each channel of a batch.
#pragma once

#include "optimized/cpu/channels/pass.hpp"
#include "optimized/cpu/ops/batch_norm_kernels.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"

namespace gradgate::cpu::batch_norm {

using GroupStatistics = std::array<MeanAndSquares, kMaximumGroupWidth>;

template <class T>
class BatchStatistics {
 public:
  // Both the layout and x must outlive it.
  BatchStatistics(Target target, const ChannelLayout& layout, const gradgate_operand* x);

  // Overwrites the coefficients' means.
  void measure(const ChannelGroup& group, Coefficients<T>& coefficients,
               GroupStatistics& statistics) const;

 private:
  void measure_in_double(const ChannelGroup& group, Coefficients<T>& coefficients,
                         GroupStatistics& statistics) const;
  // False if that was not accurate enough for some channel.
  bool measure_in_float(const ChannelGroup& group, Coefficients<T>& coefficients,
                        GroupStatistics& statistics) const;
  std::optional<MeanAndSquares> measure_rescaled(std::int64_t channel) const;
  void center_on_sample(Range channels, Coefficients<T>& coefficients) const;
  const T* read(Range channels, std::int64_t position, StagingBuffer<T>& buffer) const;

  const ChannelLayout& layout_;
  const gradgate_tensor& tensor_;
  ChannelPass<T> pass_;
  StagedTensor<T> x_;
  Kernels<T> kernels_;
};

}  // namespace gradgate::cpu::batch_norm
