// Runs a session on the ops that a user's own reference defines: itself and its gradients.
#include <algorithm>

#include "conformance/search/generator.hpp"
#include "python/engine/check_messages.hpp"
#include "python/engine/example.hpp"
#include "reference/signatures/builders.hpp"

namespace gradgate::python {

struct ReferenceTask {
  CheckTask check;           // Its ops are the forward and then each gradient that is wanted.
  DType dtype = DType::f32;  // The example's.
  ExampleInputs inputs;
  ExampleInputs upstreams;  // Of the example's backward. None, if they are to be drawn.
  AxisNames stated_axes;
  bool fuzz = true;
};

}  // namespace gradgate::python

namespace gradgate::wire {

GRADGATE_MESSAGE(python::ExampleInput, it.values, it.strides, it.axes, it.is_state, it.keeps_values)
GRADGATE_MESSAGE(python::ReferenceTask, it.check, it.dtype, it.inputs, it.upstreams, it.stated_axes,
                 it.fuzz)

}  // namespace gradgate::wire

namespace gradgate::python {
namespace {

constexpr std::array kWorkByOrder = {1.0, 2.5, 7.0};

// The attribute `frozen` names the input that requires no gradient. _reference.py reads it.
void add_frozen(Op& op, const Op& forward, bool hides_outputs) {
  constexpr std::size_t kMostNamed = 6;
  std::vector<std::string> names;
  for (const OperandRule& input : forward.inputs) {
    if (input.has_gradient()) names.push_back(input.name);
  }
  if (names.size() < 2) return;
  std::vector<std::string> choices(
      names.begin(),
      names.begin() + static_cast<std::ptrdiff_t>(std::min(names.size(), kMostNamed)));
  if (names.size() > 2) choices.emplace_back("others");
  choices.insert(choices.begin(), 3 * choices.size(), "none");
  op.attributes.emplace_back(text_rule("frozen", "or all but the first", choices)).hides_outputs =
      hides_outputs;
  if (!hides_outputs) return;
  op.infer = [infer = op.infer, names](const Attributes& attributes, const TensorTypes& types) {
    std::vector<OutputType> outputs = infer(attributes, types);
    const std::string& frozen = attributes.text("frozen");
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      outputs[output].is_defined = frozen == "others" ? output == 0 : frozen != names[output];
    }
    return outputs;
  };
}

void draw_extents_around(Op& op, const std::shared_ptr<const ExampleAxes>& axes,
                         double work_factor) {
  op.cases.axes = [axes](const Attributes&) { return axes->axes(); };
  op.cases.shapes = [axes, first = op.leading_upstreams](const Attributes&,
                                                         const Extents& extents) {
    std::vector<Shape> shapes = axes->shapes(extents);
    shapes.insert(shapes.begin(), first, {});
    return shapes;
  };
  op.cases.work = [axes, work_factor](DType, const Attributes&, const Extents& extents) {
    return work_factor * axes->work(extents);
  };
  if (!axes->axes().empty()) op.cases.model_layers = {axes->example_extents()};
  op.cases.is_costly = true;
}

// Each upstream gradient has the type of an output of the op before.
void take_upstreams_from(const Op& earlier, const GraphSource& source, Op& op) {
  const auto count = static_cast<std::ptrdiff_t>(op.leading_upstreams - earlier.leading_upstreams);
  op.cases.complete_types = [source, count, complete = earlier.cases.complete_types](
                                const Attributes& drawn, TensorTypes& types) {
    TensorTypes inner(types.begin() + count, types.end());
    if (complete) complete(drawn, inner);
    types.clear();
    const graph::SharedGraph graph = source(drawn, inner, nullptr);
    for (const graph::Port& output : graph->outputs) {
      if (output.has_gradient) types.push_back(output.type());
    }
    types.insert(types.end(), inner.begin(), inner.end());
  };
}

std::shared_ptr<const Example> example_of(const ReferenceTask& task, const ExampleAxes& axes,
                                          const ExampleInputs& upstreams = {}) {
  Example example{.extents = axes.example_extents(),
                  .attributes = {{"grad_mode", std::string("training")}},
                  .is_alone = !task.fuzz};
  for (const ExampleInputs* some : {&upstreams, &task.inputs}) {
    for (const ExampleInput& input : *some) {
      example.values.push_back(input.values);
      example.strides.push_back(input.strides);
    }
  }
  return std::make_shared<const Example>(std::move(example));
}

// Where even the smallest case is large, as with a module's weights, there are fewer.
std::int64_t affordable_cases(const ReferenceTask& task, const ExampleAxes& axes) {
  constexpr double kAffordableWork = 1 << 15;
  constexpr double kLeastShare = 0.04;
  const double share =
      std::clamp(kAffordableWork / axes.work(axes.least_extents()), kLeastShare, 1.0);
  return std::llround(share *
                      static_cast<double>(default_case_count(parse_level(task.check.level))));
}

}  // namespace

void serve_reference_check(Caller& caller, wire::Schema schema) {
  caller.tell(with_check_messages(schema.add<ReferenceTask>("task")).text());
  auto task = caller.receive<ReferenceTask>();
  CheckTask& check = task.check;
  const GraphSource forward = cached(recorded_by(caller));
  const auto axes =
      std::make_shared<const ExampleAxes>(task.inputs, task.stated_axes, forward, task.fuzz);
  const std::shared_ptr<const Example> example = example_of(task, *axes);

  Catalogue ops;
  GraphSource source = forward;
  graph::Graph graph = *forward({}, types_of(example->values), nullptr);
  for (std::size_t order = 0; order < check.ops.size(); ++order) {
    const GraphSource earlier = source;
    if (order > 0) {
      source = cached(gradient_source(
          earlier, std::ranges::count(graph.outputs, true, &graph::Port::has_gradient)));
      graph = gradient_of(graph);
    }
    Op op = op_like(check.ops[order], task.dtype, graph, source);
    op.leading_upstreams = op.inputs.size() - task.inputs.size();
    op.cases.example = example;
    draw_extents_around(op, axes, kWorkByOrder.at(order));
    draw_values_around(op, task.inputs, forward);
    if (order == 1 && !task.upstreams.empty())
      op.cases.example = example_of(task, *axes, task.upstreams);
    if (order > 0) take_upstreams_from(ops.back(), earlier, op);
    for (OperandRule& output : op.outputs) output.is_drawn_dense = check.plugin.empty();
    if (order == 0 && !check.modes.grad_modes.empty()) {
      op.attributes.push_back(
          text_rule("grad_mode", "how autograd sees the call", check.modes.grad_modes));
    }
    if (order < 2 && check.modes.backward_freezes)
      add_frozen(op, order == 0 ? op : ops.front(), order == 1);
    ops.push_back(std::move(op));
  }
  if (!task.fuzz) check.cases = 1;
  if (!check.cases && !check.time) check.cases = affordable_cases(task, *axes);
  task.inputs = task.upstreams = {};
  run_check(caller, ops, check);
}

}  // namespace gradgate::python
