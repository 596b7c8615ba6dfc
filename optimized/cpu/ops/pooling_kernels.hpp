// The kernels of pooling and resizing, each over one image. A line of y is made in two steps: down
// the lines of x that it reads, and then across.
#pragma once

#include <cstdint>
#include <vector>

#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

// What one position of y reads along one axis: `count` pixels, `step` apart.
struct Reach {
  std::int64_t first, count;
  std::int64_t step = 1;
  double weight = 1;
  double last_weight = weight;  // Only interpolation weighs its two pixels differently.

  std::int64_t at(std::int64_t tap) const { return first + tap * step; }
  double weight_at(std::int64_t tap) const { return tap == 0 ? weight : last_weight; }
};

struct PoolingWindows {
  struct Line {
    std::int64_t start;
    double weight;
  };

  // Columns that differ only by their starts, which are `stride` apart. Vectors take them together.
  struct EvenColumns {
    std::int64_t first = 0, count = 0, stride = 1;
  };

  std::int64_t width, pixels;            // Of an image of x.
  std::vector<std::vector<Line>> lines;  // For each line of y.
  std::vector<Reach> columns;
  EvenColumns even;
};

template <class T>
struct PoolingKernels {
  void (*weigh)(const PoolingWindows&, const T* x, T* y);
  void (*spread)(const PoolingWindows&, const T* dy, T* dx);
  void (*maxima)(const PoolingWindows&, const T* x, T* y);
  // To a pixel that holds the maximum, or a NaN.
  void (*route)(const PoolingWindows&, const T* x, const T* dy, T* dx);

  static PoolingKernels of(Target target);
};

}  // namespace gradgate::cpu
