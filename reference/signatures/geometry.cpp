#include "reference/signatures/geometry.hpp"

#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// Generators ask before the attribute's domain is checked.
std::int64_t member(const Attributes& attributes, const char* name, std::size_t axis,
                    std::int64_t least) {
  const Integers& all = attributes.integers(name);
  if (axis < all.size() && all[axis] >= least && all[axis] <= 1 << 20) return all[axis];
  throw InputError(std::string("attribute ") + name +
                   " must have a number for each axis of the image, from " + std::to_string(least) +
                   " to 2^20");
}

}  // namespace

Shape broadcast_shape(const Shape& a, const Shape& b, const std::string& name) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (extent == shorter[axis] || shorter[axis] == 1) continue;
    throw OperandError(
        name, "has shape " + shape_text(b) + ", which does not broadcast with " + shape_text(a));
  }
  element_count(result);
  return result;
}

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis >= -count && axis < count) return axis < 0 ? axis + count : axis;
  throw InputError("axis " + std::to_string(axis) + " is out of range for rank " +
                   std::to_string(rank));
}

std::vector<bool> resolve_axes(const std::vector<std::int64_t>& axes, std::size_t rank) {
  std::vector<bool> chosen(rank);
  for (const std::int64_t axis : axes) {
    const std::size_t place = resolve_axis(axis, rank);
    if (chosen[place]) throw InputError("axis " + std::to_string(axis) + " is named twice");
    chosen[place] = true;
  }
  return chosen;
}

std::vector<bool> chosen_axes(const Attributes& attributes, std::size_t rank) {
  if (attributes.find("axis") != nullptr) return resolve_axes({attributes.integer("axis")}, rank);
  const std::vector<std::int64_t>& axes = attributes.integers("axes");
  return axes.empty() ? std::vector<bool>(rank, true) : resolve_axes(axes, rank);
}

Shape reduced_shape(const Shape& shape, const std::vector<bool>& axes, bool keeps_axes) {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes[axis] || keeps_axes) result.push_back(axes[axis] ? 1 : shape[axis]);
  }
  return result;
}

Shape permuted(const Attributes& attributes, const Shape& values) {
  const Integers& order = attributes.integers("order");
  resolve_axes(order, values.size());
  if (order.size() != values.size())
    throw OperandError("x", "has another rank than order's length");
  Shape result;
  for (const std::int64_t axis : order) result.push_back(values[resolve_axis(axis, values.size())]);
  return result;
}

std::span<const ImageAxis> image_axes(std::size_t rank) {
  static constexpr ImageAxis kAxes[] = {
      {"D", "D'", "T", "depth"}, {"H", "H'", "R", "height"}, {"W", "W'", "S", "width"}};
  return std::span(kAxes).last(rank);
}

SlidingWindow::SlidingWindow(const Attributes& attributes, std::size_t axis, std::int64_t taps)
    : size(taps),
      stride(member(attributes, "stride", axis, 1)),
      padding(member(attributes, "padding", axis, 0)),
      dilation(attributes.find("dilation") == nullptr ? 1
                                                      : member(attributes, "dilation", axis, 1)) {}

SlidingWindow::SlidingWindow(const Attributes& attributes, std::size_t axis)
    : SlidingWindow(attributes, axis, member(attributes, "kernel_size", axis, 1)) {}

std::int64_t SlidingWindow::count(std::int64_t extent, bool rounds_up) const {
  if (size < 1 || extent < least_extent()) throw OperandError("x", "is smaller than the window");
  const std::int64_t last = (extent + 2 * padding - span() + (rounds_up ? stride - 1 : 0)) / stride;
  return rounds_up && position(last, 0) >= extent ? last : last + 1;
}

Slice::Slice(const Attributes& attributes, const Shape& x)
    : axis(resolve_axis(attributes.integer("axis"), x.size())),
      step(attributes.integer("step")),
      shape(x) {
  const auto place = [&](const char* name) {
    const std::int64_t given = attributes.integer(name);
    return std::clamp<std::int64_t>(given < 0 ? given + x[axis] : given, 0, x[axis]);
  };
  first = place("start");
  shape[axis] = place("end") > first ? (place("end") - first - 1) / step + 1 : 0;
}

Integers constant_pad_amounts(const Attributes& attributes) {
  const Integers& amounts = attributes.integers("padding");
  return amounts.size() == 1 ? Integers(4, amounts[0]) : amounts;
}

std::vector<PaddedSides> padded_sides(const Integers& amounts, std::size_t rank, int sign) {
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * rank) {
    throw InputError("padding must hold at most one pair for each of " + std::to_string(rank) +
                     " axes, but it is " + shape_text(amounts));
  }
  const auto is_huge = [](auto one) { return one > kMostElements || one < -kMostElements; };
  if (std::ranges::any_of(amounts, is_huge)) throw InputError("padding is past the limit of 2^40");
  std::vector<PaddedSides> sides(rank);
  for (std::size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    sides[rank - 1 - pair] = {sign * amounts[2 * pair], sign * amounts[2 * pair + 1]};
  }
  return sides;
}

Shape padded_shape(const Shape& shape, const std::vector<PaddedSides>& sides) {
  Shape padded = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    padded[axis] += sides[axis].before + sides[axis].after;
    if (padded[axis] >= 0) continue;
    throw InputError("padding leaves axis " + std::to_string(axis) + " of " + shape_text(shape) +
                     " a negative extent");
  }
  element_count(padded);
  return padded;
}

}  // namespace gradgate
