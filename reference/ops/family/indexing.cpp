#include "reference/ops/family/indexing.hpp"

namespace gradgate {

Offsets offsets_of(const Shape& shape, const Shape& strides) {
  Offsets offsets(element_count(shape));
  for_each_run(shape, strides, [&](auto index, auto offset, auto length, auto stride) {
    for (std::int64_t step = 0; step < length; ++step)
      offsets[index + step] = offset + step * stride;
  });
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

Offsets broadcast_offsets(const Shape& from, const Shape& to) {
  const Shape dense = dense_strides(from);
  Shape strides(to.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    strides[to.size() - from.size() + axis] = from[axis] == 1 ? 0 : dense[axis];
  }
  return offsets_of(to, strides);
}

Rows::Rows(const Shape& shape, const std::vector<bool>& axes) {
  std::vector<bool> others = axes;
  others.flip();
  starts = offsets_of(reduced_shape(shape, axes, true), dense_strides(shape));
  steps = offsets_of(reduced_shape(shape, others, true), dense_strides(shape));
}

}  // namespace gradgate
