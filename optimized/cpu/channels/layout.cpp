#include "optimized/cpu/channels/layout.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "optimized/cpu/channels/tile.hpp"
#include "optimized/support/call.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kShortestVector = 4;
constexpr std::int64_t kMaximumSlices = 64;   // Each keeps partial sums of its own.
constexpr std::int64_t kShortestSlice = 256;  // So that adding those up costs little.
constexpr std::int64_t kSliceAlignment = 64;  // Slices of a dense tensor hold whole cache lines.
constexpr std::int64_t kGroupsPerThread =
    4;  // With fewer, some threads would end long before others.

// An axis along which the address never changes belongs outermost.
std::int64_t spacing(const gradgate_tensor& tensor, int axis) {
  const bool moves = tensor.shape[axis] > 1 && tensor.strides[axis] != 0;
  return moves ? tensor.strides[axis] : std::numeric_limits<std::int64_t>::max();
}

}  // namespace

ChannelLayout::ChannelLayout(const gradgate_tensor& tensor, int axis_of_channels)
    : channel_axis(axis_of_channels), channels(tensor.shape[axis_of_channels]) {
  if (tensor.ndim > kMaximumPositionAxes + 1) {
    plugin::throw_unsupported("rank " + std::to_string(tensor.ndim) + " is too high");
  }
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (axis == channel_axis || tensor.shape[axis] == 1) continue;
    positions *= tensor.shape[axis];
    int place = position_axis_count++;
    for (; place > 0 && spacing(tensor, position_axes[place - 1]) > spacing(tensor, axis);
         --place) {
      position_axes[place] = position_axes[place - 1];
    }
    position_axes[place] = axis;
  }

  const bool channels_are_closest =
      position_axis_count == 0 || spacing(tensor, channel_axis) < spacing(tensor, position_axes[0]);
  is_interleaved =
      channels >= kShortestVector && (channels_are_closest || positions < kShortestVector);
  // Channels that share cache lines stay together, and short channels gather into a task's worth.
  const std::int64_t wanted_width = channels_are_closest ? channels : kTaskElements / positions;
  group_width = std::clamp<std::int64_t>(wanted_width, 1, std::min(channels, kMaximumGroupWidth));

  const std::int64_t shortest_slice =
      std::max({divide_up(kTaskElements, group_width), divide_up(positions, kMaximumSlices),
                kShortestSlice});
  slice_length = divide_up(shortest_slice, kSliceAlignment) * kSliceAlignment;
}

Range ChannelLayout::group(std::int64_t index) const {
  return {index * group_width, std::min((index + 1) * group_width, channels)};
}

Range ChannelLayout::slice(std::int64_t index) const {
  return {index * slice_length, std::min((index + 1) * slice_length, positions)};
}

void for_each_group(const Context& context, const ChannelLayout& layout,
                    FunctionRef<const ChannelGroup&> body) {
  const Context alone = context.single_threaded();
  const bool is_small = layout.channels * layout.positions < 2 * kTaskElements;
  const Context& all = is_small ? alone : context;
  // Sharing out whole groups wakes the threads once; sharing slices wakes them for every pass.
  const bool shares_groups =
      layout.group_count() >= std::min(layout.slice_count(), kGroupsPerThread * all.threads);
  (shares_groups ? all : alone).run(layout.group_count(), [&](std::int64_t index) {
    body({layout.group(index), shares_groups ? alone : all});
  });
}

}  // namespace gradgate::cpu
