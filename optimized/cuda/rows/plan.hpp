// Sees tensors of any rank and strides as matrices, and shares their rows among teams of threads.
#pragma once

#include <cstdint>
#include <vector>

#include "optimized/cuda/common/geometry.hpp"
#include "optimized/support/view.hpp"

namespace gradgate::cuda {

constexpr int kLargestRank = 8;

// The axes that make up a matrix's rows, or its columns. The innermost comes first, and those that
// continue one another are joined, so that a dense tensor has one and needs no division.
struct JoinedAxes {
  int rank;  // At least 1.
  std::int64_t extents[kLargestRank];
  std::int64_t strides[kLargestRank];
};

struct MatrixLayout {
  JoinedAxes rows, columns;
  bool has_vectors;  // Whether each row is made of aligned vectors, and perhaps a shorter tail.
};

// A team walks one split of one row. In each step a thread takes a vector's worth of columns.
struct RowPlan {
  std::int64_t rows, length;
  std::int64_t splits, columns_per_split;
  int team_size;  // A power of two.
  // From one member to the next, in threads. It is more than 1 where a row's neighbour is nearer in
  // memory than its next column, so that neighbouring threads then take neighbouring rows.
  int spacing;
  // Whether a thread's columns are neighbours. Otherwise the members' alternate, which coalesces.
  bool takes_vectors;
  Grid grid;
};

// One order of rows and columns for all operands of a kernel: that of the leader's memory.
class Matrices {
 public:
  Matrices(const plugin::View& leader, const std::vector<bool>& is_column_axis);

  // The view must broadcast to the leader's shape.
  MatrixLayout layout_of(const plugin::View& view) const;

  // A team for each row. With `splits_for` multiprocessors to fill, long rows get several.
  RowPlan plan(int splits_for = 0) const;

 private:
  plugin::View leader_;
  plugin::Shape row_axes_, column_axes_;  // The innermost first.
};

}  // namespace gradgate::cuda
