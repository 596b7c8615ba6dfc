#include "reference/ops/family/pair.hpp"

#include <algorithm>
#include <memory>

namespace gradgate {
namespace {

using enum Distribution;

template <class Value>
AttributeRule rule_of(std::string name, std::string description,
                      const std::vector<Value>& choices) {
  return {std::move(name), std::move(description), choices.at(0), {choices.begin(), choices.end()}};
}

bool infers(const Op& op, DType dtype, const Attributes& attributes) {
  try {
    Extents extents;
    for (const Axis& axis : op.cases.axes(attributes)) {
      extents[axis.name] = std::max<std::int64_t>(axis.least, 1);
    }
    op.infer(attributes, op.cases.input_types(dtype, attributes, extents));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// What the backward's functions need to know. The catalogue's own records move as it grows.
struct Origin {
  Op forward;
  Gradient::Receives receives;
  std::vector<std::string> of;
  std::vector<std::string> input_names;  // The backward's.

  std::size_t count() const { return forward.inputs.size(); }
  bool has_statistics() const { return receives == Gradient::inputs_and_statistics; }

  template <class Operand>
  std::vector<Operand> forward_part(const std::vector<Operand>& inputs) const {
    return {inputs.begin() + 1, inputs.begin() + 1 + std::ssize(forward.inputs)};
  }

  std::vector<OutputType> infer(const Attributes& attributes, const TensorTypes& inputs) const {
    const std::vector<OutputType> outputs = forward.infer(attributes, forward_part(inputs));
    require_type("dy", inputs[0], outputs[0]);
    for (std::size_t saved = 1; has_statistics() && saved < outputs.size(); ++saved) {
      require_type(forward.outputs[saved].name, inputs[count() + saved], outputs[saved]);
    }
    std::vector<OutputType> gradients;
    gradients.reserve(of.size());
    for (const std::string& name : of) gradients.push_back({inputs[1 + forward.input_index(name)]});
    return gradients;
  }

  TensorTypes input_types(DType dtype, const Attributes& attributes, const Extents& extents) const {
    TensorTypes types = forward.cases.input_types(dtype, attributes, extents);
    const std::vector<OutputType> outputs = forward.infer(attributes, types);
    types.insert(types.begin(), outputs[0]);
    if (has_statistics()) types.insert(types.end(), outputs.begin() + 1, outputs.end());
    return types;
  }

  std::vector<Scenario> scenarios(DType dtype, const Attributes& attributes) const {
    std::vector<Scenario> all;
    for (const Scenario& scenario : forward.cases.scenarios(dtype, attributes)) {
      Scenario& own = all.emplace_back(Scenario{scenario.weight});
      for (const auto& [name, recipe] : scenario.recipes) {
        own.recipes[input_names[1 + forward.input_index(name)]] = recipe;
        if (recipe.distribution == integers) own.recipes["dy"] = {integers};
      }
    }
    all.insert(all.end(), {{3, {{"dy", {positive}}}},
                           {1, {{"dy", {sparse}}}},
                           {1, {{"dy", {normal, 1 / large_scale(dtype)}}}}});
    return all;
  }

  std::vector<Source> sources(const Attributes& attributes) const {
    std::vector<Source> all = {{Source::upstream_gradient, forward.outputs[0].name}};
    for (const InputRule& input : forward.inputs)
      all.push_back({Source::forward_input, input.name});
    if (receives == Gradient::output || receives_output(attributes)) {
      all[1] = {Source::forward_output, forward.outputs[0].name};
    }
    for (std::size_t saved = 1; has_statistics() && saved < forward.outputs.size(); ++saved) {
      all.push_back({Source::forward_output, forward.outputs[saved].name});
    }
    return all;
  }
};

void add_signature(Op& op, const Op& forward, const Gradient& gradient) {
  op.inputs = forward.inputs;
  op.inputs.insert(op.inputs.begin(), {"dy", "the upstream gradient, shaped as y", {normal}, true});
  if (gradient.receives == Gradient::output) {
    op.inputs[1] = {"y", "the forward's output", forward.inputs[0].plain_values, true};
  } else if (gradient.receives == Gradient::input_or_output) {
    op.inputs[1] = {"saved", "the forward's x or y", forward.inputs[0].plain_values, true};
    op.attributes.push_back(
        text_rule("saved_tensor", "which the backward receives", {"input", "output"}));
  } else if (gradient.receives == Gradient::inputs_and_statistics) {
    for (const OutputRule& saved : std::span(forward.outputs).subspan(1)) {
      op.inputs.push_back({saved.name, "as the forward saved it; never recomputed", {derived}});
    }
  }
  for (const std::string& name : gradient.of) {
    const bool may_overwrite = forward.outputs[0].may_overwrite == name;
    op.outputs.push_back({"d" + name, "shaped as " + name, may_overwrite ? "dy" : ""});
  }
}

void add_cases(Op& op, const std::shared_ptr<const Origin>& origin) {
  const CaseSpace& cases = origin->forward.cases;
  op.cases = cases;
  op.cases.input_types = std::bind_front(&Origin::input_types, origin);
  op.cases.scenarios = std::bind_front(&Origin::scenarios, origin);
  if (cases.confine) {
    op.cases.confine = [origin](const Attributes& attributes, Tensors& inputs) {
      Tensors part = origin->forward_part(inputs);
      origin->forward.cases.confine(attributes, part);
      std::ranges::move(part, inputs.begin() + 1);
    };
  }
  for (Violation& violation : op.cases.violations) {
    if (!violation.apply) continue;
    violation.apply = [origin, apply = violation.apply](TensorTypes& inputs) {
      TensorTypes part = origin->forward_part(inputs);
      apply(part);
      std::ranges::move(part, inputs.begin() + 1);
    };
  }
  op.cases.violations.push_back(extra_axis("dy", 0));
}

}  // namespace

Op real_op(std::string name, std::string summary) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .dtypes = {DType::f64, DType::f32, DType::f16, DType::bf16}};
}

Op& add_pair(Catalogue& catalogue, Op forward, const Gradient& gradient) {
  forward.cases.allows = [plain = forward](DType dtype, const Attributes& attributes) {
    return (!plain.cases.allows || plain.cases.allows(dtype, attributes)) &&
           infers(plain, dtype, attributes);
  };
  Op op = real_op(forward.name + "_grad", "The gradient of " + forward.name);
  op.formulas = forward.formulas + "\n" + gradient.formulas;
  op.conventions = forward.conventions;
  op.bound = forward.bound;
  op.attributes = forward.attributes;
  op.mathematics = gradient.mathematics;
  add_signature(op, forward, gradient);

  const auto origin = std::make_shared<Origin>(Origin{forward, gradient.receives, gradient.of});
  for (const InputRule& input : op.inputs) origin->input_names.push_back(input.name);
  op.infer = std::bind_front(&Origin::infer, origin);
  op.gradient = {forward.name, std::bind_front(&Origin::sources, origin), gradient.of};
  add_cases(op, origin);
  if (forward.held_scalars) {
    op.held_scalars = [origin](const Attributes& attributes, const TensorTypes& inputs) {
      return origin->forward.held_scalars(attributes, origin->forward_part(inputs));
    };
  }
  if (forward.multiply_adds) {
    // One product as large for each factor's gradient. What a backward computes again is its own
    // affair.
    op.multiply_adds = [origin](const Attributes& attributes, const TensorTypes& inputs) {
      return 2 * origin->forward.multiply_adds(attributes, origin->forward_part(inputs));
    };
  }
  catalogue.push_back(std::move(forward));
  return catalogue.emplace_back(std::move(op));
}

bool receives_output(const Attributes& attributes) {
  return attributes.find("saved_tensor") != nullptr && attributes.text("saved_tensor") == "output";
}

AttributeRule integer_rule(std::string name, std::string description, const Integers& choices) {
  return rule_of(std::move(name), std::move(description), choices);
}

AttributeRule integers_rule(std::string name, std::string description,
                            const std::vector<Integers>& choices) {
  return rule_of(std::move(name), std::move(description), choices);
}

AttributeRule text_rule(std::string name, std::string description,
                        const std::vector<std::string>& choices) {
  return rule_of(std::move(name), std::move(description), choices);
}

AttributeRule real_rule(std::string name, std::string description,
                        const std::vector<double>& choices) {
  return rule_of(std::move(name), std::move(description), choices);
}

AttributeRule boolean_rule(std::string name, std::string description, bool usual) {
  return {std::move(name), std::move(description), usual, {usual, !usual}};
}

void draw_any_rank(Op& op, const Integers& ranks) {
  op.cases.settings.push_back(integer_rule("rank", "the number of axes", ranks));
  op.cases.axes = [](const Attributes& attributes) {
    const std::int64_t rank = attributes.integer("rank");
    Integers named;
    if (attributes.find("axis") != nullptr) named = {attributes.integer("axis")};
    if (attributes.find("axes") != nullptr) named = attributes.integers("axes");
    std::vector<Axis> axes;
    for (std::int64_t axis = 0; axis < std::min<std::int64_t>(rank, kLargestRank); ++axis) {
      const auto mentions =
          std::ranges::count(named, axis) + std::ranges::count(named, axis - rank);
      axes.push_back({{static_cast<char>('A' + axis)}, named.empty() || mentions > 0});
    }
    return axes;
  };
  op.cases.input_types = [count = op.inputs.size()](DType dtype, const Attributes& attributes,
                                                    const Extents& extents) {
    return TensorTypes(count, {dtype, drawn_shape(attributes, extents)});
  };
}

Shape drawn_shape(const Attributes& attributes, const Extents& extents) {
  const std::int64_t rank = attributes.integer("rank");
  if (rank < 0 || rank > std::int64_t{kLargestRank}) throw InputError("rank must be from 0 to 8");
  Shape shape(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    shape[axis] = extents.at({static_cast<char>('A' + axis)});
  }
  return shape;
}

void make_reduction(Op& op) {
  op.attributes = {integers_rule("axes", "those to reduce; none means all",
                                 {{}, {-1}, {-1}, {0}, {0}, {1}, {0, 2}, {-1, -2}, {0, 2, 3}}),
                   boolean_rule("keep_axes", "whether they stay, with extent 1")};
  op.outputs = {{"y", "one for each row"}};
  op.infer = [](const Attributes& attributes, const TensorTypes& inputs) {
    const Shape& shape = inputs[0].shape;
    const Shape reduced = reduced_shape(shape, chosen_axes(attributes, shape.size()),
                                        attributes.boolean("keep_axes"));
    return std::vector<OutputType>{{{inputs[0].dtype, reduced}}};
  };
  op.cases.violations = {{"an axis is out of range", {}, {{"axes", Integers{7}}}},
                         {"an axis is named twice", {}, {{"axes", Integers{0, 0}}}}};
}

void make_row_wise(Op& op, const Integers& axes) {
  op.attributes = {integer_rule("axis", "the rows' axis", axes)};
  op.outputs = {{"y", "shaped as x", "x"}};
  op.infer = [](const Attributes& attributes, const TensorTypes& inputs) {
    chosen_axes(attributes, inputs[0].shape.size());
    return std::vector<OutputType>{{inputs[0]}};
  };
  op.cases.violations = {{"the axis is out of range", {}, {{"axis", std::int64_t{7}}}}};
}

std::vector<Scenario> usual_scenarios(DType dtype, const std::string& input) {
  return {{12, {}},
          {2, {{input, {sparse}}}},
          {3, {{input, {positive}}}},
          {3, {{input, {integers}}}},
          {1, {{input, {normal, large_scale(dtype)}}}},
          {1, {{input, {normal, 1 / large_scale(dtype)}}}}};
}

void add_offset_scenarios(std::vector<Scenario>& scenarios, DType dtype, const std::string& input) {
  for (const double shift : cancelling_shifts(dtype)) {
    scenarios.push_back({1, {{input, {normal, 1, shift}}}});
  }
}

Violation extra_axis(const std::string& name, std::size_t input) {
  return {name + " has one axis too many",
          [=](TensorTypes& inputs) { inputs[input].shape.push_back(2); }};
}

Violation longer_axis(const std::string& name, std::size_t input, std::int64_t axis) {
  return {name + " is too long along axis " + std::to_string(axis), [=](TensorTypes& inputs) {
            Shape& shape = inputs[input].shape;
            // Past every small extent, so that no broadcast makes it valid again.
            shape[axis < 0 ? shape.size() - 1 : axis] += 101;
          }};
}

void require_rank(const std::string& name, const TensorType& type, std::size_t least,
                  std::size_t most) {
  if (type.shape.size() >= least && type.shape.size() <= most) return;
  throw InputError(name + " must have rank " + std::to_string(least) +
                   (most == least ? "" : " to " + std::to_string(most)) + ", but its shape is " +
                   shape_text(type.shape));
}

void require_optional(const std::string& name, const TensorType& actual, const TensorType& wanted) {
  require_type(name, actual, is_absent(actual.shape) ? TensorType{wanted.dtype, {0}} : wanted);
}

std::array<std::int64_t, 2> pair_attribute(const Attributes& attributes, const std::string& name,
                                           std::int64_t least) {
  constexpr std::int64_t kMost = 1 << 20;  // So that no product of these overflows.
  const Integers& values = attributes.integers(name);
  const auto fits = [&](std::int64_t value) { return value >= least && value <= kMost; };
  if (values.size() == 2 && fits(values[0]) && fits(values[1])) return {values[0], values[1]};
  throw InputError("attribute " + name + " must be two numbers from " + std::to_string(least) +
                   " to 2^20");
}

void wrap_indices(Tensor& indices, std::int64_t extent) {
  for (std::int64_t index = 0; index < indices.size() && extent > 0; ++index) {
    indices.set(index, std::fmod(std::fabs(indices.get(index)), static_cast<double>(extent)));
  }
}

std::int64_t checked_index(double value, std::int64_t extent, const char* name) {
  if (value >= 0 && value < static_cast<double>(extent)) return static_cast<std::int64_t>(value);
  throw InputError(std::string(name) + " holds " + attribute_text(value) +
                   ", which is not in [0, " + std::to_string(extent) + ")");
}

std::optional<double> copy_reach(const Attributes&, const Tensors&, std::size_t) { return 0; }

std::optional<double> reach_of_products(const Tensors& inputs, double terms) {
  for (const Tensor& input : inputs) {
    if (!is_real(input.dtype())) continue;
    const std::optional<double> largest = largest_whole_number(input);
    if (!largest) return std::nullopt;
    terms *= std::max(*largest, 1.0);
  }
  return terms;
}

}  // namespace gradgate
