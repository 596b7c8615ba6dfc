#include "reference/ops/family/indexing.hpp"

#include <algorithm>

#include "reference/errors.hpp"

namespace gradgate {

Offsets offsets_of(const Shape& shape, const Shape& strides) {
  Offsets offsets(element_count(shape));
  for_each_run(shape, strides, [&](auto index, auto offset, auto length, auto stride) {
    for (std::int64_t step = 0; step < length; ++step)
      offsets[index + step] = offset + step * stride;
  });
  return offsets;
}

Offsets spaced_offsets(std::int64_t count, std::int64_t stride, std::int64_t first) {
  Offsets offsets(count);
  for (std::int64_t step = 0; step < count; ++step) offsets[step] = first + step * stride;
  return offsets;
}

Offsets combined(const std::vector<Offsets>& axes) {
  Offsets all = {0};
  for (const Offsets& axis : axes) {
    Offsets longer;
    longer.reserve(all.size() * axis.size());
    for (const std::int64_t start : all) {
      for (const std::int64_t step : axis) longer.push_back(start + step);
    }
    all = std::move(longer);
  }
  return all;
}

Shape broadcast_shape(const Shape& a, const Shape& b, const std::string& name) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (extent == shorter[axis] || shorter[axis] == 1) continue;
    throw InputError(name + " has shape " + shape_text(b) + ", which does not broadcast with " +
                     shape_text(a));
  }
  element_count(result);
  return result;
}

Offsets broadcast_offsets(const Shape& from, const Shape& to) {
  const Shape dense = dense_strides(from);
  Shape strides(to.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    strides[to.size() - from.size() + axis] = from[axis] == 1 ? 0 : dense[axis];
  }
  return offsets_of(to, strides);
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

Rows::Rows(const Shape& shape, const std::vector<bool>& axes) {
  std::vector<bool> others = axes;
  others.flip();
  starts = offsets_of(reduced_shape(shape, axes, true), dense_strides(shape));
  steps = offsets_of(reduced_shape(shape, others, true), dense_strides(shape));
}

}  // namespace gradgate
