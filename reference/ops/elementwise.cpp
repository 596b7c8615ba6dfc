// Elementary functions, arithmetic with broadcasting, and the losses that are taken element by
// element.

#include "reference/ops/family/pointwise.hpp"

namespace gradgate {
namespace {

using enum Distribution;
using enum Pointwise::Kind;

double magnitude(double drawn, const Attributes& /*attributes*/) { return std::fabs(drawn); }

// Across many binades, and half of them outside the domain.
std::vector<Scenario> domain_scenarios() {
  return {{3, {{"x", {uniform, 1000}}}}, {2, {{"x", {powers}}}}, {1, {{"x", {normal}}}}};
}

template <class Scalar>
Scalar power(const Scalar& base, const Scalar& exponent) {
  const double a = value_of(base);
  const double b = value_of(exponent);
  if ((std::isnan(a) || std::isnan(b)) && a != 1 && b != 0) return Scalar(std::nan(""));
  // C gives 1 for NaN^0 and 1^NaN, where exp(b * log(a)) gives NaN.
  if (!std::isfinite(a) || !std::isfinite(b) || (a == 0 && b < 0)) {
    const double result = std::pow(a, b);
    return Scalar(std::isinf(result) ? std::nan("") : result);  // Either infinity.
  }
  if (a == 0) return Scalar(b == 0 ? 1.0 : 0.0);
  if (a < 0 && b != std::trunc(b)) return Scalar(std::nan(""));
  const Scalar size = exp(exponent * log(absolute(base)));
  return a < 0 && std::fmod(b, 2) != 0 ? -size : size;
}

template <class Scalar>
Scalar slope_in_exponent(const Point<Scalar>& at) {
  if (value_of(at.a) == 0 && value_of(at.b) >= 0) return at.zero;
  return power(at.a, at.b) * log(at.a);
}

void add_functions(Catalogue& catalogue) {
  add_pointwise(catalogue, {.name = "exp",
                            .formula = "y = exp(x)",
                            .gradient_formula = "dx = dy * y",
                            .slopes = {[](auto& at) { return exp(at.a); }},
                            .value = [](auto& at) { return exp(at.a); },
                            .slope_from_output = [](auto& at) { return at.a; },
                            .into_range = magnitude});
  add_pointwise(catalogue, {.name = "log",
                            .formula = "y = log(x)",
                            .gradient_formula = "dx = dy / x",
                            .slopes = {[](auto& at) { return 1.0 / at.a; }},
                            .value = [](auto& at) { return log(at.a); },
                            .plain_values = {{"x", {positive}}},
                            .scenarios = domain_scenarios()});
  add_pointwise(catalogue, {.name = "sqrt",
                            .formula = "y = sqrt(x)",
                            .gradient_formula = "dx = dy / (2 * y)",
                            .slopes = {[](auto& at) { return 0.5 / sqrt(at.a); }},
                            .value = [](auto& at) { return sqrt(at.a); },
                            .plain_values = {{"x", {positive}}},
                            .scenarios = domain_scenarios(),
                            .slope_from_output = [](auto& at) { return 0.5 / at.a; },
                            .into_range = magnitude});
  add_pointwise(catalogue, {.name = "rsqrt",
                            .formula = "y = 1 / sqrt(x)",
                            .gradient_formula = "dx = -dy * y^3 / 2",
                            .slopes = {[](auto& at) {
                              const auto y = rsqrt(at.a);
                              return -0.5 * y * y * y;
                            }},
                            .value = [](auto& at) { return rsqrt(at.a); },
                            .plain_values = {{"x", {positive}}},
                            .scenarios = domain_scenarios(),
                            .slope_from_output = [](auto& at) { return -0.5 * at.a * at.a * at.a; },
                            .into_range = magnitude});
  add_pointwise(catalogue,
                {.name = "abs",
                 .formula = "y = abs(x)",
                 .gradient_formula = "dx = dy * sign(x)",
                 .kind = selecting,
                 .slopes = {[](auto& at) { return if_greater(at.a, at.zero, at.one, -at.one); }},
                 .value = [](auto& at) { return absolute(at.a); }});
  add_pointwise(catalogue, {.name = "clamp",
                            .formula = "y = min(max(x, min), max)",
                            .gradient_formula = "dx = dy where min < x < max, and 0 elsewhere",
                            .kind = kinked,
                            .slopes = {[](auto& at) {
                              const auto below_max = if_greater(at.q, at.a, at.one, at.zero);
                              return if_greater(at.a, at.p, below_max, at.zero);
                            }},
                            .value = [](auto& at) { return minimum(maximum(at.a, at.p), at.q); },
                            .dropped_nan = -HUGE_VAL});
}

void add_special_functions(Catalogue& catalogue) {
  add_pointwise(catalogue, {.name = "expm1",
                            .formula = "y = exp(x) - 1, accurate also near 0",
                            .gradient_formula = "dx = dy * (y + 1)",
                            .slopes = {[](auto& at) { return expm1(at.a) + 1.0; }},
                            .value = [](auto& at) { return expm1(at.a); }});
  add_pointwise(catalogue, {.name = "log1p",
                            .formula = "y = log(1 + x), accurate also near 0",
                            .gradient_formula = "dx = dy / (1 + x)",
                            .slopes = {[](auto& at) { return 1.0 / (1.0 + at.a); }},
                            .value = [](auto& at) { return log1p(at.a); },
                            .plain_values = {{"x", {uniform, 2, -0.75}}},
                            .scenarios = domain_scenarios()});
  add_pointwise(catalogue, {.name = "sin",
                            .formula = "y = sin(x)",
                            .gradient_formula = "dx = dy * cos(x)",
                            .slopes = {[](auto& at) { return cos(at.a); }},
                            .value = [](auto& at) { return sin(at.a); }});
  add_pointwise(catalogue, {.name = "cos",
                            .formula = "y = cos(x)",
                            .gradient_formula = "dx = -dy * sin(x)",
                            .slopes = {[](auto& at) { return -sin(at.a); }},
                            .value = [](auto& at) { return cos(at.a); }});
  add_pointwise(catalogue, {.name = "erf",
                            .formula = "y = erf(x)",
                            .gradient_formula = "dx = dy * 2 / sqrt(pi) * exp(-x^2)",
                            .slopes = {[]<class Scalar>(const Point<Scalar>& at) {
                              return two_over_root_pi<Scalar>() * exp(-(at.a * at.a));
                            }},
                            .value = [](auto& at) { return erf(at.a); }});
  add_pointwise(catalogue, {.name = "reciprocal",
                            .formula = "y = 1 / x",
                            .gradient_formula = "dx = -dy * y^2",
                            .slopes = {[](auto& at) {
                              const auto y = 1.0 / at.a;
                              return -(y * y);
                            }},
                            .value = [](auto& at) { return 1.0 / at.a; }});
}

void add_arithmetic(Catalogue& catalogue) {
  const PointRule one = [](auto& at) { return at.one; };
  add_pointwise(catalogue, {.name = "add",
                            .formula = "y = a + alpha * b",
                            .gradient_formula = "da = dy,  db = alpha * dy",
                            .kind = bilinear,
                            .slopes = {one, [](auto& at) { return at.p; }},
                            .value = [](auto& at) { return at.a + at.p * at.b; }});
  add_pointwise(catalogue, {.name = "sub",
                            .formula = "y = a - alpha * b",
                            .gradient_formula = "da = dy,  db = -alpha * dy",
                            .kind = bilinear,
                            .slopes = {one, [](auto& at) { return -at.p; }},
                            .value = [](auto& at) { return at.a - at.p * at.b; }});
  add_pointwise(catalogue,
                {.name = "mul",
                 .formula = "y = a * b",
                 .gradient_formula = "da = dy * b,  db = dy * a",
                 .kind = bilinear,
                 .slopes = {[](auto& at) { return at.b; }, [](auto& at) { return at.a; }},
                 .value = [](auto& at) { return at.a * at.b; }});
  add_pointwise(catalogue, {.name = "div",
                            .formula = "y = a / b",
                            .gradient_formula = "da = dy / b,  db = -dy * a / b^2",
                            .slopes = {[](auto& at) { return 1.0 / at.b; },
                                       [](auto& at) { return -(at.a / at.b / at.b); }},
                            .value = [](auto& at) { return at.a / at.b; }});
  add_pointwise(catalogue,
                {.name = "pow",
                 .formula = "y = a^b, which is NaN for a negative a unless b is whole",
                 .gradient_formula = R"(da = dy * b * a^(b - 1), or 0 where b is 0
db = dy * y * log(a), or 0 where a is 0 and b is not negative)",
                 .kind = kinked,
                 .slopes = {[](auto& at) {
                              return value_of(at.b) == 0 ? at.zero : at.b * power(at.a, at.b - 1.0);
                            },
                            [](auto& at) { return slope_in_exponent(at); }},
                 .value = [](auto& at) { return power(at.a, at.b); },
                 .plain_values = {{"a", {positive}}},
                 .scenarios = {{2, {{"a", {normal}}, {"b", {integers}}}},
                               {1, {{"a", {sparse}}, {"b", {uniform, 0, 2}}}},
                               {1, {{"b", {sparse}}}}},
                 .may_spread_nan = true});
}

void add_extremes(Catalogue& catalogue) {
  const PointRule is_above = [](auto& at) { return if_greater(at.a, at.b, at.one, at.zero); };
  const PointRule is_below = [](auto& at) { return if_greater(at.b, at.a, at.one, at.zero); };
  const Identity shares{"da + db = dy, where nothing is broadcast", "da",
                        Mathematics::from([](auto& call) {
                          const auto& in = call.inputs;
                          if (in[1].shape() != in[2].shape()) return;
                          for (std::int64_t index = 0; index < in[0].size(); ++index) {
                            if (!is_finite(in[1][index] + in[2][index])) continue;
                            call.outputs[0].set(index, in[3][index] + in[4][index] - in[0][index]);
                          }
                        })};
  add_pointwise(catalogue, {.name = "maximum",
                            .formula = "y = max(a, b), which is NaN if either is",
                            .gradient_formula = "dy goes to the larger; at a tie, da + db = dy",
                            .kind = selecting,
                            .slopes = {is_above, is_below},
                            .value = [](auto& at) { return maximum(at.a, at.b); },
                            .dropped_nan = -HUGE_VAL});
  catalogue.back().identities = {shares};
  add_pointwise(catalogue, {.name = "minimum",
                            .formula = "y = min(a, b), which is NaN if either is",
                            .gradient_formula = "dy goes to the smaller; at a tie, da + db = dy",
                            .kind = selecting,
                            .slopes = {is_below, is_above},
                            .value = [](auto& at) { return minimum(at.a, at.b); },
                            .dropped_nan = HUGE_VAL});
  catalogue.back().identities = {shares};
}

void add_selections(Catalogue& catalogue) {
  add_pointwise(catalogue, {.name = "where",
                            .formula = "y = a where condition holds, and b elsewhere",
                            .gradient_formula = "dy goes to the one that was chosen",
                            .kind = selecting,
                            .slopes = {[](auto& at) { return without_error(at.c); },
                                       [](auto& at) { return without_error(1.0 - at.c); }},
                            .value = [](auto& at) { return value_of(at.c) != 0 ? at.a : at.b; }});
  add_pointwise(
      catalogue,
      {.name = "dropout",
       .formula = "y = x / (1 - p) where mask holds, and 0 elsewhere",
       .gradient_formula = "dx = dy / (1 - p) where mask holds, and 0 elsewhere",
       .kind = kinked,
       .slopes = {[](auto& at) { return value_of(at.b) != 0 ? 1.0 / (1.0 - at.p) : at.zero; }},
       .value = [](auto& at) { return value_of(at.b) != 0 ? at.a / (1.0 - at.p) : at.zero; },
       .may_spread_nan = true});
}

void add_losses(Catalogue& catalogue) {
  add_pointwise(
      catalogue,
      {.name = "mse_loss",
       .formula = "y = (x - target)^2, and then its mean or sum",
       .gradient_formula = "dx = -dtarget = 2 * (x - target) * dy, over the count for a mean",
       .slopes = {[](auto& at) { return 2.0 * (at.a - at.b); },
                  [](auto& at) { return 2.0 * (at.b - at.a); }},
       .value = [](auto& at) { return (at.a - at.b) * (at.a - at.b); },
       .scenarios = {{2, {{"x", {normal, 1, 30}}, {"target", {normal, 1, 30}}}}}});
  add_pointwise(
      catalogue,
      {.name = "kl_div",
       .formula = R"(y = t * (log(t) - x), or 0 where t is 0, and then its mean or sum
t is target, or exp(target) with log_target. batchmean divides the sum by the first extent.)",
       .gradient_formula = "dx = -t * dy, over the divisor of a mean",
       .slopes = {[](auto& at) { return value_of(at.p) == 0 ? -at.b : -exp(at.b); }},
       .value =
           [](auto& at) {
             if (value_of(at.p) != 0) return exp(at.b) * (at.b - at.a);
             return value_of(at.b) == 0 ? at.zero : at.b * log(at.b) - at.b * at.a;
           },
       .plain_values = {{"target", {uniform}}},
       .scenarios = {{1, {{"target", {uniform, 0}}}}, {1, {{"target", {uniform, 0x1p-10}}}}},
       .may_spread_nan = true});
  add_pointwise(
      catalogue,
      {.name = "bce_with_logits",
       .formula =
           R"(y = weight * ((1 - target) * x + k * log(1 + exp(-x))), and then its mean or sum
k = 1 + (pos_weight - 1) * target)",
       .gradient_formula =
           "dx = weight * (k * sigmoid(x) - pos_weight * target) * dy, over the count for a mean",
       .slopes = {[](auto& at) {
         return at.c * ((1.0 + (at.d - 1.0) * at.b) * logistic(at.a) - at.d * at.b);
       }},
       .value =
           [](auto& at) {
             return at.c *
                    ((1.0 - at.b) * at.a + (1.0 + (at.d - 1.0) * at.b) * soft_positive(-at.a));
           },
       .plain_values = {{"target", {uniform}}, {"weight", {positive}}, {"pos_weight", {positive}}},
       .scenarios = {{4, {{"weight", {empty}}, {"pos_weight", {empty}}}},
                     {1, {{"target", {uniform, 0, 1}}}},
                     {1, {{"target", {uniform, 0}}, {"x", {normal, 64}}}}}});
}

}  // namespace

void define_elementwise(Catalogue& catalogue) {
  add_functions(catalogue);
  add_special_functions(catalogue);
  add_arithmetic(catalogue);
  add_extremes(catalogue);
  add_selections(catalogue);
  add_losses(catalogue);
}

}  // namespace gradgate
