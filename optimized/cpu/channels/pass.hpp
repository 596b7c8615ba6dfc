// One pass of a kernel over a group of channels, in the compute type T. It takes care of storage
// types, strides and threads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "optimized/cpu/channels/layout.hpp"
#include "optimized/cpu/channels/tile.hpp"
#include "optimized/cpu/channels/walk.hpp"
#include "optimized/cpu/runtime/staging.hpp"

namespace gradgate::cpu {

// As [channel of the group][sum].
using GroupSums = std::array<std::array<double, kSumCount>, kMaximumGroupWidth>;

template <class T>
class ChannelPass {
 public:
  // The operands are the inputs and then, for map, the output. The layout must outlive the pass.
  ChannelPass(Target target, const ChannelLayout& layout,
              std::initializer_list<const gradgate_operand*> operands);

  void sum(const ChannelGroup& group, SumKernel<T> kernel, const Coefficients<T>& coefficients,
           GroupSums& sums) const;
  void map(const ChannelGroup& group, MapKernel<T> kernel,
           const Coefficients<T>& coefficients) const;

 private:
  using Visitor = FunctionRef<const Tile<T>&, const ChannelWalk::Windows&>;

  void visit_slice(Range channels, std::int64_t slice, std::size_t input_count,
                   const Coefficients<T>& coefficients, Visitor visitor) const;

  const ChannelLayout& layout_;
  ChannelWalk walk_;
  std::array<StagedTensor<T>, kMaximumTensors> tensors_;
  std::size_t tensor_count_;
  std::int64_t tile_capacity_;
  std::array<std::int64_t, kMaximumInputs> lookahead_{};
  bool holds_bf16_ = true;
  bool bypasses_cache_;
};

}  // namespace gradgate::cpu
