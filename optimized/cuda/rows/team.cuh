// The threads that share a row: their walk along it, and reductions whose result they all get.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "optimized/cuda/common/launch.cuh"
#include "optimized/cuda/common/moments.cuh"
#include "optimized/cuda/common/reduce.cuh"
#include "optimized/cuda/rows/matrix.cuh"

namespace gradgate::cuda {

template <class Real, int Count>
struct Sums {
  __device__ friend Sums merge(Sums first, const Sums& second) {
#pragma unroll
    for (int index = 0; index < Count; ++index) first.values[index] += second.values[index];
    return first;
  }

  Real values[Count];
};

// Kahan's sum, so that a thread's error does not grow with the length of its walk.
template <class Real>
struct RunningSum {
  __device__ void add(Real term) {
    const Real corrected = term - excess;
    const Real next = value + corrected;
    excess = std::isfinite(next) ? (next - value) - corrected : 0;
    value = next;
  }

  Real value = 0, excess = 0;
};

// One thread's view of its team. T is the type of the plan's leader.
template <class T>
class Team {
 public:
  static constexpr int kWidth = kVectorWidth<T>;
  using Real = Compute<T>;
  using Step = Places<kWidth>;
  using Vector = Values<Real, kWidth>;

  __device__ explicit Team(const RowPlan& plan)
      : plan_(plan), rank_(threadIdx.x / plan.spacing % plan.team_size) {
    const unsigned in_block =
        plan.spacing == 1 ? threadIdx.x / plan.team_size : threadIdx.x % plan.spacing;
    const std::int64_t index = std::int64_t{blockIdx.x} * (blockDim.x / plan.team_size) + in_block;
    split = index / plan.rows;
    row = index - split * plan.rows;
  }

  // One thread of each team. The last block's spare teams have none, and no columns.
  __device__ bool leads() const { return rank_ == 0 && split < plan_.splits; }

  template <class Visit>
  __device__ void for_each_step(Visit visit) const {
    const std::int64_t begin = split * plan_.columns_per_split;
    const std::int64_t limit = begin + plan_.columns_per_split;
    const std::int64_t end = limit < plan_.length ? limit : plan_.length;
    const int distance = plan_.takes_vectors ? 1 : plan_.team_size;
#pragma unroll 1
    for (std::int64_t first = begin + rank_ * (plan_.takes_vectors ? kWidth : 1); first < end;
         first += plan_.team_size * kWidth) {
      int count = kWidth;
      if (first + (kWidth - 1) * distance >= end) {
        probe_path(plan_.takes_vectors ? "rows: tail of vectors" : "rows: tail", sizeof(T));
        count = static_cast<int>(end - first - 1) / distance + 1;
      }
      const Step step{first, distance, count, plan_.takes_vectors && count == kWidth};
      visit(step);
    }
  }

  // The whole block must call this and the sums. merge must commute, so that all get the same bits.
  template <class State>
  __device__ State reduce(State state) const {
    const int reach = plan_.spacing * plan_.team_size;
#pragma unroll 1
    for (int bit = plan_.spacing; bit < reach && bit < kWarpSize; bit *= 2) {
      probe_path(plan_.spacing == 1 ? "rows: shuffles along" : "rows: shuffles across", sizeof(T));
      const auto swap = [=](unsigned word) { return __shfl_xor_sync(kWholeWarp, word, bit); };
      state = merge(state, shuffle_words(state, swap));
    }
    if (reach <= kWarpSize || plan_.team_size == 1) return state;

    probe_path(plan_.spacing == 1 ? "rows: warps along" : "rows: warps across", sizeof(T));
    __shared__ State states[kMaxThreads];
    states[threadIdx.x] = state;
    __syncthreads();
    const int distance = plan_.spacing > kWarpSize ? plan_.spacing : kWarpSize;
    const unsigned first = threadIdx.x / reach * reach + threadIdx.x % distance;
    state = states[first];
#pragma unroll 1
    for (int offset = distance; offset < reach; offset += distance) {
      state = merge(state, states[first + offset]);
    }
    __syncthreads();
    return state;
  }

  // fill(step, terms) gives each sum's terms. Those past the row's end do not count.
  template <int Count, class Fill>
  __device__ Sums<Real, Count> sums(Fill fill) const {
    RunningSum<Real> running[Count];
    for_each_step([&](const Step& step) {
      Vector terms[Count];
      fill(step, terms);
#pragma unroll
      for (int index = 0; index < Count; ++index) {
        const auto counted = [&](int place) { return step.has(place) ? terms[index][place] : 0; };
        running[index].add(pairwise_sum<kWidth>(Vector::from(counted).elements));
      }
    });
    Sums<Real, Count> own;
#pragma unroll
    for (int index = 0; index < Count; ++index) own.values[index] = running[index].value;
    return reduce(own);
  }

  template <class Terms>
  __device__ Real sum(Terms terms_of) const {
    return sums<1>([&](const Step& step, Vector* terms) { *terms = terms_of(step); }).values[0];
  }

  __device__ Real length() const { return static_cast<Real>(plan_.length); }

  std::int64_t row, split;

 private:
  const RowPlan& plan_;
  int rank_;
};

// A body is a struct of operands with a function run(team).
template <class T, class Body>
__global__ void __launch_bounds__(kMaxThreads)
    run_teams(const __grid_constant__ RowPlan plan, const __grid_constant__ Body body) {
  body.run(Team<T>(plan));
}

template <class T, class Body>
Pass team_pass(const RowPlan& plan, const Body& body) {
  return [=] { launch(run_teams<T, Body>, plan.grid, plan, body); };
}

}  // namespace gradgate::cuda
