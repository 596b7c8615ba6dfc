// Conversions between f32 and the 16-bit types. Narrowing rounds to nearest, ties to even, and
// both directions keep subnormals, infinities, NaN and the sign of zero.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/support/call.hpp"

namespace gradgate::cpu {

struct Conversions {
  void (*widen)(const std::uint16_t* source, std::int64_t count, float* destination);
  void (*narrow)(const float* source, std::int64_t count, std::uint16_t* destination);
};

template <class S>
struct FlagKernels {
  void (*widen)(const std::uint8_t* bools, std::int64_t count, S* zeros_and_ones);

  static FlagKernels of(Target target);
};

// Both functions are null for f32 and f64, which are computed as they are stored.
Conversions conversions_for(Target target, plugin::FloatType type);

}  // namespace gradgate::cpu
