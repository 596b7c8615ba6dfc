#include "tools/python/engine/narrowing.hpp"

#include <algorithm>

#include "conformance/search/plan.hpp"
#include "reference/errors.hpp"
#include "reference/ops/family/vocabulary.hpp"

namespace gradgate::python {
namespace {

// With no extent of 0 or 1, so that an input's absence cannot pass for a broadcast.
TensorTypes sample_types(const Op& op, DType dtype, const Attributes& attributes) {
  Extents extents;
  for (const Axis& axis : op.cases.axes(attributes)) extents[axis.name] = 2;
  return op.cases.input_types(dtype, attributes, extents);
}

bool works_without(const Op& op, std::size_t input, DType dtype, const Attributes& attributes) {
  try {
    TensorTypes types = sample_types(op, dtype, attributes);
    const Shape with = op.infer(attributes, types)[0].shape;
    types[input].shape = {0};
    return op.infer(attributes, types)[0].shape == with;
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::size_t> indices_of(const Op& op, const std::vector<std::string>& names) {
  std::vector<std::size_t> indices;
  for (std::size_t input = 0; input < op.inputs.size(); ++input) {
    if (std::ranges::count(names, op.inputs[input].name) > 0) indices.push_back(input);
  }
  return indices;
}

bool fits(const Op& op, const Narrowing& narrowing, DType dtype, const Attributes& attributes) {
  if (op.cases.allows && !op.cases.allows(dtype, attributes)) return false;
  const TensorTypes types = sample_types(op, dtype, attributes);
  const std::size_t first = op.gradient && types.size() > 1 ? 1 : 0;
  const auto is_given = [&](std::size_t input) { return !is_absent(types[input].shape); };
  const auto can_go = [&](std::size_t input) {
    return works_without(op, input, dtype, attributes);
  };
  return (!narrowing.shape || types[first].shape.size() == narrowing.shape->size()) &&
         std::ranges::all_of(indices_of(op, narrowing.present_inputs), is_given) &&
         std::ranges::all_of(indices_of(op, narrowing.absent_inputs), can_go);
}

std::vector<Scenario> scenarios(const Op& op, const Narrowing& narrowing, DType dtype,
                                const Attributes& attributes) {
  std::vector<Scenario> all = op.cases.scenarios(dtype, attributes);
  for (Scenario& scenario : all) {
    std::erase_if(scenario.recipes, [&](const auto& entry) {
      return std::ranges::count(narrowing.absent_inputs, entry.first) > 0 ||
             (std::ranges::count(narrowing.present_inputs, entry.first) > 0 &&
              entry.second.distribution == Distribution::empty);
    });
  }
  return all;
}

std::vector<Axis> axes(const Op& op, const std::vector<ExtentRange>& shape,
                       const Attributes& attributes) {
  std::vector<Axis> all = op.cases.axes(attributes);
  for (std::size_t axis = 0; axis < std::min(all.size(), shape.size()); ++axis) {
    all[axis].least = shape[axis].least > 0 ? shape[axis].least : all[axis].least;
    all[axis].most = std::max(all[axis].least, std::min(all[axis].most, shape[axis].most));
    all[axis].step = shape[axis].step;
    if (all[axis].least == 0 && all[axis].step > 1) all[axis].least = all[axis].step;
  }
  return all;
}

}  // namespace

void narrow(Op& op, const Narrowing& narrowing) {
  const Op whole = op;
  op.cases.violations.clear();
  op.cases.is_dense_only = op.cases.is_dense_only || narrowing.is_dense_only;
  op.cases.allows = std::bind_front(fits, whole, narrowing);
  if (op.cases.scenarios) op.cases.scenarios = std::bind_front(scenarios, whole, narrowing);
  if (narrowing.shape) op.cases.axes = std::bind_front(axes, whole, *narrowing.shape);
  for (const std::size_t input : indices_of(op, narrowing.absent_inputs)) {
    op.inputs[input].plain_values = {Distribution::empty};
    op.inputs[input].takes_special_values = false;
  }
}

std::vector<std::string> optional_inputs(const Op& op) {
  const Plan plain = Plan::simplest(op, DType::f32);
  std::vector<std::string> names;
  for (std::size_t input = 1; input < op.inputs.size(); ++input) {
    if (works_without(op, input, plain.dtype, plain.attributes)) {
      names.push_back(op.inputs[input].name);
    }
  }
  return names;
}

std::vector<std::string> implied_attributes(const Op& op, const std::string& input) {
  const Plan plain = Plan::simplest(op, DType::f32);
  const auto is_given = [&](const Attributes& attributes) {
    try {
      return !is_absent(sample_types(op, plain.dtype, attributes)[op.input_index(input)].shape);
    } catch (const InputError&) {
      return false;
    }
  };
  std::vector<std::string> names;
  if (is_given(plain.attributes)) return names;
  for (const AttributeRule& rule : op.attributes) {
    if (std::ranges::any_of(rule.choices, [&](const AttributeValue& choice) {
          Attributes changed = plain.attributes;
          changed.set(rule.name, choice);
          return is_given(changed);
        })) {
      names.push_back(rule.name);
    }
  }
  return names;
}

}  // namespace gradgate::python
