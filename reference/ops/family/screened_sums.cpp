// The expected bound of a sum of n products t is, to first order,
//
//   3 u sum|t| + u roundings(n) min(sum|t|, |sum t| + 4 sqrt(sum t^2))
//
// A sample of m terms whose magnitudes add up to M gives sum|t| >= M and sum t^2 >= M^2 / m.

#include "reference/numerics/evaluate.hpp"
#include "reference/numerics/sum.hpp"
#include "reference/ops/family/screens.hpp"

namespace gradgate {

namespace {

// Whether the grid holds each offset below `size` once, in row-major or column-major order.
bool is_whole(const Grid& grid, std::int64_t size) {
  const auto is_spaced = [](std::span<const std::int64_t> offsets, std::int64_t stride) {
    return std::ranges::equal(offsets, spaced_offsets(std::ssize(offsets), stride));
  };
  const std::int64_t height = std::ssize(grid.rows), width = std::ssize(grid.columns);
  return height * width == size && ((is_spaced(grid.columns, 1) && is_spaced(grid.rows, width)) ||
                                    (is_spaced(grid.rows, 1) && is_spaced(grid.columns, height)));
}

}  // namespace

ScreenedFactor::ScreenedFactor(const Input<Bounded<double>>& input) {
  const Tensor* tensor = input.plain_tensor();
  if (tensor->dtype() != DType::f32) {
    widened_ = Tensor({DType::f32, tensor->shape()}, tensor->values());
    tensor = &widened_;
  }
  data_ = reinterpret_cast<const float*>(tensor->bytes().data());
}

void ScreenedSums::add_product(const Grid& sums, const Matrix<const float>& a,
                               const Matrix<const float>& b) {
  constexpr std::int64_t kFewestSampled = 16;
  constexpr std::int64_t kWidestSpacing = 8;
  const std::int64_t terms = std::ssize(a.columns);
  if (terms == 0) return;
  const Offsets sample =
      sample_of_terms(terms, std::clamp<std::int64_t>(terms / kFewestSampled, 1, kWidestSpacing));
  multiply_add({sums, values.data()}, a, b);
  add_magnitudes({sums, magnitudes_.data()}, a, b, sample);

  sampled_share_ =
      std::max(sampled_share_, static_cast<double>(sample.size()) / static_cast<double>(terms));
  if (is_whole(sums, values.size())) {
    shared_count_ += terms;
    return;
  }
  counts_.resize(values.size());
  const Grid walk =
      sums.rows.size() > 1 && sums.rows[1] == sums.rows[0] + 1 ? sums.transposed() : sums;
  for (const std::int64_t row : walk.rows) {
    for (const std::int64_t column : walk.columns)
      counts_[row + column] += static_cast<std::int32_t>(terms);
  }
}

void ScreenedSums::set_totals(Output<Bounded<double>>& output) const {
  if (!values.is_finite()) return;
  // Neighbours mostly have the same count.
  set_screened(output, values,
               [this, u = active_model.roundoff, count = 0., roundings = 0.,
                walk_share = 0.](std::int64_t index) mutable {
                 const auto own =
                     static_cast<double>(shared_count_ + (counts_.empty() ? 0 : counts_[index]));
                 if (own != count) {
                   count = own;
                   roundings = expected_roundings(count);
                   walk_share = kWalkDeviations / std::sqrt(std::max(count * sampled_share_, 1.0));
                   note_sum(static_cast<std::int64_t>(count));
                 }
                 const double sampled = magnitudes_[index], total = std::fabs(values[index]);
                 const double reach =
                     std::min(std::max(sampled, total), total + walk_share * sampled);
                 return u * (3 * sampled + roundings * reach);
               });
}

}  // namespace gradgate
