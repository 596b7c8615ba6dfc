// Ops that compute each element from the matching elements of up to four broadcast inputs.
#pragma once

#include <tuple>

#include "reference/ops/family/pair.hpp"

namespace gradgate {

template <class Scalar>
struct Point {
  Scalar a, b, c, d;  // The inputs, in order. One that is absent is 1.
  Scalar p, q;        // The attributes, in order. Text gives its place among the choices.
  Scalar zero = 0.0, one = 1.0;
};

// A generic lambda of a Point, compiled for each scalar. The loops around it are compiled only
// once.
class PointRule {
 public:
  PointRule() = default;
  template <class Generic>
  PointRule(Generic rule) : functions_(rule, rule, rule, rule) {}

  explicit operator bool() const { return std::get<0>(functions_) != nullptr; }

  template <class Scalar>
  Scalar operator()(const Point<Scalar>& point) const {
    return std::get<Function<Scalar>>(functions_)(point);
  }

 private:
  template <class Scalar>
  using Function = Scalar (*)(const Point<Scalar>&);
  std::tuple<Function<Bounded<double>>, Function<Bounded<Extended>>, Function<Bounded<Precise>>,
             Function<Taped<Precise>>>
      functions_;
};

struct Pointwise {
  // What is simple enough to be judged exactly.
  enum Kind : std::uint8_t {
    smooth,
    kinked,     // Kernels select where the formula multiplies by 0, so they differ on NaN.
    selecting,  // Kinked, and y is one of the inputs or zero.
    bilinear,   // Sums and products of the inputs and p.
  };

  std::string name;  // Of its signature.
  std::string formula;
  std::string gradient_formula;
  Kind kind = smooth;
  std::vector<PointRule> slopes;  // The derivative in each input that has a gradient.
  PointRule value;
  std::map<std::string, Recipe> plain_values;  // By input, where they are not normal.
  std::vector<Scenario> scenarios;             // Beyond the usual ones for the first input.

  // For a backward that may receive y, which is then `a`: its slope, and an exactly rounded map
  // from any number into y's range.
  PointRule slope_from_output;
  double (*into_range)(double drawn, const Attributes&) = nullptr;

  // Whether kernels may turn an input that is not finite into NaN, where the formula drops it.
  bool may_spread_nan = false;
  std::optional<double> dropped_nan;  // See Op.
};

void add_pointwise(Catalogue& catalogue, const Pointwise& definition);

template <class Scalar>
Scalar logistic(const Scalar& x) {
  // The form that cannot overflow, so that a kernel which does is seen.
  const Scalar small = exp(-absolute(x));
  const Scalar y = (value_of(x) < 0 ? small : Scalar(1.0)) / (1.0 + small);
  // A fast one may be (1 + tanh(x / 2)) / 2.
  return active_model.fast_tanh_error == 0 ? y : widened(y, active_model.fast_tanh_error / 2);
}

// log(1 + e^x)
template <class Scalar>
Scalar soft_positive(const Scalar& x) {
  return maximum(x, Scalar(0.0)) + log(1.0 + exp(-absolute(x)));
}

}  // namespace gradgate
