// What a finding's "only when" and a baseline's `when` say of a case, as data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradgate {

struct Op;

enum class Trait : std::uint8_t {
  // Of the call.
  valid_call,
  invalid_call,
  in_place,
  several_threads,
  listed_only,  // True of no case, so an entry that has it covers only the cases that it lists.
  violation,    // The way in which the call is invalid.
  unknown,      // Words that this release cannot read. They are kept, and are true of no case.
  // Of an operand's layout, the most unusual first.
  far_offsets,
  broadcast,
  unit_stride,
  channels_last,
  transposed,
  strided,
  misaligned,
  any_layout,
  // Of an input's values, the extreme ones first.
  nan,
  infinity,
  outlier,
  any_bits,
  all_nan,
  large,
  tiny,
  exact_zero,
  offset,
  inconsistent,
  positive,
  negative,
  zeros,
  exact_sums,
  constant,
  sorted,
  empty,
  ignored_rows,
  one_index,
  drawn_as,
  extreme_values,
  unusual_values
};

inline bool is_of_layout(Trait one) {
  return one >= Trait::far_offsets && one <= Trait::any_layout;
}
inline bool is_of_values(Trait one) { return one >= Trait::nan; }
inline bool is_extreme(Trait one) { return one >= Trait::nan && one <= Trait::tiny; }

struct Fact {
  Trait trait;
  std::string operand;
  std::string detail;  // The violation's description, the recipe, or the unknown words.

  bool operator==(const Fact&) const = default;
};

// Of an attribute, an axis or a product of axes.
struct ValueTest {
  enum Relation : std::uint8_t { equal, at_least, at_most, multiple };

  std::vector<std::string> factors;
  Relation relation = equal;
  std::vector<std::string> values;  // It holds for any of them.
  bool is_negated = false;
  bool is_of_those_tried = false;  // Other values than were tried may fail too.

  bool operator==(const ValueTest&) const = default;
};

// True if any of its parts is.
struct Condition {
  std::vector<Fact> facts;
  std::vector<ValueTest> tests;

  Condition() = default;
  Condition(Fact fact) : facts{std::move(fact)} {}
  Condition(ValueTest test) : tests{std::move(test)} {}

  bool operator==(const Condition&) const = default;
};

using Conditions = std::vector<Condition>;  // All must hold.

// The one printer and parser. Stored files hold these words, so they never change.
std::string text_of(const Condition& condition);
std::vector<std::string> texts_of(const Conditions& conditions);

// Takes any letter case. The op tells attributes from operands, and may be null if it has none.
Condition parse_condition(const Op* op, std::string_view text);
Fact parse_fact(std::string_view text);  // Unknown words are taken for a violation.

}  // namespace gradgate
