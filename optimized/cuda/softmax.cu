// softmax, log_softmax and cross_entropy, and their gradients.
#include <cmath>

#include "optimized/cuda/operations.hpp"
#include "optimized/cuda/rows/team.cuh"

namespace gradgate::cuda {
namespace softmax {

template <class Real>
struct Largest {
  __device__ friend Largest merge(Largest a, Largest b) { return {std::fmax(a.value, b.value)}; }

  Real value;
};

template <class Real>
struct Summary {
  Real largest;
  Real total;  // Of exp(x - largest). NaN for a row with NaN, with +inf, or with only -inf.
};

// In one walk: a thread rescales its sum when its maximum grows, and once more to the team's.
template <class T>
__device__ Summary<Compute<T>> summarize(const Team<T>& team, const Row<T>& logits) {
  using Real = Compute<T>;
  constexpr Real kMasked = -INFINITY;
  Real largest = kMasked;
  RunningSum<Real> total;
  team.for_each_step([&](auto& step) {
    const auto x = logits.get(step, kMasked);
    const Real before = largest;
#pragma unroll
    for (const Real logit : x.elements) largest = std::fmax(largest, logit);
    if (largest > before) {
      const Real factor = std::exp(before - largest);
      total = {total.value * factor, total.excess * factor};
    }
    const auto powers = (x - (largest == kMasked ? 0 : largest)).exp();
    total.add(pairwise_sum<Team<T>::kWidth>(powers.elements));
  });
  const Real overall = team.reduce(Largest<Real>{largest}).value;
  return {overall,
          team.reduce(Sums<Real, 1>{{total.value * std::exp(largest - overall)}}).values[0]};
}

template <class T>
struct Forward {
  __device__ void run(const Team<T>& team) const {
    const Row<T> from = x[team.row], to = y[team.row];
    const Summary<Compute<T>> row = summarize(team, from);
    const Compute<T> term = is_log ? std::log(row.total) : 1 / row.total;
    team.for_each_step([&](auto& step) {
      const auto shifted = from.get(step) - row.largest;
      to.set(step, is_log ? shifted - term : shifted.exp() * term);
    });
  }

  Matrix<T> x, y;
  bool is_log;
};

template <class T>
struct Backward {
  __device__ void run(const Team<T>& team) const {
    const Row<T> upstream = dy[team.row], saved = y[team.row], to = dx[team.row];
    const Compute<T> total = team.sum([&](auto& step) {
      const auto terms = upstream.get(step);
      return is_log ? terms : terms * saved.get(step);
    });
    team.for_each_step([&](auto& step) {
      const auto gradient = upstream.get(step), output = saved.get(step);
      to.set(step, is_log ? gradient - output.exp() * total : (gradient - total) * output);
    });
  }

  Matrix<T> dy, y, dx;
  bool is_log;
};

template <class T>
Pass prepare(const plugin::Arguments& given) {
  const plugin::View &input = given.inputs[0], &output = given.outputs[0];
  const Matrices rows(input, given.axes());
  const bool is_log = given.op == "log_softmax";
  if (!given.is_backward) {
    return team_pass<T>(rows.plan(), Forward<T>{{rows, input}, {rows, output}, is_log});
  }
  return team_pass<T>(rows.plan(),
                      Backward<T>{{rows, given.dy}, {rows, input}, {rows, output}, is_log});
}

// A row's loss is -sum(k * log(softmax(x))), where k is each class's weight times its share.
template <class T>
struct Classes {
  using Real = Compute<T>;

  __device__ std::int64_t target_of(std::int64_t row) const {
    return load<1>(targets[row].data).elements[0];
  }

  __device__ Real weight_of(std::int64_t target) const {
    return target == ignored ? 0 : weights[0].get(target, 1);
  }

  __device__ typename Team<T>::Vector k(const typename Team<T>::Step& step,
                                        std::int64_t target) const {
    const auto share = [&](int place) { return step.column(place) == target ? own : even; };
    return weights[0].get(step, 1) * Team<T>::Vector::from(share);
  }

  Matrix<std::int64_t> targets;
  Matrix<T> weights;
  std::int64_t ignored;
  Real own, even;  // The target's share, and every other class's.
  bool is_smoothed;
};

template <class T>
struct RowLosses {
  using Real = Compute<T>;

  __device__ void run(const Team<T>& team) const {
    const Row<T> logits = x[team.row];
    const Summary<Real> row = summarize(team, logits);
    const Real log_total = std::log(row.total);
    const std::int64_t target = classes.target_of(team.row);
    Real loss = 0;
    if (classes.is_smoothed) {
      loss = team.sum([&](auto& step) {
        return classes.k(step, target) * (log_total - (logits.get(step) - row.largest));
      });
    }
    if (!team.leads()) return;
    if (target == classes.ignored) {
      loss = 0;
    } else if (!classes.is_smoothed) {
      loss = classes.weight_of(target) * (log_total - (logits.get(target) - row.largest));
    }
    y[team.row].set(0, loss);
    if (unrounded != nullptr) store<1>(unrounded + team.row, {{loss}});
  }

  Classes<T> classes;
  Matrix<T> x, y;  // There is either this y, or the next.
  Real* unrounded;
};

// One team, whose columns are the rows of the logits. It sums their losses and their weights.
template <class T>
struct Totals {
  using Real = Compute<T>;

  __device__ void run(const Team<Real>& team) const {
    const auto sums = team.template sums<2>([&](auto& step, auto* terms) {
      terms[0] = losses[0].get(step);
      terms[1] = Team<Real>::Vector::from([&](int place) {
        const bool counts = is_mean && step.has(place);
        return counts ? classes.weight_of(classes.target_of(step.column(place))) : 0;
      });
    });
    if (!team.leads()) return;
    y[0].set(0, is_mean ? sums.values[0] / sums.values[1] : sums.values[0]);
    if (divisor != nullptr) store<1>(divisor, {{sums.values[1]}});
  }

  Classes<T> classes;
  bool is_mean;
  Matrix<Real> losses;  // These two are the forward's, and the last is the backward's.
  Matrix<T> y;
  Real* divisor;
};

// dx = dy / divisor * (softmax(x) * sum(k) - k)
template <class T>
struct LossGradient {
  using Real = Compute<T>;

  __device__ void run(const Team<T>& team) const {
    const Row<T> logits = x[team.row], to = dx[team.row];
    const Summary<Real> row = summarize(team, logits);
    const std::int64_t target = classes.target_of(team.row);
    const Real k_total = classes.is_smoothed
                             ? team.sum([&](auto& step) { return classes.k(step, target); })
                             : classes.weight_of(target);
    const Real scale = dy[team.row].get() / (divisor == nullptr ? 1 : load<1>(divisor).elements[0]);
    const Real factor = k_total / row.total;
    team.for_each_step([&](auto& step) {
      typename Team<T>::Vector gradient = 0;
      if (target != classes.ignored) {
        const auto powers = (logits.get(step) - row.largest).exp();
        gradient = (powers * factor - classes.k(step, target)) * scale;
      }
      to.set(step, gradient);
    });
  }

  Classes<T> classes;
  Matrix<T> dy, x, dx;
  const Real* divisor;
};

template <class T>
Pass prepare_loss(const plugin::Arguments& given, device::Staging& staging) {
  using Real = Compute<T>;
  const plugin::View &x = given.inputs[0], &output = given.outputs[0];
  std::vector<bool> axes(x.rank());
  axes[1] = true;
  const Matrices rows(x, axes);
  const RowPlan plan = rows.plan();
  const auto for_each_row = [&](const plugin::View& view) {
    return view.rank() == 0 ? view : view.with_unit_axes(1, 1);
  };
  const double smoothing = given.real("label_smoothing");
  const double even = smoothing / static_cast<double>(x.shape[1]);
  const Classes<T> classes{{rows, for_each_row(given.inputs[1])},
                           {rows, given.inputs[2].with_unit_axes(1, x.rank() - 2)},
                           given.integer("ignore_index"),
                           static_cast<Real>(1 - smoothing + even),
                           static_cast<Real>(even),
                           smoothing != 0};
  if (!given.is_backward && !given.reduces()) {
    return team_pass<T>(plan, RowLosses<T>{classes, {rows, x}, {rows, for_each_row(output)}});
  }

  // The forward's losses, or the backward's divisor.
  Real* const scratch = staging.scratch<Real>(given.is_backward ? 1 : plan.rows);
  const plugin::View losses =
      plugin::View::dense(scratch, {GRADGATE_TYPE_FLOAT, 8 * sizeof(Real), 1}, {plan.rows});
  const Matrices all(losses, {true});
  const bool is_mean = given.text("reduction") == "mean";
  if (!given.is_backward) {
    return in_turn(
        {team_pass<T>(plan, RowLosses<T>{classes, {rows, x}, {}, scratch}),
         team_pass<Real>(all.plan(), Totals<T>{classes, is_mean, {all, losses}, {all, output}})});
  }
  Pass gradient = team_pass<T>(plan, LossGradient<T>{classes,
                                                     {rows, for_each_row(given.dy)},
                                                     {rows, x},
                                                     {rows, output},
                                                     is_mean ? scratch : nullptr});
  if (!is_mean) return gradient;
  return in_turn(
      {team_pass<Real>(all.plan(), Totals<T>{classes, true, {}, {}, scratch}), gradient});
}

}  // namespace softmax

device::Work prepare_softmax(const gradgate_call& call, device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  return {with_storage_type(plugin::float_type(call.dtype), [&](auto type) {
    return softmax::prepare<typename decltype(type)::type>(given);
  })};
}

device::Work prepare_cross_entropy(const gradgate_call& call, device::Staging& staging) {
  const plugin::Arguments on_host(call);
  plugin::read_indices(on_host.inputs[1], on_host.inputs[0].shape[1],
                       on_host.integer("ignore_index"));
  const plugin::Arguments given = staging.mirror(on_host);
  return {with_storage_type(plugin::float_type(call.dtype), [&](auto type) {
    return softmax::prepare_loss<typename decltype(type)::type>(given, staging);
  })};
}

}  // namespace gradgate::cuda
