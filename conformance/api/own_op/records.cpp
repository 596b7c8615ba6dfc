#include "conformance/api/own_op/records.hpp"

#include <algorithm>
#include <set>

#include "reference/catalogue/graph_op.hpp"
#include "reference/core/text.hpp"
#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

using OwnOperands = std::vector<OwnOp::Operand>;
using SharedOp = std::shared_ptr<const OwnOp>;
using enum Distribution;

std::string gradient_name(const std::string& name) { return name + "_grad"; }

bool has_axis(const OwnOp::Operand& operand, const std::string& axis) {
  return std::ranges::count(operand.axes, axis) > 0;
}

OwnOperands joined(OwnOperands first, const OwnOperands& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The smallest valid extent that is at least the drawn one, or else the largest valid one.
std::int64_t valid_extent(const OwnOp::Extent& rule, std::int64_t drawn) {
  const std::int64_t multiples =
      (std::max(drawn, rule.at_least) + rule.multiple_of - 1) / rule.multiple_of;
  return std::min(multiples, rule.at_most / rule.multiple_of) * rule.multiple_of;
}

// Names go into case ids and file names.
void require_name(const std::string& name) {
  const auto is_plain = [](char letter) {
    return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    throw InputError(quote(name) + " is not a name of letters, digits and underscores");
  }
}

void validate(const OwnOp& op) {
  require_name(op.name);
  if (op.inputs.empty() || op.outputs.empty()) throw InputError("it needs an input and an output");
  if (!op.formula && !op.tensor_formula) throw InputError("it has no formula");
  if (op.formula && op.tensor_formula)
    throw InputError("it has both a formula and a tensor_formula");
  if (op.kernels.empty()) throw InputError("it has no kernels; call add_kernels");
  for (const auto& [dtype, kernels] : op.kernels) {
    if (!is_real(dtype)) throw InputError("kernels must be floating-point, not " + name_of(dtype));
    if (!kernels.forward && !kernels.backward) {
      throw InputError("both " + name_of(dtype) + " kernels are empty");
    }
  }
  const auto require_input_axis = [&](const std::string& axis) {
    require_name(axis);
    if (std::ranges::none_of(op.inputs, [&](auto& input) { return has_axis(input, axis); })) {
      throw InputError("no input has the axis " + quote(axis));
    }
  };
  std::set<std::string> names;
  for (const OwnOp::Operand& operand : joined(op.inputs, op.outputs)) {
    require_name(operand.name);
    for (const std::string& name : {operand.name, gradient_name(operand.name)}) {
      if (!names.insert(lower_case(name)).second) throw InputError("two tensors are named " + name);
    }
    element_count(Shape(operand.axes.size(), 1));
    std::ranges::for_each(operand.axes, require_input_axis);
  }
  for (const auto& [axis, rule] : op.extents) {
    require_input_axis(axis);
    const auto is_sane = [](std::int64_t number) { return number >= 0 && number <= kMostElements; };
    if (!is_sane(rule.at_least) || !is_sane(rule.multiple_of) || rule.multiple_of == 0 ||
        rule.at_most < rule.at_least || valid_extent(rule, 0) < rule.at_least) {
      throw InputError("no extent meets the limits of the axis " + quote(axis));
    }
  }
}

// An axis that some tensor lacks is summed over, in the forward or in the backward.
std::vector<Axis> axes_of(const OwnOp& op) {
  const OwnOperands all = joined(op.inputs, op.outputs);
  std::vector<Axis> axes;
  for (const OwnOp::Operand& operand : all) {
    for (const std::string& name : operand.axes) {
      if (std::ranges::count(axes, name, &Axis::name) > 0) continue;
      axes.push_back(
          {name, !std::ranges::all_of(all, [&](auto& one) { return has_axis(one, name); })});
    }
  }
  return axes;
}

// Each input in turn gets data that is same-signed, tied, ordered, large, small or offset.
std::vector<Scenario> scenarios_of(const OwnOperands& inputs) {
  std::vector<Scenario> scenarios = {{6 * inputs.size(), {}}, {inputs.size(), {}}};
  for (const OwnOp::Operand& input : inputs) {
    const Distribution plain = input.is_positive ? positive : normal;
    std::vector<Recipe> recipes = {
        {constant}, {powers}, {plain, 8}, {plain, 0x1p-6}, {plain, 1, 30}};
    if (!input.is_positive) recipes.insert(recipes.end(), {{positive}, {sparse}, {ramp}});
    for (const Recipe& recipe : recipes) scenarios.push_back({1, {{input.name, recipe}}});
    // All inputs at once, so that their sums land exactly on kinks.
    scenarios[1].recipes[input.name] = {input.is_positive ? powers : integers};
  }
  return scenarios;
}

// Prefixes a name that begins with a digit, which a signature would read as a fixed extent.
std::string label_of(const std::string& axis) { return axis[0] <= '9' ? "#" + axis : axis; }

OwnOp::Extent limits_of(const OwnOp& own, const std::string& axis) {
  return own.extents.contains(axis) ? own.extents.at(axis) : OwnOp::Extent();
}

std::vector<OperandRule> rules_of(const OwnOperands& operands) {
  std::vector<OperandRule> rules;
  for (const OwnOp::Operand& one : operands) {
    rules.push_back({.name = one.name, .plain_values = {one.is_positive ? positive : normal}});
    std::ranges::transform(one.axes, std::back_inserter(rules.back().axes), label_of);
  }
  return rules;
}

void require_within_limits(const OwnOp& own, const Binding& call) {
  for (const OwnOp::Operand& input : own.inputs) {
    for (const std::string& axis : input.axes) {
      const std::int64_t extent = call.axis(label_of(axis));
      if (extent == valid_extent(limits_of(own, axis), extent)) continue;
      throw OperandError(input.name, "has " + std::to_string(extent) + " along " + axis +
                                         ", which does not fit its limits");
    }
  }
}

Op record_of(const SharedOp& own, const std::string& name, const OwnOperands& inputs,
             const OwnOperands& outputs) {
  Op op(Signature{.name = name,
                  .dtypes = {},
                  .inputs = rules_of(inputs),
                  .outputs = rules_of(outputs),
                  .rule = [own](const Binding& call) { require_within_limits(*own, call); }});
  op.conventions =
      "Every tensor has the op's type. Where the formula gives NaN or infinity, or "
      "overflows,\nnothing is asked. At a tie in max, min or abs, any subgradient is right.";
  op.bound = "Each step of the formula rounds once, and a chain of additions may go in any order.";
  op.cases.is_dense_only = !own->takes_strides;
  op.cases.is_costly = true;
  op.cases.axes = [axes = axes_of(*own)](const Attributes&) { return axes; };
  op.cases.scenarios = [inputs](DType, const Attributes&) { return scenarios_of(inputs); };
  op.cases.shapes = [own, inputs](const Attributes&, const Extents& extents) {
    std::vector<Shape> shapes;
    for (const OwnOp::Operand& input : inputs) {
      Shape& shape = shapes.emplace_back();
      for (const std::string& axis : input.axes)
        shape.push_back(valid_extent(limits_of(*own, axis), extents.at(axis)));
    }
    return shapes;
  };
  return op;
}

Op forward_record(const SharedOp& own) {
  Op op = record_of(own, own->name, own->inputs, own->outputs);
  op.summary = "This program's own op";
  op.formulas = "The formula in this program.";
  if (own->formula) op.mathematics = forward_mathematics(own, op);
  return op;
}

Op backward_record(const SharedOp& own) {
  GradientLink link{own->name};
  std::vector<Source> sources;
  OwnOperands inputs = own->inputs;
  OwnOperands gradients;
  for (const OwnOp::Operand& input : own->inputs) {
    sources.push_back({Source::forward_input, input.name});
    gradients.push_back({gradient_name(input.name), input.axes});
    link.gradient_of.push_back(input.name);
  }
  for (const OwnOp::Operand& output : own->outputs) {
    sources.push_back({Source::upstream_gradient, output.name});
    inputs.push_back({gradient_name(output.name), output.axes});
  }
  link.sources = [sources](const Attributes&) { return sources; };

  Op op = record_of(own, gradient_name(own->name), inputs, gradients);
  op.summary = "The gradient of " + own->name;
  op.formulas = "Derived in reverse mode from the formula in this program.";
  op.gradient = link;
  if (!own->formula) return op;
  op.mathematics = backward_mathematics(own);
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    op.identities.push_back({"equal inputs share the gradient of a tie, and the shares add up",
                             gradients[input].name, tied_shares_residual(own, input)});
  }
  return op;
}

// An own op's backward takes its upstream gradients after the inputs, where a graph's come first.
graph::SharedGraph with_upstreams_last(graph::Graph graph, std::int32_t upstreams) {
  const auto count = static_cast<std::int32_t>(graph.inputs.size());
  std::rotate(graph.inputs.begin(), graph.inputs.begin() + upstreams, graph.inputs.end());
  std::rotate(graph.nodes.begin(), graph.nodes.begin() + upstreams, graph.nodes.begin() + count);
  const auto renumber = [&](graph::View& view) {
    if (view.node < count) view.node = (view.node + count - upstreams) % count;
  };
  for (graph::Node& node : graph.nodes) std::ranges::for_each(node.operands, renumber);
  for (auto* ports : {&graph.inputs, &graph.outputs})
    std::ranges::for_each(*ports, renumber, &graph::Port::view);
  return std::make_shared<const graph::Graph>(std::move(graph));
}

void define_by_tensor_formula(const OwnOp& own, Op& forward, Op& backward) {
  const GraphSource source = composed_source(forward, own.tensor_formula);
  const GraphSource gradient = [source, inputs = std::ssize(own.inputs)](
                                   const Attributes& attributes, const TensorTypes& types,
                                   const Tensors*) {
    return with_upstreams_last(
        gradient_of(*source(attributes, {types.begin(), types.begin() + inputs}, nullptr)),
        static_cast<std::int32_t>(std::ssize(types) - inputs));
  };
  for (const auto& [op, graphs] : {std::pair{&forward, source}, {&backward, gradient}}) {
    const auto by_signature = op->infer;
    define_by_graph(*op, cached(graphs));
    op->infer = by_signature;
    op->bound = "14 times the scatter of 16 runs of the formula with random roundings.";
  }
}

}  // namespace

Catalogue catalogue_of(const OwnOp& op) {
  with_context("op " + quote(op.name), [&] { validate(op); });
  const auto own = std::make_shared<const OwnOp>(op);
  Op forward = forward_record(own);
  Op backward = backward_record(own);
  if (op.tensor_formula) define_by_tensor_formula(op, forward, backward);
  for (const auto& [dtype, kernels] : op.kernels) {
    forward.dtypes.push_back(dtype);
    if (kernels.backward) backward.dtypes.push_back(dtype);
  }
  if (backward.dtypes.empty()) return {forward};
  return {forward, backward};
}

}  // namespace gradgate
