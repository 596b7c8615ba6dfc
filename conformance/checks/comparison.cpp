#include "conformance/checks/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/numerics/lanes.hpp"

namespace gradgate {
namespace {

// How many of the worst elements get the drifting bound, which costs about 50 ns for each term.
constexpr std::size_t kMostFurthest = 1024;

}  // namespace

void Comparison::Excess::add(const Element& element, double share) {
  if (count++ > 0 && share <= worst_share) return;
  worst_share = share;
  worst = element;
}

void Comparison::Excess::add(const Excess& later) {
  if (!later.worst) return;
  add(*later.worst, later.worst_share);
  count += later.count - 1;
}

std::unique_ptr<EstimateSink> Comparison::fork() const {
  return std::make_unique<Comparison>(got_, settings_);
}

void Comparison::join(const EstimateSink& fork) {
  const auto& later = dynamic_cast<const Comparison&>(fork);
  for (const auto kind : {&Comparison::past_bound, &Comparison::finite_answers,
                          &Comparison::missed_overflows, &Comparison::inexact}) {
    (this->*kind).add(later.*kind);
  }
  worst_share = std::max(worst_share, later.worst_share);
  largest_error = std::max(largest_error, later.largest_error);
  rejects_scaling_ |= later.rejects_scaling_;
  has_non_zero_ |= later.has_non_zero_;
  squares_ += later.squares_;
  finite_count_ += later.finite_count_;
  seen_ += later.seen_;
  unbounded_ += later.unbounded_;
  for (const auto& [exponent, count] : later.loose_bounds_) loose_bounds_[exponent] += count;
  for (const auto& [share, index] : later.furthest_) note_far(share, index);
  erring_ += later.erring_;
}

bool Comparison::needs(std::int64_t index) const {
  return !settings_.needed || std::ranges::binary_search(*settings_.needed, index);
}

void Comparison::accept(std::span<const Estimate> estimates) {
  const DType dtype = got_ == nullptr ? DType::f64 : got_->dtype();
  const Storage storage(dtype, settings_.stored_spacings);
  seen_ += std::ssize(estimates);
  for (Estimate estimate : estimates) {
    // Skip a non-finite residual, since the value check already covers non-finite outputs.
    if (got_ == nullptr && !std::isfinite(estimate.value)) continue;
    if (has_stated_error() && std::isfinite(estimate.value))
      estimate.error +=
          settings_.relative_error * std::fabs(estimate.value) + settings_.absolute_error;
    const double got = got_ == nullptr ? 0 : got_->get(estimate.index);
    const Deviation deviation = storage.deviation(got, estimate);
    if (!is_bounded(deviation.bound)) {
      ++unbounded_;
      continue;
    }
    const double magnitude = std::fabs(estimate.value);
    has_non_zero_ |= magnitude != 0;
    const bool is_loose = (kPowerScale - 1) * magnitude <= deviation.bound;
    rejects_scaling_ |= !is_loose;
    if (is_loose && magnitude != 0) note_loose_bound(deviation.bound);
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
    if (deviation.is_past_bound()) {
      note_past_bound({estimate.index, got, estimate.value, deviation.bound},
                      deviation.error / deviation.bound, storage.overflows(estimate));
    }
    if (settings_.must_be_exact) inexact.add({estimate.index, got, estimate.value, 0}, 0);
  }
}

void Comparison::accept_run(const EstimateRun& estimates) {
  if (!accept_ordinary(estimates)) EstimateSink::accept_run(estimates);
}

// A vectorised `accept` for runs whose elements are all finite and within their bounds. For any
// other run it changes nothing and returns false.
bool Comparison::accept_ordinary(const EstimateRun& estimates) {
  if (got_ == nullptr || !is_working_type(got_->dtype()) || got_->dtype() == DType::f64 ||
      settings_.must_be_exact || has_stated_error()) {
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
    Flags is_unusual{}, rejects_scaling{}, is_loose{};
    for (std::int64_t place = 0; place < count; place += kVectorWidth) {
      const Doubles value = load_doubles(values + place);
      const Doubles magnitude = magnitudes_of(value);
      const Doubles bound = storage.bounds(magnitude, load_doubles(errors + place));
      const Doubles error = magnitudes_of(load_doubles(&got[place]) - value);
      is_unusual |= ~(error <= bound) | (magnitude + bound > largest);
      rejects_scaling |= (kPowerScale - 1) * magnitude > bound;
      is_loose |= ((kPowerScale - 1) * magnitude <= bound) & (magnitude > 0);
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
    for (std::int64_t place = is_any(is_loose) ? 0 : count; place < count; ++place) {
      const double magnitude = std::fabs(values[place]);
      const double bound = storage.bound(magnitude, errors[place]);
      if (magnitude > 0 && (kPowerScale - 1) * magnitude <= bound) note_loose_bound(bound);
    }
    // One histogram for each lane, so that increments of the same bin do not wait for each other.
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

void Comparison::accept_slices(const SliceBounds& bounds) {
  constexpr std::int64_t kFewestElements = 4;
  if (got_->size() < kFewestElements || has_stated_error() || is_small_float(got_->dtype())) return;
  const Slices slices(got_->shape());
  const double* right = bounds.values.data();
  const std::vector<double> got = got_->values();
  const std::vector<double> along =
      slices.sums([&](std::int64_t at) { return (got[at] - right[at]) * right[at]; });
  const std::vector<double> squares =
      slices.sums([&](std::int64_t at) { return right[at] * right[at]; });
  // Storing may move every element one way, as it does equal ones.
  const double stored = 2 * settings_.stored_spacings * unit_roundoff(got_->dtype());
  const double least = facts(got_->dtype()).smallest_normal;
  double worst = 1;
  for (std::int64_t slice = 0; slice < slices.count() && !(bias && bias->slice == 0); ++slice) {
    const Run run = slices.elements(slice);
    const double norm = std::sqrt(squares[slice]);
    const double allowed = std::hypot(bounds.errors[slice], bounds.floor * norm) +
                           (bounds.shared_error + stored) * squares[slice] +
                           stored * least * norm * std::sqrt(static_cast<double>(run.count));
    const bool is_in_range = std::isnormal(allowed) && std::isfinite(along[slice]);
    if (run.count < kFewestElements || !is_in_range || std::fabs(along[slice]) <= worst * allowed)
      continue;
    worst = std::fabs(along[slice]) / allowed;
    std::int64_t at = run.first;
    for (std::int64_t place = 0; place < run.count; ++place) {
      if (std::fabs(right[run.index(place)]) > std::fabs(right[at])) at = run.index(place);
    }
    const double share = allowed / squares[slice];
    bias = {slice,
            along[slice] / squares[slice],
            share,
            {at, got[at], right[at], share * std::fabs(right[at])}};
  }
  if (bias || !is_bounded(bounds.norm)) return;
  double errors = 0;
  std::int64_t at = 0;
  for (std::int64_t index = 0; index < got_->size(); ++index) {
    errors += (got[index] - right[index]) * (got[index] - right[index]);
    if (std::fabs(got[index] - right[index]) > std::fabs(got[at] - right[at])) at = index;
  }
  const double norm = std::sqrt(squares[0]),
               root_of_size = std::sqrt(static_cast<double>(got_->size()));
  const double allowed = bounds.norm + stored * (norm + least * root_of_size);
  if (!std::isfinite(errors) || !std::isnormal(norm) || std::sqrt(errors) <= allowed) return;
  bias = {Bias::kNorm,
          std::sqrt(errors) / norm,
          allowed / norm,
          {at, got[at], right[at], allowed / root_of_size}};
}

void Comparison::note_loose_bound(double bound) { ++loose_bounds_[std::ilogb(bound)]; }

void Comparison::note_past_bound(const Element& element, double share, bool overflows) {
  past_bound.add(element, share);
  if (!overflows) finite_answers.add(element, share);
  if (overflows && std::isfinite(element.got)) missed_overflows.add(element, share);
  note_far(share, element.index);
}

void Comparison::note_far(double share, std::int64_t index) {
  furthest_.emplace_back(share, index);
  if (furthest_.size() < 2 * kMostFurthest) return;
  std::ranges::nth_element(furthest_, furthest_.begin() + kMostFurthest, std::greater());
  furthest_.resize(kMostFurthest);
}

std::vector<std::int64_t> Comparison::furthest() const {
  std::vector<std::int64_t> indices;
  indices.reserve(furthest_.size());
  for (const auto& [share, index] : furthest_) indices.push_back(index);
  std::ranges::sort(indices);
  return indices;
}

std::int64_t Comparison::unjudged() const {
  std::int64_t count = unbounded_;
  for (const auto& [exponent, elements] : loose_bounds_) {
    if (std::ldexp(1.0, exponent) >= (kPowerScale - 1) * size()) count += elements;
  }
  return count;
}

bool Comparison::has_power() const {
  return (rejects_scaling_ || !has_non_zero_) && 2 * unjudged() <= seen_;
}

UlpCounts Comparison::ulps() const {
  if (got_ == nullptr || !is_real(got_->dtype())) return {};
  UlpCounts all = erring_;
  all.bins[0] = seen_ - unbounded_ - std::reduce(all.bins.begin() + 1, all.bins.end());
  return all;
}

double Comparison::size() const {
  return finite_count_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(finite_count_));
}

}  // namespace gradgate
