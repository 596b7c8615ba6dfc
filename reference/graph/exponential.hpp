// The exponential of four numbers at a time.
#pragma once

#include <numbers>

#include "reference/core/vectors.hpp"

namespace gradgate {

// For arguments of at most 0, with a relative error under 1e-12. It gives 0 below -700.
[[gnu::always_inline]] inline Doubles exponentials(Doubles arguments) {
  constexpr double kLeast = -700;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  const Doubles x = larger_of(arguments, all_lanes(kLeast));
  const Doubles shifted = x * std::numbers::log2e + kRounder;
  const Doubles r = x - (shifted - kRounder) * std::numbers::ln2;
  // Taylor's series to r^10, as even and odd terms, which do not wait for each other.
  const Doubles s = r * r;
  const Doubles even =
      1 + s * (1. / 2 + s * (1. / 24 + s * (1. / 720 + s * (1. / 40320 + s * (1. / 3628800)))));
  const Doubles odd = 1 + s * (1. / 6 + s * (1. / 120 + s * (1. / 5040 + s * (1. / 362880))));
  return kept_where(arguments > kLeast, Doubles(Words(even + r * odd) + (Words(shifted) << 52)));
}

}  // namespace gradgate
