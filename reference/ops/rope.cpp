
#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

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

AxisNames axes_of_x(const Attributes& attributes) {
  const std::int64_t rank = attributes.integer("rank");
  AxisNames names = with_spare_axes(rank - 4, {"B", "H", "L", "E"});
  names.erase(names.begin(), names.begin() + 4 - std::clamp<std::int64_t>(rank, 2, 4));
  return names;
}

}  // namespace

void define_rope(Catalogue& catalogue) {
  Op op("rope");
  op.formulas = "Each pair (u, v) becomes (u * cos - v * sin, v * cos + u * sin)";
  op.conventions = "The tables are given, in the op's type, and have no gradient.";
  op.bound = "Two products and a sum.";
  op.input("cos").plain_values = op.input("sin").plain_values = {Distribution::uniform, 2, -1};
  op.mathematics = Mathematics::from([](auto& call) { rotate(call, false); });
  op.held_scalars = [](auto&, auto&) { return 0.0; };
  op.cases.settings = {integer_rule("rank", "x's number of axes", {4})};
  op.cases.axes = [](const Attributes& attributes) {
    std::vector<Axis> axes = {
        Axis::batch("B"), Axis::batch("H"), {"L", true}, {.name = "E", .usual = {64, 128, 32, 80}}};
    add_spare_axes(axes, attributes.integer("rank") - 4);
    return axes;
  };
  op.cases.first_axes = axes_of_x;
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    Shape x;
    for (const std::string& axis : axes_of_x(attributes)) x.push_back(extents.at(axis));
    x.back() += x.back() % 2;
    const Shape table = {extents.at("L"), x.back() / 2};
    return std::vector<Shape>{x, table, table};
  };
  op.cases.violations = {longer_axis("x", 0, -1), longer_axis("sin", 2, 0)};
  add_pair(catalogue, std::move(op),
           {"The same rotation of dy, with -sin; only x's shape is read",
            Mathematics::from([](auto& call) { rotate(call, true); })});
}

}  // namespace gradgate
