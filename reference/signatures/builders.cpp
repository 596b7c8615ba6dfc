#include "reference/signatures/builders.hpp"

#include "reference/core/text.hpp"

namespace gradgate {

OperandRule operand(Role role, std::string name, std::string_view axes, std::string description) {
  OperandRule rule{std::move(name), {}, std::move(description), role};
  for (const std::string_view axis : split(axes, ',')) {
    if (!axis.empty()) rule.axes.emplace_back(axis.substr(axis.find_first_not_of(' ')));
  }
  rule.takes_nan = role != Role::index && role != Role::mask && role != Role::file;
  rule.takes_special_values = role == Role::data || role == Role::gradient;
  if (role == Role::index) {
    rule.type = {TypeRule::fixed, DType::i64};
    rule.plain_values = {Distribution::uniform, 1 << 24};  // The op wraps them into their range.
  } else if (role == Role::mask) {
    rule.type = {TypeRule::fixed, DType::boolean};
    rule.plain_values = {Distribution::sparse};
  } else if (role == Role::statistic) {
    rule.type = {TypeRule::of_statistics};
    rule.plain_values = {Distribution::derived};
  } else if (role == Role::file) {
    rule.type = {TypeRule::fixed, DType::u8};
  }
  return rule;
}

OperandRule data(std::string name, std::string_view axes, std::string description) {
  return operand(Role::data, std::move(name), axes, std::move(description));
}

OperandRule parameter(std::string name, std::string_view axes, std::string description) {
  return operand(Role::parameter, std::move(name), axes, std::move(description));
}

OperandRule constant_input(std::string name, std::string_view axes, std::string description) {
  return operand(Role::constant, std::move(name), axes, std::move(description));
}

OperandRule statistic(std::string name, std::string_view axes, std::string description) {
  return operand(Role::statistic, std::move(name), axes, std::move(description));
}

OperandRule upstream(std::string name, std::string_view axes) {
  return operand(Role::gradient, std::move(name), axes, "the upstream gradient");
}

OperandRule optional(OperandRule input) {
  input.is_optional = true;
  input.takes_special_values = false;
  return input;
}

OperandRule in_place_over(std::string input, OperandRule output) {
  output.may_overwrite = std::move(input);
  return output;
}

OperandRule with_type(TypeRule type, OperandRule operand) {
  operand.type = type;
  return operand;
}

AttributeRule boolean_rule(std::string name, std::string description, bool usual) {
  return {std::move(name), std::move(description), usual, {usual, !usual}};
}

AttributeRule window_rule(std::string name, std::string description, double least,
                          std::vector<Integers> choices, std::size_t rank) {
  constexpr std::int64_t kDeepest = 3;  // Volumes grow quickly.
  for (Integers& choice : choices) {
    if (rank == 3) choice.insert(choice.begin(), std::min(choice[1], kDeepest));
    choice.resize(rank);
  }
  AttributeRule rule = integers_rule(std::move(name), std::move(description), choices);
  rule.length = rank;
  return rule.within(least, 1 << 20);
}

AttributeRule opt_in(AttributeRule rule) {
  rule.is_opt_in = true;
  return rule;
}

std::vector<Integers> with_every_set_of_axes(const std::vector<Integers>& usual) {
  constexpr int kRank = 4;
  std::vector<Integers> others, all;
  for (int set = 1; set < 1 << kRank; ++set) {
    Integers from_start, from_end;
    for (int axis = 0; axis < kRank; ++axis) {
      if ((set >> axis & 1) == 0) continue;
      from_start.push_back(axis);
      from_end.push_back(-1 - axis);
    }
    others.insert(others.end(), {from_start, from_end});
  }
  while (all.size() < others.size()) all.insert(all.end(), usual.begin(), usual.end());
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

AttributeRule loss_reduction_rule() {
  return text_rule("reduction", "what becomes of the elements' losses", {"mean", "sum", "none"});
}

}  // namespace gradgate
