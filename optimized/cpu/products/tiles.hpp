// The vector kernels of matrix products. A panel is a few columns of b, packed row after row.
#pragma once

#include "optimized/cpu/products/matrix.hpp"

namespace gradgate::cpu {

inline constexpr std::int64_t kTileRows = 6;
inline constexpr std::int64_t kMostPanels = 48;  // That are packed at once.

// Up to kTileRows rows of a, whose elements are `step` apart, times panels side by side.
template <class T>
struct Strip {
  const T* const* a_rows;  // The last is repeated, up to kTileRows.
  std::int64_t step;
  std::int64_t depth;
  const T* panels;
  Matrix<T> result;
  const bool* is_dense;  // For each panel, whether its columns of the result follow one another.
  Writing writing;
};

template <class T>
struct TileKernels {
  std::int64_t panel_width;
  // The last column is repeated to fill its panel.
  void (*pack)(const Matrix<const T>& b, T* panels);
  void (*multiply)(const Strip<T>& strip);

  static TileKernels of(Target target);
};

}  // namespace gradgate::cpu
