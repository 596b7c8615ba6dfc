#include "tools/studies/mutants/witness.hpp"

#include <algorithm>

namespace gradgate {
namespace {

constexpr std::int64_t kLargestOperand = 1 << 18;
constexpr double kMostMultiplyAdds = 1 << 26;

// From 1 to 511, evenly over the powers of two, and often at or just past one.
std::int64_t draw_extent(Random& random) {
  const std::int64_t power = random.power_of_two(0, 8);
  return power + random.between(0, random.between(0, 1) == 0 ? 1 : power - 1);
}

bool is_moderate(const Witness& call) {
  const auto fits = [](const TensorType& type) {
    return element_count(type.shape) <= kLargestOperand;
  };
  return std::ranges::all_of(call.inputs, fits) && std::ranges::all_of(call.outputs, fits) &&
         (!call.op.multiply_adds ||
          call.op.multiply_adds(call.attributes, call.inputs) <= kMostMultiplyAdds);
}

}  // namespace

std::optional<Witness> draw_witness(Random& random, const Op& op, DType dtype) {
  Attributes drawn;
  for (const AttributeRule& rule : op.drawn_rules())
    drawn.set(rule.name, random.one_of(rule.distinct_choices()));
  if (op.cases.allows && !op.cases.allows(dtype, drawn)) return std::nullopt;
  Attributes attributes;
  for (const AttributeRule& rule : op.attributes) attributes.set(rule.name, drawn.at(rule.name));

  // An axis's own limits only steer the generator, so the op's shape rule decides instead.
  const std::vector<Axis> axes = op.cases.axes(drawn);
  Extents extents;
  for (const Axis& axis : axes) extents[axis.name] = draw_extent(random);
  while (true) {
    try {
      Witness call{op, attributes, op.drawn_types(dtype, drawn, extents)};
      call.outputs = op.infer(attributes, call.inputs);
      if (is_moderate(call)) return call;
    } catch (const InputError&) {
      // Smaller extents may do, if it was their product that the op refused.
    }
    if (std::ranges::all_of(extents, [](auto& one) { return one.second == 1; }))
      return std::nullopt;
    std::int64_t& extent = extents[random.one_of(axes).name];
    extent = (extent + 1) / 2;
  }
}

}  // namespace gradgate
