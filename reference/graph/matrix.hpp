// Matrices whose elements lie anywhere, so that one product serves every layout and convolution.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "reference/core/tensor.hpp"

namespace gradgate {

using Offsets = std::vector<std::int64_t>;

// first, first + stride, and so on.
Offsets spaced_offsets(std::int64_t count, std::int64_t stride, std::int64_t first = 0);

// Element (i, j) lies at rows[i] + columns[j].
struct Grid {
  std::span<const std::int64_t> rows, columns;

  Grid transposed() const { return {columns, rows}; }
};

// Consecutive rows of a row-major tensor of this width.
struct Slab {
  Offsets rows, columns;

  Slab(std::int64_t first, std::int64_t count, std::int64_t width)
      : rows(spaced_offsets(count, width, first * width)), columns(spaced_offsets(width, 1)) {}

  Grid grid() const { return {rows, columns}; }
};

template <class Element>
struct Matrix : Grid {
  Element* data;

  Element& operator()(std::size_t row, std::size_t column) const {
    return data[rows[row] + columns[column]];
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the data.
  Matrix transposed() const { return {Grid::transposed(), data}; }
};

// Up to `most` offsets, from `first` on.
inline std::span<const std::int64_t> part_of(std::span<const std::int64_t> offsets,
                                             std::size_t first, std::size_t most) {
  return offsets.subspan(first, std::min(most, offsets.size() - first));
}

// Some consecutive rows and columns of a grid.
struct GridPart {
  std::size_t top, height, left, width;

  std::span<const std::int64_t> rows_of(std::span<const std::int64_t> rows) const {
    return part_of(rows, top, height);
  }
  std::span<const std::int64_t> columns_of(std::span<const std::int64_t> columns) const {
    return part_of(columns, left, width);
  }
  Grid of(const Grid& grid) const { return {rows_of(grid.rows), columns_of(grid.columns)}; }
};

// Cuts a grid of sums into parts for the spare cores, if that is worth it at this cost for each sum
// (see Ranges). Cuts fall between blocks of this height or width, and no two parts share an offset.
void for_each_part(const Grid& sums, std::size_t block_height, std::size_t block_width, double cost,
                   const std::function<void(const GridPart&)>& visit);

// Working storage for large tensors.
class DoubleArray {
 public:
  explicit DoubleArray(std::int64_t size);  // All zeros.
  explicit DoubleArray(const Tensor& tensor);

  double* data() const { return reinterpret_cast<double*>(memory_.data()); }
  double& operator[](std::int64_t index) const { return data()[index]; }
  std::int64_t size() const { return size_; }
  bool is_finite() const;

 private:
  Memory memory_;
  std::int64_t size_;
};

}  // namespace gradgate
