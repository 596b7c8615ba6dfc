// Padding with a constant and its gradient, as OneFlow's ConstantPad2d and its other ranks.

#include <algorithm>
#include <array>

#include "reference/catalogue/catalogue.hpp"
#include "reference/ops/family/values.hpp"
#include "reference/signatures/builders.hpp"
#include "reference/signatures/oneflow.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// For each axis. The gradient's sign is -1.
std::vector<PaddedSides> sides_of(const Attributes& attributes, std::size_t rank, int sign) {
  return padded_sides(constant_pad_amounts(attributes), rank, sign);
}

// Calls visit(index, source) for each element of the result, where source is the input's element
// that lands there, if one does.
template <class Visit>
void for_each_source(const Shape& shape, const std::vector<PaddedSides>& sides, Visit&& visit) {
  const Shape padded = padded_shape(shape, sides);
  const std::int64_t count = element_count(padded);
  Shape position(shape.size());
  for (std::int64_t index = 0; index < count; ++index) {
    std::optional<std::int64_t> source = 0;
    for (std::size_t axis = 0; axis < shape.size() && source; ++axis) {
      const std::int64_t at = position[axis] - sides[axis].before;
      source =
          at < 0 || at >= shape[axis] ? std::nullopt : std::optional(*source * shape[axis] + at);
    }
    visit(index, source);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < padded[axis]) break;
      position[axis] = 0;
    }
  }
}

Tensor converted(DType dtype, double value) {
  if (dtype == DType::f16 || dtype == DType::bf16) value = round_to(DType::f32, value);
  Tensor scalar({dtype, {}});
  store_cast(scalar, 0, value);
  return scalar;
}

double value_in(const Attributes& attributes) {
  return attributes.find("value") == nullptr ? 0 : attributes.real("value");
}

Expectation pad_exactly(const ExactCall& call, int sign) {
  const Tensor& input = call.inputs[0];
  const Tensor filler = converted(input.dtype(), value_in(call.attributes));
  const std::vector<PaddedSides> sides = sides_of(call.attributes, input.shape().size(), sign);
  Tensor output({input.dtype(), padded_shape(input.shape(), sides)});
  auto next = output.bytes().begin();
  for_each_source(input.shape(), sides, [&](std::int64_t, std::optional<std::int64_t> source) {
    const auto bytes = source ? input.element_bytes(*source) : filler.bytes();
    next = std::ranges::copy(bytes, next).out;
  });
  return {{std::move(output)}};
}

// Pads with 0: no derivative depends on the constant, and a huge one would swamp the differences.
void pad_for_proof(Call<Taped<Precise>>& call, int sign) {
  const auto& input = call.inputs[0];
  for_each_source(input.shape(), sides_of(call.attributes, input.shape().size(), sign),
                  [&](std::int64_t index, std::optional<std::int64_t> source) {
                    call.outputs[0].set(index, source ? input[*source] : Taped<Precise>(0.0));
                  });
}

std::vector<Axis> axes_of(const Attributes& attributes) {
  constexpr std::array kNames = {"W", "H", "C", "N", "A", "B", "D", "E"};
  const auto pairs = static_cast<std::int64_t>(constant_pad_amounts(attributes).size() / 2);
  const auto rank =
      std::clamp<std::int64_t>(std::max(attributes.integer("rank"), pairs), 0, kNames.size());
  std::vector<Axis> axes;
  for (std::int64_t depth = rank; depth-- > 0;) {
    // Cases of a high rank stay small.
    axes.push_back({.name = kNames[depth], .most = rank > 4 && depth > 1 ? 2 : kMostElements});
  }
  return axes;
}

// An axis is never drawn shorter than its net crop.
std::vector<Shape> pad_shapes(int sign, const Attributes& attributes, const Extents& extents) {
  const std::vector<Axis> axes = axes_of(attributes);
  const std::vector<PaddedSides> sides = sides_of(attributes, axes.size(), sign);
  Shape shape;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::int64_t extent = extents.at(axes[axis].name),
                       cropped = -sides[axis].before - sides[axis].after;
    shape.push_back(extent > cropped ? extent : cropped + std::max<std::int64_t>(extent - 1, 0));
  }
  return {shape};
}

auto plain_or_any_bits(const char* input) {
  return [=](DType, const Attributes&) {
    return std::vector<Scenario>{{1, {}}, {2, {{input, {bits}}}}};
  };
}

Op common_record(const char* name, int sign) {
  Op op(name);
  for (OperandRule& input : op.inputs) input.takes_nan = input.takes_special_values = false;
  op.cases.settings = {{"rank", "of the input", 4, {1, 2, 2, 3, 3, 4, 4, 4, 4, 5, 6, 7, 8, 0}}};
  op.bound = kExactBound;
  op.exact = [=](const ExactCall& call) { return pad_exactly(call, sign); };
  op.mathematics.taped = [=](auto& call) { pad_for_proof(call, sign); };
  op.cases.allows = [](DType dtype, const Attributes& attributes) {
    const std::int64_t rank = attributes.integer("rank");
    const std::int64_t amounts = std::ssize(constant_pad_amounts(attributes));
    return rank <= std::int64_t{kLargestRank} && amounts % 2 == 0 && amounts / 2 <= rank &&
           is_pad_value(dtype, attributes);
  };
  op.cases.axes = axes_of;
  op.cases.shapes = std::bind_front(pad_shapes, sign);
  op.cases.model_layers = {{{"N", 8}, {"C", 3}, {"H", 224}, {"W", 224}}};
  const auto with_padding = [](const Integers& amounts) {
    return Attributes{{"padding", amounts}};
  };
  op.cases.violations = {
      {.description = "padding has three amounts", .attributes = with_padding({1, 1, 1})},
      {.description = "padding has more pairs than the input has axes",
       .attributes = with_padding(Integers(2 * kLargestRank + 2))},
      {.description = "an extent would be negative",
       .attributes = with_padding({-100 * sign, sign})}};
  return op;
}

Op pad_record() {
  Op op = common_record("constant_pad", 1);
  op.formulas = R"(With padding = (left, right, top, bottom, ...):
y[..., i, j] = x[..., i - top, j - left] where that element exists, and value elsewhere)";
  op.conventions = R"(An extent may become 0, but not negative. A crop may be longer than its axis.
value is a double. f16 and bf16 round it through f32, so twice.
Integer types truncate it to i64 and wrap; NaN, or a value past i64, is -2^63.
For bool, that i64 must be 0 or 1.)";
  op.input("x").plain_values = {normal, 32};
  const std::vector<Integers> planar = planar_paddings();
  op.aliases = {{"ConstantPad2d", op.dtypes, {{"padding", {planar.begin(), planar.end()}}}}};
  op.cases.scenarios = plain_or_any_bits("x");
  return op;
}

Op pad_gradient_record() {
  Op op = common_record("constant_pad_grad", -1);
  op.formulas = "dx = constant_pad(dy, -padding, value = 0)";
  op.conventions = "padding is the forward's. The elements that it cropped get +0.";
  op.cases.scenarios = plain_or_any_bits("dy");
  op.gradient = {"constant_pad",
                 [](const Attributes&) {
                   return std::vector<Source>{{Source::upstream_gradient, "y"}};
                 },
                 {"x"}};
  return op;
}

}  // namespace

void define_constant_pad(Catalogue& catalogue) {
  catalogue.push_back(pad_record());
  catalogue.push_back(pad_gradient_record());
}

}  // namespace gradgate
