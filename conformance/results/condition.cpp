#include "conformance/results/condition.hpp"

#include <algorithm>
#include <array>

#include "reference/catalogue/op.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

using enum Trait;

// Each follows the operand's name, and comes before the detail.
constexpr std::pair<Trait, std::string_view> kWords[] = {
    {valid_call, "the call is valid"},
    {invalid_call, "the call is invalid"},
    {in_place, "it runs in place"},
    {several_threads, "it runs on several threads"},
    {listed_only, "it is listed in cases"},
    {far_offsets, " has offsets past 2^31"},
    {broadcast, " is broadcast"},
    {unit_stride, " has an unusual stride on an axis of extent 1"},
    {channels_last, " is channels-last"},
    {transposed, " is transposed"},
    {strided, " is not dense"},
    {misaligned, " is misaligned"},
    {any_layout, " is not dense and aligned"},
    {Trait::nan, " holds a NaN"},
    {infinity, " holds an infinity"},
    {outlier, " holds an outlier"},
    {any_bits, " holds arbitrary bit patterns"},
    {all_nan, " is NaN"},
    {large, " is large"},
    {tiny, " is tiny"},
    {exact_zero, " holds an exact zero"},
    {offset, " has a mean far larger than its spread"},
    {inconsistent, " is not what the forward would save"},
    {positive, " is all positive"},
    {negative, " is all negative"},
    {zeros, " holds exact zeros"},
    {exact_sums, " holds values that repeat and add exactly"},
    {constant, " is constant"},
    {sorted, " is sorted"},
    {empty, " is empty"},
    {ignored_rows, " has rows that are ignored"},
    {one_index, " repeats one index"},
    {drawn_as, " is drawn as "},
    {extreme_values, " holds extreme values"},
    {unusual_values, " holds unusual values"}};

// In the order of ValueTest::Relation.
constexpr std::array<std::string_view, 4> kRelations = {"", "at least ", "at most ",
                                                        "a multiple of "};
constexpr std::string_view kOfThoseTried = " (of those tried)";

std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  const std::string plain = lower_case(text);
  std::size_t start = 0;
  for (auto at = plain.find(separator); at != std::string::npos;
       at = plain.find(separator, start)) {
    parts.emplace_back(text.substr(start, at - start));
    start = at + separator.size();
  }
  parts.emplace_back(text.substr(start));
  return parts;
}

std::string text_of(const ValueTest& test) {
  const std::string start = join(test.factors, " * ") + " is ";
  return start + (test.is_negated ? "not " : "") + std::string(kRelations[test.relation]) +
         join(test.values, " or ") + std::string(test.is_of_those_tried ? kOfThoseTried : "");
}

std::optional<ValueTest> parse_test(std::string_view text) {
  const std::size_t verb = lower_case(text).find(" is ");
  if (verb == std::string::npos) return std::nullopt;
  ValueTest test{split_at(text.substr(0, verb), " * ")};
  text.remove_prefix(verb + 4);
  const auto take = [&](std::string_view words) {
    const bool is_there = same_ignoring_case(text.substr(0, words.size()), words);
    if (is_there) text.remove_prefix(words.size());
    return is_there;
  };
  if (take("like ")) return std::nullopt;  // The first release gave examples, which test nothing.
  test.is_negated = take("not ");
  for (const auto relation : {ValueTest::at_least, ValueTest::at_most, ValueTest::multiple}) {
    if (test.relation == ValueTest::equal && take(kRelations[relation])) test.relation = relation;
  }
  test.is_of_those_tried = text.ends_with(kOfThoseTried);
  if (test.is_of_those_tried) text.remove_suffix(kOfThoseTried.size());
  test.values = {std::string(text)};
  return test;
}

std::optional<Fact> fact_of(const Op* op, std::string_view text) {
  Fact fact = parse_fact(text);
  if (op == nullptr) return fact.trait == violation ? std::nullopt : std::optional(fact);
  for (const Violation& one : op->cases.violations) {
    if (same_ignoring_case(one.description, text)) return Fact{violation, "", one.description};
  }
  const auto is_it = [&](auto& rule) { return same_ignoring_case(rule.name, fact.operand); };
  if (fact.trait == violation || std::ranges::any_of(op->drawn_rules(), is_it)) return std::nullopt;
  return fact;
}

}  // namespace

std::string text_of(const Condition& condition) {
  std::vector<std::string> parts;
  for (const ValueTest& test : condition.tests) parts.push_back(text_of(test));
  for (const Fact& fact : condition.facts) {
    const auto* words =
        std::ranges::find(kWords, fact.trait, &std::pair<Trait, std::string_view>::first);
    parts.push_back(fact.operand + std::string(words == std::end(kWords) ? "" : words->second) +
                    fact.detail);
  }
  return join(parts, " or ");
}

std::vector<std::string> texts_of(const Conditions& conditions) {
  std::vector<std::string> texts;
  for (const Condition& condition : conditions) texts.push_back(text_of(condition));
  return texts;
}

Fact parse_fact(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(' '));
  for (const auto& [trait, words] : kWords) {
    const std::size_t start = words[0] == ' ' ? name.size() : 0;
    const std::string_view said =
        text.substr(start, trait == drawn_as ? words.size() : text.size());
    if (!same_ignoring_case(said, words)) continue;
    return {trait, std::string(text.substr(0, start)),
            std::string(text.substr(start + words.size()))};
  }
  return {violation, "", std::string(text)};
}

Condition parse_condition(const Op* op, std::string_view text) {
  if (const auto whole = fact_of(op, text); whole && whole->trait != drawn_as) return *whole;
  Condition condition;
  bool takes_values = false;
  for (const std::string& part : split_at(text, " or ")) {
    const std::optional<Fact> fact = fact_of(op, part);
    const std::optional<ValueTest> test = fact ? std::nullopt : parse_test(part);
    if (!fact && !test && !takes_values) return Fact{unknown, "", std::string(text)};
    if (fact) condition.facts.push_back(*fact);
    if (test) condition.tests.push_back(*test);
    if (!fact && !test) condition.tests.back().values.push_back(part);
    takes_values = !fact;
  }
  return condition;
}

}  // namespace gradgate
