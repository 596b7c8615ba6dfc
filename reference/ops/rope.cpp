// The rotary position embedding.

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// The gradient is the rotation back. cos and sin are the last two inputs.
template <class Scalar>
void rotate(Call<Scalar>& call, bool is_backward) {
  const auto& x = call.inputs[0];
  const auto& cosines = call.inputs[call.inputs.size() - 2];
  const std::int64_t pairs = x.shape().back() / 2;
  const bool is_interleaved = call.attributes.boolean("interleaved");
  for (std::int64_t pair = 0; pair < x.size() / 2; ++pair) {
    const std::int64_t first = is_interleaved ? 2 * pair : pair + pair / pairs * pairs;
    const std::int64_t second = first + (is_interleaved ? 1 : pairs);
    const Scalar cosine = cosines[pair % cosines.size()];
    const Scalar given = call.inputs.back()[pair % cosines.size()];
    const Scalar sine = is_backward ? -given : given;
    call.outputs[0].set(first, x[first] * cosine - x[second] * sine);
    call.outputs[0].set(second, x[second] * cosine + x[first] * sine);
  }
}

}  // namespace

void add_rope(Catalogue& catalogue) {
  Op op = real_op("rope", "Rotary position embedding");
  op.formulas = "Each pair (u, v) becomes (u * cos - v * sin, v * cos + u * sin)";
  op.conventions = "The tables are given, in the op's type, and have no gradient.";
  op.bound = "Two products and a sum.";
  op.attributes = {boolean_rule("interleaved", "pairs are neighbours, and not i and i + E / 2")};
  op.inputs = {{"x", "[..., L, E], with E even", {normal}, true},
               {"cos", "[L, E / 2]", {uniform, 2, -1}},
               {"sin", "[L, E / 2]", {uniform, 2, -1}}};
  op.outputs = {{"y", "shaped as x", "x"}};
  op.infer = [](const Attributes&, const TensorTypes& inputs) {
    const Shape& x = inputs[0].shape;
    require_rank("x", inputs[0], 2, kLargestRank);
    if (x.back() % 2 != 0) throw InputError("x has an odd last axis");
    const TensorType table{inputs[0].dtype, {x[x.size() - 2], x.back() / 2}};
    require_type("cos", inputs[1], table);
    require_type("sin", inputs[2], table);
    return std::vector<OutputType>{{inputs[0]}};
  };
  op.mathematics = Mathematics::from([](auto& call) { rotate(call, false); });
  op.held_scalars = [](auto&, auto&) { return 0.0; };
  op.cases.axes = [](auto&) { return std::vector<Axis>{{"B"}, {"H"}, {"L", true}, {"E"}}; };
  op.cases.input_types = [](DType dtype, auto&, const Extents& extents) {
    const std::int64_t pairs = (extents.at("E") + 1) / 2;
    TensorTypes types(3, {dtype, {extents.at("L"), pairs}});
    types[0].shape = {extents.at("B"), extents.at("H"), extents.at("L"), 2 * pairs};
    return types;
  };
  op.cases.scenarios = [](DType dtype, auto&) { return usual_scenarios(dtype, "x"); };
  op.cases.violations = {longer_axis("x", 0, -1), longer_axis("sin", 2, 0)};
  add_pair(catalogue, std::move(op),
           {"The same rotation of dy, with -sin; only x's shape is read",
            {"x"},
            Mathematics::from([](auto& call) { rotate(call, true); })});
}

}  // namespace gradgate
