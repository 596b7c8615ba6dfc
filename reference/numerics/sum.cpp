#include "reference/numerics/sum.hpp"

#include <utility>

#include "reference/numerics/evaluate.hpp"

namespace gradgate {
namespace {

thread_local constinit std::int64_t longest_sum = 0;

}  // namespace

std::int64_t take_longest_sum() { return std::exchange(longest_sum, 0); }

void note_sum(std::int64_t terms) { longest_sum = std::max(longest_sum, terms); }

double summation_error(const TermStatistics& terms, double total_magnitude,
                       const SumProfile* profile) {
  note_sum(terms.count);
  const ErrorModel& model = active_model;
  if (!model.has_unlimited_range && !(terms.magnitudes <= model.sum_largest)) return kUnbounded;
  if (terms.count < 2) return 0;

  auto roundings = static_cast<double>(terms.count - 1);
  if (model.bound == Bound::expected) {
    const auto count = static_cast<double>(terms.count);
    roundings = std::min(roundings, 2 * std::sqrt(count) + model.truncation_of_each_term * count);
  }
  // If the magnitudes overflow a double, use the errors: each is at least one rounding of its term.
  if (!is_bounded(terms.magnitudes)) return roundings * terms.errors;

  // `walk` bounds every partial sum of independent terms, in any order. Ignore squares that
  // underflowed, since they would make it too small.
  double walk = terms.magnitudes;
  if (std::isnormal(terms.squares)) {
    walk = std::min(walk, total_magnitude + kWalkDeviations * std::sqrt(terms.squares));
  }
  const double error =
      model.sum_roundoff * roundings * (model.independent_terms ? walk : terms.magnitudes);
  if (profile == nullptr) return error;
  return std::fmin(
      error, profile->error(total_magnitude, terms.magnitudes, walk, model.has_truncating_sums));
}

}  // namespace gradgate
