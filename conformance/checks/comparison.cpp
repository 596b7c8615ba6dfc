#include "conformance/checks/comparison.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace gradgate {
namespace {

// A spacing is a power of two, so the bin of error / spacing comes from exponents, with no
// division.
class UlpScale {
 public:
  explicit UlpScale(const DTypeFacts& type)
      : least_exponent_(exponent(type.smallest_normal)), digits_(type.digits) {}

  // For an error above 0.
  int bin(double error, double magnitude) const {
    if (!is_bounded(error)) return UlpCounts::kLast;
    const int ceiling =
        static_cast<int>((std::bit_cast<std::uint64_t>(error) - 1) >> kFraction) + 1;
    const int spacing = std::max(exponent(magnitude), least_exponent_) + 1 - digits_;
    return std::clamp(ceiling - spacing - UlpCounts::kLowest, 0, UlpCounts::kLast);
  }

 private:
  static constexpr int kFraction = std::numeric_limits<double>::digits - 1;

  static int exponent(double magnitude) {
    return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> kFraction);
  }

  int least_exponent_;
  int digits_;
};

}  // namespace

Deviation deviation_of(double got, const Estimate& estimate, DType dtype, double stored_spacings) {
  if (!is_bounded(estimate.error)) return {0, kUnbounded};
  if (!std::isfinite(estimate.value)) {
    // Rearranging turns an infinity into NaN and back, but never into the other infinity.
    const bool agrees = !std::isfinite(got) && got != -estimate.value;
    return {agrees ? 0 : kUnbounded, 0};
  }
  const double reach = std::fabs(estimate.value) + estimate.error;
  const double stored = is_real(dtype) ? stored_spacings * spacing_at(dtype, reach) : 0;
  const double bound = estimate.error + stored;
  if (std::isfinite(got)) [[likely]] {
    // Past the type's range only truncation stores a finite number, and then the largest.
    const bool saturates = stored_spacings >= 1 && reach > facts(dtype).largest &&
                           got == std::copysign(facts(dtype).largest, estimate.value);
    return {saturates ? 0 : std::fabs(got - estimate.value - estimate.remainder), bound};
  }
  const double farthest = estimate.value + std::copysign(estimate.error, got);
  return {round_to(dtype, farthest) == got ? 0 : kUnbounded, bound};
}

void Comparison::accept(std::span<const Estimate> estimates) {
  const DType dtype = got_ == nullptr ? DType::f64 : got_->dtype();
  const UlpScale scale(facts(dtype));
  seen_ += std::ssize(estimates);
  for (const Estimate& estimate : estimates) {
    // A residual that is not finite says nothing that the value check has not.
    if (got_ == nullptr && !std::isfinite(estimate.value)) continue;
    const double got = got_ == nullptr ? 0 : got_->get(estimate.index);
    const Deviation deviation = deviation_of(got, estimate, dtype, settings_.stored_spacings);
    if (!is_bounded(deviation.bound)) {
      ++unbounded;
      continue;
    }
    const double magnitude = std::fabs(estimate.value);
    has_non_zero_ |= magnitude != 0;
    rejects_scaling_ |= !((kPowerScale - 1) * magnitude <= deviation.bound);
    if (std::isfinite(magnitude)) {
      squares_ += magnitude * magnitude;
      ++finite_count_;
    }
    if (deviation.error == 0) continue;

    ++erring_.bins[scale.bin(deviation.error, magnitude)];
    largest_error = std::max(largest_error, deviation.error);
    if (deviation.error > worst_share * deviation.bound) {
      worst_share = deviation.error / deviation.bound;
    }
    if (deviation.is_past_bound() && deviation.error >= settings_.smallest_error) {
      note_past_bound({estimate.index, got, estimate.value, deviation.bound},
                      deviation.error / deviation.bound);
    }
    if (settings_.must_be_exact && inexact++ == 0) {
      first_inexact = {estimate.index, got, estimate.value, 0};
    }
  }
}

void Comparison::note_past_bound(const Element& element, double share) {
  if (past_bound++ > 0 && share <= worst_past_share_) return;
  worst_past_share_ = share;
  worst = element;
}

UlpCounts Comparison::ulps() const {
  if (got_ == nullptr || !is_real(got_->dtype())) return {};
  UlpCounts all = erring_;
  all.bins[0] = seen_ - unbounded - std::reduce(all.bins.begin() + 1, all.bins.end());
  return all;
}

double Comparison::size() const {
  return finite_count_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(finite_count_));
}

}  // namespace gradgate
