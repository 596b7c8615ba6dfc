// Activation functions.

#include "reference/ops/family/pointwise.hpp"

namespace gradgate {
namespace {

using enum Pointwise::Kind;

template <class Scalar>
Scalar root_of_half(const Scalar& like) {
  return constant_like(like, 0x1.6a09e667f3bcdp-1, -0x1.bdd3413b26456p-55);
}

template <class Scalar>
Scalar root_of_two_over_pi(const Scalar& like) {
  return constant_like(like, 0x1.9884533d43651p-1, -0x1.cbc0d30ebfd15p-55);
}

template <class Scalar>
Scalar cubic_weight(const Scalar& like) {
  return constant_like(like, 0.044715);
}

// What gelu adds to 1: erf(x / sqrt(2)), or its approximation.
template <class Scalar>
Scalar gelu_curve(const Point<Scalar>& at) {
  const Scalar& x = at.a;
  if (value_of(at.p) == 0) return erf(x * root_of_half(x));
  return tanh(root_of_two_over_pi(x) * (x + cubic_weight(x) * x * x * x));
}

// A kernel may take 1 + erf(z) as one function, erfc(-z), and 1 + tanh(z) as a sigmoid. The
// function's error is then relative to the sum, which near 0 is far larger than the curve.
template <class Scalar>
Scalar one_plus(const Scalar& curve) {
  const Scalar sum = 1.0 + curve;
  const double excess = std::fabs(value_of(sum)) - std::fabs(value_of(curve));
  return excess > 0 ? widened(sum, active_model.function_roundoff * excess) : sum;
}

template <class Scalar>
Scalar gelu(const Point<Scalar>& at) {
  return 0.5 * at.a * one_plus(gelu_curve(at));
}

template <class Scalar>
Scalar gelu_slope(const Point<Scalar>& at) {
  const Scalar& x = at.a;
  const Scalar curve = gelu_curve(at);
  const Scalar z = x * root_of_half(x);
  const Scalar curve_slope =
      value_of(at.p) == 0
          ? two_over_root_pi<Scalar>() * root_of_half(x) * exp(-(z * z))
          : (1.0 - curve * curve) * root_of_two_over_pi(x) * (1.0 + 3.0 * cubic_weight(x) * x * x);
  return 0.5 * (one_plus(curve) + x * curve_slope);
}

template <class Scalar>
Scalar silu_slope(const Scalar& x) {
  const Scalar sigmoid = logistic(x);
  return sigmoid * (1.0 + x * (1.0 - sigmoid));
}

double squashed(double drawn) { return drawn / (1 + std::fabs(drawn)); }

void add_rectifiers(Catalogue& catalogue) {
  add_pointwise(
      catalogue,
      {.name = "relu",
       .formula = "y = max(x, 0)",
       .gradient_formula = "dx = dy where x > 0, or where y > 0, and 0 elsewhere",
       .kind = selecting,
       .slopes = {[](auto& at) { return if_greater(at.a, at.zero, at.one, at.zero); }},
       .value = [](auto& at) { return maximum(at.a, at.zero); },
       // A y of 0 is no kink: it stands for every negative x.
       .slope_from_output = [](auto& at) { return value_of(at.a) > 0 ? at.one : at.zero; },
       .into_range = [](double drawn, auto&) { return std::max(drawn, 0.0); },
       .dropped_nan = -HUGE_VAL});
  add_pointwise(catalogue,
                {.name = "leaky_relu",
                 .formula = "y = x where x > 0, and negative_slope * x elsewhere",
                 .gradient_formula = "dx = dy where x > 0, and negative_slope * dy elsewhere",
                 .kind = kinked,
                 .slopes = {[](auto& at) { return if_greater(at.a, at.zero, at.one, at.p); }},
                 .value = [](auto& at) { return if_greater(at.a, at.zero, at.a, at.p * at.a); },
                 .dropped_nan = 0.0});
  add_pointwise(
      catalogue,
      {.name = "elu",
       .formula = "y = x where x > 0, and alpha * (exp(x) - 1) elsewhere",
       .gradient_formula = "dx = dy where x > 0, and dy * (y + alpha) elsewhere",
       .kind = kinked,
       .slopes = {[](auto& at) {
         return if_greater(at.a, at.zero, at.one, at.p * (exp(at.a) - 1.0) + at.p);
       }},
       .value = [](auto& at) { return if_greater(at.a, at.zero, at.a, at.p * (exp(at.a) - 1.0)); },
       .slope_from_output = [](auto& at) { return if_greater(at.a, at.zero, at.one, at.a + at.p); },
       .into_range =
           [](double drawn, const Attributes& attributes) {
             return drawn > 0 ? drawn : attributes.real("alpha") * squashed(drawn);
           }});
  add_pointwise(
      catalogue,
      {.name = "softplus",
       .formula = "y = log(1 + exp(beta * x)) / beta, or x where beta * x > threshold",
       .gradient_formula = "dx = dy * sigmoid(beta * x), or dy where beta * x > threshold",
       .kind = kinked,
       .slopes = {[](auto& at) {
         return if_greater(at.p * at.a, at.q, at.one, logistic(at.p * at.a));
       }},
       .value = [](auto& at) {
         return if_greater(at.p * at.a, at.q, at.a, soft_positive(at.p * at.a) / at.p);
       }});
  add_pointwise(
      catalogue,
      {.name = "hardswish",
       .formula = "y = x * min(max(x + 3, 0), 6) / 6",
       .gradient_formula = "dx = 0 below -3, dy above 3, and dy * (x / 3 + 1 / 2) between",
       .kind = kinked,
       .slopes = {[](auto& at) {
         return if_greater(absolute(at.a), without_error(at.one + 2.0),
                           value_of(at.a) > 0 ? at.one : at.zero, at.a / 3.0 + 0.5);
       }},
       .value = [](auto& at) {
         return at.a * minimum(maximum(at.a + 3.0, at.zero), at.one + 5.0) / 6.0;
       }});
}

void add_sigmoids(Catalogue& catalogue) {
  add_pointwise(catalogue,
                {.name = "sigmoid",
                 .formula = "y = 1 / (1 + exp(-x))",
                 .gradient_formula = "dx = dy * y * (1 - y)",
                 .slopes = {[](auto& at) {
                   const auto y = logistic(at.a);
                   return y * (1.0 - y);
                 }},
                 .value = [](auto& at) { return logistic(at.a); },
                 .slope_from_output = [](auto& at) { return at.a * (1.0 - at.a); },
                 .into_range = [](double drawn, auto&) { return std::fabs(squashed(drawn)); }});
  add_pointwise(catalogue, {.name = "tanh",
                            .formula = "y = tanh(x)",
                            .gradient_formula = "dx = dy * (1 - y^2)",
                            .slopes = {[](auto& at) {
                              const auto y = tanh(at.a);
                              return 1.0 - y * y;
                            }},
                            .value = [](auto& at) { return tanh(at.a); },
                            .slope_from_output = [](auto& at) { return 1.0 - at.a * at.a; },
                            .into_range = [](double drawn, auto&) { return squashed(drawn); }});
  add_pointwise(catalogue, {.name = "silu",
                            .formula = "y = x * s, where s = sigmoid(x)",
                            .gradient_formula = "dx = dy * s * (1 + x * (1 - s))",
                            .slopes = {[](auto& at) { return silu_slope(at.a); }},
                            .value = [](auto& at) { return at.a * logistic(at.a); }});
  add_pointwise(catalogue,
                {.name = "swiglu",
                 .formula = "y = silu(gate) * up",
                 .gradient_formula = "dgate = dy * silu'(gate) * up,  dup = dy * silu(gate)",
                 .slopes = {[](auto& at) { return silu_slope(at.a) * at.b; },
                            [](auto& at) { return at.a * logistic(at.a); }},
                 .value = [](auto& at) { return at.a * logistic(at.a) * at.b; }});
  add_pointwise(catalogue, {.name = "gelu",
                            .formula = R"(y = x * (1 + c) / 2, where c = erf(x / sqrt(2))
With approximate=tanh, c = tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))",
                            .gradient_formula = "dx = dy * (1 + c + x * c') / 2",
                            .slopes = {[](auto& at) { return gelu_slope(at); }},
                            .value = [](auto& at) { return gelu(at); }});
  add_pointwise(catalogue,
                {.name = "geglu",
                 .formula = "y = gelu(gate) * up",
                 .gradient_formula = "dgate = dy * gelu'(gate) * up,  dup = dy * gelu(gate)",
                 .slopes = {[](auto& at) { return gelu_slope(at) * at.b; },
                            [](auto& at) { return gelu(at); }},
                 .value = [](auto& at) { return gelu(at) * at.b; }});
  add_pointwise(catalogue, {.name = "mish",
                            .formula = "y = x * t, where t = tanh(log(1 + exp(x)))",
                            .gradient_formula = "dx = dy * (t + x * sigmoid(x) * (1 - t^2))",
                            .slopes = {[](auto& at) {
                              const auto t = tanh(soft_positive(at.a));
                              return t + at.a * logistic(at.a) * (1.0 - t * t);
                            }},
                            .value = [](auto& at) { return at.a * tanh(soft_positive(at.a)); }});
}

}  // namespace

void define_activations(Catalogue& catalogue) {
  add_rectifiers(catalogue);
  add_sigmoids(catalogue);
}

}  // namespace gradgate
