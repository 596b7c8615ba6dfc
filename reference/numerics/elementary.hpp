// Elementary functions in every scalar. Call them unqualified, from inside namespace gradgate.
#pragma once

#include <algorithm>
#include <cmath>

#include "reference/numerics/bounded.hpp"
#include "reference/numerics/precise.hpp"

namespace gradgate {

using std::cos, std::erf, std::exp, std::expm1, std::log, std::log1p, std::sin, std::sqrt,
    std::tanh;

// A library function's result, where the error of its argument can move it by up to `carried`.
template <class Value>
Bounded<Value> function_result(const Bounded<Value>& argument, const Value& value, double carried) {
  // A finite argument with an infinite result has overflowed the reference's own type.
  if (std::isfinite(argument.magnitude()) && std::isinf(Bounded<Value>::wide_magnitude(value))) {
    const bool is_certain = argument.error < argument.magnitude() / 2;
    return {value, active_model.has_unlimited_range && is_certain ? 0 : kUnbounded};
  }
  return Bounded<Value>::result(value, carried, argument.error, active_model.function_roundoff);
}

// What a fast exponential, sine or cosine loses in scaling its argument, over its slope.
template <class Value>
double error_of_fast_argument(const Bounded<Value>& a) {
  return active_model.fast_absolute_error == 0 || !is_bounded(a.magnitude())
             ? 0
             : active_model.fast_absolute_error / 4 * a.magnitude();
}

// The magnitude of the point in a's interval that is nearest to zero.
template <class Value>
double least_magnitude(const Bounded<Value>& a) {
  return std::max(a.magnitude() - a.error, 0.0);
}

// How far the error of its argument can move an exponential.
template <class Value>
double exponential_error(const Bounded<Value>& a, const Value& result) {
  if (a.error == 0) return 0;
  const double plain = exp(value_of(a) + a.error) * -expm1(-a.error);
  if (is_bounded(plain)) return plain;
  return static_cast<double>(Bounded<Value>::wide_magnitude(result) * expm1(a.error));
}

template <class Value>
Bounded<Value> exp(const Bounded<Value>& a) {
  const Value power = exp(a.value);
  return function_result(a, power,
                         exponential_error({a.value, a.error + error_of_fast_argument(a)}, power));
}

template <class Value>
Bounded<Value> expm1(const Bounded<Value>& a) {
  const Value power = expm1(a.value);
  return function_result(a, power,
                         exponential_error({a.value, a.error + error_of_fast_argument(a)}, power) +
                             active_model.fast_absolute_error);
}

// log, log1p and sqrt are steepest at the low end of the interval. If that reaches the edge of the
// domain, a correct kernel may give NaN.
template <class Value>
Bounded<Value> log(const Bounded<Value>& a) {
  if (a.is_exactly_zero()) return -HUGE_VAL;
  if (a.magnitude() <= a.error || !is_bounded(a.error)) return {log(a.value), kUnbounded};
  return function_result<Value>(a, log(a.value),
                                active_model.fast_absolute_error - log1p(-a.error / a.magnitude()));
}

template <class Value>
Bounded<Value> log1p(const Bounded<Value>& a) {
  const double distance = std::fabs(static_cast<double>(a.value + Value(1.0)));
  if (!(distance > a.error)) return {log1p(a.value), kUnbounded};
  return function_result<Value>(a, log1p(a.value),
                                active_model.fast_absolute_error - log1p(-a.error / distance));
}

template <class Value>
Bounded<Value> sqrt(const Bounded<Value>& a) {
  if (a.is_exactly_zero()) return a;
  if (a.magnitude() < a.error || !is_bounded(a.error)) return {sqrt(a.value), kUnbounded};
  const double roots = sqrt(a.magnitude()) + sqrt(least_magnitude(a));
  return function_result<Value>(a, sqrt(a.value), a.error == 0 ? 0 : a.error / roots);
}

// tanh and erf are steepest at the point of the interval nearest to zero.
template <class Value>
Bounded<Value> tanh(const Bounded<Value>& a) {
  const double secant = 1 / std::cosh(least_magnitude(a));
  const Value value = tanh(a.value);
  const double fast = active_model.fast_absolute_error +
                      active_model.fast_tanh_error * std::fabs(static_cast<double>(value));
  return function_result<Value>(a, value, secant * secant * a.error + fast);
}

template <class Value>
Bounded<Value> erf(const Bounded<Value>& a) {
  const double nearest = least_magnitude(a);
  return function_result<Value>(a, erf(a.value), M_2_SQRTPI * exp(-nearest * nearest) * a.error);
}

// The derivatives of sin and cos change by at most a.error over the interval.
template <class Value>
Bounded<Value> sin(const Bounded<Value>& a) {
  const double slope = std::min(std::fabs(static_cast<double>(cos(a.value))) + a.error, 1.0);
  return function_result<Value>(
      a, sin(a.value),
      slope * a.error + error_of_fast_argument(a) + active_model.fast_absolute_error);
}

template <class Value>
Bounded<Value> cos(const Bounded<Value>& a) {
  const double slope = std::min(std::fabs(static_cast<double>(sin(a.value))) + a.error, 1.0);
  return function_result<Value>(
      a, cos(a.value),
      slope * a.error + error_of_fast_argument(a) + active_model.fast_absolute_error);
}

// The larger of two numbers, or NaN if either is. Choosing does not round.
template <PlainScalar Scalar>
Scalar maximum(const Scalar& a, const Scalar& b) {
  return a >= b || std::isnan(value_of(a)) ? a : b;
}

template <class Value>
Bounded<Value> maximum(const Bounded<Value>& a, const Bounded<Value>& b) {
  const Value value = maximum(a.value, b.value);
  if (!is_bounded(a.error + b.error)) return {value, kUnbounded};
  const bool is_first = a.value >= b.value;
  const double lead = std::fabs(static_cast<double>(a.value - b.value));
  // The smaller operand contributes only the part of its error that exceeds the gap.
  return {value, std::max(is_first ? a.error : b.error, (is_first ? b.error : a.error) - lead)};
}

// The derivative of maximum(a, b) in a. A tie shares equally.
template <PlainScalar Scalar>
Scalar share_of_maximum(const Scalar& a, const Scalar& b) {
  return Scalar(a > b ? 1.0 : a == b ? 0.5 : 0.0);
}

// If the operands are within their errors of each other, any share from 0 to 1 is correct.
template <class Value>
Bounded<Value> share_of_maximum(const Bounded<Value>& a, const Bounded<Value>& b) {
  const double lead = std::fabs(static_cast<double>(a.value - b.value));
  if (lead > a.error + b.error) return {share_of_maximum(a.value, b.value), 0};
  return {Value(0.5), 0.5};
}

// 2 / sqrt(pi), the slope of erf at 0, as a sum of doubles that is good to 49 digits.
template <class Scalar>
Scalar two_over_root_pi() {
  return rounded(without_error(Scalar(0x1.20dd750429b6dp+0) + Scalar(0x1.1ae3a914fed80p-56) +
                               Scalar(-0x1.3cbbebf65f145p-111)));
}

}  // namespace gradgate
