// layer_norm, rms_norm, add_rms_norm, group_norm and instance_norm.

#include "reference/numerics/ranges.hpp"
#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

enum class Kind : std::uint8_t { layer, rms, group, instance };

// x as rows that are each normalised alone.
struct RowGeometry {
  Shape statistics;  // One for each row.
  Shape parameters;
  std::int64_t length = 1;  // Of a row.
  std::int64_t groups = 1;
  std::int64_t positions = 1;  // Consecutive elements that share a parameter.

  RowGeometry(Kind kind, const Attributes& attributes, const Shape& x) {
    if (kind == Kind::layer || kind == Kind::rms) {
      const std::int64_t rank = attributes.integer("normalized_rank");
      statistics = {x.begin(), x.end() - rank};
      parameters = {x.end() - rank, x.end()};
      length = element_count(parameters);
    } else {
      groups = kind == Kind::group ? attributes.integer("groups") : x[1];
      statistics = {x[0], groups};
      parameters = {x[1]};
      positions = element_count({x.begin() + 2, x.end()});
      length = x[1] / groups * positions;
    }
  }

  std::int64_t rows() const { return element_count(statistics); }
  std::int64_t parameter(std::int64_t row, std::int64_t step) const {
    return (row % groups * length + step) / positions;
  }
};

template <class Scalar>
void forward(Kind kind, const Input<Scalar>& x, const Input<Scalar>& weights, Call<Scalar>& call) {
  const RowGeometry geometry(kind, call.attributes, x.shape());
  const bool centres = kind != Kind::rms;
  const std::int64_t length = geometry.length;
  const Scalar count = rounded(Scalar(static_cast<double>(length)));
  const auto set_row = [&](std::span<Output<Scalar>> outputs, std::int64_t row) {
    const std::int64_t start = row * length;
    Sum<Scalar> sum;
    for (std::int64_t index = start; index < start + length; ++index) {
      centres ? sum.add(x[index]) : sum.add_product(x[index], x[index]);
    }
    Scalar mean = 0.0;
    Scalar spread = sum.total() / count;
    if (centres) {
      const Variance<Scalar> variance(mean = spread);
      Sum<Scalar> squares;
      for (std::int64_t index = start; index < start + length; ++index) {
        squares.add(variance.square_at(x[index]));
      }
      spread = variance.total(squares, length);
      outputs[1].set(row, mean);
    }
    const Scalar r = rsqrt(spread + call.real("epsilon"));
    outputs.back().set(row, r);
    const Scalar centre = rounded(mean);  // Kernels fold it into the bias.
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t parameter = geometry.parameter(row, step);
      const Scalar weight = element_or(weights, parameter, 1);
      const Scalar& value = x[start + step];
      Scalar y = (value - centre) * r * weight;
      if (centres) y = y + element_or(call.inputs[2], parameter, 0);
      outputs[0].set(start + step,
                     in_any_order(y, (reach_of(value) + reach_of(centre)) * reach_of(r, weight)));
    }
  };
  set_in_ranges(std::span(call.outputs), geometry.rows(), 40 * static_cast<double>(length),
                [&](std::span<Output<Scalar>> outputs, std::int64_t first, std::int64_t end) {
                  for (std::int64_t row = first; row < end; ++row) set_row(outputs, row);
                });
}

// A kernel may normalise the total as it has stored it.
template <class Scalar>
void added_forward(Call<Scalar>& call) {
  const Input<Scalar>& x = call.inputs[0];
  std::vector<Scalar> totals = values_of(x);
  for (std::int64_t index = 0; index < x.size(); ++index) {
    call.outputs[1].set(index, totals[index] = totals[index] + call.inputs[1][index]);
    totals[index] = kept(totals[index], x);
  }
  forward(Kind::rms, x.with_values(totals), call.inputs[2], call);
}

// set_dx(index, dx) takes the gradient of x.
template <class Scalar, class SetDx>
void backward(Kind kind, const Input<Scalar>& x, const Input<Scalar>& weight, Call<Scalar>& call,
              Output<Scalar>& dweight, SetDx set_dx) {
  const auto& dy = call.inputs[0];
  const RowGeometry geometry(kind, call.attributes, x.shape());
  const bool centres = kind != Kind::rms;
  const std::int64_t length = geometry.length;
  const Scalar count = rounded(Scalar(static_cast<double>(length)));
  std::vector<Sum<Scalar>> weight_sums(weight.size());
  std::vector<Sum<Scalar>> bias_sums(centres ? call.inputs[3].size() : 0);
  std::vector<Scalar> scaled(length), centred(length);
  for (std::int64_t row = 0; row < geometry.rows(); ++row) {
    const Scalar mean = centres ? rounded(call.inputs[4][row]) : Scalar(0.0);
    const Scalar r = call.inputs.back()[row];
    Sum<Scalar> plain_sum, centred_sum;
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t parameter = geometry.parameter(row, step);
      const Scalar upstream = dy[row * length + step];
      centred[step] = x[row * length + step] - mean;
      scaled[step] = upstream * element_or(weight, parameter, 1);
      plain_sum.add(scaled[step]);
      centred_sum.add_product(scaled[step], centred[step]);
      if (!bias_sums.empty()) bias_sums[parameter].add(upstream);
      if (weight_sums.empty()) continue;
      weight_sums[parameter].add(
          in_any_order(upstream * (centred[step] * r), reach_of(upstream, centred[step], r)));
    }
    const Scalar offset = centres ? plain_sum.total() / count : Scalar(0.0);
    // Form the coefficient of x as kernels do, so that underflow is bounded as in them.
    const Scalar slope = centred_sum.total() * r * r * r / count;
    const double reach = reach_of(r, r, r, centred_sum.total());
    for (std::int64_t step = 0; step < length; ++step) {
      const Scalar dx = r * (scaled[step] - offset) - slope * centred[step];
      set_dx(row * length + step,
             in_any_order(dx, reach * (reach_of(centred[step]) + reach_of(mean)) +
                                  reach_of(r, scaled[step], count)));
    }
  }
  set_totals(dweight, weight_sums);
  if (centres) set_totals(call.outputs[2], bias_sums);
}

template <class Scalar>
void added_backward(Call<Scalar>& call) {
  const Input<Scalar>&dtotal = call.inputs[4], &total = call.inputs[5];
  backward(Kind::rms, total, call.inputs[3], call, call.outputs[2],
           [&](std::int64_t index, Scalar dx) {
             if (dtotal.size() > 0) dx = dx + dtotal[index];
             call.outputs[0].set(index, dx);
             call.outputs[1].set(index, dx);
           });
}

// The mean or r of each row of the backward's x, as the forward would have saved it.
Tensor derive_statistic(Kind kind, std::size_t normalised, const Attributes& attributes,
                        const Tensors& inputs, std::size_t input) {
  const Tensor& x = inputs[normalised];
  const RowGeometry geometry(kind, attributes, x.shape());
  const auto count = static_cast<double>(geometry.length);
  Tensor saved(inputs[input].type());
  for (std::int64_t row = 0; row < saved.size(); ++row) {
    const std::int64_t start = row * geometry.length;
    const std::int64_t end = start + geometry.length;
    // Relative to the first element, so that constant data gives its mean exactly.
    double sum = 0;
    for (std::int64_t index = start; index < end; ++index) sum += x.get(index) - x.get(start);
    const double mean = kind == Kind::rms ? 0 : x.get(start) + sum / count;
    double squares = 0;
    for (std::int64_t index = start; index < end; ++index) {
      squares += (x.get(index) - mean) * (x.get(index) - mean);
    }
    const double r = 1 / std::sqrt(squares / count + attributes.real("epsilon"));
    saved.set(row, input + 1 == inputs.size() ? r : mean);
  }
  return saved;
}

void add_cases(Op& op, Kind kind) {
  const bool has_channels = kind == Kind::group || kind == Kind::instance;
  draw_any_rank(op, has_channels ? Integers{3, 4, 4} : Integers{2, 2, 3, 3, 1, 4});
  op.cases.axes = [=, any = op.cases.axes](const Attributes& attributes) {
    std::vector<Axis> axes = any(attributes);
    const auto first = has_channels ? 1 : std::ssize(axes) - attributes.integer("normalized_rank");
    for (std::int64_t axis = 0; axis < std::ssize(axes); ++axis) {
      axes[axis].least = axis >= first ? 1 : 0;
      axes[axis].is_reduced = !has_channels || axis != 1;
    }
    if (has_channels && !axes.empty()) axes[0] = Axis::batch("A", true);
    return axes;
  };
  op.cases.measures = [=, all = op.cases.axes](const Attributes& attributes) {
    std::vector<Measure> measures = {{has_channels ? "positions" : "row_length"}, {"row_count"}};
    for (const Axis& axis : all(attributes)) {
      if (!has_channels || axis.name > "B")
        measures[axis.least > 0 ? 0 : 1].axes.push_back(axis.name);
    }
    measures.resize(has_channels ? 1 : 2);
    return measures;
  };
  op.cases.shapes = [=](const Attributes& attributes, const Extents& extents) {
    Shape x = drawn_shape(attributes, extents);
    if (kind == Kind::group && x.size() > 1) {
      const std::int64_t groups =
          std::clamp<std::int64_t>(attributes.integer("groups"), 1, 1 << 20);
      x[1] = (x[1] + groups - 1) / groups * groups;
    }
    // Only clamp here: the signature rejects a rank that does not fit.
    const std::int64_t rank = std::ssize(x);
    const std::int64_t first = has_channels ? 1 : rank - attributes.integer("normalized_rank");
    const auto place = [&](auto axis) {
      return x.begin() + std::clamp<std::int64_t>(axis, 0, rank);
    };
    const Shape parameters(place(first), place(has_channels ? 2 : rank));
    return std::vector<Shape>{x, parameters, parameters};
  };
  op.cases.scenarios = [=](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
    scenarios.insert(scenarios.end(), {{1, {{"x", {constant}}}},
                                       {1, {{"x", {ramp}}}},
                                       {1, {{"x", {normal, 0x1p-6}}}},
                                       {1, {{"weight", {sparse}}}},
                                       {3, {{"weight", {empty}}}}});
    if (kind == Kind::rms) return scenarios;
    scenarios.push_back({2, {{"bias", {empty}}}});
    scenarios.push_back({2, {{"bias", {empty}}, {"weight", {empty}}}});
    add_offset_scenarios(scenarios, dtype, "x");
    return scenarios;
  };
  const std::size_t weight = op.input_index("weight");
  op.cases.violations = {longer_axis("weight", weight, 0), extra_axis("weight", weight)};
  op.cases.model_layers = {has_channels ? Extents{{"A", 2}, {"B", 320}, {"C", 32}, {"D", 32}}
                                        : Extents{{"A", 512}, {"B", 768}}};
}

void add_normalisation(Catalogue& catalogue, Kind kind, const char* name) {
  const bool centres = kind != Kind::rms;
  Op op(name);
  op.formulas = centres ? R"(m = mean(x) over a row,  r = 1 / sqrt(mean((x - m)^2) + epsilon)
y = (x - m) * r * weight + bias)"
                        : R"(r = 1 / sqrt(mean(x^2) + epsilon) over a row
y = x * r * weight)";
  op.conventions = "A row cannot be empty.";
  op.bound = centres
                 ? R"(The mean's error enters the variance squared, so E[x^2] - m^2 fails on offset
data. Folding the mean into the bias is allowed.)"
                 : "The squares may be summed in any order.";
  const Gradient gradient{
      centres ? R"(h = (x - m) * r,  g = dy * weight
dx = r * (g - mean(g) - h * mean(g * h)),  dweight = sum(dy * h),  dbias = sum(dy))"
              : R"(h = x * r,  g = dy * weight
dx = r * (g - h * mean(g * h)),  dweight = sum(dy * h))",
      Mathematics::from([=](auto& call) {
        backward(kind, call.inputs[1], call.inputs[2], call, call.outputs[1],
                 [&](std::int64_t index, const auto& dx) { call.outputs[0].set(index, dx); });
      })};
  op.mathematics =
      Mathematics::from([=](auto& call) { forward(kind, call.inputs[0], call.inputs[1], call); });
  op.held_scalars = [=](const Attributes& attributes, const TensorTypes& inputs) {
    const RowGeometry geometry(kind, attributes, inputs[0].shape);
    return static_cast<double>(2 * geometry.length + 6 * element_count(geometry.parameters));
  };
  add_cases(op, kind);
  Op& backward_op = add_pair(catalogue, std::move(op), gradient);
  backward_op.cases.derive = std::bind_front(derive_statistic, kind, 1);
  backward_op.largest_integer_sum = [](auto&, const Tensors& inputs, std::size_t output) {
    if (output != 2 || inputs[3].size() == 0) return std::optional<double>();
    const std::int64_t terms = inputs[0].size() / inputs[3].size();
    return reach_of_products({inputs[0]}, static_cast<double>(terms));
  };
}

void add_residual_norm(Catalogue& catalogue) {
  Op op("add_rms_norm");
  op.formulas = R"(total = x + residual,  r = 1 / sqrt(mean(total^2) + epsilon) over a row
y = total * r * weight)";
  op.conventions =
      "A row cannot be empty. The backward reads total, and only the shapes of x and residual.";
  op.bound = "The squares may be summed in any order, and total may be rounded to its type first.";
  op.mathematics = Mathematics::from([](auto& call) { added_forward(call); });
  add_cases(op, Kind::rms);
  op.cases.shapes = [plain = op.cases.shapes](const Attributes& attributes,
                                              const Extents& extents) {
    std::vector<Shape> shapes = plain(attributes, extents);
    shapes[1] = shapes[0];
    return shapes;
  };
  op.cases.scenarios = [plain = op.cases.scenarios](DType dtype, const Attributes& attributes) {
    std::vector<Scenario> scenarios = plain(dtype, attributes);
    for (Scenario& one : scenarios) {
      if (one.recipes.contains("x")) one.recipes["residual"] = one.recipes["x"];
    }
    return scenarios;
  };
  add_pair(catalogue, std::move(op),
           {R"(h = total * r,  g = dy * weight
dx = dresidual = dtotal + r * (g - h * mean(g * h)),  dweight = sum(dy * h))",
            Mathematics::from([](auto& call) { added_backward(call); })})
      .cases.derive = [](const Attributes& attributes, const Tensors& inputs, std::size_t input) {
    constexpr std::size_t kTotal = 5;
    if (input != kTotal) return derive_statistic(Kind::rms, kTotal, attributes, inputs, input);
    Tensor total(inputs[kTotal].type());
    for (std::int64_t index = 0; index < total.size(); ++index)
      total.set(index, inputs[1].get(index) + inputs[2].get(index));
    return total;
  };
}

}  // namespace

void define_normalisation(Catalogue& catalogue) {
  add_normalisation(catalogue, Kind::layer, "layer_norm");
  add_normalisation(catalogue, Kind::rms, "rms_norm");
  add_residual_norm(catalogue);
  add_normalisation(catalogue, Kind::group, "group_norm");
  add_normalisation(catalogue, Kind::instance, "instance_norm");
}

}  // namespace gradgate
