// layer_norm and rms_norm, and their gradients. rms_norm is the same with no mean and no bias.
#include <cmath>

#include "optimized/cuda/operations.hpp"
#include "optimized/cuda/rows/sums.cuh"

namespace gradgate::cuda {
namespace normalisation {

// The mean comes first, so that an offset does not cancel. The later walks find the row in cache.
template <class T>
struct Forward {
  using Real = Compute<T>;

  __device__ void run(const Team<T>& team) const {
    const Row<T> from = x[team.row], to = y[team.row], scale = weight[0], offset = bias[0];
    const Real mean = means.data == nullptr
                          ? 0
                          : team.sum([&](auto& step) { return from.get(step); }) / team.length();
    const Real squares = team.sum([&](auto& step) {
      const auto centred = from.get(step) - mean;
      return centred * centred;
    });
    const Real inverse = 1 / std::sqrt(squares / team.length() + epsilon);
    team.for_each_step([&](auto& step) {
      to.set(step, (from.get(step) - mean) * inverse * scale.get(step, 1) + offset.get(step));
    });
    if (!team.leads()) return;
    means[team.row].set(0, mean);
    inverses[team.row].set(0, inverse);
  }

  Matrix<T> x, weight, bias, y;
  Matrix<Real> means, inverses;
  Real epsilon;
};

// With h = (x - mean) * inverse and g = dy * weight: dx = inverse * (g - mean(g) - h * mean(g * h))
template <class T>
struct InputGradient {
  using Real = Compute<T>;

  __device__ void run(const Team<T>& team) const {
    const Row<T> upstream = dy[team.row], from = x[team.row], to = dx[team.row], scale = weight[0];
    const Real mean = means[team.row].get(), inverse = inverses[team.row].get();
    const auto g = [&](auto& step) { return upstream.get(step) * scale.get(step, 1); };
    const auto h = [&](auto& step) { return (from.get(step) - mean) * inverse; };
    const auto sums = team.template sums<2>([&](auto& step, auto* terms) {
      terms[0] = g(step);
      terms[1] = terms[0] * h(step);
    });
    const Real offset = means.data == nullptr ? 0 : sums.values[0] / team.length();
    const Real slope = sums.values[1] / team.length();
    team.for_each_step(
        [&](auto& step) { to.set(step, (g(step) - offset - h(step) * slope) * inverse); });
  }

  Matrix<T> dy, x, weight, dx;
  Matrix<Real> means, inverses;
};

// Transposed: a row is one parameter's. The sums are those of dy * h, and of dy.
template <class T>
struct ParameterTerms {
  __device__ auto sums(const Team<T>& team) const {
    const Row<T> upstream = dy[team.row], from = x[team.row];
    const Row<Compute<T>> mean = means[0], inverse = inverses[0];
    return team.template sums<2>([&](auto& step, auto* terms) {
      terms[1] = upstream.get(step);
      terms[0] = terms[1] * ((from.get(step) - mean.get(step)) * inverse.get(step));
    });
  }

  Matrix<T> dy, x;
  Matrix<Compute<T>> means, inverses;
};

template <class T>
Pass prepare(const plugin::Arguments& given, device::Staging& staging) {
  const plugin::View &x = given.inputs[0], &weight = given.inputs[1], &result = given.outputs[0];
  const plugin::View absent = plugin::View::absent(x.dtype);
  const bool centres = given.op == "layer_norm";
  const std::int64_t row_rank = given.integer("normalized_rank"), first = x.rank() - row_rank;
  const plugin::View means = centres ? given.statistics[0].with_unit_axes(first, row_rank) : absent;
  const plugin::View inverses = given.statistics.back().with_unit_axes(first, row_rank);

  std::vector<bool> axes(first, false);
  axes.resize(x.rank(), true);
  const Matrices rows(x, axes);
  if (!given.is_backward) {
    return team_pass<T>(rows.plan(), Forward<T>{{rows, x},
                                                {rows, weight},
                                                {rows, centres ? given.inputs[2] : absent},
                                                {rows, result},
                                                {rows, means},
                                                {rows, inverses},
                                                static_cast<Compute<T>>(given.real("epsilon"))});
  }
  Pass input_gradient = team_pass<T>(rows.plan(), InputGradient<T>{{rows, given.dy},
                                                                   {rows, x},
                                                                   {rows, weight},
                                                                   {rows, result},
                                                                   {rows, means},
                                                                   {rows, inverses}});
  const plugin::View &dweight = given.outputs[1], &dbias = centres ? given.outputs[2] : absent;
  if (dweight.is_absent() && dbias.is_absent()) return input_gradient;

  axes.flip();
  const Matrices columns(x, axes);
  const ParameterTerms<T> terms{
      {columns, given.dy}, {columns, x}, {columns, means}, {columns, inverses}};
  const SumOutputs<T, 2> outputs{{{columns, dweight}, {columns, dbias}}};
  // dx comes last, since it may overwrite dy.
  return in_turn({sum_pass(staging, columns, terms, outputs), input_gradient});
}

}  // namespace normalisation

device::Work prepare_normalisation(const gradgate_call& call, device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  return {with_storage_type(plugin::float_type(call.dtype), [&](auto type) {
    return normalisation::prepare<typename decltype(type)::type>(given, staging);
  })};
}

}  // namespace gradgate::cuda
