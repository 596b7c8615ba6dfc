// The scalar of the reference: a value, and a bound on the error that a correct kernel can make in
// computing it, by running error analysis under the thread's ErrorModel (docs/error-analysis.md).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "reference/numerics/rounding.hpp"

namespace gradgate {

// An error with no bound: any result is accepted. A NaN error means the same.
inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

template <class Real>
bool is_bounded(Real error) {
  return error < kUnbounded;
}

// Value must be so much wider than the kernel's type that its own roundings are negligible.
// A NaN or infinite value with an error of 0 is one that the kernel must produce too.
template <class Value>
struct Bounded {
  // Has the range for the square of any number of the kernel's type.
  using Wide = std::conditional_t<std::is_same_v<Value, double>, double, long double>;

  Value value{};
  double error = 0;

  Bounded() = default;
  Bounded(double constant) : value(constant) {}  // Exact, and so implicit.
  Bounded(const Value& exact_value, double bound) : value(exact_value), error(bound) {}

  double magnitude() const { return std::fabs(static_cast<double>(value)); }
  bool is_exactly_zero() const { return error == 0 && value == Value(0.0); }

  // Slower than magnitude(), but correct beyond a double's range.
  static Wide wide_magnitude(const Value& value) { return std::fabs(static_cast<Wide>(value)); }

  // The result of an operation that rounds, where `carried` is the error propagated from its
  // operands. `operand_errors`, the sum of their errors, is only tested for being bounded.
  static Bounded result(const Value& value, double carried, double operand_errors,
                        double roundoff = active_model.roundoff) {
    const double size = std::fabs(static_cast<double>(value));
    if (size + carried <= active_model.largest) [[likely]] {
      return {value, error_after_rounding(size, carried, roundoff)};
    }
    return out_of_range(value, carried, operand_errors, roundoff);
  }

  // A finite value here overflows the kernel's type, so the kernel's result is unconstrained.
  [[gnu::noinline]] static Bounded out_of_range(const Value& value, double carried,
                                                double operand_errors, double roundoff) {
    if (is_nan_value(value)) return {value, is_bounded(operand_errors) ? 0 : kUnbounded};
    const Wide reach = wide_magnitude(value) + carried;
    if (active_model.has_unlimited_range && is_bounded(reach)) {
      return {value, carried + static_cast<double>(roundoff * reach)};
    }
    const bool is_finite = value * Value(0.0) == Value(0.0);  // Even past a double's range.
    return {value, is_finite || !is_bounded(operand_errors) ? kUnbounded : 0};
  }

  friend Bounded operator-(const Bounded& a) { return {-a.value, a.error}; }

  friend Bounded operator+(const Bounded& a, const Bounded& b) {
    return result(a.value + b.value, a.error + b.error, a.error + b.error);
  }

  friend Bounded operator-(const Bounded& a, const Bounded& b) {
    return result(a.value - b.value, a.error + b.error, a.error + b.error);
  }

  friend Bounded operator*(const Bounded& a, const Bounded& b) {
    const double carried = carried_by_product(a.magnitude(), a.error, b.magnitude(), b.error);
    if (!is_bounded(carried)) [[unlikely]] {
      return large_product(a, b);
    }
    return result(a.value * b.value, carried, a.error + b.error);
  }

  friend Bounded operator/(const Bounded& a, const Bounded& b) {
    const Value quotient = a.value / b.value;
    if (b.has_uncertain_sign()) return at_pole(quotient, b);
    const auto carried = static_cast<double>((a.error + wide_magnitude(quotient) * b.error) /
                                             (wide_magnitude(b.value) - b.error));
    // Kernels often multiply by a reciprocal, which rounds twice.
    return result(quotient, carried, a.error + b.error, 2 * active_model.roundoff);
  }

  // 1 / sqrt(a). It is steepest at the low end of a's interval.
  friend Bounded rsqrt(const Bounded& a) {
    using std::sqrt;
    const Value inverse = Value(1.0) / sqrt(a.value);
    if (a.has_uncertain_sign()) return at_pole(inverse, a);
    // 1 / sqrt(1 - t) - 1, in a form that does not cancel for small t.
    const auto t = static_cast<double>(a.error / wide_magnitude(a.value));
    const double root = std::sqrt(1 - t);
    const double carried = static_cast<double>(inverse) * t / (root * (1 + root));
    return result(inverse, carried, a.error, active_model.function_roundoff);
  }

  // The same value with one more rounding, for a step that kernels take and the formula omits.
  friend Bounded rounded(const Bounded& a) { return result(a.value, a.error, a.error); }

  // The same value with no error, where the caller accounts for that error in a tighter way.
  friend Bounded without_error(const Bounded& a) { return {a.value, 0}; }

  friend Bounded widened(const Bounded& a, double further_error) {
    return result(a.value, a.error + further_error, a.error, 0);
  }

  // For a product whose factors a kernel may multiply in any order. `reach` (from reach_of) bounds
  // every partial product, and the factor by which an underflow error can grow.
  friend Bounded in_any_order(const Bounded& a, double reach) {
    if (reach > active_model.wide_largest && std::isfinite(a.magnitude())) [[unlikely]] {
      return {a.value, active_model.has_unlimited_range ? a.error : kUnbounded};
    }
    return {a.value, a.error == 0 ? 0 : error_in_any_order(a.error, reach)};
  }

  friend double error_of(const Bounded& a) { return a.error; }
  friend double value_of(const Bounded& a) { return static_cast<double>(a.value); }

 private:
  // Tested early, since long double arithmetic on NaN takes Intel's processors hundreds of cycles.
  static bool is_nan_value(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) return std::isnan(value);
    return false;
  }

  [[gnu::noinline]] static Bounded large_product(const Bounded& a, const Bounded& b) {
    if (is_nan_value(a.value) || is_nan_value(b.value))
      return out_of_range(is_nan_value(a.value) ? a.value : b.value, 0, a.error + b.error, 0);
    const auto carried = static_cast<double>(
        carried_by_product(wide_magnitude(a.value), a.error, wide_magnitude(b.value), b.error));
    const Bounded product = result(a.value * b.value, carried, a.error + b.error);
    // An infinity times a number near zero is NaN or either infinity.
    const bool is_either = product.error == 0 && (a.has_uncertain_sign() || b.has_uncertain_sign());
    return is_either ? Bounded(std::nan("")) : product;
  }

  // Division by exactly 0 must give NaN or an infinity. If the divisor may be 0, there is no bound.
  static Bounded at_pole(const Value& value, const Bounded& divisor) {
    return divisor.is_exactly_zero() ? Bounded(std::nan("")) : Bounded(value, kUnbounded);
  }

  bool has_uncertain_sign() const { return magnitude() <= error || !is_bounded(error); }
};

template <class Scalar>
inline constexpr bool kCarriesBound = false;
template <class Value>
inline constexpr bool kCarriesBound<Bounded<Value>> = true;

// For scalars without a bound these are plain mathematics, so one formula serves every scalar.
template <class Scalar>
concept PlainScalar = !kCarriesBound<Scalar>;

template <PlainScalar Scalar>
Scalar rsqrt(const Scalar& a) {
  using std::sqrt;
  return Scalar(1.0) / sqrt(a);
}

template <PlainScalar Scalar>
Scalar rounded(const Scalar& a) {
  return a;
}

template <PlainScalar Scalar>
Scalar without_error(const Scalar& a) {
  return a;
}

template <PlainScalar Scalar>
Scalar widened(const Scalar& a, double /*further_error*/) {
  return a;
}

template <PlainScalar Scalar>
Scalar in_any_order(const Scalar& a, double /*reach*/) {
  return a;
}

template <PlainScalar Scalar>
double error_of(const Scalar& /*a*/) {
  return 0;
}

template <PlainScalar Scalar>
double value_of(const Scalar& a) {
  return static_cast<double>(a);
}

template <class Scalar>
double at_least_one(const Scalar& a) {
  return std::max(1.0, std::fabs(value_of(a)));
}

// An upper bound on the magnitude of the product of any subset of these factors.
template <class... Scalars>
[[gnu::always_inline]] inline auto reach_of(const Scalars&... factors) {
  return (at_least_one(factors) * ...);
}

}  // namespace gradgate
