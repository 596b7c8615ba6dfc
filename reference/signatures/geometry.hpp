// Shape arithmetic that signatures share with the references. Each function throws an InputError
// for shapes or attributes that do not fit.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "reference/core/attributes.hpp"
#include "reference/core/tensor.hpp"

namespace gradgate {

using Integers = std::vector<std::int64_t>;

// By NumPy's rule. The name is that of the second operand.
Shape broadcast_shape(const Shape& a, const Shape& b, const std::string& name);

// A negative axis counts from the end, and none may be named twice.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);
std::vector<bool> resolve_axes(const Integers& axes, std::size_t rank);

// The attribute `axis`, or `axes`, where an empty list means all of them.
std::vector<bool> chosen_axes(const Attributes& attributes, std::size_t rank);

Shape reduced_shape(const Shape& shape, const std::vector<bool>& axes, bool keeps_axes);

// In the order of the attribute `order`.
Shape permuted(const Attributes& attributes, const Shape& values);

// The names of an image's axes, in x, in y and in a convolution's kernel. A rank of 1 has the
// width.
struct ImageAxis {
  const char *name, *in_y, *in_kernel, *meaning;
};
std::span<const ImageAxis> image_axes(std::size_t rank);

// A window that slides along one axis, as in pooling and convolution.
struct SlidingWindow {
  std::int64_t size, stride, padding, dilation;

  // Axes count from the image's first. With no taps given, they are the attribute kernel_size.
  SlidingWindow(const Attributes& attributes, std::size_t axis, std::int64_t taps);
  SlidingWindow(const Attributes& attributes, std::size_t axis);

  std::int64_t span() const { return dilation * (size - 1) + 1; }
  std::int64_t least_extent() const { return std::max<std::int64_t>(span() - 2 * padding, 1); }
  std::int64_t position(std::int64_t output, std::int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }

  // Rounding up keeps a last window that overhangs, unless it would begin in the padding.
  std::int64_t count(std::int64_t extent, bool rounds_up = false) const;
};

// The elements along one axis that the attributes axis, start, end and step choose.
struct Slice {
  std::size_t axis;
  std::int64_t first, step;
  Shape shape;

  Slice(const Attributes& attributes, const Shape& x);
};

// What the attribute `padding` adds to one axis. A negative amount crops.
struct PaddedSides {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

// constant_pad's padding, in which one number stands for four.
Integers constant_pad_amounts(const Attributes& attributes);

// From pairs that begin at the last axis. The sign is -1 to take the padding off again.
std::vector<PaddedSides> padded_sides(const Integers& amounts, std::size_t rank, int sign = 1);
Shape padded_shape(const Shape& shape, const std::vector<PaddedSides>& sides);

// Whether batch norm reads its running mean and variance.
inline bool reads_running_statistics(const Attributes& attributes) {
  return !attributes.boolean("is_training") || attributes.real("exponential_avg_factor") != 1;
}

}  // namespace gradgate
