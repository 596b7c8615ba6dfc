#include "reference/ops/family/pair.hpp"

#include <algorithm>
#include <memory>

namespace gradgate {
namespace {

using enum Distribution;

bool infers(const Op& op, DType dtype, const Attributes& attributes) {
  try {
    Extents extents;
    for (const Axis& axis : op.cases.axes(attributes)) {
      extents[axis.name] = std::max<std::int64_t>(axis.least, 1);
    }
    op.infer(attributes, op.drawn_types(dtype, attributes, extents));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// What the backward's callbacks need of the forward. A copy, since the catalogue reallocates.
struct Origin {
  Op forward;
  std::vector<std::string> input_names;  // The backward's.

  bool has_statistics() const { return forward.backward == BackwardInputs::inputs_and_statistics; }

  // The outputs after the first that have an upstream gradient.
  std::vector<std::size_t> further_results() const {
    std::vector<std::size_t> results;
    for (std::size_t output = 1; has_statistics() && output < forward.outputs.size(); ++output) {
      if (forward.outputs[output].has_gradient()) results.push_back(output);
    }
    return results;
  }

  template <class Operand>
  std::vector<Operand> forward_part(const std::vector<Operand>& inputs) const {
    return {inputs.begin() + 1, inputs.begin() + 1 + std::ssize(forward.inputs)};
  }

  std::vector<Shape> shapes(const Attributes& attributes, const Extents& extents) const {
    const TensorTypes types = forward.drawn_types(DType::f32, attributes, extents);
    const std::vector<OutputType> outputs = forward.infer(attributes, types);
    std::vector<Shape> all = {outputs[0].shape};
    for (const TensorType& type : types) all.push_back(type.shape);
    for (const std::size_t output : further_results()) all.push_back(outputs[output].shape);
    for (const TensorType& saved : std::span(outputs).subspan(1)) all.push_back(saved.shape);
    return all;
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
    for (const std::size_t output : further_results())
      all.push_back({6, {{"d" + forward.outputs[output].name, {empty}}}});
    return all;
  }

  std::vector<Source> sources(const Attributes& attributes) const {
    std::vector<Source> all = {{Source::upstream_gradient, forward.outputs[0].name}};
    for (const OperandRule& input : forward.inputs)
      all.push_back({Source::forward_input, input.name});
    if (forward.backward == BackwardInputs::output || receives_output(attributes)) {
      all[1] = {Source::forward_output, forward.outputs[0].name};
    }
    for (const std::size_t output : further_results())
      all.push_back({Source::upstream_gradient, forward.outputs[output].name});
    for (std::size_t saved = 1; has_statistics() && saved < forward.outputs.size(); ++saved) {
      all.push_back({Source::forward_output, forward.outputs[saved].name});
    }
    return all;
  }
};

void add_cases(Op& op, const std::shared_ptr<const Origin>& origin) {
  const CaseSpace& cases = origin->forward.cases;
  op.cases = cases;
  op.cases.shapes = std::bind_front(&Origin::shapes, origin);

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

Op& add_pair(Catalogue& catalogue, Op forward, const Gradient& gradient) {
  forward.cases.allows = [plain = forward](DType dtype, const Attributes& attributes) {
    return (!plain.cases.allows || plain.cases.allows(dtype, attributes)) &&
           infers(plain, dtype, attributes);
  };
  if (!forward.cases.scenarios) {
    forward.cases.scenarios = [first = forward.inputs[0].name](DType dtype, const Attributes&) {
      return usual_scenarios(dtype, first);
    };
  }
  Op op(backward_signature(forward));
  op.formulas = forward.formulas + "\n" + gradient.formulas;
  op.conventions = forward.conventions;
  op.bound = forward.bound;
  op.convolves = forward.convolves;
  op.computes_positions = forward.computes_positions;
  op.saved = forward.saved;
  op.dropped_nan = forward.dropped_nan;
  op.mathematics = gradient.mathematics;

  const auto origin = std::make_shared<Origin>(Origin{forward});
  for (const OperandRule& input : op.inputs) origin->input_names.push_back(input.name);
  op.gradient = {forward.name, std::bind_front(&Origin::sources, origin)};
  for (const OperandRule& input : forward.inputs) {
    if (input.has_gradient()) op.gradient->gradient_of.push_back(input.name);
  }
  add_cases(op, origin);
  if (forward.held_scalars) {
    op.held_scalars = [origin](const Attributes& attributes, const TensorTypes& inputs) {
      return origin->forward.held_scalars(attributes, origin->forward_part(inputs));
    };
  }
  if (forward.multiply_adds) {
    // One product of the same size for each factor's gradient. Recomputation is not counted.
    op.multiply_adds = [origin](const Attributes& attributes, const TensorTypes& inputs) {
      return 2 * origin->forward.multiply_adds(attributes, origin->forward_part(inputs));
    };
  }
  catalogue.push_back(std::move(forward));
  return catalogue.emplace_back(std::move(op));
}

Op saved_tensor_of(const Op& forward, OperandRule output, Mathematics mathematics) {
  Signature signature = forward;
  signature.outputs = {std::move(output)};
  Op op(signature);
  op.mathematics = std::move(mathematics);
  return op;
}

bool receives_output(const Attributes& attributes) {
  return attributes.find("saved_tensor") != nullptr && attributes.text("saved_tensor") == "output";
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
  op.cases.measures = [any = op.cases.axes](const Attributes& attributes) {
    std::vector<Measure> measures = {{"row_length"}, {"row_count"}};
    for (const Axis& axis : any(attributes))
      measures[axis.is_reduced ? 0 : 1].axes.push_back(axis.name);
    const bool has_rows = attributes.find("axis") != nullptr || attributes.find("axes") != nullptr;
    return has_rows ? measures : std::vector<Measure>{{"elements", measures[0].axes}};
  };
  op.cases.shapes = [count = op.inputs.size()](const Attributes& attributes,
                                               const Extents& extents) {
    return std::vector<Shape>(count, drawn_shape(attributes, extents));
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

void add_spare_axes(std::vector<Axis>& axes, std::int64_t count) {
  for (const std::string& name : with_spare_axes(count, {}))
    axes.push_back({.name = name, .is_drawn = false});
}

AxisNames with_spare_axes(std::int64_t count, AxisNames names) {
  for (count = std::min<std::int64_t>(count, kLargestRank); count-- > 0;) {
    names.insert(names.begin(), std::string(1, static_cast<char>('P' + count)));
  }
  return names;
}

void add_axis_violations(Op& op) {
  if (op.attributes[0].name == "axis") {
    op.cases.violations = {{"the axis is out of range", {}, {{"axis", std::int64_t{7}}}}};
  } else {
    op.cases.violations = {{"an axis is out of range", {}, {{"axes", Integers{7}}}},
                           {"an axis is named twice", {}, {{"axes", Integers{0, 0}}}}};
  }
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
            // Large enough that broadcasting cannot make the shape valid.
            shape[axis < 0 ? shape.size() - 1 : axis] += 101;
          }};
}

void wrap_indices(Tensor& indices, std::int64_t extent) {
  for (std::int64_t index = 0; index < indices.size() && extent > 0; ++index) {
    indices.set(index, std::fmod(std::fabs(indices.get(index)), static_cast<double>(extent)));
  }
}

void confine_targets(const Attributes& attributes, std::int64_t classes, Tensor& targets) {
  const Tensor drawn = targets;
  wrap_indices(targets, classes);
  const auto ignored = static_cast<double>(attributes.integer("ignore_index"));
  for (std::int64_t row = 0; row < drawn.size(); ++row) {
    if (drawn.get(row) < 0) targets.set(row, ignored);
  }
}

std::int64_t checked_index(double value, std::int64_t extent, const char* name) {
  if (value >= 0 && value < static_cast<double>(extent)) return static_cast<std::int64_t>(value);
  throw InputError(std::string(name) + " holds " + attribute_text(value) +
                   ", which is not in [0, " + std::to_string(extent) + ")");
}

std::optional<double> largest_copied_sum(const Attributes&, const Tensors&, std::size_t) {
  return 0;
}

std::optional<double> reach_of_products(
    const std::vector<std::reference_wrapper<const Tensor>>& inputs, double terms) {
  for (const Tensor& input : inputs) {
    if (!is_real(input.dtype())) continue;
    const std::optional<double> largest = largest_whole_number(input);
    if (!largest) return std::nullopt;
    terms *= std::max(*largest, 1.0);
  }
  return terms;
}

}  // namespace gradgate
