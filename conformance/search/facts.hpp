// The properties of one case (attributes, extents, layouts, values), for testing conditions.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/results/condition.hpp"
#include "conformance/search/plan.hpp"

namespace gradgate {

// The most unusual trait of a recipe, which must differ from the plain one.
Fact fact_of(const OperandRule& input, const Recipe& recipe);

// What is unusual in each operand's layout and values, the most unusual first.
std::vector<Fact> facts_of_operands(const Plan& plan);

bool is_related(ValueTest::Relation relation, double value, double other);
std::string shown_value(const AttributeValue& value);  // In the form that ValueTest uses.

class Facts {
 public:
  Facts() = default;  // For a case whose plan is unknown. It meets no condition.
  explicit Facts(const Plan& plan);

  // Only what is known without a plan: the attributes, and which inputs are not finite.
  explicit Facts(const Trial& trial);

  // One line for each: "C=9" for a value, and "x is broadcast" for anything else that is true.
  static Facts parse(std::string_view text);
  std::string text() const;

  bool meet(const Condition& condition) const;
  bool meet_all(const Conditions& conditions) const;

  // Of an attribute, or of a product of axes. Empty if the case has none such.
  std::optional<std::string> value_of(const AxisNames& factors) const;

  // Those of this operand, or of any if the name is empty. The most unusual come first.
  std::vector<Fact> about(const std::string& operand, bool (*is_wanted)(Trait)) const;

  std::size_t fact_count() const { return facts_.size(); }  // The plainest case has the fewest.

  // Also true if the facts are unknown. With extreme inputs, error sizes are not comparable.
  bool may_have_extreme_values() const;

 private:
  bool pass(const ValueTest& test) const;
  void add_attributes(const Op& op, const Attributes& attributes);

  std::vector<std::pair<std::string, std::string>> values_;  // Of attributes and axes.
  std::vector<Fact> facts_;
};

// Written beside a saved case, so that a baseline's conditions can be tested on it.
inline constexpr std::string_view kFactsFileName = "facts.txt";

// Reads the folder's facts file. Without one, derives the facts from the tensors.
Facts facts_of_folder(const std::filesystem::path& folder, const Trial& trial);

}  // namespace gradgate
