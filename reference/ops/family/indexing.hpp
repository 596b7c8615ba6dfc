// Where elements lie: broadcasting, and rows along chosen axes.
#pragma once

#include <vector>

#include "reference/graph/matrix.hpp"
#include "reference/signatures/geometry.hpp"

namespace gradgate {

// The offset of each element, in row-major order.
Offsets offsets_of(const Shape& shape, const Shape& strides);

// The sums of one offset from each list, with the last list changing fastest.
Offsets combined(const std::vector<Offsets>& axes);

// For each element of `to`, the element of `from` that is broadcast to it.
Offsets broadcast_offsets(const Shape& from, const Shape& to);

// Element `step` of row `start` has the index start + step.
struct Rows {
  Offsets starts;
  Offsets steps;

  Rows(const Shape& shape, const std::vector<bool>& axes);
  Rows(const Shape& shape, const Attributes& attributes)
      : Rows(shape, chosen_axes(attributes, shape.size())) {}
};

}  // namespace gradgate
