#include "conformance/checks/comparison.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace gradgate {
namespace {

// An output's type, with what every element needs of it looked up once.
class Storage {
 public:
  Storage(DType dtype, double stored_spacings)
      : dtype_(dtype),
        type_(facts(dtype)),
        stored_spacings_(stored_spacings),
        spacing_at_one_(is_real(dtype) ? spacing_at(dtype, 1) : 0) {}

  // A call for each element would cost more than counting its ULPs does.
  [[gnu::always_inline]] Deviation deviation(double got, const Estimate& estimate) const {
    if (!is_bounded(estimate.error)) return {0, kUnbounded};
    if (!std::isfinite(estimate.value)) {
      // Rearranging turns an infinity into NaN and back, but never into the other infinity.
      const bool agrees = !std::isfinite(got) && got != -estimate.value;
      return {agrees ? 0 : kUnbounded, 0};
    }
    const double reach = std::fabs(estimate.value) + estimate.error;
    const double stored =
        spacing_at_one_ == 0 ? 0 : stored_spacings_ * (binade(reach) * spacing_at_one_);
    const double bound = estimate.error + stored;
    if (std::isfinite(got)) [[likely]] {
      // Past the type's range only truncation stores a finite number, and then the largest.
      const bool saturates = stored_spacings_ >= 1 && reach > type_.largest &&
                             got == std::copysign(type_.largest, estimate.value);
      return {saturates ? 0 : std::fabs(got - estimate.value - estimate.remainder), bound};
    }
    const double farthest = estimate.value + std::copysign(estimate.error, got);
    return {round_to(dtype_, farthest) == got ? 0 : kUnbounded, bound};
  }

  // For an error above 0. A spacing is a power of two, so exponents give the bin with no division.
  int ulp_bin(double error, double magnitude) const {
    if (!is_bounded(error)) return UlpCounts::kLast;
    const int ceiling = exponent(std::bit_cast<std::uint64_t>(error) - 1) + 1;
    const int spacing =
        exponent(std::bit_cast<std::uint64_t>(binade(magnitude))) + 1 - type_.digits;
    return std::min(std::max(ceiling - spacing - UlpCounts::kLowest, 0), UlpCounts::kLast);
  }

 private:
  static constexpr int kFraction = std::numeric_limits<double>::digits - 1;

  static int exponent(std::uint64_t bits) { return static_cast<int>(bits >> kFraction); }

  // The power of two at which the type's spacing last changed.
  double binade(double magnitude) const {
    const auto bits = std::bit_cast<std::uint64_t>(std::max(magnitude, type_.smallest_normal));
    return std::bit_cast<double>(bits >> kFraction << kFraction);
  }

  DType dtype_;
  DTypeFacts type_;
  double stored_spacings_;
  double spacing_at_one_;  // 0 for a type that does not round.
};

}  // namespace

Deviation deviation_of(double got, const Estimate& estimate, DType dtype, double stored_spacings) {
  return Storage(dtype, stored_spacings).deviation(got, estimate);
}

void Comparison::accept(std::span<const Estimate> estimates) {
  const DType dtype = got_ == nullptr ? DType::f64 : got_->dtype();
  const Storage storage(dtype, settings_.stored_spacings);
  seen_ += std::ssize(estimates);
  for (const Estimate& estimate : estimates) {
    // A residual that is not finite says nothing that the value check has not.
    if (got_ == nullptr && !std::isfinite(estimate.value)) continue;
    const double got = got_ == nullptr ? 0 : got_->get(estimate.index);
    const Deviation deviation = storage.deviation(got, estimate);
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

    ++erring_.bins[storage.ulp_bin(deviation.error, magnitude)];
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
