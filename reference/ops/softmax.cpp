// softmax, log_softmax, logsumexp and cross_entropy.

#include "reference/numerics/ranges.hpp"
#include "reference/ops/family/exponentials.hpp"
#include "reference/ops/family/pointwise.hpp"

namespace gradgate {
namespace {

using enum Distribution;

constexpr const char* kBound =
    R"(Logits are exact until their maximum is subtracted, so a kernel must shift first: x - logsumexp(x)
fails on offset data.)";

// Calls visit(output, the starts of some rows) until all have had their turn.
template <class Scalar, class Visit>
void set_rows(Output<Scalar>& whole, const Rows& rows, const Visit& visit) {
  constexpr double kCostOfALogit = 40;
  set_in_ranges(whole, std::ssize(rows.starts),
                kCostOfALogit * static_cast<double>(rows.steps.size()),
                [&](Output<Scalar>& output, std::int64_t first, std::int64_t end) {
                  visit(output, std::span(rows.starts).subspan(first, end - first));
                });
}

template <class Scalar>
void softmax(Call<Scalar>& call, const Rows& rows, bool is_log) {
  set_rows(call.outputs[0], rows, [&](Output<Scalar>& y, std::span<const std::int64_t> starts) {
    Exponentials<Scalar> row;
    for (const std::int64_t start : starts) {
      row.read(call.inputs[0], start, rows.steps);
      const Scalar log_total = is_log && row.is_defined() ? log(row.total) : Scalar(0.0);
      for (std::size_t place = 0; place < rows.steps.size(); ++place) {
        y.set(start + rows.steps[place], !row.is_defined() ? Scalar(std::nan(""))
                                         : is_log          ? row.shifted[place] - log_total
                                                           : row.powers[place] / row.total);
      }
    }
  });
}

template <class Scalar>
void softmax_gradient(Call<Scalar>& call, bool is_log) {
  const auto& dy = call.inputs[0];
  const auto& y = call.inputs[1];
  const Rows rows(y.shape(), call.attributes);
  set_rows(call.outputs[0], rows, [&](Output<Scalar>& dx, std::span<const std::int64_t> starts) {
    for (const std::int64_t start : starts) {
      Sum<Scalar> sum;
      for (const std::int64_t step : rows.steps) {
        is_log ? sum.add(dy[start + step]) : sum.add_product(dy[start + step], y[start + step]);
      }
      const Scalar total = sum.total();
      for (const std::int64_t step : rows.steps) {
        const std::int64_t index = start + step;
        dx.set(index, is_log ? dy[index] - exp(y[index]) * total
                             : y[index] * dy[index] - y[index] * total);
      }
    }
  });
}

template <class Scalar>
void weights_less_one(Call<Scalar>& call) {
  const Rows rows(call.inputs[0].shape(), call.attributes);
  for (const std::int64_t start : rows.steps.empty() ? Offsets() : rows.starts) {
    Sum<Scalar> sum;
    for (const std::int64_t step : rows.steps)
      sum.add(rounded(rounded(call.inputs[1][start + step])));
    call.outputs[0].set(start, sum.total() - 1.0);
  }
}

// Normalises each row into a valid softmax output, using only exactly rounded arithmetic.
void confine_weights(const Attributes& attributes, Tensors& inputs) {
  Tensor& y = inputs[1];
  const Rows rows(y.shape(), attributes);
  for (const std::int64_t start : rows.starts) {
    double total = 0;
    for (const std::int64_t step : rows.steps) total += std::fabs(y.get(start + step));
    for (const std::int64_t step : rows.steps) {
      const double even = 1 / static_cast<double>(rows.steps.size());
      y.set(start + step, total == 0 ? even : std::fabs(y.get(start + step)) / total);
    }
  }
}

// Approximates a valid log_softmax output without log, which is not exactly rounded.
void confine_log_weights(const Attributes& attributes, Tensors& inputs) {
  Tensor& y = inputs[1];
  const std::int64_t length = y.shape()[resolve_axis(attributes.integer("axis"), y.shape().size())];
  const auto bits = std::bit_width(static_cast<std::uint64_t>(length));
  for (std::int64_t index = 0; index < y.size(); ++index) {
    y.set(index, -std::fabs(y.get(index)) - 0.625 * (static_cast<double>(bits) - 1));
  }
}

std::vector<Scenario> logit_scenarios(DType dtype, const Attributes& /*attributes*/) {
  std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
  scenarios.insert(scenarios.end(), {{3, {{"x", {normal, 8}}}},
                                     {1, {{"x", {normal, 64}}}},
                                     {1, {{"x", {ramp, 4}}}},
                                     {1, {{"x", {constant}}}},
                                     {1, {{"x", {normal, 1, 0, Plant{-HUGE_VAL, 1}}}}}});
  add_offset_scenarios(scenarios, dtype, "x");
  // Below any number at which a kernel might start its search for the maximum.
  const double lowest = dtype == DType::f16 ? -6e4 : dtype == DType::f64 ? -1e40 : -1e31;
  scenarios.push_back(
      {2, {{"x", {normal, dtype == DType::f32 || dtype == DType::f64 ? 1.0 : 64.0, -3e4}}}});
  scenarios.push_back({1, {{"x", {constant, lowest / 1.5}}}});
  return scenarios;
}

// Op::held_scalars for a few row-length vectors and the offset of each row.
double held_by_rows(const Shape& shape, const std::vector<bool>& axes) {
  const auto rows = static_cast<double>(element_count(reduced_shape(shape, axes, true)));
  return 2 * rows + 10 * static_cast<double>(element_count(shape)) / std::max(rows, 1.0);
}

Op logit_op(const char* name) {
  Op op(name);
  op.bound = kBound;
  draw_any_rank(op);
  op.cases.scenarios = logit_scenarios;
  op.held_scalars = [](const Attributes& attributes, const TensorTypes& inputs) {
    return held_by_rows(inputs[0].shape, chosen_axes(attributes, inputs[0].shape.size()));
  };
  return op;
}

void add_softmax(Catalogue& catalogue, bool is_log) {
  Op op = logit_op(is_log ? "log_softmax" : "softmax");
  op.formulas = is_log ? "y = x - m - log(sum(exp(x - m))), where m = max(x)"
                       : "y = exp(x - m) / sum(exp(x - m)), where m = max(x)";
  op.conventions = "-inf masks a logit. A row with NaN, with +inf or with only -inf gives NaN.";
  add_axis_violations(op);
  op.mathematics = Mathematics::from(
      [=](auto& call) { softmax(call, Rows(call.inputs[0].shape(), call.attributes), is_log); });
  if (!is_log) {
    op.identities = {{"a row's weights sum to 1", "y",
                      Mathematics::from([](auto& call) { weights_less_one(call); })}};
  }
  Op& backward = add_pair(catalogue, std::move(op),
                          {is_log ? "dx = dy - exp(y) * sum(dy)" : "dx = y * (dy - sum(dy * y))",
                           Mathematics::from([=](auto& call) { softmax_gradient(call, is_log); })});
  backward.cases.confine = is_log ? confine_log_weights : confine_weights;
}

template <class Scalar>
void logsumexp(Call<Scalar>& call) {
  const Rows rows(call.inputs[0].shape(), call.attributes);
  Exponentials<Scalar> row;
  for (std::size_t place = 0; place < rows.starts.size(); ++place) {
    row.read(call.inputs[0], rows.starts[place], rows.steps);
    call.outputs[0].set(place, row.is_defined() ? row.largest + log(row.total) : row.largest);
  }
}

template <class Scalar>
void logsumexp_gradient(Call<Scalar>& call) {
  const auto& x = call.inputs[1];
  const Rows rows(x.shape(), call.attributes);
  Exponentials<Scalar> row;
  for (std::size_t place = 0; place < rows.starts.size(); ++place) {
    row.read(x, rows.starts[place], rows.steps);
    const Scalar y = row.is_defined() ? kept(row.largest + log(row.total), x) : row.largest;
    for (const std::int64_t step : rows.steps) {
      const std::int64_t index = rows.starts[place] + step;
      const Scalar dy = call.inputs[0][place];
      if (std::isinf(value_of(y))) {
        call.outputs[0].allow_nan(index);
        const bool is_largest = value_of(x[index]) == value_of(y);
        call.outputs[0].set(index, selected(dy, share<Scalar>(is_largest, is_largest)));
      } else {
        call.outputs[0].set(index, dy * exp(without_error(x[index]) - y));
      }
    }
  }
}

void add_logsumexp(Catalogue& catalogue) {
  Op op = logit_op("logsumexp");
  op.formulas = "y = m + log(sum(exp(x - m))), where m = max(x)";
  op.conventions =
      R"(An infinite maximum is the result, and an empty row gives -inf. The gradient of such
a row is that of a maximum, or NaN.)";
  op.bound = "The gradient may use y as it was stored, so its bound grows with |y|.";
  add_axis_violations(op);
  op.mathematics = Mathematics::from([](auto& call) { logsumexp(call); });
  add_pair(
      catalogue, std::move(op),
      {"dx = dy * exp(x - y)", Mathematics::from([](auto& call) { logsumexp_gradient(call); })});
}

// The rows of a cross-entropy call whose x is this input.
template <class Scalar>
class Classification {
 public:
  Classification(const Call<Scalar>& call, std::size_t first)
      : rows(call.inputs[first].shape(), resolve_axes({1}, call.inputs[first].shape().size())),
        smoothing_(call.real("label_smoothing")),
        is_smoothed_(call.attributes.real("label_smoothing") != 0) {
    const auto classes = std::ssize(rows.steps);
    for (std::int64_t label = 0; label < classes; ++label) {
      weights_.push_back(element_or(call.inputs[first + 2], label, 1));
    }
    even_share_ = smoothing_ / Scalar(static_cast<double>(classes));
    const auto ignored = static_cast<double>(call.attributes.integer("ignore_index"));
    Sum<Scalar> sum;
    for (std::size_t row = 0; row < rows.starts.size(); ++row) {
      const double target = value_of(call.inputs[first + 1][row]);
      targets.push_back(target == ignored ? -1 : checked_index(target, classes, "target"));
      if (targets.back() >= 0) sum.add(weights_[targets.back()]);
    }
    const bool is_mean = call.attributes.text("reduction") == "mean";
    divisor = is_mean ? kept(sum.total(), call.inputs[first]) : Scalar(1.0);
  }

  // The weight of -log(p) of this class in the row's loss, if it has one.
  std::optional<Scalar> coefficient(std::int64_t label, std::int64_t target) const {
    if (!is_smoothed_) return label == target ? std::optional(weights_[label]) : std::nullopt;
    return weights_[label] * (label == target ? 1.0 - smoothing_ + even_share_ : even_share_);
  }

  // A kernel may multiply the weights of the other classes by 0, and of an ignored row too.
  bool may_spread_nan() const {
    return !std::ranges::all_of(weights_, [](const Scalar& weight) { return is_finite(weight); });
  }

  Rows rows;
  Offsets targets;  // -1 where ignored.
  Scalar divisor;

 private:
  std::vector<Scalar> weights_;
  Scalar smoothing_, even_share_;
  bool is_smoothed_;
};

template <class Scalar>
void cross_entropy(Call<Scalar>& call) {
  const Classification<Scalar> problem(call, 0);
  const bool reduces = call.attributes.text("reduction") != "none";
  Exponentials<Scalar> row;
  Sum<Scalar> all;
  if (problem.may_spread_nan()) {
    allow_nan_in_runs(call.outputs[0], {0}, reduces ? 1 : std::ssize(problem.targets));
  }
  for (std::size_t place = 0; place < problem.targets.size(); ++place) {
    Sum<Scalar> loss;
    if (const std::int64_t target = problem.targets[place]; target >= 0) {
      row.read(call.inputs[0], problem.rows.starts[place], problem.rows.steps);
      if (!row.is_defined()) loss.add(Scalar(std::nan("")));
      const Scalar log_total = row.is_defined() ? log(row.total) : Scalar(0.0);
      for (std::int64_t label = 0; label < std::ssize(row.powers); ++label) {
        if (const auto weight = problem.coefficient(label, target)) {
          loss.add_product(*weight, kept(log_total - row.shifted[label], call.inputs[0]));
        }
      }
    }
    reduces ? all.add(loss.total()) : call.outputs[0].set(place, loss.total());
  }
  if (!reduces) return;
  const bool is_empty = value_of(problem.divisor) == 0;
  call.outputs[0].set(0, is_empty ? Scalar(std::nan("")) : all.total() / problem.divisor);
}

template <class Scalar>
void cross_entropy_gradient(Call<Scalar>& call) {
  const auto& x = call.inputs[1];
  const Classification<Scalar> problem(call, 1);
  const bool reduces = call.attributes.text("reduction") != "none";
  const Offsets& steps = problem.rows.steps;
  Exponentials<Scalar> row;
  if (problem.may_spread_nan()) allow_nan_in_runs(call.outputs[0], {0}, x.size());
  for (std::size_t place = 0; place < problem.targets.size(); ++place) {
    const std::int64_t start = problem.rows.starts[place];
    const std::int64_t target = problem.targets[place];
    const Scalar dy = call.inputs[0][reduces ? 0 : place];
    row.read(x, start, steps);
    if (target < 0 || !row.is_defined()) {
      for (const std::int64_t step : steps) {
        if (!row.is_defined() || !is_finite(dy)) call.outputs[0].allow_nan(start + step);
        call.outputs[0].set(start + step, Scalar(target < 0 ? 0.0 : std::nan("")));
      }
      continue;
    }
    Sum<Scalar> sum;
    for (std::int64_t label = 0; label < std::ssize(steps); ++label) {
      if (const auto weight = problem.coefficient(label, target)) sum.add(*weight);
    }
    const Scalar scale = dy / problem.divisor;
    const Scalar total = scale * sum.total();
    const Scalar log_total = log(row.total);
    for (std::int64_t label = 0; label < std::ssize(steps); ++label) {
      Scalar dx = exp(kept(row.shifted[label] - log_total, x)) * total;
      if (const auto weight = problem.coefficient(label, target)) dx = dx - scale * *weight;
      call.outputs[0].set(start + steps[label], dx);
    }
  }
}

AxisNames logit_axes(const Attributes& attributes) {
  if (!attributes.boolean("has_positions")) return {"N", "C"};
  AxisNames names = with_spare_axes(attributes.integer("rank") - 3, {"L"});
  names.insert(names.begin(), {"N", "C"});
  return names;
}

void add_cross_entropy(Catalogue& catalogue) {
  Op op = logit_op("cross_entropy");
  op.formulas = R"(p = softmax(x) along axis 1, over C classes, and e = label_smoothing
k[c] = weight[c] * ((1 - e) * (c == target) + e / C)
loss = -sum(k * log(p)), or 0 where target is ignore_index
A mean divides by the sum of weight[target] over the rows that are not ignored.)";
  op.conventions = R"(The mean of no rows is NaN.
The gradient of an ignored row is 0, or may be NaN if its logits or dy are not finite.
A weight that is not finite may make any result NaN.)";
  op.bound += "\nlog(p) and the divisor may be held in the op's type.";
  op.input("weight").plain_values = {positive};
  op.held_scalars = [](const Attributes&, const TensorTypes& inputs) {
    return held_by_rows(inputs[0].shape, resolve_axes({1}, inputs[0].shape.size()));
  };
  op.mathematics = Mathematics::from([](auto& call) { cross_entropy(call); });
  op.cases.settings = {boolean_rule("has_positions", "whether x has a third axis"),
                       integer_rule("rank", "of an x that has positions", {3})};
  op.cases.axes = [](const Attributes& attributes) {
    std::vector<Axis> axes = {{"N", true}, {"C", true, 1}};
    if (!attributes.boolean("has_positions")) return axes;
    axes.push_back({"L"});
    add_spare_axes(axes, attributes.integer("rank") - 3);
    return axes;
  };
  op.cases.first_axes = logit_axes;
  op.cases.shapes = nullptr;
  op.cases.measures = nullptr;
  op.cases.scenarios = [](DType dtype, const Attributes& attributes) {
    std::vector<Scenario> scenarios = logit_scenarios(dtype, attributes);
    scenarios.insert(scenarios.end(), {{8, {{"weight", {empty}}}},
                                       {6, {{"target", {normal, 1 << 24, 1 << 23}}}},
                                       {1, {{"target", {constant, -2}}}}});
    return scenarios;
  };
  op.cases.confine = [](const Attributes& attributes, Tensors& inputs) {
    confine_targets(attributes, inputs[0].shape()[1], inputs[1]);
  };
  op.saved = std::make_shared<Op>(saved_tensor_of(
      op, data("probabilities", "N, C, ...", "p"), Mathematics::from([](auto& call) {
        const Shape& x = call.inputs[0].shape();
        softmax(call, Rows(x, resolve_axes({1}, x.size())), false);
      })));
  op.cases.violations = {longer_axis("target", 1, 0), longer_axis("weight", 2, 0)};
  op.cases.model_layers = {{{"N", 8}, {"C", 1000}}, {{"N", 16}, {"C", 50257}}};
  add_pair(catalogue, std::move(op),
           {"dx = dy * (p * sum(k) - k), over the divisor of a mean",
            Mathematics::from([](auto& call) { cross_entropy_gradient(call); })});
}

}  // namespace

void define_softmax(Catalogue& catalogue) {
  add_softmax(catalogue, false);
  add_softmax(catalogue, true);
  add_logsumexp(catalogue);
  add_cross_entropy(catalogue);
}

}  // namespace gradgate
