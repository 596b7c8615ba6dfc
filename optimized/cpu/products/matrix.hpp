// Matrix products. Eigen is compiled once, behind this.
#pragma once

#include <cstdint>

namespace gradgate::cpu {

template <class T>
struct Matrix {
  const T* data;
  std::int64_t rows, columns;
  std::int64_t row_stride = columns, column_stride = 1;

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

// Adds a * b to a dense row-major matrix.
template <class T>
void add_product(const Matrix<T>& a, const Matrix<T>& b, T* result);

}  // namespace gradgate::cpu
