// Helpers with which a formula states the freedom that a kernel has. They widen the error bound,
// and are plain mathematics for a scalar that has none.
#pragma once

#include <cmath>
#include <set>
#include <vector>

#include "reference/numerics/call.hpp"
#include "reference/numerics/elementary.hpp"
#include "reference/numerics/ranges.hpp"
#include "reference/numerics/sum.hpp"

namespace gradgate {

template <class Scalar>
bool is_finite(const Scalar& a) {
  return std::isfinite(value_of(a));
}

template <class Scalar>
bool is_nan(const Scalar& a) {
  return std::isnan(value_of(a));
}

template <class Scalar>
Scalar absolute(const Scalar& a) {
  return value_of(a) < 0 ? -a : a;
}

template <class Scalar>
Scalar minimum(const Scalar& a, const Scalar& b) {
  return -maximum(-a, -b);
}

// The constant high + low, with one rounding. The first argument only gives the scalar's type.
template <class Scalar>
Scalar constant_like(const Scalar& /*example*/, double high, double low = 0) {
  return rounded(without_error(Scalar(high) + Scalar(low)));
}

// Removes the bound, for a result on which correct kernels can differ arbitrarily.
template <class Scalar>
Scalar unjudged(Scalar a) {
  if constexpr (kCarriesBound<Scalar>) a.error = kUnbounded;
  return a;
}

// A weight of 1 if is_taken, else 0. If is_in_doubt, as at a tie, anything from 0 to 1 is accepted.
template <class Scalar>
Scalar share(bool is_taken, bool is_in_doubt) {
  if constexpr (kCarriesBound<Scalar>) {
    if (is_in_doubt) return {0.5, 0.5};
  }
  return Scalar(is_taken ? 1.0 : 0.0);
}

// The narrowest interval around `first` that also holds `second`.
template <class Scalar>
Scalar covering(const Scalar& first, const Scalar& second) {
  if constexpr (kCarriesBound<Scalar>) {
    const double gap = std::fabs(static_cast<double>(first.value - second.value));
    if (!is_bounded(gap + first.error + second.error)) return unjudged(first);
    return {first.value, std::max(first.error, gap + second.error)};
  }
  return first;
}

// dy * slope. Where the slope may be 0 and dy is not finite, kernels either select 0 or multiply
// and propagate it. This returns 0 there, and the caller must also call allow_nan.
template <class Scalar>
Scalar selected(const Scalar& dy, const Scalar& slope) {
  const bool may_be_dropped = !is_finite(dy) && std::fabs(value_of(slope)) <= error_of(slope);
  return may_be_dropped ? Scalar(0.0) : dy * slope;
}

// a > b ? then : otherwise. If a and b are within error, any value between the two is accepted.
template <class Scalar>
Scalar if_greater(const Scalar& a, const Scalar& b, const Scalar& then, const Scalar& otherwise) {
  if (is_nan(a) || is_nan(b)) return Scalar(std::nan(""));
  if constexpr (kCarriesBound<Scalar>) {
    if (a.value == b.value || Scalar::wide_magnitude(a.value - b.value) <= a.error + b.error) {
      if (then.value == otherwise.value) return {then.value, then.error + otherwise.error};
      const double gap = std::fabs(static_cast<double>(then.value - otherwise.value));
      return {(then.value + otherwise.value) / 2.0, gap / 2 + then.error + otherwise.error};
    }
  }
  return a.value > b.value ? then : otherwise;
}

// Adds the rounding error of storing an intermediate in the type of `stored`.
template <class Scalar>
Scalar kept(const Scalar& a, const Input<Scalar>& stored) {
  if constexpr (kCarriesBound<Scalar>) {
    const double reach = a.magnitude() + a.error;
    if (!is_bounded(a.magnitude())) return a;
    if (reach > facts(stored.dtype()).largest && !active_model.has_unlimited_range) {
      return unjudged(a);
    }
    return widened(a, unit_roundoff(stored.dtype()) * reach + spacing_at(stored.dtype(), 0) / 2);
  }
  return a;
}

// For inputs that are read many times.
template <class Scalar>
std::vector<Scalar> values_of(const Input<Scalar>& input) {
  std::vector<Scalar> values;
  values.reserve(input.size());
  for (std::int64_t index = 0; index < input.size(); ++index) values.push_back(input[index]);
  return values;
}

// A sum for each element of an output. Profiling long sums is slow, so under the drifting bound the
// sums that the output does not need start unbounded and are skipped.
template <class Scalar>
std::vector<Sum<Scalar>> sums_for(const Output<Scalar>& output, std::int64_t size) {
  std::vector<Sum<Scalar>> sums(size);
  for (std::int64_t index = 0; needs_partial_sums() && index < size; ++index) {
    if (!output.needs(index)) sums[index].add(unjudged(Scalar(0.0)));
  }
  return sums;
}

template <class Scalar>
void set_totals(Output<Scalar>& whole, const std::vector<Sum<Scalar>>& sums) {
  set_in_ranges(whole, std::ssize(sums), 30, [&](Output<Scalar>& output, auto first, auto end) {
    for (auto index = first; index < end; ++index) output.set(index, sums[index].total());
  });
}

// Of the input's consecutive runs of this length, those that hold a NaN or an infinity.
template <class Scalar>
std::set<std::int64_t> runs_not_finite(const Input<Scalar>& input, std::int64_t length) {
  std::set<std::int64_t> runs;
  for (std::int64_t index = 0; index < input.size(); ++index) {
    if (!is_finite(input[index])) runs.insert(index / length);
  }
  return runs;
}

template <class Scalar>
void allow_nan_in_runs(Output<Scalar>& output, const std::set<std::int64_t>& runs,
                       std::int64_t length) {
  for (const std::int64_t run : runs) {
    for (std::int64_t step = 0; step < length; ++step) output.allow_nan(run * length + step);
  }
}

template <class Scalar>
Scalar element_or(const Input<Scalar>& optional, std::int64_t index, double usual) {
  return optional.size() == 0 ? Scalar(usual) : optional[index];
}

}  // namespace gradgate
