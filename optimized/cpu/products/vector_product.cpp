#include "optimized/cpu/rows/matrix.hpp"

#include <Eigen/Core>

namespace gradgate::cpu {
namespace {

// Eigen sums its own blocks of some hundred terms one by one, where equal terms drift.
constexpr std::int64_t kTermsInBlock = 64;

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
auto mapped(const Matrix<T>& matrix) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<const Dense<T>, Eigen::Unaligned, Strides>(
      matrix.data, matrix.rows, matrix.columns, Strides(matrix.row_stride, matrix.column_stride));
}

}  // namespace

template <class T>
void add_product(const Matrix<T>& a, const Matrix<T>& b, T* result) {
  if (a.rows == 0 || b.columns == 0) return;
  Eigen::Map<Dense<T>> total(result, a.rows, b.columns);
  Dense<T> left, right;
  for (std::int64_t first = 0; first < a.columns; first += kTermsInBlock) {
    const std::int64_t count = std::min(kTermsInBlock, a.columns - first);
    left = mapped(a).middleCols(first, count);
    right = mapped(b).middleRows(first, count);
    total.noalias() += left * right;
  }
}

template void add_product(const Matrix<float>&, const Matrix<float>&, float*);
template void add_product(const Matrix<double>&, const Matrix<double>&, double*);

}  // namespace gradgate::cpu
