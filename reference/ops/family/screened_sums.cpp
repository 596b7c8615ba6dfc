// The expected bound of a sum of n products t is, to first order,
//
//   3 u sum|t| + u roundings(n) min(sum|t|, |sum t| + 4 sqrt(sum t^2))
//
// A sample of m terms whose magnitudes add up to M gives sum|t| >= M and sum t^2 >= M^2 / m.

#include "reference/numerics/evaluate.hpp"
#include "reference/numerics/sum.hpp"
#include "reference/ops/family/screens.hpp"

namespace gradgate {

void ScreenedSums::add_product(const Grid& sums, const Matrix<const double>& a,
                               const Matrix<const double>& b) {
  constexpr std::int64_t kFewestSampled = 16;
  constexpr std::int64_t kWidestSpacing = 8;
  const std::int64_t terms = std::ssize(a.columns);
  if (terms == 0) return;
  const Offsets sample =
      sample_of_terms(terms, std::clamp<std::int64_t>(terms / kFewestSampled, 1, kWidestSpacing));
  multiply_add({sums, values.data()}, a, b);
  add_magnitudes({sums, magnitudes_.data()}, a, b, sample);

  const auto count = static_cast<double>(terms);
  sampled_share_ = std::max(sampled_share_, static_cast<double>(sample.size()) / count);
  const Grid walk = sums.rows.size() > 1 && sums.rows[1] == sums.rows[0] + 1 ? sums.transposed() : sums;
  for (const std::int64_t row : walk.rows) {
    for (const std::int64_t column : walk.columns) counts_[row + column] += count;
  }
}

void ScreenedSums::set_totals(Output<Bounded<double>>& output) const {
  double count = 0, roundings = 0, walk_share = 0;  // Neighbours mostly have the same count.
  set_screened(output, values, [&, u = active_model.roundoff](std::int64_t index) {
    if (counts_[index] != count) {
      count = counts_[index];
      roundings = expected_roundings(count);
      walk_share = kWalkDeviations / std::sqrt(std::max(count * sampled_share_, 1.0));
      note_sum(static_cast<std::int64_t>(count));
    }
    const double sampled = magnitudes_[index], total = std::fabs(values[index]);
    const double reach = std::min(std::max(sampled, total), total + walk_share * sampled);
    return u * (3 * sampled + roundings * reach);
  });
}

}  // namespace gradgate
