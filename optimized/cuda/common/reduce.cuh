// Reductions over a team of threads, always in the same order. A State is a plain struct with a
// function merge(State, State), for which State{} is neutral.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>

#include "optimized/cuda/common/geometry.hpp"

namespace gradgate::cuda {

constexpr unsigned kWholeWarp = 0xffffffffU;

// A thread's place in a grid_of_teams.
struct TeamMember {
  __device__ TeamMember(unsigned block, unsigned team_size)
      : team(std::int64_t{block} * (blockDim.x / team_size) + threadIdx.x / team_size),
        rank(threadIdx.x % team_size) {}

  std::int64_t team;
  unsigned rank;
};

template <class State, class Shuffle>
__device__ State shuffle_words(State state, Shuffle shuffle) {
  unsigned words[sizeof(State) / sizeof(unsigned)];
  static_assert(sizeof words == sizeof state);
  memcpy(words, &state, sizeof state);
#pragma unroll
  for (unsigned& word : words) word = shuffle(word);
  memcpy(&state, words, sizeof state);
  return state;
}

// The first of every `lanes` lanes gets their result.
template <class State>
__device__ State reduce_lanes(State state, int lanes) {
#pragma unroll 1
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const auto down = [=](unsigned word) { return __shfl_down_sync(kWholeWarp, word, distance); };
    state = merge(state, shuffle_words(state, down));
  }
  return state;
}

// Rank 0 gets the result. The whole block must call it, with a barrier between two calls.
template <class State>
__device__ State reduce_team(State state, int team_size) {
  state = reduce_lanes(state, team_size < kWarpSize ? team_size : kWarpSize);
  if (team_size <= kWarpSize) return state;

  constexpr int kMaxWarps = kMaxThreads / kWarpSize;
  __shared__ State warp_states[kMaxWarps];
  if (threadIdx.x % kWarpSize == 0) warp_states[threadIdx.x / kWarpSize] = state;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return state;
  const bool has_warp = threadIdx.x < blockDim.x / kWarpSize;
  return reduce_lanes(has_warp ? warp_states[threadIdx.x] : State{}, kMaxWarps);
}

}  // namespace gradgate::cuda
