// The vector kernels of batch normalisation. Below, h = (x - mean) * inverse_deviation.
#pragma once

#include <cstddef>

#include "optimized/cpu/channels/tile.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu::batch_norm {

// Places in Coefficients.
inline constexpr std::size_t kMean = 0, kInverseDeviation = 1, kGain = 2, kOffset = 3, kSlope = 4;

template <class T>
struct Kernels {
  SumKernel<T> moments;             // Of x: sum(x - mean) and sum((x - mean)^2), taken in double.
  SumKernel<T> narrow_moments;      // The same, with its terms in T.
  MapKernel<T> normalize;           // Of x: h * gain + offset.
  SumKernel<T> gradient_sums;       // Of dy and x: sum(dy) and sum(dy * h).
  MapKernel<T> training_gradient;   // Of dy and x: gain * (dy - offset - h * slope).
  MapKernel<T> inference_gradient;  // Of dy: gain * dy.

  static Kernels of(Target target);
};

}  // namespace gradgate::cpu::batch_norm
