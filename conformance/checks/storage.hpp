// The error of a stored value against the reference, and the bound on that error.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "conformance/results/accuracy.hpp"
#include "reference/core/vectors.hpp"
#include "reference/numerics/call.hpp"

namespace gradgate {

struct Deviation {
  double error;  // Infinite where a NaN or an infinity is missing or should not be there.
  double bound;  // The estimate's error plus the rounding to storage; infinite if unbounded.

  bool is_past_bound() const { return error > bound; }
};

// An output's type, with the constants that each comparison needs cached.
class Storage {
 public:
  // stored_spacings is how far storing may move a result: half a spacing, or one if it truncates.
  Storage(DType dtype, double stored_spacings)
      : dtype_(dtype),
        type_(facts(dtype)),
        stored_spacings_(stored_spacings),
        spacing_at_one_(is_real(dtype) ? spacing_at(dtype, 1) : 0) {}

  // The estimate must be finite.
  double bound(double magnitude, double error) const {
    if (spacing_at_one_ == 0) return error;
    return error + stored_spacings_ * (binade(magnitude + error) * spacing_at_one_);
  }

  // Inlined, since the call would cost more than the work for each element.
  [[gnu::always_inline]] Deviation deviation(double got, const Estimate& estimate) const {
    if (!is_bounded(estimate.error)) return {0, kUnbounded};
    if (is_small_float(dtype_)) [[unlikely]] {
      return deviation_of_code(got, estimate);
    }
    if (!std::isfinite(estimate.value)) {
      // Reordering can turn an infinity into NaN and back, but cannot flip an infinity's sign.
      const bool agrees = !std::isfinite(got) && (got != -estimate.value || estimate.may_be_nan);
      return {agrees ? 0 : kUnbounded, 0};
    }
    const double reach = std::fabs(estimate.value) + estimate.error;
    const double allowed = bound(std::fabs(estimate.value), estimate.error);
    if (std::isfinite(got)) [[likely]] {
      // On overflow a truncating store gives the largest finite number, not infinity.
      const bool saturates = stored_spacings_ >= 1 && reach > type_.largest &&
                             got == std::copysign(type_.largest, estimate.value);
      return {saturates ? 0 : std::fabs(got - estimate.value - estimate.remainder), allowed};
    }
    if (estimate.may_be_nan) return {0, kUnbounded};
    const double farthest = estimate.value + std::copysign(estimate.error, got);
    return {round_to(dtype_, farthest) == got ? 0 : kUnbounded, allowed};
  }

  // Whether no finite number of the type is near the right value, however a kernel rounds.
  bool overflows(const Estimate& estimate) const {
    return !(std::fabs(estimate.value) - 2 * kLimitSafetyFactor * estimate.error <= type_.largest);
  }

  // For an error above 0. A spacing is a power of two, so exponents give the bin with no division.
  int ulp_bin(double error, double magnitude) const {
    if (!is_bounded(error)) return UlpCounts::kLast;
    const int ceiling = exponent(std::bit_cast<std::uint64_t>(error) - 1) + 1;
    const int spacing =
        exponent(std::bit_cast<std::uint64_t>(binade(magnitude))) + 1 - type_.digits;
    return std::min(std::max(ceiling - spacing - UlpCounts::kLowest, 0), UlpCounts::kLast);
  }

  // Vector forms of bound and ulp_bin, for finite numbers within the type's range.
  [[gnu::always_inline]] Doubles bounds(Doubles magnitudes, Doubles errors) const {
    return errors + stored_spacings_ * (binades(magnitudes + errors) * spacing_at_one_);
  }

  [[gnu::always_inline]] Flags ulp_bins(Doubles errors, Doubles magnitudes) const {
    const Doubles first_edge = binades(magnitudes) * (spacing_at_one_ / 2);
    const Flags bins = Flags(((Words(larger_of(errors, first_edge)) - 1) >> kFraction) + 1 -
                             (Words(first_edge) >> kFraction));
    return bins > UlpCounts::kLast ? Flags{} + UlpCounts::kLast : bins;
  }

 private:
  static constexpr int kFraction = std::numeric_limits<double>::digits - 1;

  // A code is right if some value within the estimate's error rounds to it. So a tie that no error
  // can move must go to even.
  [[gnu::noinline]] Deviation deviation_of_code(double got, const Estimate& estimate) const {
    const double low = round_to(dtype_, estimate.value - estimate.error),
                 high = round_to(dtype_, estimate.value + estimate.error);
    if (!std::isfinite(got)) {
      const bool is_right =
          std::isnan(got) ? std::isnan(low) || std::isnan(high) : got == low || got == high;
      return {is_right ? 0 : kUnbounded, 0};
    }
    // One end may overflow to NaN.
    if ((!std::isfinite(low) && !std::isfinite(high) && !(low < high) &&
         std::fabs(estimate.value) > estimate.error))
      return {kUnbounded, 0};
    const double error = std::fabs(got - estimate.value);
    if (!(got < low) && !(got > high)) return {error, std::max(error, estimate.error)};
    const double end = got < low ? estimate.value - low : high - estimate.value;
    return {error, std::clamp(end, 0.0, error / 2)};
  }

  static int exponent(std::uint64_t bits) { return static_cast<int>(bits >> kFraction); }

  // The largest power of two not above the magnitude, and at least the smallest normal number.
  double binade(double magnitude) const {
    const auto bits = std::bit_cast<std::uint64_t>(std::max(magnitude, type_.smallest_normal));
    return std::bit_cast<double>(bits >> kFraction << kFraction);
  }

  [[gnu::always_inline]] Doubles binades(Doubles magnitudes) const {
    return Doubles(Words(larger_of(magnitudes, all_lanes(type_.smallest_normal))) &
                   Words(all_lanes(kUnbounded)));
  }

  DType dtype_;
  DTypeFacts type_;
  double stored_spacings_;
  double spacing_at_one_;  // 0 for a type that does not round.
};

}  // namespace gradgate
