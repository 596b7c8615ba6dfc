// The rounding that a correct kernel is allowed: the assumptions behind every bound.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reference/core/dtype.hpp"
#include "reference/core/liberties.hpp"

namespace gradgate {

// From tightest to loosest, as the GRADGATE_ARITHMETIC_ values in backend.h. The classes differ
// only for the 16-bit types.
enum class Arithmetic : std::uint8_t { wide, stepwise, narrow };

std::string name_of(Arithmetic arithmetic);
Arithmetic parse_arithmetic(std::string_view name);

// Covers the rearrangements that take a few more roundings than the reference's own formula.
inline constexpr double kLimitSafetyFactor = 2;

// How the roundings in a sum of n terms are taken to add up.
enum class Bound : std::uint8_t {
  expected,  // As independent errors: about 2 sqrt(n) roundings.
  limit,     // The worst case, n - 1 roundings, each doubled for safety.
  drifting,  // As limit, but long sums are bounded from their actual terms. See sum_profile.hpp.
};

// The types in which a kernel works.
struct Precision {
  DType compute;
  DType sum;

  static Precision of(DType storage, Arithmetic arithmetic);
  bool operator==(const Precision&) const = default;
};

struct ErrorModel {
  double roundoff = 0;   // Relative error of one operation.
  double underflow = 0;  // Absolute error of one operation: kernels may flush subnormals.
  double largest = 0;    // Past this, an intermediate has overflowed.
  // `underflow` and `largest` for evaluation orders other than the formula's. They use f32's range
  // even in the looser classes, since in most cases some order would leave f16's.
  double wide_underflow = 0;
  double wide_largest = 0;
  double sum_roundoff = 0;
  double sum_largest = 0;
  double product_roundoff = 0;   // Further relative error of a term in a dot product.
  double function_roundoff = 0;  // Relative error of an elementary function.
  // For a convolution through a transform: its error over the size of a whole tile's terms.
  double transform_roundoff = 0;
  // For fast functions: the error of tanh, and that of the others where they are near zero.
  double fast_tanh_error = 0;
  double fast_absolute_error = 0;
  Bound bound = Bound::expected;
  // The data were drawn independently, so partial sums grow like a random walk.
  bool independent_terms = false;
  // Long sums may run on tensor cores, whose truncating additions give a biased error on any data.
  bool has_truncating_sums = false;
  // For an op of products: the share of a rounding that each of their terms is expected to lose.
  double truncation_of_each_term = 0;
  // Assume that no intermediate overflows.
  bool has_unlimited_range = false;

  static ErrorModel of(Precision precision, Bound bound, const Liberties& liberties = {},
                       bool independent_terms = false);
  void sum_as_fp8();
  bool operator==(const ErrorModel&) const = default;
};

// The model under which this thread's Bounded numbers round. It is kept here so that each number
// stays two words long and formulas need no further argument.
inline thread_local constinit ErrorModel active_model;

class ActiveModelScope {
 public:
  explicit ActiveModelScope(const ErrorModel& model) : outer_(active_model) {
    active_model = model;
  }
  ~ActiveModelScope() { active_model = outer_; }
  ActiveModelScope(const ActiveModelScope&) = delete;
  ActiveModelScope& operator=(const ActiveModelScope&) = delete;

 private:
  ErrorModel outer_;
};

}  // namespace gradgate
