#include <algorithm>

#include "python/engine/function_op.hpp"

namespace gradgate::python {
namespace {

std::vector<std::size_t> indices_of(const Op& op, const std::vector<std::string>& names) {
  std::vector<std::size_t> indices;
  for (std::size_t input = 0; input < op.inputs.size(); ++input) {
    if (std::ranges::count(names, op.inputs[input].name) > 0) indices.push_back(input);
  }
  return indices;
}

bool fits(const Op& op, const Narrowing& narrowing, DType dtype, const Attributes& attributes) {
  if (op.cases.allows && !op.cases.allows(dtype, attributes)) return false;
  Extents extents;
  for (const Axis& axis : op.cases.axes(attributes)) extents[axis.name] = 2;
  const TensorTypes types = op.drawn_types(dtype, attributes, extents);
  const auto is_given = [&](std::size_t input) { return !is_absent(types[input].shape); };
  const auto can_go = [&](std::size_t input) {
    return op.inputs[input].is_needed == nullptr || !op.inputs[input].is_needed(attributes);
  };
  return std::ranges::all_of(indices_of(op, narrowing.present_inputs), is_given) &&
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

}  // namespace

void narrow(Op& op, const Narrowing& narrowing) {
  const Op whole = op;
  op.cases.violations.clear();
  op.cases.allows = std::bind_front(fits, whole, narrowing);
  if (op.cases.scenarios) op.cases.scenarios = std::bind_front(scenarios, whole, narrowing);
  for (const std::size_t input : indices_of(op, narrowing.absent_inputs)) {
    op.inputs[input].plain_values = {Distribution::empty};
    op.inputs[input].takes_nan = false;
  }
}

}  // namespace gradgate::python
