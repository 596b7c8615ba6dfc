// The layouts and special values that cases are given, and that triggers are tested against.
#pragma once

#include <array>
#include <vector>

#include "conformance/search/draw.hpp"
#include "conformance/search/plan.hpp"

namespace gradgate {

enum class LayoutKind : std::uint8_t {
  channels_last,
  transposed,
  permuted,
  stepped,
  padded,
  misaligned,
  broadcast,
  unit_stride
};
inline constexpr std::array kLayoutWeights = {4.0, 3.0, 2.0, 2.0, 3.0, 3.0, 2.0, 2.0};

// Sometimes with a second kind on top, unless it is one of the two that networks are full of.
LayoutPlan draw_layout(Draw& draw, LayoutKind kind);

// The first is NaN, which every floating-point input is given.
std::vector<double> special_values(DType dtype);
inline constexpr std::array kSpecialValueWeights = {3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.5};

}  // namespace gradgate
