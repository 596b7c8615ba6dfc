#include "conformance/search/trigger.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "conformance/search/extent_conditions.hpp"
#include "reference/errors.hpp"
#include "reference/text.hpp"

namespace gradgate {
namespace {

bool is_strided(const LayoutPlan& layout) {
  return layout.order != 0 || layout.step != 1 || layout.padding != 0;
}

Condition layout_condition(const Plan& shrunk, std::size_t operand) {
  const LayoutPlan& layout = shrunk.layouts[operand];
  const std::string& name = shrunk.operand_name(operand);
  const auto condition = [&](const std::string& text, auto test) {
    return Condition{Condition::decisive, "layout of " + name, name + text,
                     [=](const Plan& plan) { return test(plan.layouts[operand]); }};
  };
  if (layout.far_bits != 0) {
    return condition(" has offsets past 2^31", [](auto& other) { return other.far_bits != 0; });
  }
  if (layout.broadcast != 0) {
    return condition(" is broadcast", [](auto& other) { return other.broadcast != 0; });
  }
  if (layout.unit_stride) {
    return condition(" has an unusual stride on an axis of extent 1",
                     [](auto& other) { return other.unit_stride.has_value(); });
  }
  if (!is_strided(layout)) {
    return condition(" is misaligned", [](auto& other) { return other.offset != 0; });
  }
  return condition(" is not dense", [](auto& other) {
    return is_strided(other) || other.broadcast != 0 || other.far_bits != 0;
  });
}

std::string shown(const AttributeValue& value) {
  const std::string text = attribute_text(value);
  return text.empty() ? "empty" : text;
}

class Experiments {
 public:
  Experiments(const Plan& shrunk, const Plan& original, Prober& prober)
      : shrunk_(shrunk), plain_(Plan::simplest(*shrunk.op, shrunk.dtype)), prober_(prober) {
    prober.allow_for_luck(shrunk);
    Plan roomy = shrunk;
    for (const Axis& axis : shrunk.axes()) {
      if (shrunk.extent(axis.name) == 1) roomy.extents[axis.name] = 2;
    }
    if (roomy != shrunk && prober.probe(roomy) == Probe::fails) witnesses_.push_back(roomy);
    if (original != shrunk) witnesses_.push_back(original);
  }

  std::vector<Condition> conditions() {
    add_call_conditions();
    add_layout_conditions();
    add_value_conditions();
    add_attribute_conditions();
    for (Condition& condition : extent_conditions(shrunk_, prober_))
      all_.push_back(std::move(condition));
    return std::move(all_);
  }

 private:
  // Whether the change mends the failure. A shrunk case is degenerate, and many changes mend it
  // that would not mend a larger one, so the other witnesses must agree.
  template <class Change>
  bool mends(Change change) {
    const auto changed = [&](Plan plan) {
      change(plan);
      return plan;
    };
    if (changed(shrunk_) == shrunk_ ||
        prober_.probe_thoroughly(changed(shrunk_)) != Probe::passes) {
      return false;
    }
    const auto still_fails = [&](const Plan& plan) {
      return prober_.probe(changed(plan)) == Probe::fails;
    };
    return std::ranges::none_of(witnesses_, still_fails) && !prober_.is_exhausted();
  }

  void add_validity_condition(std::size_t violation) {
    const std::vector<Violation>& violations = shrunk_.op->cases.violations;
    Condition general{Condition::decisive, "validity", "the call is invalid",
                      [](const Plan& plan) { return plan.violation.has_value(); },
                      "the call is invalid"};
    bool is_alone = true;
    for (std::size_t other = 0; other < violations.size() && is_alone; ++other) {
      is_alone = other == violation || mends([&](Plan& plan) { plan.violation = other; });
    }
    if (is_alone) {
      general.text = violations[violation].description;
      general.holds = [=](const Plan& plan) { return plan.violation == violation; };
    }
    all_.push_back(std::move(general));
  }

  void add_call_conditions() {
    if (shrunk_.violation) add_validity_condition(*shrunk_.violation);
    if (mends([](Plan& plan) { plan.in_place = false; })) {
      all_.push_back({Condition::decisive, "place", "it runs in place",
                      [](const Plan& plan) { return plan.in_place; }});
    }
    if (mends([](Plan& plan) { plan.threads = 1; })) {
      all_.push_back({Condition::decisive, "threads", "it runs on several threads",
                      [](const Plan& plan) { return plan.threads > 1; }});
    }
  }

  void add_layout_conditions() {
    for (std::size_t operand = 0; operand < shrunk_.layouts.size(); ++operand) {
      if (!mends([&](Plan& plan) { plan.layouts[operand] = {}; })) continue;
      all_.push_back(layout_condition(shrunk_, operand));
      all_.back().general_text = shrunk_.operand_name(operand) + " is not dense and aligned";
    }
  }

  void add_value_conditions() {
    for (std::size_t input = 0; input < shrunk_.recipes.size(); ++input) {
      const Recipe& plain = plain_.recipes[input];
      if (!mends([&](Plan& plan) { plan.recipes[input] = plain; })) continue;
      const std::string& name = shrunk_.op->inputs[input].name;
      const std::string text = describe_values(shrunk_.recipes[input], plain);
      all_.push_back({Condition::decisive, "values of " + name, name + " " + text,
                      [=](const Plan& plan) {
                        return plan.recipes[input] != plain &&
                               describe_values(plan.recipes[input], plain) == text;
                      },
                      ""});
    }
  }

  void add_attribute_conditions() {
    for (const AttributeRule& rule : shrunk_.op->drawn_rules()) {
      std::vector<AttributeValue> passing;
      std::vector<std::string> passing_texts;
      std::vector<std::string> other_texts;
      for (const AttributeValue& choice : rule.distinct_choices()) {
        const bool passes = mends([&](Plan& plan) { plan.attributes.set(rule.name, choice); });
        (passes ? passing_texts : other_texts).push_back(shown(choice));
        if (passes) passing.push_back(choice);
      }
      if (passing.empty()) continue;
      // Only for text and booleans are the choices all the values that there are.
      const bool is_enumerated = std::holds_alternative<bool>(rule.default_value) ||
                                 std::holds_alternative<std::string>(rule.default_value);
      std::string text = " is " + join(other_texts, " or ");
      constexpr std::size_t kMostListed = 6;
      if (!is_enumerated && other_texts.size() > 1 && passing.size() > kMostListed) {
        text = " is like " + shown(shrunk_.attributes.at(rule.name)) + ", not like " +
               passing_texts.front();
      } else if (!is_enumerated) {
        text = other_texts.size() == 1 ? text + " (of those tried)"
                                       : " is not " + join(passing_texts, " or ");
      }
      all_.push_back({Condition::attribute, rule.name, rule.name + text,
                      [passing, name = rule.name](const Plan& plan) {
                        return std::ranges::none_of(passing, [&](const AttributeValue& one) {
                          return is_same_value(one, plan.attributes.at(name));
                        });
                      }});
    }
  }

  const Plan& shrunk_;
  Plan plain_;
  Prober& prober_;
  std::vector<Plan> witnesses_;  // Other failing plans.
  std::vector<Condition> all_;
};

using Names = std::set<std::string>;

Names names_of(const std::vector<Condition>& conditions, Condition::Kind kind,
               std::string Condition::*field) {
  Names names;
  for (const Condition& condition : conditions) {
    if (condition.kind == kind) names.insert(condition.*field);
  }
  return names;
}

bool is_nested(const Names& a, const Names& b) {
  return std::ranges::includes(a, b) || std::ranges::includes(b, a);
}

// A condition that is true where either is.
Condition either(Condition first, const Condition& second) {
  if (first.text.find(second.text) != std::string::npos) return first;
  first.text = first.general_text.empty() ? first.text + " or " + second.text : first.general_text;
  first.holds = [a = first.holds, b = second.holds](const Plan& plan) {
    return a(plan) || b(plan);
  };
  return first;
}

}  // namespace

std::string describe_values(const Recipe& recipe, const Recipe& plain) {
  if (recipe.plant) {
    const double value = recipe.plant->value;
    return std::isnan(value)   ? "holds a NaN"
           : std::isinf(value) ? "holds an infinity"
           : value == 0        ? "holds an exact zero"
                               : "holds an outlier";
  }
  if (recipe.distribution == Distribution::bits) return "holds arbitrary bit patterns";
  if (std::isnan(recipe.shift)) return "is NaN";
  if (recipe.shift != plain.shift) return "has a mean far larger than its spread";
  if (recipe.scale != plain.scale) return recipe.scale > plain.scale ? "is large" : "is tiny";
  if (plain.distribution == Distribution::derived) return "is not what the forward would save";
  switch (recipe.distribution) {
    case Distribution::positive:
      return "is all positive";
    case Distribution::sparse:
      return "holds exact zeros";
    case Distribution::integers:
    case Distribution::powers:
      return "holds values that repeat and add exactly";
    case Distribution::constant:
      return "is constant";
    case Distribution::ramp:
      return "is sorted";
    case Distribution::empty:
      return "is empty";
    default:
      return "is drawn as " + recipe.text();
  }
}

Trigger::Trigger(const Plan& shrunk, const Plan& original, Prober& prober)
    : conditions_(Experiments(shrunk, original, prober).conditions()) {}

bool Trigger::holds(const Plan& plan) const {
  return std::ranges::all_of(conditions_, [&](const Condition& one) { return one.holds(plan); });
}

bool Trigger::merge(const Trigger& other, const Plan& others_plan, const Plan& others_original) {
  const Names mine = names_of(conditions_, Condition::decisive, &Condition::subject);
  const Names theirs = names_of(other.conditions_, Condition::decisive, &Condition::subject);
  const bool is_same =
      mine.empty() && theirs.empty()
          ? is_nested(names_of(conditions_, Condition::attribute, &Condition::subject),
                      names_of(other.conditions_, Condition::attribute, &Condition::subject))
          : !mine.empty() && !theirs.empty() && is_nested(mine, theirs);
  // Shrinking may end inside this trigger by chance, in a case that has a cause of its own.
  const bool has_own_cause = !mine.empty() && !theirs.empty();
  if (!is_same && (has_own_cause || !holds(others_plan))) return false;

  // A condition that the other case fails without was never needed.
  std::vector<Condition> shared;
  for (const Condition& condition : conditions_) {
    const auto twin = std::ranges::find(other.conditions_, condition.subject, &Condition::subject);
    if (condition.holds(others_plan) &&
        (condition.holds(others_original) || twin != other.conditions_.end())) {
      shared.push_back(condition);
    } else if (twin != other.conditions_.end() && twin->kind == condition.kind) {
      if (condition.kind == Condition::decisive) shared.push_back(either(condition, *twin));
      if (condition.kind == Condition::threshold) shared.push_back(*twin);
    }
  }
  conditions_ = std::move(shared);
  return true;
}

std::vector<std::string> Trigger::phrases() const {
  std::vector<std::string> texts;
  texts.reserve(conditions_.size());
  for (const Condition& condition : conditions_) texts.push_back(condition.text);
  return texts;
}

}  // namespace gradgate
