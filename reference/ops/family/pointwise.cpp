#include "reference/ops/family/pointwise.hpp"

#include <algorithm>
#include <memory>

#include "reference/numerics/ranges.hpp"

namespace gradgate {
namespace {

using enum Distribution;

struct Defined : Pointwise {
  std::vector<OperandRule> inputs;
  std::vector<AttributeRule> attributes;
};
using Definition = std::shared_ptr<const Defined>;

// Every curve here has met its asymptote by then, and f16 holds it.
constexpr double kFar = 0x1p12;

bool is_reduced(const Attributes& attributes) {
  return attributes.find("reduction") != nullptr && attributes.text("reduction") != "none";
}

bool is_mean(const Attributes& attributes) {
  return is_reduced(attributes) && attributes.text("reduction").ends_with("mean");
}

// Walks the broadcast inputs, which begin at `first` among the call's.
template <class Scalar>
class Walk {
 public:
  Walk(const Defined& definition, const Call<Scalar>& call, std::size_t first)
      : inputs_(std::span(call.inputs).subspan(first)),
        offsets_(std::make_shared<std::vector<Offsets>>(inputs_.size())) {
    Shape shape;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      is_given_.push_back(!definition.inputs[input].is_optional ||
                          !is_absent(inputs_[input].shape()));
      if (is_given_[input]) shape = broadcast_shape(shape, inputs_[input].shape(), "");
    }
    size = element_count(shape);
    const bool is_by_batch =
        is_mean(call.attributes) && call.attributes.text("reduction") != "mean" && !shape.empty();
    divisor = static_cast<double>(is_by_batch ? shape[0] : size);
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      point.*kSlots[input] = 1.0;
      if (is_broadcast(input))
        (*offsets_)[input] = broadcast_offsets(inputs_[input].shape(), shape);
    }
    Scalar* parameter = &point.p;
    for (const AttributeRule& rule : definition.attributes) {
      const AttributeValue& value = call.attributes.at(rule.name);
      if (rule.name == "reduction") continue;
      const auto place = std::ranges::find(rule.choices, value) - rule.choices.begin();
      *parameter = std::holds_alternative<double>(value) ? call.real(rule.name)
                                                         : Scalar(static_cast<double>(place));
      parameter = &point.q;
    }
  }

  bool is_broadcast(std::size_t input) const {
    return is_given_[input] && inputs_[input].size() != size;
  }

  std::int64_t offset(std::size_t input, std::int64_t index) const {
    const Offsets& own = (*offsets_)[input];
    return own.empty() ? index : own[index];
  }

  void move_to(std::int64_t index) {
    has_nan = has_infinity = false;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (!is_given_[input]) continue;
      Scalar& value = point.*kSlots[input] = inputs_[input][offset(input, index)];
      if (value_of(value) == 0) value = without_error(value);  // No rounding moves it off a pole.
      if (!is_finite(value)) (is_nan(value) ? has_nan : has_infinity) = true;
    }
  }

  // The point with each infinity at kFar, and each NaN at this value.
  Point<Scalar> finite_point(double for_nan = 0) const {
    Point<Scalar> near = point;
    for (Scalar* value : {&near.a, &near.b, &near.c, &near.d}) {
      if (is_finite(*value)) continue;
      *value = is_nan(*value) ? for_nan : std::copysign(kFar, value_of(*value));
    }
    return near;
  }

  Point<Scalar> point;
  std::int64_t size = 0;
  double divisor = 0;  // Of a mean.
  bool has_nan = false;
  bool has_infinity = false;

 private:
  std::span<const Input<Scalar>> inputs_;
  std::shared_ptr<std::vector<Offsets>> offsets_;  // Each thread has a copy of the walk.
  std::vector<bool> is_given_;
  static constexpr std::array kSlots = {&Point<Scalar>::a, &Point<Scalar>::b, &Point<Scalar>::c,
                                        &Point<Scalar>::d};
};

// Calls visit(walk, output, index) at each point. Only if the points share no sum may several
// threads take them.
template <class Scalar, class Visit>
void for_each_point(const Walk<Scalar>& start, bool has_sums, Output<Scalar>& whole,
                    const Visit& visit) {
  constexpr double kCostOfAPoint = 30;
  set_in_ranges(whole, start.size, has_sums ? 0 : kCostOfAPoint,
                [&](Output<Scalar>& output, std::int64_t first, std::int64_t end) {
                  Walk<Scalar> walk = start;
                  for (std::int64_t index = first; index < end; ++index) {
                    walk.move_to(index);
                    visit(walk, output, index);
                  }
                });
}

// What a kernel may give, other than NaN, where an infinity makes the formula NaN. Outside the
// domain that is 0, which is how pow takes -inf to a negative power.
template <class Scalar>
Scalar limit_of(const PointRule& rule, const Walk<Scalar>& walk) {
  const Scalar limit = rule(walk.finite_point());
  return is_nan(limit) ? Scalar(0.0) : limit;
}

template <class Scalar>
void forward(const Defined& definition, Call<Scalar>& call) {
  const Walk<Scalar> start(definition, call, 0);
  const bool reduces = is_reduced(call.attributes);
  Sum<Scalar> sum;
  for_each_point(start, reduces, call.outputs[0],
                 [&](const Walk<Scalar>& walk, Output<Scalar>& output, std::int64_t index) {
                   Scalar y = definition.value(walk.point);
                   const bool is_special = walk.has_nan || walk.has_infinity;
                   // An infinity that gives NaN is a form such as 0 * inf, whose limit a kernel may
                   // take.
                   const bool is_indeterminate = is_special && is_nan(y) && !walk.has_nan &&
                                                 definition.kind != Pointwise::bilinear;
                   if (is_indeterminate) y = limit_of(definition.value, walk);
                   if (is_special && is_nan(y)) y = without_error(y);
                   // No bound can be held this far out, and none is needed.
                   const bool overflows_every_type = !reduces && !is_special &&
                                                     std::isinf(value_of(y)) &&
                                                     std::isinf(value_of(y * 0.5));
                   if (overflows_every_type && !is_bounded(error_of(y))) {
                     y = value_of(y);
                     output.allow_nan(index);
                   }
                   if (is_indeterminate || (is_special && definition.may_spread_nan)) {
                     output.allow_nan(reduces ? 0 : index);
                   }
                   reduces ? sum.add(y) : output.set(index, y);
                 });
  if (!reduces) return;
  if (!is_mean(call.attributes)) return call.outputs[0].set(0, sum.total());
  const Scalar count = rounded(Scalar(start.divisor));
  call.outputs[0].set(0, start.divisor == 0 ? Scalar(std::nan("")) : sum.total() / count);
}

// Where an input is not finite. Kernels may give NaN there too.
template <class Scalar>
Scalar special_slope(const PointRule& rule, const Walk<Scalar>& walk, bool nan_takes_a_branch) {
  const Scalar slope = rule(walk.point);
  if (!walk.has_nan) return is_nan(slope) ? limit_of(rule, walk) : slope;
  if (!nan_takes_a_branch) return is_nan(slope) ? without_error(slope) : slope;
  // A comparison with NaN is false, whichever way a kernel has written it.
  Scalar any = share<Scalar>(true, true);
  for (const double side : {-kFar, kFar}) {
    const Scalar branch = rule(walk.finite_point(side));
    if (is_finite(branch) && is_bounded(error_of(branch))) any = covering(any, branch);
  }
  return any;
}

template <class Scalar>
void set_gradient(const Defined& definition, Call<Scalar>& call, std::size_t input,
                  Output<Scalar>& gradient) {
  const Walk<Scalar> start(definition, call, 1);
  const bool is_from_output = receives_output(call.attributes);
  const PointRule& rule = is_from_output ? definition.slope_from_output : definition.slopes[input];
  const bool selects =
      definition.kind == Pointwise::kinked || definition.kind == Pointwise::selecting;
  const bool reduces = is_reduced(call.attributes);
  Scalar share_of_dy = reduces ? call.inputs[0][0] : Scalar(0.0);
  if (is_mean(call.attributes)) share_of_dy = share_of_dy / rounded(Scalar(start.divisor));

  const bool is_summed = start.is_broadcast(input);
  std::vector<Sum<Scalar>> sums(is_summed ? call.inputs[1 + input].size() : 0);
  for_each_point(start, is_summed, gradient,
                 [&](const Walk<Scalar>& walk, Output<Scalar>& output, std::int64_t index) {
                   const Scalar dy = reduces ? share_of_dy : call.inputs[0][index];
                   const std::int64_t place = is_summed ? walk.offset(input, index) : index;
                   const bool is_special = walk.has_nan || walk.has_infinity;
                   Scalar slope = rule(walk.point);
                   if (is_special && definition.kind != Pointwise::bilinear) {
                     slope =
                         special_slope(rule, walk, selects && (is_nan(slope) || is_from_output));
                   }
                   if (selects ? is_special || !is_finite(dy)
                               : walk.has_infinity && definition.kind == Pointwise::smooth) {
                     output.allow_nan(place);
                   }
                   Scalar term = selects ? selected(dy, slope) : dy * slope;
                   if (is_finite(dy)) term = in_any_order(term, reach_of(dy, slope));
                   if (walk.has_nan && is_nan(term) && !selects) term = without_error(term);
                   is_summed ? sums[place].add(term) : output.set(index, term);
                 });
  set_totals(gradient, sums);
}

template <class Scalar>
void backward(const Defined& definition, Call<Scalar>& call) {
  for (std::size_t input = 0; input < definition.slopes.size(); ++input) {
    set_gradient(definition, call, input, call.outputs[input]);
  }
}

// `broadcast` shrinks the inputs after the first, or the first and the second along different axes.
std::vector<Shape> input_shapes(std::size_t count, const Attributes& attributes,
                                const Extents& extents) {
  const Shape full = drawn_shape(attributes, extents);
  const std::string& pattern = attributes.text("broadcast");
  std::vector<Shape> shapes(count, full);
  for (Shape& shape : shapes) {
    const bool is_first = &shape == shapes.data();
    if (!full.empty() && pattern != "none") {
      if (pattern == "outer") (is_first ? shape.back() : shape.front()) = 1;
      if (pattern == "first" && is_first) shape = {full.back()};
      if (pattern == "row" && !is_first) shape = {full.back()};
      if (pattern == "column" && !is_first) shape.back() = 1;
      if (pattern == "scalar" && !is_first) shape = {};
    }
  }
  return shapes;
}

void add_cases(Op& op, const Definition& definition) {
  draw_any_rank(op, {1, 1, 2, 2, 3, 4, 0});
  op.cases.scenarios = [definition](DType dtype, const Attributes&) {
    const OperandRule& first = definition->inputs[0];
    const Distribution plain = first.plain_values.distribution;
    std::vector<Scenario> all = definition->scenarios;
    all.insert(all.end(), {{12, {}},
                           {3, {{first.name, {plain, 4}}}},
                           {1, {{first.name, {plain, 32}}}},
                           {1, {{first.name, {plain, 1 / large_scale(dtype)}}}}});
    if (plain == normal) all.push_back({2, {{first.name, {sparse}}}});
    Scenario whole{plain == normal ? 3U : 0U};
    for (const OperandRule& input : definition->inputs) {
      if (input.is_optional) all.push_back({3, {{input.name, {empty}}}});
      if (input.plain_values == Recipe()) whole.recipes[input.name] = {integers};
    }
    all.push_back(whole);
    return all;
  };
  if (definition->inputs.size() == 1) return;
  op.cases.settings.push_back(
      text_rule("broadcast", "how the inputs' shapes differ",
                {"none", "none", "none", "row", "column", "scalar", "outer", "first"}));
  op.cases.shapes = std::bind_front(input_shapes, op.inputs.size());
  op.cases.violations = {{"the first two inputs do not broadcast", [](TensorTypes& inputs) {
                            inputs[0].shape.push_back(2);
                            inputs[1].shape.push_back(3);
                          }}};
}

// An offset for each element of y, and a sum for each of its own.
double held_by_broadcasts(const Attributes& /*attributes*/, const TensorTypes& inputs) {
  Shape shape;
  for (const TensorType& input : inputs) {
    if (!is_absent(input.shape)) shape = broadcast_shape(shape, input.shape, "");
  }
  double held = 0;
  for (const TensorType& input : inputs) {
    if (is_absent(input.shape) || input.shape == shape) continue;
    held += static_cast<double>(element_count(shape) + 6 * element_count(input.shape)) / 2;
  }
  return held;
}

std::optional<double> bilinear_reach(const Attributes& attributes, const Tensors& inputs,
                                     double terms) {
  const double factor = attributes.find("alpha") == nullptr ? 1 : attributes.real("alpha");
  if (factor != std::trunc(factor)) return std::nullopt;
  return reach_of_products({inputs.begin(), inputs.end()},
                           terms * std::max(std::fabs(factor), 1.0));
}

}  // namespace

void add_pointwise(Catalogue& catalogue, const Pointwise& given) {
  Op op(given.name);
  for (const auto& [name, recipe] : given.plain_values) op.input(name).plain_values = recipe;
  const Definition definition = std::make_shared<Defined>(Defined{given, op.inputs, op.attributes});
  op.summary = given.formula.substr(0, given.formula.find('\n'));
  op.formulas = given.formula;
  op.conventions = R"(Inputs broadcast as in NumPy, and a broadcast input's gradient is a sum.
At a kink, any slope between those on its two sides passes.
A NaN must reach the results that depend on it. A curve at infinity gives its limit or NaN.
A kinked op's gradient may take a NaN input for either side, and drop or pass on a dy that is not
finite where the slope is 0.)";
  op.bound =
      R"(It follows the formula as written, with 4 ULPs for each elementary function. Where the
formula cancels, a kernel need not do better.)";
  op.mathematics = Mathematics::from([definition](auto& call) { forward(*definition, call); });
  op.held_scalars = held_by_broadcasts;
  op.dropped_nan = given.dropped_nan;
  add_cases(op, definition);
  op.largest_integer_sum = [kind = given.kind](auto& attributes, auto& inputs, std::size_t) {
    if (kind == Pointwise::selecting) return std::optional(0.0);
    return kind == Pointwise::bilinear ? bilinear_reach(attributes, inputs, 2) : std::nullopt;
  };

  Op& backward_op =
      add_pair(catalogue, std::move(op),
               {given.gradient_formula,
                Mathematics::from([definition](auto& call) { backward(*definition, call); })});
  if (given.kind == Pointwise::bilinear) {
    backward_op.largest_integer_sum = [](auto& attributes, const Tensors& inputs, auto output) {
      const auto kept_count = std::max<std::int64_t>(inputs[1 + output].size(), 1);
      const std::int64_t terms = inputs[0].size() / kept_count;
      return bilinear_reach(attributes, inputs, static_cast<double>(terms));
    };
  }
  if (given.into_range == nullptr) return;
  backward_op.cases.confine = [definition](const Attributes& attributes, Tensors& inputs) {
    for (std::int64_t index = 0; receives_output(attributes) && index < inputs[1].size(); ++index) {
      inputs[1].set(index, definition->into_range(inputs[1].get(index), attributes));
    }
  };
}

}  // namespace gradgate
