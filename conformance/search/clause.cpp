// Finds which layouts, values and attributes a failure needs, by undoing each in turn.
#include "conformance/search/clause.hpp"

#include <algorithm>

#include "conformance/search/variety.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostListedValues = 8;
constexpr std::size_t kMostKindsOfValues = 4;

// Names the values that pass if those are fewer. False if no value passes, or too many are named.
bool simplify(ValueTest& test, std::vector<std::string> choices) {
  if (!test.is_negated) {
    std::erase_if(choices, [&](auto& one) { return std::ranges::count(test.values, one) > 0; });
    if (choices.empty()) return false;
    if (test.is_of_those_tried && test.values.size() > 1 && choices.size() <= test.values.size()) {
      test = {.factors = test.factors, .values = choices, .is_negated = true};
    }
  }
  std::ranges::sort(test.values, {},
                    [](const std::string& one) { return std::pair(one.size(), one); });
  return !test.values.empty() && test.values.size() <= kMostListedValues;
}

// Another rank or axis would otherwise change the length of a row too, and be blamed for that.
void set_keeping_measures(const Option& option, const AttributeValue& value, Plan& plan) {
  const Plan before = plan;
  option.set(plan.attributes, value);
  const auto size_in = [](const Plan& one, const Measure& measure) {
    std::int64_t product = 1;
    for (const std::string& axis : measure.axes) product *= one.extent(axis);
    return product;
  };
  for (const Measure& old : before.op->measures(before.attributes)) {
    for (const Measure& measure : plan.op->measures(plan.attributes)) {
      if (measure.name != old.name || measure.axes.empty() ||
          size_in(plan, measure) == size_in(before, old))
        continue;
      for (const std::string& axis : measure.axes) plan.extents.erase(axis);
      plan.extents[measure.axes.back()] = size_in(before, old);
    }
  }
}

class Experiments {
 public:
  Experiments(const Plan& failing, const std::vector<Plan>& larger, Prober& prober)
      : failing_(failing), larger_(larger), prober_(prober) {}

  std::vector<Clause> clauses() {
    add_call_clauses();
    for (std::size_t operand = 0; operand < failing_.layouts.size(); ++operand)
      add_layout_clause(operand);
    for (std::size_t input = 0; input < failing_.recipes.size(); ++input) add_values_clause(input);
    for (const Option& option : options_of(failing_.op->drawn_rules(), {}))
      add_option_clause(option);
    return std::move(all_);
  }

 private:
  // Whether the change removes the failure. A shrunk case is degenerate and many irrelevant changes
  // make it pass, so the change must also stop the larger failing plans from failing.
  bool fixes(const Variation& change) {
    const auto changed = [&](Plan plan) {
      change(plan);
      return plan;
    };
    if (changed(failing_) == failing_ ||
        prober_.probe_thoroughly(changed(failing_)) != Probe::passes) {
      return false;
    }
    return std::ranges::none_of(
        larger_, [&](auto& plan) { return prober_.probe(changed(plan)) == Probe::fails; });
  }

  // `choice` picks a part of a plan. The clause is added if the first other value fixes the
  // failure.
  template <class Choice, class Value>
  void add_if_needed(Clause clause, Choice choice, const std::vector<Value>& others) {
    const auto change_to = [&](const Value& value) -> Variation {
      return [choice, value](Plan& plan) { choice(plan) = value; };
    };
    if (others.empty() || !fixes(change_to(others[0]))) return;
    Plan own = failing_;
    clause.impose = change_to(choice(own));
    std::ranges::transform(others, std::back_inserter(clause.variations), change_to);
    all_.push_back(std::move(clause));
  }

  void add_call_clauses() {
    if (const std::optional<std::size_t> own = failing_.violation) {
      const std::vector<Violation>& violations = failing_.op->cases.violations;
      bool is_alone = true;
      for (std::size_t other = 0; other < violations.size() && is_alone; ++other) {
        is_alone = other == own || fixes([&](Plan& plan) { plan.violation = other; });
      }
      all_.push_back({Clause::call,
                      "validity",
                      is_alone ? Fact{Trait::violation, "", violations[*own].description}
                               : Fact{Trait::invalid_call},
                      [own](Plan& plan) { plan.violation = own; },
                      {},
                      true});
    }
    add_if_needed(
        {Clause::call, "place", Fact{Trait::in_place}},
        [](Plan& plan) -> bool& { return plan.in_place; }, std::vector{false});
    add_if_needed(
        {Clause::call, "threads", Fact{Trait::several_threads}},
        [](Plan& plan) -> int& { return plan.threads; }, std::vector{1});
  }

  void add_layout_clause(std::size_t operand) {
    if (failing_.layouts[operand] == LayoutPlan()) return;
    const std::string& name = failing_.operand_name(operand);
    const std::vector<Fact> own = Facts(failing_).about(name, is_of_layout);
    if (own.empty()) return;
    std::vector<LayoutPlan> others = {{}};
    Draw draw{rc::Random(failing_.seed)};
    for (std::size_t turn = 0; turn < 2 * kLayoutWeights.size(); ++turn) {
      others.push_back(draw_layout(draw, static_cast<LayoutKind>(turn % kLayoutWeights.size())));
    }
    add_if_needed(
        {Clause::layout, "layout of " + name, own[0]},
        [operand](Plan& plan) -> LayoutPlan& { return plan.layouts[operand]; }, others);
  }

  void add_values_clause(std::size_t input) {
    const Op& op = *failing_.op;
    const OperandRule& rule = op.inputs[input];
    if (failing_.recipes[input] == rule.plain_values) return;
    std::vector<Recipe> others = {rule.plain_values};
    for (const Scenario& scenario : op.cases.scenarios
                                        ? op.cases.scenarios(failing_.dtype, failing_.attributes)
                                        : std::vector<Scenario>()) {
      const auto recipe = scenario.recipes.find(rule.name);
      if (recipe != scenario.recipes.end()) others.push_back(recipe->second);
    }
    for (const double value : special_values(failing_.dtype)) {
      if (rule.takes_special_values) others.emplace_back(rule.plain_values).plant = {value, 1};
    }
    add_if_needed(
        {Clause::values, "values of " + rule.name, fact_of(rule, failing_.recipes[input])},
        [input](Plan& plan) -> Recipe& { return plan.recipes[input]; }, others);
  }

  void add_option_clause(const Option& option) {
    const auto change_to = [&](const AttributeValue& value) -> Variation {
      return [option, value](Plan& plan) { set_keeping_measures(option, value, plan); };
    };
    const AttributeValue own = option.get(failing_.attributes);
    Clause clause{Clause::attribute, option.name(), {}, change_to(own)};
    std::vector<std::string> failing = {shown_value(own)};
    for (const AttributeValue& value : option.values) {
      const bool passes = fixes(change_to(value));
      clause.choices.push_back(shown_value(value));
      if (!passes && !is_same_value(value, own)) failing.push_back(shown_value(value));
      clause.variations.insert(passes ? clause.variations.begin() : clause.variations.end(),
                               change_to(value));
    }
    // The choices list every possible value only for text and boolean attributes.
    const bool is_enumerated =
        std::holds_alternative<bool>(own) || std::holds_alternative<std::string>(own);
    ValueTest test{
        .factors = {option.name()}, .values = failing, .is_of_those_tried = !is_enumerated};
    if (!simplify(test, clause.choices)) return;
    clause.condition = test;
    all_.push_back(std::move(clause));
  }

  const Plan& failing_;
  const std::vector<Plan>& larger_;
  Prober& prober_;
  std::vector<Clause> all_;
};

bool widen_layout(Fact& fact, const Facts& facts) {
  const bool has_gaps = fact.trait != Trait::misaligned && fact.trait != Trait::unit_stride &&
                        fact.trait != Trait::any_layout;
  fact.trait = has_gaps && facts.meet(Fact{Trait::strided, fact.operand}) ? Trait::strided
                                                                          : Trait::any_layout;
  return facts.meet(fact);
}

// Adds the case's own kind of values as an alternative, on the same operand if it can.
bool widen_values(std::vector<Fact>& kinds, const Facts& facts) {
  std::vector<Fact> own = facts.about(kinds[0].operand, is_of_values);
  if (own.empty()) own = facts.about("", is_of_values);
  if (own.empty()) return false;
  const std::string operand = kinds.emplace_back(own[0]).operand;
  const auto is_its = [&](const Fact& one) { return one.operand == operand; };
  const auto is_ordinary = [&](const Fact& one) {
    return is_its(one) && !is_extreme(one.trait) && one.trait != Trait::extreme_values;
  };
  if (static_cast<std::size_t>(std::ranges::count_if(kinds, is_its)) > kMostKindsOfValues) {
    const bool is_any = std::ranges::any_of(kinds, is_ordinary);
    std::erase_if(kinds, is_its);
    kinds.push_back({is_any ? Trait::unusual_values : Trait::extreme_values, operand});
  }
  return kinds.size() <= kMostKindsOfValues + 1;
}

bool widen_test(Clause::Kind kind, ValueTest& test, const Facts& facts) {
  constexpr std::int64_t kNarrowestVector = 4;
  const std::optional<std::string> value = facts.value_of(test.factors);
  if (!value) return false;
  if (kind == Clause::attribute) {
    test.is_negated ? void(std::erase(test.values, *value)) : test.values.push_back(*value);
    return true;
  }
  std::int64_t extent = parse_integer(*value);
  const bool is_multiple = test.relation == ValueTest::multiple && !test.is_negated;
  if (is_multiple) extent &= -extent;
  test.values = {std::to_string(extent)};
  return is_multiple ? extent >= kNarrowestVector : kind == Clause::threshold && extent > 2;
}

}  // namespace

bool Clause::widen_to(const Facts& facts) {
  if (facts.meet(condition)) return true;
  is_confirmed = kind == call && topic == "validity";
  if (kind == layout) return widen_layout(condition.facts[0], facts);
  if (kind == values) return widen_values(condition.facts, facts);
  if (kind != call) {
    return widen_test(kind, condition.tests[0], facts) &&
           (kind != attribute || simplify(condition.tests[0], choices));
  }
  condition = Fact{Trait::invalid_call};
  return is_confirmed && facts.meet(condition);
}

std::vector<Clause> choice_clauses(const Plan& failing, const std::vector<Plan>& larger,
                                   Prober& prober) {
  return Experiments(failing, larger, prober).clauses();
}

}  // namespace gradgate
