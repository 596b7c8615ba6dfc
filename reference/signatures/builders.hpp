// Short ways to write the parts of a signature, and the lists that hold the built-in ones.
#pragma once

#include "reference/signatures/geometry.hpp"
#include "reference/signatures/signature.hpp"

namespace gradgate {

// The role decides the usual type and values. Axes are written as in "N, C, ...".
OperandRule operand(Role role, std::string name, std::string_view axes, std::string description);
OperandRule data(std::string name, std::string_view axes, std::string description = "");
OperandRule parameter(std::string name, std::string_view axes, std::string description = "");
OperandRule constant_input(std::string name, std::string_view axes, std::string description = "");
OperandRule statistic(std::string name, std::string_view axes, std::string description = "");
OperandRule upstream(std::string name, std::string_view axes);

OperandRule optional(OperandRule input);
OperandRule in_place_over(std::string input, OperandRule output);
OperandRule with_type(TypeRule type, OperandRule operand);

// The first choice is the default.
template <class Value>
AttributeRule rule_of(std::string name, std::string description,
                      const std::vector<Value>& choices) {
  return {std::move(name), std::move(description), choices.at(0), {choices.begin(), choices.end()}};
}
inline constexpr auto integer_rule = rule_of<std::int64_t>;
inline constexpr auto integers_rule = rule_of<Integers>;
inline constexpr auto text_rule = rule_of<std::string>;
inline constexpr auto real_rule = rule_of<double>;
AttributeRule boolean_rule(std::string name, std::string description, bool usual = false);

// A number for each of an image's 1 to 3 axes, from `least` to 2^20, so that no product of two
// overflows. The choices are written for the height and the width.
AttributeRule window_rule(std::string name, std::string description, double least,
                          std::vector<Integers> choices, std::size_t rank = 2);
AttributeRule opt_in(AttributeRule rule);
AttributeRule loss_reduction_rule();

// The usual lists, weighted to half of all draws, and then each other set of up to four axes,
// counted from the start and from the end.
std::vector<Integers> with_every_set_of_axes(const std::vector<Integers>& usual);

// Of x, along the attribute `axis`, which is drawn from these. y has x's shape.
Signature row_wise(std::string name, std::string summary, const Integers& axes,
                   BackwardInputs backward = BackwardInputs::inputs);
// Of x, over the attribute `axes`.
Signature reduction(std::string name, std::string summary);

std::vector<Signature> normalisation_signatures();
std::vector<Signature> layer_signatures();
std::vector<Signature> pointwise_signatures();
std::vector<Signature> reduction_signatures();
std::vector<Signature> movement_signatures();
std::vector<Signature> quantization_signatures();
std::vector<Signature> oneflow_signatures();

}  // namespace gradgate
