// Passes over tensors by channel: each is planned once, and returned as a function that queues it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <vector>

#include "optimized/cuda/channels/columns.cuh"
#include "optimized/cuda/channels/planes.cuh"
#include "optimized/cuda/common/launch.cuh"
#include "optimized/device/staging.hpp"

namespace gradgate::cuda {

using Operands = std::vector<const gradgate_operand*>;

// A team merges the partial results of one channel, in an order that only the plan decides.
template <class State, class Finisher>
__global__ void __launch_bounds__(kMaxThreads)
    finish_channels(std::int64_t channels, int team_size, const State* partials,
                    std::int64_t partials_per_channel, const __grid_constant__ Finisher finisher) {
  const auto [channel, rank] = TeamMember(blockIdx.x, team_size);
  const std::int64_t count = channel < channels ? partials_per_channel : 0;
  State state{};
  for (std::int64_t index = rank; index < count; index += team_size) {
    state = merge(state, partials[channel * count + index]);
  }
  state = reduce_team(state, team_size);
  if (rank == 0 && channel < channels) finisher(channel, state);
}

// Calls finisher(channel, merged state) for each channel. With no partials, the state is empty.
template <class State, class Finisher>
Pass finish_pass(std::int64_t channels, const Finisher& finisher, const State* partials = nullptr,
                 std::int64_t partials_per_channel = 0) {
  constexpr int kPartialsForEachThread = 4;
  const int size = team_size(divide_up(partials_per_channel, kPartialsForEachThread));
  const Grid grid = grid_of_teams(channels, size);
  return [=] {
    launch(finish_channels<State, Finisher>, grid, channels, size, partials, partials_per_channel,
           finisher);
  };
}

template <class T>
Tensors<T> stage_tensors(device::Staging& staging, const Operands& operands) {
  Tensors<T> tensors{};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    tensors.data[index] = static_cast<T*>(staging.address(*operands[index]));
  }
  return tensors;
}

template <class T, class Reducer, class Finisher>
Pass reduce_pass(device::Staging& staging, const Operands& inputs, int channel_axis,
                 const Reducer& reducer, const Finisher& finisher) {
  using State = typename Reducer::State;
  const ChannelPlan plan = plan_channels(inputs, channel_axis, staging.device().multiprocessors);
  const Tensors<T> tensors = stage_tensors<T>(staging, inputs);
  const std::int64_t channels = inputs[0]->tensor.shape[channel_axis];
  State* const partials = staging.scratch<State>(channels * plan.partials);
  const Pass finish = finish_pass<State>(channels, finisher, partials, plan.partials);
  return [=] {
    if (plan.path == Path::columns) {
      launch(reduce_columns<T, Reducer>, plan.grid, plan.columns, tensors, reducer, partials,
             plan.partials);
    } else {
      launch(plan.path == Path::general ? reduce_planes<T, 1, Reducer>
                                        : reduce_planes<T, kVectorWidth<T>, Reducer>,
             plan.grid, plan.planes, tensors, reducer, partials, plan.partials);
    }
    finish();
  };
}

// The operands are the mapper's inputs and then its output.
template <class T, class Mapper>
Pass map_pass(device::Staging& staging, const Operands& operands, int channel_axis,
              const Mapper& mapper) {
  const ChannelPlan plan = plan_channels(operands, channel_axis, staging.device().multiprocessors);
  const Tensors<T> tensors = stage_tensors<T>(staging, operands);
  return [=] {
    if (plan.path == Path::columns) {
      launch(map_columns<T, Mapper>, plan.grid, plan.columns, tensors, mapper);
    } else {
      launch(plan.path == Path::general ? map_planes<T, 1, Mapper>
                                        : map_planes<T, kVectorWidth<T>, Mapper>,
             plan.grid, plan.planes, tensors, mapper);
    }
  };
}

}  // namespace gradgate::cuda
