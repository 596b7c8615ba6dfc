#include "reference/numerics/error_model.hpp"

#include <algorithm>
#include <vector>

#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

const std::vector<std::string>& arithmetic_names() {
  static const std::vector<std::string> names = {"wide", "stepwise", "narrow"};
  return names;
}

// Two factors, each truncated to 11 bits.
constexpr double kTf32ProductRoundoff = 2 * 0x1p-10;

// F(4x4, 3x3) has the largest constants of the transforms in use.
constexpr double kTransformRoundings = 64;
constexpr double kFastTanhError = 0x1p-11;
constexpr double kFastAbsoluteError = 0x1p-21;
constexpr double kFp8SumRoundoff = 0x1p-13;

}  // namespace

void ErrorModel::sum_as_fp8() {
  sum_roundoff =
      std::max(sum_roundoff, (bound == Bound::expected ? 1 : kLimitSafetyFactor) * kFp8SumRoundoff);
  has_truncating_sums = true;
  truncation_of_each_term = 1;
}

std::string name_of(Arithmetic arithmetic) {
  return arithmetic_names()[static_cast<std::size_t>(arithmetic)];
}

Arithmetic parse_arithmetic(std::string_view name) {
  const auto& names = arithmetic_names();
  const auto found = std::find(names.begin(), names.end(), lower_case(name));
  if (found == names.end()) throw_unknown("arithmetic class", name, names);
  return static_cast<Arithmetic>(found - names.begin());
}

Precision Precision::of(DType storage, Arithmetic arithmetic) {
  const DType wide = compute_type(storage);
  if (!is_real(storage)) return {wide, wide};
  return {arithmetic == Arithmetic::wide ? wide : storage,
          arithmetic == Arithmetic::narrow ? storage : wide};
}

ErrorModel ErrorModel::of(Precision precision, Bound bound, const Liberties& liberties,
                          bool independent_terms) {
  const double safety = bound == Bound::expected ? 1 : kLimitSafetyFactor;
  const double roundoff = unit_roundoff(precision.compute);
  // One ULP is up to two unit roundoffs. A 16-bit function is an f32 one, rounded.
  const double function_roundoff = std::max(
      roundoff, 2 * liberties.function_ulps * unit_roundoff(compute_type(precision.compute)));
  const bool cuts_products = liberties.tf32_products && precision.compute == DType::f32;
  const double fast = liberties.fast_functions && precision.compute != DType::f64 ? safety : 0;
  const DTypeFacts& wide = facts(compute_type(precision.compute));
  return {
      .roundoff = safety * roundoff,
      .underflow = safety * facts(precision.compute).smallest_normal,
      .largest = facts(precision.compute).largest,
      .wide_underflow = safety * wide.smallest_normal,
      .wide_largest = wide.largest,
      .sum_roundoff = safety * unit_roundoff(precision.sum),
      .sum_largest = facts(precision.sum).largest,
      .product_roundoff = cuts_products ? safety * kTf32ProductRoundoff : 0,
      .function_roundoff = safety * function_roundoff,
      .transform_roundoff =
          liberties.transforms
              ? safety * kTransformRoundings * unit_roundoff(compute_type(precision.compute))
              : 0,
      .fast_tanh_error = fast * std::max(kFastTanhError, roundoff),
      .fast_absolute_error = fast * kFastAbsoluteError,
      .bound = bound,
      .independent_terms = independent_terms,
  };
}

}  // namespace gradgate
