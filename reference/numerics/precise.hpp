// A floating-point number of 50 decimal digits, for the arbiter.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string>

namespace gradgate {

// Wraps Boost.Multiprecision, whose headers cost 8 s in every file that includes them.
class Precise {
 public:
  Precise() : Precise(0.0) {}
  Precise(double value);  // Exact, and so implicit.
  Precise(const Precise& other);
  Precise& operator=(const Precise& other);
  ~Precise() = default;

  explicit operator double() const;
  explicit operator long double() const;
  std::string text() const;

  friend Precise operator-(const Precise& a);
  friend Precise operator+(const Precise& a, const Precise& b);
  friend Precise operator-(const Precise& a, const Precise& b);
  friend Precise operator*(const Precise& a, const Precise& b);
  friend Precise operator/(const Precise& a, const Precise& b);
  friend std::partial_ordering operator<=>(const Precise& a, const Precise& b);
  friend bool operator==(const Precise& a, const Precise& b);

  friend Precise sqrt(const Precise& a);
  friend Precise exp(const Precise& a);
  friend Precise expm1(const Precise& a);
  friend Precise log(const Precise& a);
  friend Precise log1p(const Precise& a);
  friend Precise tanh(const Precise& a);
  friend Precise erf(const Precise& a);
  friend Precise sin(const Precise& a);
  friend Precise cos(const Precise& a);
  friend Precise atan(const Precise& a);
  friend Precise floor(const Precise& a);
  friend Precise pow(const Precise& base, const Precise& exponent);

 private:
  friend struct PreciseAccess;
  alignas(16) std::array<std::byte, 64> storage_;
};

}  // namespace gradgate
