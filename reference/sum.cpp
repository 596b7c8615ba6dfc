#include "reference/sum.hpp"

#include <utility>

#include "reference/sum_length.hpp"

namespace gradgate {
namespace {

// A random walk strays this many standard deviations from its course with probability 2 e^-32.
constexpr double kWalkDeviations = 4;

thread_local constinit std::int64_t longest_sum = 0;

}  // namespace

std::int64_t take_longest_sum() { return std::exchange(longest_sum, 0); }

void note_sum(std::int64_t terms) { longest_sum = std::max(longest_sum, terms); }

double summation_error(const TermStatistics& terms, double total_magnitude) {
  note_sum(terms.count);
  const ErrorModel& model = active_model;
  if (!(terms.magnitudes <= model.sum_largest)) return kUnbounded;
  if (terms.count < 2) return 0;

  // No partial sum, in any order, is larger than this.
  double reach = terms.magnitudes;
  // Squares that underflowed would make the walk look shorter than it is.
  if (model.independent_terms && std::isnormal(terms.squares)) {
    reach = std::min(reach, total_magnitude + kWalkDeviations * std::sqrt(terms.squares));
  }

  const auto additions = static_cast<double>(terms.count - 1);
  const double worst = additions * reach;
  const double expected = 2 * std::sqrt(static_cast<double>(terms.count)) * reach;
  switch (model.bound) {
    case Bound::expected:
      return model.sum_roundoff * std::min(worst, expected);
    case Bound::drifting:
      return model.sum_roundoff * std::min(worst, expected + additions * terms.largest_partial_sum);
    case Bound::limit:
      break;
  }
  return model.sum_roundoff * worst;
}

}  // namespace gradgate
