// The vector kernels of matrix products. A panel is a few columns of b, packed row after row.
#pragma once

#include "optimized/cpu/products/matrix.hpp"

namespace gradgate::cpu {

inline constexpr std::int64_t kMostTileRows = 8;
inline constexpr std::int64_t kMostPanels = 48;  // That are packed at once.

// Up to a tile's rows of a, whose elements are `step` apart, times panels side by side.
template <class T>
struct Strip {
  const T* const* a_rows;  // The last is repeated, to fill the tile.
  std::int64_t step;
  std::int64_t depth;
  std::int64_t serial_terms;  // No more are added one after another.
  const T* panels;
  Matrix<T> result;
  const LaneRuns* result_columns;  // For each panel.
  Writing writing;
};

template <class T>
struct TileKernels {
  std::int64_t tile_rows, panel_width;
  void (*pack)(const Matrix<const T>& b, T* panels);
  void (*multiply)(const Strip<T>& strip);

  static TileKernels of(Target target);
};

}  // namespace gradgate::cpu
