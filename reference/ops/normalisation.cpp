// layer_norm, rms_norm, group_norm and instance_norm.

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

enum class Kind : std::uint8_t { layer, rms, group, instance };

// x as rows that are each normalised alone.
struct Geometry {
  Shape statistics;  // One for each row.
  Shape parameters;
  std::int64_t length = 1;  // Of a row.
  std::int64_t groups = 1;
  std::int64_t positions = 1;  // Consecutive elements that share a parameter.

  Geometry(Kind kind, const Attributes& attributes, const Shape& x) {
    if (kind == Kind::layer || kind == Kind::rms) {
      const std::int64_t rank = attributes.integer("normalized_rank");
      if (rank < 1 || rank > std::ssize(x)) {
        throw InputError("x has shape " + shape_text(x) + ", which normalized_rank does not fit");
      }
      statistics = {x.begin(), x.end() - rank};
      parameters = {x.end() - rank, x.end()};
      length = element_count(parameters);
    } else {
      require_rank("x", {DType::f32, x}, 2, kLargestRank);
      groups = kind == Kind::group ? attributes.integer("groups") : x[1];
      if (groups < 1 || x[1] % groups != 0) {
        throw InputError("x has " + std::to_string(x[1]) + " channels, which make no equal groups");
      }
      statistics = {x[0], groups};
      parameters = {x[1]};
      positions = element_count({x.begin() + 2, x.end()});
      length = x[1] / groups * positions;
    }
    if (length == 0) throw InputError("x has nothing to normalise in a row");
  }

  std::int64_t rows() const { return element_count(statistics); }
  std::int64_t parameter(std::int64_t row, std::int64_t step) const {
    return (row % groups * length + step) / positions;
  }
};

template <class Scalar>
void forward(Kind kind, Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  const Geometry geometry(kind, call.attributes, x.shape());
  const bool centres = kind != Kind::rms;
  const std::int64_t length = geometry.length;
  const Scalar count = rounded(Scalar(static_cast<double>(length)));
  for (std::int64_t row = 0; row < geometry.rows(); ++row) {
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
      call.outputs[1].set(row, mean);
    }
    const Scalar r = rsqrt(spread + call.real("epsilon"));
    call.outputs.back().set(row, r);
    const Scalar centre = rounded(mean);  // Kernels fold it into the bias.
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t parameter = geometry.parameter(row, step);
      const Scalar weight = element_or(call.inputs[1], parameter, 1);
      const Scalar value = x[start + step];
      Scalar y = (value - centre) * r * weight;
      if (centres) y = y + element_or(call.inputs[2], parameter, 0);
      call.outputs[0].set(start + step, in_any_order(y, (reach_of(value) + reach_of(centre)) *
                                                            reach_of(r, weight)));
    }
  }
}

template <class Scalar>
void backward(Kind kind, Call<Scalar>& call) {
  const auto& dy = call.inputs[0];
  const auto& x = call.inputs[1];
  const auto& weight = call.inputs[2];
  const Geometry geometry(kind, call.attributes, x.shape());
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
    // As a coefficient of x, which is how kernels hold it and so how it underflows.
    const Scalar slope = centred_sum.total() * r * r * r / count;
    const double reach = reach_of(r, r, r, centred_sum.total());
    for (std::int64_t step = 0; step < length; ++step) {
      const Scalar dx = r * (scaled[step] - offset) - slope * centred[step];
      call.outputs[0].set(row * length + step,
                          in_any_order(dx, reach * (reach_of(centred[step]) + reach_of(mean)) +
                                               reach_of(r, scaled[step], count)));
    }
  }
  set_totals(call.outputs[1], weight_sums);
  if (centres) set_totals(call.outputs[2], bias_sums);
}

// The mean or r of each row of the backward's x, as the forward would have saved it.
Tensor derive_saved(Kind kind, const Attributes& attributes, const Tensors& inputs,
                    std::size_t input) {
  const Tensor& x = inputs[1];
  const Geometry geometry(kind, attributes, x.shape());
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

std::vector<OutputType> infer(Kind kind, const Attributes& attributes, const TensorTypes& inputs) {
  const TensorType& x = inputs[0];
  const Geometry geometry(kind, attributes, x.shape);
  require_optional("weight", inputs[1], {x.dtype, geometry.parameters});
  const OutputType statistic{{compute_type(x.dtype), geometry.statistics}};
  if (kind == Kind::rms) return {{x}, statistic};
  require_optional("bias", inputs[2], {x.dtype, geometry.parameters});
  return {{x}, statistic, statistic};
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
    return axes;
  };
  op.cases.input_types = [=](DType dtype, const Attributes& attributes, const Extents& extents) {
    Shape x = drawn_shape(attributes, extents);
    if (kind == Kind::group && x.size() > 1) {
      const std::int64_t groups =
          std::clamp<std::int64_t>(attributes.integer("groups"), 1, 1 << 20);
      x[1] = (x[1] + groups - 1) / groups * groups;
    }
    TensorTypes types(kind == Kind::rms ? 2 : 3, {dtype, Geometry(kind, attributes, x).parameters});
    types[0].shape = x;
    return types;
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
  op.cases.violations = {longer_axis("weight", 1, 0), extra_axis("weight", 1)};
  op.cases.model_layers = {has_channels ? Extents{{"A", 2}, {"B", 320}, {"C", 32}, {"D", 32}}
                                        : Extents{{"A", 512}, {"B", 768}}};
}

void add_normalisation(Catalogue& catalogue, Kind kind, const char* name, const char* summary) {
  const bool centres = kind != Kind::rms;
  Op op = real_op(name, summary);
  op.formulas = centres ? R"(m = mean(x) over a row,  r = 1 / sqrt(mean((x - m)^2) + epsilon)
y = (x - m) * r * weight + bias)"
                        : R"(r = 1 / sqrt(mean(x^2) + epsilon) over a row
y = x * r * weight)";
  op.conventions = R"(The statistics are f32, or f64 where x is. A row cannot be empty.
A parameter is left out by giving it shape [0], and its gradient then has that shape.)";
  op.bound = centres
                 ? R"(The mean's error enters the variance squared, so E[x^2] - m^2 fails on offset
data. Folding the mean into the bias is allowed.)"
                 : "The squares may be summed in any order.";
  op.attributes = {real_rule("epsilon", "added under the root", {1e-5, 1e-5, 1e-6, 1e-3, 0.25})};
  const char* parameter = "[C], optional";
  if (kind == Kind::group) {
    op.attributes.push_back(integer_rule("groups", "a row is one sample's group", {1, 2, 2, 3, 8}));
  } else if (kind != Kind::instance) {
    op.attributes.push_back(
        integer_rule("normalized_rank", "the last axes that make a row", {1, 1, 1, 2}));
    parameter = "shaped as a row, optional";
  }
  op.inputs = {{"x", "the activations", {normal}, true}, {"weight", parameter, {normal}}};
  op.outputs = {{"y", "shaped as x", "x"}, {"inverse_std", "r of each row"}};
  Gradient gradient{R"(h = x * r,  g = dy * weight
dx = r * (g - h * mean(g * h)),  dweight = sum(dy * h))",
                    {"x", "weight"},
                    Mathematics::from([=](auto& call) { backward(kind, call); }),
                    Gradient::inputs_and_statistics};
  if (centres) {
    op.inputs.push_back({"bias", parameter, {normal}});
    op.outputs.insert(op.outputs.begin() + 1, {"mean", "m of each row"});
    gradient.of.emplace_back("bias");
    gradient.formulas = R"(h = (x - m) * r,  g = dy * weight
dx = r * (g - mean(g) - h * mean(g * h)),  dweight = sum(dy * h),  dbias = sum(dy))";
  }
  op.infer = std::bind_front(infer, kind);
  op.mathematics = Mathematics::from([=](auto& call) { forward(kind, call); });
  op.held_scalars = [=](const Attributes& attributes, const TensorTypes& inputs) {
    const Geometry geometry(kind, attributes, inputs[0].shape);
    return static_cast<double>(2 * geometry.length + 6 * element_count(geometry.parameters));
  };
  add_cases(op, kind);
  Op& backward_op = add_pair(catalogue, std::move(op), gradient);
  backward_op.cases.derive = std::bind_front(derive_saved, kind);
  backward_op.whole_number_reach = [](auto&, const Tensors& inputs, std::size_t output) {
    if (output != 2 || inputs[3].size() == 0) return std::optional<double>();
    const std::int64_t terms = inputs[0].size() / inputs[3].size();
    return reach_of_products({inputs[0]}, static_cast<double>(terms));
  };
}

}  // namespace

void add_normalisations(Catalogue& catalogue) {
  add_normalisation(catalogue, Kind::layer, "layer_norm", "Normalisation over the last axes");
  add_normalisation(catalogue, Kind::rms, "rms_norm", "Division by the root mean square");
  add_normalisation(catalogue, Kind::group, "group_norm",
                    "Normalisation over groups of channels of [N, C, ...]");
  add_normalisation(catalogue, Kind::instance, "instance_norm",
                    "Normalisation over each channel of each sample, with no running averages");
}

}  // namespace gradgate
