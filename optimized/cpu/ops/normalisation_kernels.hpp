// The vector kernels of layer, RMS and group normalisation, each over one row.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

// What all rows share. A row is `channels` runs of `positions` elements, and each run has one
// weight and one bias.
struct RowShape {
  std::int64_t channels, positions;
  bool centres;
  bool streams;  // See map_row.

  std::int64_t length() const { return channels * positions; }
};

template <class T>
struct RowStatistics {
  T mean, inverse_deviation;
};

template <class T>
struct NormalisationKernels {
  RowStatistics<T> (*forward)(const RowShape& shape, double epsilon, const T* x, const T* weight,
                              const T* bias, T* y);
  // Adds to dweight, and to dbias if the row is centred.
  void (*backward)(const RowShape& shape, RowStatistics<T> saved, const T* dy, const T* x,
                   const T* weight, T* dx, T* dweight, T* dbias);

  static NormalisationKernels of(Target target);
};

}  // namespace gradgate::cpu
