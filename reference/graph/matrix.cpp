#include "reference/graph/matrix.hpp"

#include <algorithm>

#include "reference/core/vectors.hpp"
#include "reference/numerics/ranges.hpp"

namespace gradgate {
namespace {

// The rows at which a grid can be cut into up to so many parts, with 0 and the count of rows. Every
// offset before a cut is below every offset after it.
std::vector<std::size_t> cuts_between_rows(const Grid& grid, std::size_t block, std::size_t parts) {
  const auto [least, most] = std::ranges::minmax(grid.columns);
  const std::size_t count = grid.rows.size();
  std::vector<std::size_t> cuts = {0};
  for (std::size_t cut = block; cut < count; cut += block) {
    if (cut + block / 2 < cuts.size() * count / parts) continue;
    const std::int64_t before = std::ranges::max(grid.rows.first(cut)),
                       after = std::ranges::min(grid.rows.subspan(cut));
    if (cuts.size() < parts && before + most < after + least) cuts.push_back(cut);
  }
  cuts.push_back(count);
  return cuts;
}

// Whether the rows' offsets lie so far apart that no two rows meet, however the columns are cut.
bool has_separate_rows(const Grid& grid) {
  const auto [least, most] = std::ranges::minmax(grid.columns);
  return std::ranges::adjacent_find(grid.rows, [span = most - least](auto row, auto next) {
           return next - row <= span;
         }) == grid.rows.end();
}

}  // namespace

void for_each_part(const Grid& sums, std::size_t block_height, std::size_t block_width, double cost,
                   const std::function<void(const GridPart&)>& visit) {
  const std::size_t height = sums.rows.size(), width = sums.columns.size();
  const auto parts = static_cast<std::size_t>(
      std::min<std::int64_t>(Ranges(static_cast<std::int64_t>(height * width), cost).count(),
                             1 + SpareCores::available()));
  if (parts == 1) return visit({0, height, 0, width});
  const std::vector<std::size_t> down = cuts_between_rows(sums, block_height, parts);
  const Grid turned{sums.columns, has_separate_rows(sums) ? sums.rows.first(1) : sums.rows};
  const std::vector<std::size_t> across = cuts_between_rows(turned, block_width, parts);
  const bool cuts_rows = std::pair(down.size(), height) >= std::pair(across.size(), width);
  const std::vector<std::size_t>& cuts = cuts_rows ? down : across;
  evaluate_each(Ranges::one_each(std::ssize(cuts) - 1), [&](std::int64_t first, std::int64_t end) {
    const std::size_t start = cuts[first], size = cuts[end] - start;
    visit(cuts_rows ? GridPart{start, size, 0, width} : GridPart{0, height, start, size});
  });
}

Offsets spaced_offsets(std::int64_t count, std::int64_t stride, std::int64_t first) {
  Offsets offsets(count);
  for (std::int64_t step = 0; step < count; ++step) offsets[step] = first + step * stride;
  return offsets;
}

DoubleArray::DoubleArray(std::int64_t size) : memory_(size * sizeof(double)), size_(size) {
  Ranges(size, kCostOfAByte * sizeof(double))
      .for_each([this](std::int64_t first, std::int64_t end) {
        std::fill(data() + first, data() + end, 0);
      });
}

DoubleArray::DoubleArray(const Tensor& tensor)
    : memory_(tensor.size() * sizeof(double)), size_(tensor.size()) {
  tensor.get({0, 1, size_}, data());
}

// Zero times a number is zero only if the number is finite.
bool DoubleArray::is_finite() const {
  return vectorised([this] {
    Doubles zeros{};
    std::int64_t index = 0;
    for (; index + kVectorWidth <= size_; index += kVectorWidth) {
      zeros += 0 * load_doubles(data() + index);
    }
    for (; index < size_; ++index) zeros += 0 * data()[index];
    return sum_of_lanes(zeros) == 0;
  });
}

}  // namespace gradgate
