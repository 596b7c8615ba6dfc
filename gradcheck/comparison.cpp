#include "gradcheck/comparison.hpp"

#include <algorithm>

namespace gradgate::differences {
namespace {

// Sums in long double, whose range holds the square of any double.
class ErrorSum {
 public:
  void add(double error) {
    sum_ += error;
    squares_ += static_cast<long double>(error) * error;
  }

  double bound(double deviations) const {
    return static_cast<double>(std::min(sum_, deviations * std::sqrt(squares_)));
  }

 private:
  long double sum_ = 0;
  long double squares_ = 0;
};

}  // namespace

Comparison compare(const Probe& probe, const Direction& direction, const std::vector<Slope>& slopes,
                   double deviations, std::span<const std::int64_t> outputs) {
  long double measured = 0;
  ErrorSum moved;
  ErrorSum still;
  bool has_moved = false;
  for (std::size_t place = 0; place < (outputs.empty() ? slopes.size() : outputs.size()); ++place) {
    const std::size_t output = outputs.empty() ? place : outputs[place];
    const double weight = probe.upstream[output];
    if (weight == 0) continue;
    const Slope& slope = slopes[output];
    const double error = std::fabs(weight) * slope.error;
    if (slope.has_moved) {
      measured += weight * slope.value;
      moved.add(error);
      has_moved = true;
    } else {
      still.add(error);
    }
  }

  const Claim& claim = probe.claims[direction.input];
  long double claimed = 0;
  ErrorSum rounding;
  for (const auto& [element, length] : direction.components) {
    claimed += claim.gradient[element] * length;
    rounding.add(claim.rounding(element) * std::fabs(length));
  }

  const double forward = moved.bound(deviations) + still.bound(deviations);
  const double backward = rounding.bound(deviations);
  return {.claimed = static_cast<double>(claimed),
          .measured = static_cast<double>(measured),
          .uncertainty = forward + backward,
          .sharp_uncertainty = (has_moved ? moved.bound(deviations) : forward) + backward,
          .forward_uncertainty = forward};
}

}  // namespace gradgate::differences
