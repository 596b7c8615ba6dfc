#include "conformance/checks/comparison.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "reference/lanes.hpp"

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

  // For finite numbers within the type's range, four at a time.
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

  static int exponent(std::uint64_t bits) { return static_cast<int>(bits >> kFraction); }

  // The power of two at which the type's spacing last changed.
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

void Comparison::accept_run(const EstimateRun& estimates) {
  if (!accept_ordinary(estimates)) EstimateSink::accept_run(estimates);
}

// What accept does, for a run in which every element is finite and within its bound. For any other
// it changes nothing and is false.
bool Comparison::accept_ordinary(const EstimateRun& estimates) {
  if (got_ == nullptr || !is_real(got_->dtype()) || got_->dtype() == DType::f64 ||
      settings_.must_be_exact) {
    return false;
  }
  const std::int64_t count = estimates.run.count;
  std::array<double, Block::kCapacity> got;
  got_->get(estimates.run, got.data());
  for (std::int64_t place = count; place % kVectorWidth != 0; ++place) got[place] = got[count - 1];
  const Storage storage(got_->dtype(), settings_.stored_spacings);
  const double largest = facts(got_->dtype()).largest;
  return vectorised([&, storage, count, values = estimates.values, errors = estimates.errors] {
    std::array<std::int64_t, Block::kCapacity> bins;
    Doubles squares{}, worst_errors{}, shares{}, magnitudes{};
    Flags is_unusual{}, rejects_scaling{};
    for (std::int64_t place = 0; place < count; place += kVectorWidth) {
      const Doubles value = load_doubles(values + place);
      const Doubles magnitude = magnitudes_of(value);
      const Doubles bound = storage.bounds(magnitude, load_doubles(errors + place));
      const Doubles error = magnitudes_of(load_doubles(&got[place]) - value);
      is_unusual |= ~(error <= bound) | (magnitude + bound > largest);
      rejects_scaling |= (kPowerScale - 1) * magnitude > bound;
      magnitudes += magnitude;
      squares += count - place < kVectorWidth
                     ? kept_where(lanes_below(count - place), value * value)
                     : value * value;
      worst_errors = larger_of(error, worst_errors);
      shares = larger_of(error / bound, shares);
      const Flags places = storage.ulp_bins(error, magnitude);
      std::memcpy(&bins[place], &places, sizeof places);
    }
    if (is_any(is_unusual)) return false;
    // Apart for each lane, since an increment must wait for the last one of its bin.
    std::array<std::array<std::uint32_t, UlpCounts::kLast + 1>, kVectorWidth> counts{};
    for (std::int64_t place = count; place % kVectorWidth != 0; ++place) bins[place] = 0;
    for (std::int64_t place = 0; place < count; place += kVectorWidth) {
#pragma GCC unroll 4
      for (std::int64_t lane = 0; lane < kVectorWidth; ++lane) ++counts[lane][bins[place + lane]];
    }
    for (int bin = 0; bin <= UlpCounts::kLast; ++bin) {
      erring_.bins[bin] += counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
    }
    for (std::int64_t lane = 0; lane < kVectorWidth; ++lane) {
      largest_error = std::max(largest_error, worst_errors[lane]);
      worst_share = std::max(worst_share, shares[lane]);
    }
    has_non_zero_ |= sum_of_lanes(magnitudes) != 0;
    rejects_scaling_ |= is_any(rejects_scaling);
    squares_ += sum_of_lanes(squares);
    finite_count_ += count;
    seen_ += count;
    return true;
  });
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
