#include "conformance/search/plan.hpp"

#include <algorithm>
#include <numeric>

#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// From the outermost in memory to the innermost.
std::vector<std::size_t> axis_order(std::uint32_t order, std::size_t rank) {
  std::vector<std::size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (order == 0 || rank < 2) return axes;
  if (order == LayoutPlan::kChannelsLast) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  } else if (order == LayoutPlan::kTransposed) {
    std::swap(axes[rank - 2], axes[rank - 1]);
  } else if (order == 4) {
    std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  } else if (order == 3) {
    std::reverse(axes.begin(), axes.end());
  } else {
    for (std::size_t last = rank - 1; last > 0; --last) {
      std::swap(axes[last], axes[random_bits(order, last) % (last + 1)]);
    }
  }
  return axes;
}

Attributes drawn(const std::vector<AttributeRule>& rules, const Attributes& all) {
  Attributes some;
  for (const AttributeRule& rule : rules) some.set(rule.name, all.at(rule.name));
  return some;
}

std::vector<Axis> free_axes(const Plan& plan, AxisTies& ties) {
  std::vector<Axis> axes = plan.op->cases.axes(plan.attributes);
  for (const Constraints& one : plan.all_constraints()) {
    one.narrow(*plan.op, plan.dtype, plan.attributes, axes, ties);
  }
  return axes;
}

bool meets(const Plan& plan, const Constraints& some, const Extents& extents,
           const TensorTypes& types) {
  for (std::size_t operand = 0; operand < plan.layouts.size(); ++operand) {
    if (plan.layouts[operand] != LayoutPlan() &&
        some.dense_operands.contains(plan.operand_name(operand))) {
      return false;
    }
  }
  return some.takes(*plan.op, plan.attributes, extents, types);
}

TensorTypes input_types_of(const Plan& plan, const Extents& extents) {
  if (plan.op->reader) return {};
  TensorTypes types = plan.op->drawn_types(plan.dtype, plan.attributes, extents);
  for (std::size_t input = 0; input < types.size(); ++input) {
    if (plan.recipes[input].distribution == Distribution::empty && !types[input].items)
      types[input].shape = {0};
    element_count(types[input].shape);
  }
  if (plan.op->cases.complete_types) plan.op->cases.complete_types(plan.attributes, types);
  return types;
}

}  // namespace

Layout LayoutPlan::apply(const Shape& shape, bool may_broadcast) const {
  if (!given_shape.empty() && shape == given_shape) return {given_strides, offset};
  const std::vector<std::size_t> axes = axis_order(order, shape.size());
  Layout layout{Shape(shape.size()), offset};
  std::optional<std::size_t> outermost;
  std::int64_t stride = step;
  for (std::size_t depth = 0; depth < axes.size(); ++depth) {
    const std::size_t axis = axes[axes.size() - 1 - depth];
    if (may_broadcast && (broadcast >> axis & 1) != 0 && shape[axis] > 1) continue;
    layout.strides[axis] = shape[axis] == 1 ? unit_stride.value_or(stride) : stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    if (depth == padded_axis % axes.size()) stride += padding;
    if (shape[axis] > 1) outermost = axis;
  }
  if (far_bits > 0 && outermost) {
    layout.strides[*outermost] += (std::int64_t{1} << far_bits) / (shape[*outermost] - 1);
  }
  return layout;
}

Plan Plan::simplest(const Op& op, DType dtype) {
  Plan plan{&op, dtype};
  for (const AttributeRule& rule : op.drawn_rules())
    plan.attributes.set(rule.name, rule.choices.at(0));
  for (const OperandRule& rule : op.inputs) plan.recipes.push_back(rule.plain_values);
  plan.layouts.resize(op.inputs.size() + op.outputs.size());
  return plan;
}

Plan Plan::simplest_like(const Plan& other) {
  Plan plan = simplest(*other.op, other.dtype);
  for (const auto& [name, value] : other.attributes) {
    if (is_operand_type(name)) plan.attributes.set(name, value);
  }
  return plan;
}

Plan Plan::of_example(const Op& op, DType dtype) {
  const Example& example = *op.cases.example;
  Plan plan = simplest(op, dtype);
  plan.extents = example.extents;
  plan.seed = 1;  // So that no call on other values comes first.
  for (const auto& [name, value] : example.attributes) {
    if (plan.attributes.find(name) != nullptr) plan.attributes.set(name, value);
  }
  const std::size_t first = op.inputs.size() - example.values.size();
  for (std::size_t input = 0; input < example.values.size(); ++input) {
    plan.recipes[first + input] = {Distribution::example};
    const Shape &shape = example.values[input].shape(), &strides = example.strides[input];
    if (strides == dense_strides(shape)) continue;
    // The nearest layout that holds at the shapes that shrinking tries.
    LayoutPlan& layout = plan.layouts[first + input];
    layout = strides.back() == 1 ? LayoutPlan{.padding = 1} : LayoutPlan{.step = 2};
    for (const std::uint32_t order : {LayoutPlan::kChannelsLast, LayoutPlan::kTransposed}) {
      if (LayoutPlan{order}.apply(shape, false).strides == strides) layout = {order};
    }
    layout.given_shape = shape;
    layout.given_strides = strides;
  }
  return plan;
}

Plan Plan::constrained(const Constraints& further) const {
  std::vector<Constraints> all(all_constraints().begin(), all_constraints().end());
  all.push_back(further);
  Plan plan = *this;
  for (const std::string& name : further.absent_inputs)
    plan.recipes[op->input_index(name)] = {Distribution::empty};
  plan.constraints = std::make_shared<const std::vector<Constraints>>(std::move(all));
  return plan;
}

std::span<const Constraints> Plan::all_constraints() const {
  return constraints ? *constraints : std::span<const Constraints>();
}

bool Plan::fits(const Constraints& some) const {
  const Extents all = all_extents();
  return meets(*this, some, all, input_types_of(*this, all));
}

std::vector<Axis> Plan::axes() const {
  AxisTies ties;
  return free_axes(*this, ties);
}

Extents Plan::all_extents() const {
  AxisTies ties;
  Extents all;
  for (const Axis& axis : free_axes(*this, ties)) all[axis.name] = extent(axis.name);
  for (const auto& [follower, leader] : ties) all[follower] = all.at(leader);
  return all;
}

double Plan::work() const {
  try {
    const Extents all = all_extents();
    if (op->cases.work) return op->cases.work(dtype, attributes, all);
    if (op->reader) {
      return std::accumulate(all.begin(), all.end(), 1.0, [](double product, const auto& one) {
        return product * static_cast<double>(one.second);
      });
    }
    return op->work(attributes, all, input_types_of(*this, all));
  } catch (const InputError&) {
    return HUGE_VAL;
  }
}

bool Plan::makes_a_case() const {
  try {
    to_case();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::int64_t Plan::extent(const std::string& axis) const {
  const auto found = extents.find(axis);
  return found == extents.end() ? 1 : found->second;
}

const std::string& Plan::operand_name(std::size_t layout) const {
  const std::size_t inputs = op->inputs.size();
  return layout < inputs ? op->inputs[layout].name : op->outputs[layout - inputs].name;
}

Case Plan::to_case() const {
  const Extents all = all_extents();
  if (op->cases.allows && !op->cases.allows(dtype, attributes)) {
    throw InputError("these attributes make no case of " + op->name);
  }
  TensorTypes types = input_types_of(*this, all);
  for (const Constraints& one : all_constraints()) {
    if (!meets(*this, one, all, types)) throw InputError("the kernel does not take this case");
  }
  const Violation breach = violation ? op->cases.violations[*violation] : Violation();
  Case result{
      op, dtype, drawn(op->attributes, attributes), {}, {}, seed, threads, violation.has_value()};
  for (const auto& [name, value] : attributes) {
    if (is_operand_type(name)) result.attributes.set(name, value);
  }
  for (const auto& [name, value] : breach.attributes) result.attributes.set(name, value);
  if (op->reader) {
    result.content = {drawn(op->cases.settings, attributes), all, breach.flaw};
    result.describe_content();
    return result;
  }

  const std::vector<OutputType> outputs = op->infer(attributes, types);
  if (breach.apply) breach.apply(types);

  for (std::size_t input = 0; input < types.size(); ++input) {
    const auto overwrites = [&](const OperandRule& rule) {
      return in_place && rule.may_overwrite == op->inputs[input].name;
    };
    const bool may_broadcast = recipes[input].distribution != Distribution::derived &&
                               std::ranges::none_of(op->outputs, overwrites);
    result.inputs.push_back(
        {types[input], layouts[input].apply(types[input].shape, may_broadcast), recipes[input]});
  }
  for (const auto& [name, recipe] : breach.recipes)
    result.inputs[op->input_index(name)].recipe = recipe;
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const std::string& overwritten = op->outputs[output].may_overwrite;
    const OutputType& type = outputs[output];
    if (in_place && !violation && !overwritten.empty() &&
        types[op->input_index(overwritten)].dtype == type.dtype) {
      result.outputs.push_back({type, result.inputs[op->input_index(overwritten)].layout, true});
    } else if (element_count(type.shape) == 0 && !type.is_defined) {
      result.outputs.push_back({type, Layout::dense(type.shape)});  // A placeholder.
    } else {
      result.outputs.push_back({type, layouts[types.size() + output].apply(type.shape, false)});
    }
  }
  validate(result);
  return result;
}

std::string Option::name() const {
  return component ? attribute + "[" + std::to_string(*component) + "]" : attribute;
}

AttributeValue Option::get(const Attributes& attributes) const {
  return component ? attributes.integers(attribute).at(*component) : attributes.at(attribute);
}

void Option::set(Attributes& attributes, const AttributeValue& value) const {
  if (!component) return attributes.set(attribute, value);
  std::vector<std::int64_t> pair = attributes.integers(attribute);
  pair.at(*component) = std::get<std::int64_t>(value);
  attributes.set(attribute, std::move(pair));
}

std::vector<Option> options_of(const std::vector<AttributeRule>& rules,
                               const AttributeChoices& pinned) {
  std::vector<Option> options;
  for (const AttributeRule& rule : rules) {
    Option option{rule.name, std::nullopt, rule.hides_outputs};
    const auto add = [&](const AttributeValue& value) {
      const std::size_t place =
          std::ranges::find_if(option.values, std::bind_front(is_same_value, value)) -
          option.values.begin();
      if (place == option.values.size()) option.values.push_back(value);
      option.weights.resize(option.values.size());
      ++option.weights[place];
    };
    const auto pin = pinned.find(rule.name);
    if (pin != pinned.end() || rule.length != 2) {
      std::ranges::for_each(pin == pinned.end() ? rule.choices : pin->second, add);
    } else {
      for (const AttributeValue& pair : rule.choices)
        std::ranges::for_each(std::get<std::vector<std::int64_t>>(pair), add);
      options.emplace_back(option).component = 0;
      option.component = 1;
    }
    options.push_back(std::move(option));
  }
  return options;
}

}  // namespace gradgate
