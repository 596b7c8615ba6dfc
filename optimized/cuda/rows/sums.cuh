// Gradients that are sums over many elements, such as a parameter's. Each row of the plan is one
// element of the result. There are no atomics: splits leave partial sums, which a team then merges.
#pragma once

#include <cuda_runtime.h>

#include "optimized/cuda/channels/passes.cuh"
#include "optimized/cuda/rows/team.cuh"

namespace gradgate::cuda {

template <class T, int Count>
struct SumOutputs {
  __device__ void operator()(std::int64_t row, const Sums<Compute<T>, Count>& sums) const {
#pragma unroll
    for (int index = 0; index < Count; ++index) matrices[index][row].set(0, sums.values[index]);
  }

  Matrix<T> matrices[Count];
};

template <class T, int Count, class Terms>
struct SumTerms {
  __device__ void run(const Team<T>& team) const {
    const Sums<Compute<T>, Count> sums = terms.sums(team);
    if (!team.leads()) return;
    probe_path(splits == 1 ? "sums: whole" : "sums: split", sizeof(T));
    if (splits == 1) return outputs(team.row, sums);
    partials[team.row * splits + team.split] = sums;
  }

  Terms terms;
  SumOutputs<T, Count> outputs;
  std::int64_t splits;
  Sums<Compute<T>, Count>* partials;
};

// terms.sums(team) gives the sums of the team's columns.
template <class T, int Count, class Terms>
Pass sum_pass(device::Staging& staging, const Matrices& matrices, const Terms& terms,
              const SumOutputs<T, Count>& outputs) {
  using State = Sums<Compute<T>, Count>;
  const RowPlan plan = matrices.plan(staging.device().multiprocessors);
  State* const partials = staging.scratch<State>(plan.splits == 1 ? 0 : plan.rows * plan.splits);
  Pass sum = team_pass<T>(plan, SumTerms<T, Count, Terms>{terms, outputs, plan.splits, partials});
  if (plan.splits == 1) return sum;
  return in_turn({sum, finish_pass<State>(plan.rows, outputs, partials, plan.splits)});
}

}  // namespace gradgate::cuda
