#include "reference/numerics/precise.hpp"

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <new>
#include <type_traits>

namespace gradgate {

using Number = boost::multiprecision::cpp_bin_float_50;

struct PreciseAccess {
  static_assert(sizeof(Number) <= sizeof(Precise::storage_) && alignof(Number) <= alignof(Precise));
  static_assert(std::is_trivially_destructible_v<Number>);

  static const Number& open(const Precise& a) {
    return *std::launder(reinterpret_cast<const Number*>(a.storage_.data()));
  }

  static Precise wrap(const Number& number) {
    Precise result;
    new (result.storage_.data()) Number(number);
    return result;
  }
};

namespace {

constexpr auto open_number = PreciseAccess::open;
constexpr auto wrap = PreciseAccess::wrap;

// Below this, adding or subtracting 1 would cost a digit or more.
constexpr double kSeriesLimit = 0.125;

// Sums until the terms no longer matter. next(term, n) gives the one after the nth.
template <class Next>
Number series(Number term, const Next& next) {
  Number total = 0;
  for (int index = 1; total + term != total; ++index) {
    total += term;
    term = next(term, index);
  }
  return total;
}

}  // namespace

Precise::Precise(double value) { new (storage_.data()) Number(value); }

Precise::Precise(const Precise& other) { new (storage_.data()) Number(open_number(other)); }

Precise& Precise::operator=(const Precise& other) {
  if (this != &other) new (storage_.data()) Number(open_number(other));
  return *this;
}

Precise::operator double() const { return open_number(*this).convert_to<double>(); }

Precise::operator long double() const { return open_number(*this).convert_to<long double>(); }

std::string Precise::text() const {
  return open_number(*this).str(std::numeric_limits<Number>::digits10);
}

Precise operator-(const Precise& a) { return wrap(-open_number(a)); }

Precise operator+(const Precise& a, const Precise& b) {
  return wrap(open_number(a) + open_number(b));
}

Precise operator-(const Precise& a, const Precise& b) {
  return wrap(open_number(a) - open_number(b));
}

Precise operator*(const Precise& a, const Precise& b) {
  return wrap(open_number(a) * open_number(b));
}

Precise operator/(const Precise& a, const Precise& b) {
  return wrap(open_number(a) / open_number(b));
}

std::partial_ordering operator<=>(const Precise& a, const Precise& b) {
  if (isnan(open_number(a)) || isnan(open_number(b))) return std::partial_ordering::unordered;
  return open_number(a).compare(open_number(b)) <=> 0;
}

bool operator==(const Precise& a, const Precise& b) { return std::is_eq(a <=> b); }

// Outside their domains these give NaN, as the C library's do, and never throw.
Precise sqrt(const Precise& a) { return wrap(sqrt(open_number(a))); }
Precise exp(const Precise& a) { return wrap(exp(open_number(a))); }
Precise log(const Precise& a) { return wrap(log(open_number(a))); }
Precise sin(const Precise& a) { return wrap(sin(open_number(a))); }
Precise cos(const Precise& a) { return wrap(cos(open_number(a))); }
Precise atan(const Precise& a) { return wrap(atan(open_number(a))); }
Precise floor(const Precise& a) { return wrap(floor(open_number(a))); }

Precise pow(const Precise& base, const Precise& exponent) {
  const Number &x = open_number(base), &y = open_number(exponent);
  if (x == 0 || !isfinite(x) || !isfinite(y) || (x < 0 && floor(y) != y)) {
    return std::pow(static_cast<double>(base), static_cast<double>(exponent));
  }
  return wrap(exp(y * log(abs(x))) * (x < 0 && floor(y / 2) != y / 2 ? -1 : 1));
}

Precise expm1(const Precise& a) {
  const Number& x = open_number(a);
  if (!(abs(x) < kSeriesLimit)) return wrap(exp(x) - 1);
  return wrap(series(x, [&](const Number& term, int index) { return term * x / (index + 1); }));
}

Precise log1p(const Precise& a) {
  const Number& x = open_number(a);
  if (!(abs(x) < kSeriesLimit)) return wrap(log(1 + x));
  return wrap(
      series(x, [&](const Number& term, int index) { return -term * x * index / (index + 1); }));
}

Precise tanh(const Precise& a) {
  const Precise shrunk = expm1(-2.0 * (a < 0.0 ? -a : a));
  const Precise magnitude = -shrunk / (shrunk + 2.0);
  return a < 0.0 ? -magnitude : magnitude;
}

// erf(x) = 2 / sqrt(pi) exp(-x^2) (x + 2 x^3 / 3 + 4 x^5 / (3 * 5) + ...). No terms cancel.
Precise erf(const Precise& a) {
  constexpr int kSaturation = 11;  // 1 - erf(11) is 1e-54.
  const Number& x = open_number(a);
  if (isnan(x)) return a;
  if (abs(x) > kSaturation) return x < 0 ? -1.0 : 1.0;
  static const Number slope_at_zero = 2 / sqrt(acos(Number(-1)));
  const Number square = x * x;
  const auto next = [&](const Number& term, int index) {
    return term * square * 2 / (2 * index + 1);
  };
  return wrap(slope_at_zero * exp(-square) * series(x, next));
}

}  // namespace gradgate
