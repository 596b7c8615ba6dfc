// Where elements lie: broadcasting, and rows along chosen axes.
#pragma once

#include <vector>

#include "reference/attributes.hpp"
#include "reference/tensor.hpp"

namespace gradgate {

using Offsets = std::vector<std::int64_t>;

// The offset of each element, in row-major order.
Offsets offsets_of(const Shape& shape, const Shape& strides);

// first, first + stride, and so on.
Offsets spaced_offsets(std::int64_t count, std::int64_t stride, std::int64_t first = 0);

// The sums of one offset from each list, with the last list changing fastest.
Offsets combined(const std::vector<Offsets>& axes);

// By NumPy's rule. Throws an InputError that names the second operand.
Shape broadcast_shape(const Shape& a, const Shape& b, const std::string& name);

// For each element of `to`, the element of `from` that is broadcast to it.
Offsets broadcast_offsets(const Shape& from, const Shape& to);

// A negative axis counts from the end. These throw an InputError for one that is out of range or
// repeated.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);
std::vector<bool> resolve_axes(const std::vector<std::int64_t>& axes, std::size_t rank);

// The attribute `axis`, or `axes`, where an empty list means all of them.
std::vector<bool> chosen_axes(const Attributes& attributes, std::size_t rank);

Shape reduced_shape(const Shape& shape, const std::vector<bool>& axes, bool keeps_axes);

// Element `step` of row `start` has the index start + step.
struct Rows {
  Offsets starts;
  Offsets steps;

  Rows(const Shape& shape, const std::vector<bool>& axes);
  Rows(const Shape& shape, const Attributes& attributes)
      : Rows(shape, chosen_axes(attributes, shape.size())) {}
};

}  // namespace gradgate
