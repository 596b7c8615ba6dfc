#include "python/engine/function_op.hpp"

namespace gradgate::python {

namespace {

constexpr double kForwards = 12;  // That cost as much.
constexpr double kTermsForEachElement = 128;

}  // namespace

Op second_order_of(const Op& forward, GraphSource source) {
  std::vector<std::string> attributes;
  for (const AttributeRule& rule : forward.attributes) attributes.push_back(rule.name);
  const auto real = [](const OperandRule& like, std::string name) {
    return OperandRule{.name = std::move(name),
                       .axes = like.axes,
                       .role = Role::gradient,
                       .type = like.type,
                       .typed_as = like.name};
  };
  Op op = forward;
  op.name = second_order_name(forward);
  op.inputs.clear();
  op.outputs = {real(forward.outputs[0], "ddy")};
  std::vector<std::size_t> differentiated;
  for (const OperandRule& input : forward.inputs) {
    if (!input.has_gradient()) continue;
    differentiated.push_back(forward.input_index(input.name));
    op.inputs.push_back(real(input, "dd" + input.name));
    op.outputs.push_back(real(input, "d" + input.name));
  }
  op.inputs.push_back(real(forward.outputs[0], "dy"));
  const auto first = std::ssize(op.inputs);
  for (const OperandRule& input : forward.inputs) {
    OperandRule& own = op.inputs.emplace_back(input);
    own.takes_nan = own.takes_special_values = false;
  }

  const GraphSource gradient = gradient_source(cached(std::move(source), attributes), 1);
  define_by_graph(op, cached(gradient_source(gradient, differentiated.size()), attributes));
  // These need no graph, since Python declines a case that PyTorch has no function for.
  op.infer = [differentiated, first](const Attributes&, const TensorTypes& types) {
    std::vector<OutputType> outputs = {{types[first - 1]}};
    for (const std::size_t input : differentiated) outputs.push_back({types[first + input]});
    return outputs;
  };
  op.held_scalars = nullptr;
  op.multiply_adds = [forward, first](const Attributes& drawn, const TensorTypes& types) {
    const TensorTypes own(types.begin() + first, types.end());
    const auto elements = static_cast<double>(element_count(own[0].shape));
    return kForwards * (kTermsForEachElement * elements +
                        (forward.multiply_adds ? forward.multiply_adds(drawn, own) : 0));
  };
  op.identities.clear();
  op.largest_integer_sum = nullptr;
  op.exact = nullptr;
  op.cases.complete_types = [forward, differentiated, first](const Attributes& drawn,
                                                             TensorTypes& types) {
    const TensorTypes own(types.begin() + first, types.end());
    for (std::size_t place = 0; place < differentiated.size(); ++place)
      types[place] = own[differentiated[place]];
    types[first - 1] = forward.infer(drawn, own)[0];
  };
  op.cases.shapes = [forward, first](const Attributes& drawn, const Extents& extents) {
    std::vector<Shape> shapes(first);
    for (const TensorType& type : forward.drawn_types(DType::f32, drawn, extents))
      shapes.push_back(type.shape);
    return shapes;
  };
  op.cases.work = [forward](DType dtype, const Attributes& drawn, const Extents& extents) {
    return kForwards * forward.work(drawn, extents, forward.drawn_types(dtype, drawn, extents));
  };
  op.cases.axes = [forward](const Attributes& drawn) {
    std::vector<Axis> axes = forward.cases.axes(drawn);
    // Algorithms differ in what they make of a mean of nothing.
    for (Axis& axis : axes) axis.least = axis.least > 0 ? axis.least : axis.step;
    return axes;
  };
  op.cases.first_axes = [forward](const Attributes& drawn) { return forward.first_axes(drawn); };
  op.cases.is_costly = true;
  op.leading_upstreams = first;
  if (forward.cases.confine) {
    op.cases.confine = [confine = forward.cases.confine, first](const Attributes& drawn,
                                                                Tensors& inputs) {
      Tensors own(inputs.begin() + first, inputs.end());
      confine(drawn, own);
      std::ranges::move(own, inputs.begin() + first);
    };
  }
  return op;
}

}  // namespace gradgate::python
