#include "optimized/cuda/rows/plan.hpp"

#include <algorithm>
#include <bit>

namespace gradgate::cuda {
namespace {

constexpr std::int64_t kVectorSize = 16;
constexpr std::int64_t kLeastSteps = 2;  // To pay for a thread's share of a reduction.
constexpr std::int64_t kBlocksPerMultiprocessor = 16;

std::int64_t vector_width(const plugin::View& view) { return kVectorSize * 8 / view.dtype.bits; }

JoinedAxes join(const plugin::View& view, const plugin::Shape& axes) {
  JoinedAxes joined{};
  for (const std::int64_t axis : axes) {
    const int last = joined.rank - 1;
    if (last >= 0 && view.strides[axis] == joined.extents[last] * joined.strides[last]) {
      joined.extents[last] *= view.shape[axis];
    } else {
      joined.extents[joined.rank] = view.shape[axis];
      joined.strides[joined.rank++] = view.strides[axis];
    }
  }
  return joined.rank > 0 ? joined : JoinedAxes{1, {1}, {0}};
}

std::int64_t count_of(const JoinedAxes& axes) {
  return plugin::product({axes.extents, axes.extents + axes.rank});
}

int power_of_two(std::int64_t at_least, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min(at_least, most)));
}

}  // namespace

Matrices::Matrices(const plugin::View& leader, const std::vector<bool>& is_column_axis)
    : leader_(leader) {
  if (leader.rank() > kLargestRank) plugin::throw_unsupported("a tensor has more than 8 axes");
  for (std::int64_t axis = leader.rank() - 1; axis >= 0; --axis) {
    if (leader.shape[axis] != 1) (is_column_axis[axis] ? column_axes_ : row_axes_).push_back(axis);
  }
  // As an unsigned number less 1, a broadcast axis comes last.
  const auto order = [&](std::int64_t axis) {
    return std::pair(static_cast<std::uint64_t>(leader.strides[axis]) - 1, -axis);
  };
  std::ranges::sort(row_axes_, {}, order);
  std::ranges::sort(column_axes_, {}, order);
}

MatrixLayout Matrices::layout_of(const plugin::View& view) const {
  const plugin::View whole = view.broadcast_to(leader_.shape);
  const JoinedAxes rows = join(whole, row_axes_), columns = join(whole, column_axes_);
  const auto is_whole = [&](std::int64_t elements) { return elements % vector_width(view) == 0; };
  return {rows, columns,
          reinterpret_cast<std::uintptr_t>(view.data) % kVectorSize == 0 &&
              columns.strides[0] == 1 && (columns.rank == 1 || is_whole(columns.extents[0])) &&
              std::all_of(columns.strides + 1, columns.strides + columns.rank, is_whole) &&
              std::all_of(rows.strides, rows.strides + rows.rank, is_whole)};
}

RowPlan Matrices::plan(int splits_for) const {
  const MatrixLayout layout = layout_of(leader_);
  const std::int64_t rows = count_of(layout.rows), length = count_of(layout.columns);
  const std::int64_t width = vector_width(leader_);
  const bool goes_across =
      layout.rows.strides[0] > 0 && layout.rows.strides[0] < layout.columns.strides[0];

  const int side_by_side = goes_across ? power_of_two(rows, kWarpSize) : 1;
  const int team_size =
      power_of_two(divide_up(length, width * kLeastSteps), kMaxThreads / side_by_side);
  const int threads = std::max({kWarpSize, team_size, power_of_two(rows * team_size, kMaxThreads)});
  const int teams_per_block = threads / team_size;

  const std::int64_t step = team_size * width;
  const std::int64_t wanted_splits =
      splits_for * kBlocksPerMultiprocessor * teams_per_block / std::max<std::int64_t>(rows, 1);
  const std::int64_t columns_per_split =
      std::max(round_up(divide_up(length, std::max<std::int64_t>(wanted_splits, 1)), step),
               kLeastSteps * step);
  const std::int64_t splits = std::max<std::int64_t>(divide_up(length, columns_per_split), 1);
  return {.rows = rows,
          .length = length,
          .splits = splits,
          .columns_per_split = columns_per_split,
          .team_size = team_size,
          .spacing = goes_across ? teams_per_block : 1,
          .takes_vectors = layout.has_vectors,
          .grid = make_grid(divide_up(rows * splits, teams_per_block), threads)};
}

}  // namespace gradgate::cuda
