// The vector kernels of layer, RMS and group normalisation, each over one row.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

// Rows with a weight for each element are taken so many at once. They then share its loads, and one
// row's arithmetic fills the wait for another's statistics.
inline constexpr std::int64_t kRowsAtOnce = 2;

// What all rows share. A row is `channels` runs of `positions` elements, and each run has one
// weight and one bias.
struct RowShape {
  std::int64_t channels, positions;
  bool centres;
  bool streams;  // See map_row.

  std::int64_t length() const { return channels * positions; }
};

// Rows that follow one another and share their parameters. Rows that are not centred have no means.
template <class S>
struct ForwardRows {
  std::int64_t count;
  const S* x;
  const Computed<S>*weight, *bias;
  S* y;
  Computed<S>*means, *inverses;
};

template <class S>
struct BackwardRows {
  std::int64_t count;
  const S *dy, *x;
  const Computed<S>*weight, *means, *inverses;
  S* dx;
  Computed<S>*dweight, *dbias;  // Added to, but dbias only if the rows are centred.
};

template <class S>
struct NormalisationKernels {
  void (*forward)(const RowShape& shape, double epsilon, const ForwardRows<S>& rows);
  void (*backward)(const RowShape& shape, const BackwardRows<S>& rows);

  static NormalisationKernels of(Target target);
};

}  // namespace gradgate::cpu
