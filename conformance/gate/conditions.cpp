// The conditions that a baseline may hold, and how an update loosens them.
#include <algorithm>

#include "conformance/gate/drafting.hpp"
#include "conformance/search/facts.hpp"
#include "conformance/search/generator.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

std::optional<AttributeRule> attribute_in(const Op& op, const ValueTest& test) {
  for (AttributeRule& rule : op.drawn_rules()) {
    if (test.factors.size() == 1 && same_ignoring_case(rule.name, test.factors[0]))
      return std::move(rule);
    for (const Option& option : options_of({rule}, {})) {
      if (test.factors.size() == 1 && same_ignoring_case(option.name(), test.factors[0])) {
        return AttributeRule{option.name(), "", option.values[0]};
      }
    }
  }
  return std::nullopt;
}

bool has_axis(const Op& op, std::string_view name) {
  return std::ranges::any_of(axis_names(op), std::bind_front(same_ignoring_case, name));
}

std::vector<Fact> possible_facts(const Op& op) {
  std::vector<Fact> all;
  for (const Violation& one : op.cases.violations)
    all.push_back({Trait::violation, "", one.description});
  for (int number = 0; number <= static_cast<int>(Trait::unusual_values); ++number) {
    const auto trait = static_cast<Trait>(number);
    if (trait < Trait::violation) all.push_back({trait});
    if (!is_of_layout(trait) && !is_of_values(trait)) continue;
    for (const OperandRule& input : op.inputs) all.push_back({trait, input.name});
    if (is_of_values(trait)) continue;
    for (const OperandRule& output : op.outputs) all.push_back({trait, output.name});
  }
  return all;
}

void require_values(const ValueTest& test, const std::optional<AttributeRule>& rule) {
  for (const std::string& value : test.values) {
    if (!rule || test.relation != ValueTest::equal) {
      parse_real(value);
    } else if (!same_ignoring_case(value, shown_value(std::string()))) {
      const AttributeValue accepted = rule->accept(value);
      const bool is_number = std::holds_alternative<double>(accepted) ||
                             std::holds_alternative<std::int64_t>(accepted);
      if (is_number || same_ignoring_case(shown_value(accepted), value)) continue;
      throw InputError("write " + quote(value) + " as " + shown_value(accepted));
    }
  }
}

}  // namespace

void require_condition_of(const Op& op, const Condition& condition) {
  const std::vector<Fact> possible = possible_facts(op);
  const auto require = [&](bool is_known) {
    if (!is_known)
      throw_unknown("condition", text_of(condition), texts_of({possible.begin(), possible.end()}));
  };
  for (const Fact& fact : condition.facts) {
    require(std::ranges::any_of(possible, [&](const Fact& one) {
      return one.trait == fact.trait && same_ignoring_case(one.operand, fact.operand);
    }));
  }
  for (const ValueTest& test : condition.tests) {
    const std::optional<AttributeRule> rule = attribute_in(op, test);
    require(rule ||
            std::ranges::all_of(test.factors, [&](auto& name) { return has_axis(op, name); }));
    with_context(quote(text_of(condition)), [&] { require_values(test, rule); });
  }
}

Topic topic_of(const Op& op, const Condition& condition) {
  if (condition.tests.empty()) {
    const Trait trait = condition.facts.at(0).trait;
    return is_of_layout(trait) ? Topic::layout : is_of_values(trait) ? Topic::values : Topic::call;
  }
  if (attribute_in(op, condition.tests[0])) return Topic::attribute;
  return condition.tests[0].relation == ValueTest::at_least ? Topic::least_extent : Topic::extent;
}

std::optional<Condition> weakened(const Op& op, const Condition& condition) {
  constexpr std::int64_t kWidestVector = 128;
  const Topic topic = topic_of(op, condition);
  Condition weaker = condition;
  if (condition.tests.empty()) {
    const Fact& fact = condition.facts[0];
    if (topic == Topic::layout) weaker = Fact{Trait::any_layout, fact.operand};
    if (topic == Topic::values) {
      // Each operand's kinds of values give way to the narrowest class that holds them all.
      weaker.facts.clear();
      for (const Fact& one : condition.facts) {
        const bool is_any = std::ranges::any_of(condition.facts, [&](const Fact& other) {
          return other.operand == one.operand && !is_extreme(other.trait);
        });
        const Fact wider{is_any ? Trait::unusual_values : Trait::extreme_values, one.operand};
        if (std::ranges::count(weaker.facts, wider) == 0) weaker.facts.push_back(wider);
      }
    }
    if (fact.trait == Trait::violation) weaker = Fact{Trait::invalid_call};
  } else if (topic != Topic::attribute) {
    ValueTest& test = weaker.tests[0];
    const std::int64_t number = parse_integer(test.values[0]);
    if (topic == Topic::least_extent && number > 4)
      test.values = {std::to_string((number + 1) / 2)};
    if (test.relation == ValueTest::multiple && test.is_negated && number < kWidestVector) {
      test.values = {std::to_string(2 * number)};
    }
  }
  return weaker == condition ? std::nullopt : std::optional(weaker);
}

}  // namespace gradgate
