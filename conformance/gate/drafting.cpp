#include "conformance/gate/drafting.hpp"

#include <algorithm>

#include "conformance/cases/case_id.hpp"

namespace gradgate {
namespace {

using FailingCases = std::vector<FailingCase>;

// In multiples of the limit. A shrunk case that is still this far off has a sharp trigger. Below
// it, shrinking stopped where rounding hid the fault, so part of the trigger is chance.
constexpr double kSharpError = 16;
// With fewer cases than this, the next seed is likely to show the fault in a form not yet seen.
constexpr std::size_t kManyCases = 10;
constexpr std::size_t kManyKindsOfValues = 3;

// A read from a wrong address depends on what is there, so another seed may show a new symptom.
constexpr std::int64_t kStrayCases = 3;

struct Draft {
  KnownFailure entry;
  FailingCases failing_cases;
};

bool all_meet(const FailingCases& failing_cases, const Condition& condition) {
  return std::ranges::all_of(failing_cases, [&](auto& one) { return one.facts.meet(condition); });
}

bool all_meet(const FailingCases& failing_cases, const Conditions& conditions) {
  return std::ranges::all_of(conditions, [&](auto& one) { return all_meet(failing_cases, one); });
}

// The strongest form of the condition that every case meets.
std::optional<Condition> fitted(const Op& op, std::optional<Condition> condition,
                                const FailingCases& failing_cases) {
  while (condition && !all_meet(failing_cases, *condition)) condition = weakened(op, *condition);
  return condition;
}

Conditions fitted(const Op& op, const Conditions& conditions, const FailingCases& failing_cases) {
  Conditions kept;
  for (const Condition& condition : conditions) {
    if (auto one = fitted(op, std::optional(condition), failing_cases))
      kept.push_back(std::move(*one));
  }
  return kept;
}

bool is_sharp(const Finding& finding) {
  return family_of(finding.check) != Check::value || finding.check == Check::exact ||
         FailingCase::of({}, finding.verdict, finding.check, finding.evidence).error >= kSharpError;
}

// The condition, weakened or dropped if there is too little evidence that it holds on other seeds.
std::optional<Condition> trusted(const Op& op, Condition condition, bool has_sharp_edge,
                                 bool has_many_cases) {
  for (ValueTest& test : condition.tests) test.is_of_those_tried = false;
  if (std::ranges::count(condition.facts, Trait::unknown, &Fact::trait) > 0) return std::nullopt;
  const bool is_sure = has_sharp_edge && has_many_cases;
  switch (topic_of(op, condition)) {
    case Topic::layout:
      return has_many_cases ? condition : weakened(op, condition).value_or(condition);
    case Topic::values:
      // A fault that many kinds of values show, such as one of ties, will show in others by chance.
      return is_sure && condition.facts.size() < kManyKindsOfValues
                 ? condition
                 : weakened(op, condition).value_or(condition);
    case Topic::least_extent: {
      if (has_sharp_edge) return condition;
      const std::optional<Condition> half = weakened(op, condition);
      return half ? weakened(op, *half) : half;
    }
    case Topic::attribute:
    case Topic::extent:
      return has_sharp_edge || has_many_cases ? std::optional(condition) : std::nullopt;
    case Topic::call:
      break;
  }
  return condition;
}

Draft draft_of(const Op& op, const Finding& finding) {
  Draft draft{{{baseline_name(finding.backend), op.name, {finding.dtype}},
               finding.verdict,
               family_of(finding.check)}};
  for (const std::string& text : finding.failing_cases)
    draft.failing_cases.push_back(FailingCase::parse(text));
  if (draft.failing_cases.empty())
    throw InputError("a finding of " + op.name + " has no failing cases");
  KnownFailure& entry = draft.entry;
  const Evidence& evidence = finding.evidence.front();
  entry.reason = "not yet explained: " + (evidence.output.empty() ? "" : evidence.output + ": ") +
                 evidence.message;

  for (const FailingCase& one : draft.failing_cases) {
    if (one.name.empty()) continue;
    const bool is_id = looks_like_case_id(one.name);
    entry.cases.push_back(
        {one.name, is_id ? op.name : "", is_id ? finding.dtype : "", one.fingerprint});
  }
  // A case that was only replayed has no trigger, so the entry covers just the listed cases.
  if (!draft.failing_cases.front().is_example) {
    entry.when = {Fact{Trait::listed_only}};
    return draft;
  }
  for (const Condition& condition : finding.trigger) {
    if (auto one =
            trusted(op, condition, is_sharp(finding), draft.failing_cases.size() > kManyCases)) {
      entry.when.push_back(std::move(*one));
    }
  }
  // To refuse a valid call and to accept an invalid one are different faults.
  if (entry.check == Check::rejection) entry.when.emplace_back(Fact{Trait::valid_call});
  // Drop an extent condition that some case contradicts. It was a coincidence, so do not widen it.
  std::erase_if(entry.when, [&](const Condition& one) {
    return topic_of(op, one) == Topic::extent && !all_meet(draft.failing_cases, one);
  });
  entry.when = fitted(op, entry.when, draft.failing_cases);
  return draft;
}

bool is_listed_only(const KnownFailure& entry) {
  return std::ranges::count(entry.when, Fact{Trait::listed_only}) > 0;
}

bool has_type(const Draft& draft, const std::string& dtype) {
  return std::ranges::count(draft.entry.dtypes, dtype) > 0;
}

// Merges `other` into `draft` if it looks like the same fault in another type or output.
bool absorb(const Op& op, Draft& draft, Draft& other, bool other_is_sharp) {
  KnownFailure& entry = draft.entry;
  const KnownFailure& its = other.entry;
  if (entry.backend != its.backend || entry.op != its.op || entry.check != its.check ||
      (entry.verdict != its.verdict && entry.verdict != Verdict::fail)) {
    return false;
  }
  const bool is_new_type = !has_type(draft, its.dtypes.front());
  const bool is_listed = is_listed_only(its);
  if (is_listed || is_listed_only(entry)) {
    if (entry.when != its.when) return false;
  } else if (entry.when.empty()) {
    // An entry with no conditions matches every case, so a match does not imply the same fault.
    if (!its.when.empty() && (is_new_type || other_is_sharp)) return false;
  } else if (!all_meet(other.failing_cases, entry.when)) {
    const Conditions both = fitted(op, entry.when, other.failing_cases);
    if (both.size() < entry.when.size() || its.when.empty() ||
        fitted(op, its.when, draft.failing_cases).size() < its.when.size()) {
      return false;
    }
    entry.when = both;
  }
  if (is_new_type) entry.dtypes.push_back(its.dtypes.front());
  if (is_new_type || is_listed) std::ranges::copy(its.cases, std::back_inserter(entry.cases));
  std::ranges::move(other.failing_cases, std::back_inserter(draft.failing_cases));
  return true;
}

void add_once(std::vector<std::string>& texts, const std::string& text) {
  if (!text.empty() && std::ranges::count(texts, text) == 0) texts.push_back(text);
}

// "was left unwritten in 1 of 9 elements" gives "was left unwritten in".
std::string opening_words(const std::string& message) {
  std::string words = message.substr(0, message.find_first_of("0123456789[:"));
  return words.erase(words.find_last_not_of(" -") + 1);
}

KnownFailure finished(const Op& op, Draft& draft) {
  KnownFailure& entry = draft.entry;
  for (const FailingCase& one : draft.failing_cases) {
    for (const std::string& output : one.outputs) add_once(entry.outputs, output);
    // Record messages only for memory failures, since crash messages vary between machines.
    if (entry.check != Check::memory) continue;
    for (const std::string& message : one.messages)
      add_once(entry.messages, opening_words(message));
  }
  const auto is_about_layout = [&](auto& one) { return topic_of(op, one) == Topic::layout; };
  if (may_be_bad_address(entry.check) && std::ranges::any_of(entry.when, is_about_layout)) {
    entry.stray_cases = kStrayCases;
  }
  std::ranges::sort(entry.outputs);
  std::ranges::sort(entry.dtypes, {}, [&](const std::string& dtype) {
    return std::ranges::find(op.dtypes, parse_dtype(dtype));
  });
  return std::move(entry);
}

// Drops examples that another entry also matches, since fixing that fault would change their
// fingerprints. The first example of each type, which is the shrunk one, stays.
void drop_shared_examples(Draft& draft, const std::vector<Draft>& drafts) {
  for (const FailingCase& one : draft.failing_cases) {
    const auto meets = [&](const Draft& other) {
      const KnownFailure& its = other.entry;
      // A case that gave outputs was not refused, whatever conditions it meets.
      if (its.check == Check::rejection && !one.fingerprint.empty()) return false;
      return &other != &draft && its.backend == draft.entry.backend && its.op == draft.entry.op &&
             !its.when.empty() && one.facts.meet_all(its.when);
    };
    if (!one.is_example || std::ranges::none_of(drafts, meets)) continue;
    const auto example =
        std::ranges::find(draft.entry.cases, one.name, &KnownFailure::Example::name);
    if (example == draft.entry.cases.end()) continue;
    const auto is_first_of_type = example == std::ranges::find(draft.entry.cases, example->dtype,
                                                               &KnownFailure::Example::dtype);
    if (!is_first_of_type) draft.entry.cases.erase(example);
  }
}

}  // namespace

Conditions sure_conditions(const Op& op, const Finding& finding) {
  Conditions sure;
  if (!is_sharp(finding)) return sure;
  for (const Condition& condition : finding.trigger) {
    const std::optional<Condition> one = trusted(op, condition, true, true);
    if (one && topic_of(op, *one) != Topic::least_extent) sure.push_back(*one);
  }
  return sure;
}

std::vector<KnownFailure> draft_entries(const Catalogue& catalogue,
                                        std::vector<const Finding*> findings) {
  // The findings with the most cases have the best triggers.
  std::ranges::stable_sort(findings, {}, [](const Finding* one) {
    return std::tuple(one->backend, one->op, one->verdict != Verdict::fail, -one->cases);
  });
  std::vector<Draft> drafts;
  for (const Finding* finding : findings) {
    const Op& op = *find_op(catalogue, finding->op).op;
    Draft next = draft_of(op, *finding);
    const auto takes_it = [&](Draft& draft) { return absorb(op, draft, next, is_sharp(*finding)); };
    if (std::ranges::none_of(drafts, takes_it)) drafts.push_back(std::move(next));
  }
  for (Draft& draft : drafts) drop_shared_examples(draft, drafts);
  std::vector<KnownFailure> entries;
  for (Draft& draft : drafts) {
    entries.push_back(finished(*find_op(catalogue, draft.entry.op).op, draft));
  }
  return entries;
}

}  // namespace gradgate
