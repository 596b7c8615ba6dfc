// The signatures of ops that compute each element from the matching elements of their inputs.

#include <cmath>

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

Signature unary(const char* name, std::vector<AttributeRule> attributes = {},
                BackwardInputs backward = BackwardInputs::inputs) {
  return {.name = name,
          .inputs = {data("x", "...")},
          .outputs = {in_place_over("x", data("y", "..."))},
          .attributes = std::move(attributes),
          .backward = backward};
}

// Each input has axes of its own. TERMS... is their broadcast shape.
Signature broadcasting(const char* name, std::vector<OperandRule> inputs,
                       std::vector<AttributeRule> attributes = {}) {
  for (OperandRule& input : inputs) input.axes = {input.name + "..."};
  const auto rule = [inputs](Binding& call) {
    Shape shape;
    for (const OperandRule& input : inputs)
      shape = broadcast_shape(shape, call.axes(input.axes[0]), input.name);
    const bool reduces =
        call.attributes.find("reduction") != nullptr && call.attributes.text("reduction") != "none";
    call.set_axes("Y...", reduces ? Shape() : shape);
    call.set_axes("TERMS...", shape);
  };
  return {.name = name,
          .inputs = inputs,
          .outputs = {data("y", "Y...")},
          .attributes = std::move(attributes),
          .axes = {{"Y...",
                    "the inputs' axes broadcast as in NumPy, or none for a loss that is reduced"}},
          .rule = rule};
}

}  // namespace

std::vector<Signature> pointwise_signatures() {
  constexpr BackwardInputs kEither = BackwardInputs::input_or_output;
  const OperandRule x = data("x", ""), a = data("a", ""), b = data("b", "");
  const AttributeRule alpha = real_rule("alpha", "b's factor", {1, 1, 2, -0.3});
  const AttributeRule curve = text_rule("approximate", "the curve", {"none", "tanh"});
  OperandRule fixed_target = constant_input("target", "");
  fixed_target.takes_special_values = true;
  return {unary("relu", {}, kEither),
          unary("leaky_relu",
                {real_rule("negative_slope", "the slope below 0", {0.01, 0.2, 0, 2, -0.5})}),
          unary("elu", {real_rule("alpha", "minus the limit at -inf", {1, 1, 0.5, 1.67})}, kEither),
          unary("softplus", {real_rule("beta", "the sharpness", {1, 1, 2, 0.3}),
                             real_rule("threshold", "where it becomes linear", {20, 20, 2})}),
          unary("hardswish"),
          unary("sigmoid", {}, kEither),
          unary("tanh", {}, kEither),
          unary("silu"),
          broadcasting("swiglu", {data("gate", ""), data("up", "")}),
          unary("gelu", {curve}),
          broadcasting("geglu", {data("gate", ""), data("up", "")}, {curve}),
          unary("mish"),
          unary("exp", {}, kEither),
          unary("expm1"),
          unary("log"),
          unary("log1p"),
          unary("sin"),
          unary("cos"),
          unary("erf"),
          unary("reciprocal"),
          unary("sqrt", {}, kEither),
          unary("rsqrt", {}, kEither),
          unary("abs"),
          unary("clamp", {real_rule("min", "the lower limit", {-HUGE_VAL, -1, 0, -0.3, 2}),
                          real_rule("max", "the upper limit", {HUGE_VAL, 1, 6, 0.7})}),
          broadcasting("add", {a, b}, {alpha}),
          broadcasting("sub", {a, b}, {alpha}),
          broadcasting("mul", {a, b}),
          broadcasting("div", {a, b}),
          broadcasting("pow", {a, b}),
          broadcasting("maximum", {a, b}),
          broadcasting("minimum", {a, b}),
          broadcasting("where", {a, b, operand(Role::mask, "condition", "", "")}),
          broadcasting("dropout", {x, operand(Role::mask, "mask", "", "")},
                       {real_rule("p", "the share that was dropped, below 1", {0.5, 0.1, 0.9, 0})}),
          broadcasting("mse_loss", {x, data("target", "")}, {loss_reduction_rule()}),
          broadcasting("kl_div", {x, constant_input("target", "")},
                       {text_rule("reduction", "what becomes of the elements' losses",
                                  {"mean", "batchmean", "sum", "none"}),
                        boolean_rule("log_target", "whether target holds logarithms, as x does")}),
          broadcasting("bce_with_logits",
                       {x, fixed_target, optional(constant_input("weight", "")),
                        optional(constant_input("pos_weight", ""))},
                       {loss_reduction_rule()})};
}

}  // namespace gradgate
