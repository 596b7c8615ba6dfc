#include "optimized/cpu/channels/pass.hpp"

#include <algorithm>
#include <limits>

#include "optimized/cpu/runtime/compensated_sum.hpp"
#include "optimized/cpu/runtime/scratch.hpp"
#include "optimized/cpu/runtime/stream_writer.hpp"

namespace gradgate::cpu {
namespace {

// Smaller tensors are probably in cache, where prefetching only costs.
constexpr std::int64_t kPrefetchedBytes = std::int64_t{4} << 20;

// Doubles are wide enough for sums of floats.
template <class T>
void add(SumArrays terms, std::int64_t count, SumArrays totals) {
  for (std::int64_t index = 0; index < count; ++index) {
    if constexpr (sizeof(T) < sizeof(double)) {
      totals.rounded[index] += terms.rounded[index];
      continue;
    }
    CompensatedSum total{totals.rounded[index], totals.lost[index] + terms.lost[index]};
    total.add(terms.rounded[index]);
    totals.rounded[index] = total.rounded;
    totals.lost[index] = total.lost;
  }
}

}  // namespace

template <class T>
ChannelPass<T>::ChannelPass(Target target, const ChannelLayout& layout,
                            std::initializer_list<const gradgate_operand*> operands)
    : layout_(layout),
      walk_(layout, {operands.begin(), operands.size()}),
      tensor_count_(operands.size()),
      tile_capacity_(std::numeric_limits<std::int64_t>::max()) {
  for (std::size_t tensor = 0; tensor < tensor_count_; ++tensor)
    holds_bf16_ &=
        is_bf16(operands.begin()[tensor]->tensor.dtype) && walk_.column_stride(tensor) == 1;
  bool is_staged = false;
  for (std::size_t tensor = 0; tensor < tensor_count_; ++tensor) {
    tensors_[tensor] = StagedTensor<T>(target, operands.begin()[tensor]->tensor, holds_bf16_);
    is_staged |= tensors_[tensor].needs_buffer(walk_.column_stride(tensor));
  }
  if (is_staged) tile_capacity_ = kStagingCapacity;

  const auto output = operands.end() - 1;
  const bool is_in_place = std::any_of(operands.begin(), output, [&](const auto* input) {
    return input->tensor.data == (*output)->tensor.data;
  });
  const std::int64_t size = holds_bf16_ ? sizeof(Bf16) : sizeof(T);
  const std::int64_t bytes = layout.channels * layout.positions * size;
  bypasses_cache_ = bytes >= kLeastStreamedBytes && !is_staged && !is_in_place;

  if (bytes < kPrefetchedBytes || is_staged || layout.is_interleaved) return;
  // Within one channel a map finds its inputs in cache, so it can fetch the next group's meanwhile.
  for (std::size_t input = 0; input < std::min(tensor_count_, kMaximumInputs); ++input) {
    lookahead_[input] = size * layout.group_width * walk_.channel_stride(input);
  }
}

template <class T>
void ChannelPass<T>::sum(const ChannelGroup& group, SumKernel<T> kernel,
                         const Coefficients<T>& coefficients, GroupSums& sums) const {
  // Each slice has sums of its own, added up in a fixed order, whichever thread took it.
  const std::int64_t width = group.channels.size();
  const std::int64_t slices = layout_.slice_count();
  const std::int64_t slice_size = kSumCount * 2 * width;
  const Scratch<double> storage(slices * slice_size);
  const auto partial = [&](std::int64_t slice, std::size_t which) {
    double* first = storage.data() + slice * slice_size + which * 2 * width;
    return SumArrays{first, first + width};
  };

  group.context.run(slices, [&](std::int64_t slice) {
    const std::array<SumArrays, kSumCount> arrays = {partial(slice, 0), partial(slice, 1)};
    std::fill_n(arrays[0].rounded, slice_size, 0);
    visit_slice(group.channels, slice, tensor_count_, coefficients,
                [&](const Tile<T>& tile, const ChannelWalk::Windows&) { kernel(tile, arrays); });
  });

  for (std::size_t which = 0; which < kSumCount; ++which) {
    const SumArrays totals = partial(0, which);
    for (std::int64_t slice = 1; slice < slices; ++slice)
      add<T>(partial(slice, which), width, totals);
    for (std::int64_t channel = 0; channel < width; ++channel) {
      sums[channel][which] = CompensatedSum{totals.rounded[channel], totals.lost[channel]}.value();
    }
  }
}

template <class T>
void ChannelPass<T>::map(const ChannelGroup& group, MapKernel<T> kernel,
                         const Coefficients<T>& coefficients) const {
  const std::size_t output = tensor_count_ - 1;
  const std::int64_t slices = layout_.slice_count();
  group.context.run(slices, [&](std::int64_t turn) {
    // What a sum read last is the most likely to be in cache still.
    const std::int64_t slice = layout_.is_interleaved ? slices - 1 - turn : turn;
    StagingBuffer<T> buffer;
    visit_slice(group.channels, slice, output, coefficients,
                [&](const Tile<T>& tile, const ChannelWalk::Windows& windows) {
                  kernel(tile, tensors_[output].begin_write(windows[output], buffer),
                         bypasses_cache_);
                  tensors_[output].finish_write(windows[output], buffer);
                });
  });
}

template <class T>
void ChannelPass<T>::visit_slice(Range channels, std::int64_t slice, std::size_t input_count,
                                 const Coefficients<T>& coefficients, Visitor visitor) const {
  std::array<StagingBuffer<T>, kMaximumInputs> buffers;
  walk_.visit(channels, layout_.slice(slice), tile_capacity_,
              [&](std::int64_t channel, const ChannelWalk::Windows& windows) {
                Tile<T> tile{.rows = windows[0].rows,
                             .columns = windows[0].columns,
                             .is_interleaved = layout_.is_interleaved,
                             .channel = channel - channels.begin,
                             .coefficients = &coefficients,
                             .holds_bf16 = holds_bf16_,
                             .lookahead = lookahead_};
                for (std::size_t input = 0; input < input_count; ++input) {
                  tile.inputs[input] = tensors_[input].read(windows[input], buffers[input]);
                }
                visitor(tile, windows);
              });
}

template class ChannelPass<float>;
template class ChannelPass<double>;

}  // namespace gradgate::cpu
