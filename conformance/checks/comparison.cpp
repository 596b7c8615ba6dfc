#include "conformance/checks/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/lanes.hpp"

namespace gradgate {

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
