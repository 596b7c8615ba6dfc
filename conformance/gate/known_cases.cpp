#include "conformance/gate/known_cases.hpp"

#include <algorithm>

#include "conformance/cases/case_id.hpp"

namespace gradgate {

KnownCases::KnownCases(const Baseline* baseline, Group group, std::string drawn_with,
                       bool is_strict)
    : group_(std::move(group)), drawn_with_(std::move(drawn_with)), is_strict_(is_strict) {
  if (baseline != nullptr) entries_ = GroupEntries(*baseline, group_);
}

std::set<std::string> KnownCases::example_ids() const {
  std::set<std::string> ids;
  for (const KnownFailure* entry : entries_.all()) {
    for (const KnownFailure::Example& example : entry->cases) {
      if (example.is_of(group_)) ids.insert(example.name);
    }
  }
  return ids;
}

const KnownFailure* KnownCases::entry_for(const FailingCase& failing_case) const {
  if (!fails_the_gate(failing_case.verdict, is_strict_)) return nullptr;
  return entries_.find(group_, failing_case);
}

bool KnownCases::add(std::int64_t index, const FailingCase& failing_case, const Trial& trial,
                     const Outcome& outcome, const std::string& path) {
  const KnownFailure* entry = entry_for(failing_case);
  if (entry == nullptr) return false;
  const FaultRecord* record = entry->record_of(group_, drawn_with_);
  const bool is_larger =
      record != nullptr && failing_case.drawn > 0 && record->is_exceeded_by(failing_case);
  Kept& kept = kept_[{entry, failing_case.verdict, is_larger}];
  const std::pair size_and_index(trial.description.largest_operand(), index);
  if (failing_case.drawn == 0) {
    kept.replayed.push_back(failing_case.text());
  } else {
    const std::int64_t count = kept.drawn.drawn + failing_case.drawn;
    const double worst = std::max(kept.drawn.relative_error, failing_case.relative_error);
    if (kept.drawn.drawn == 0 || index < kept.first_index) {
      kept.drawn = failing_case;
      kept.first_index = index;
    }
    kept.drawn.drawn = count;
    kept.drawn.relative_error = worst;
  }
  if (kept.cases++ > 0 && kept.size_and_index <= size_and_index) return true;
  kept.size_and_index = size_and_index;
  Finding& finding = kept.finding = finding_of(trial.description, outcome);
  if (!failing_case.name.empty()) {
    finding.case_id = looks_like_case_id(failing_case.name) ? failing_case.name : path;
  }
  finding.trigger = entry->when;
  std::erase(finding.trigger, Fact{Trait::listed_only});
  finding.known = entry->reason;
  return true;
}

void KnownCases::note_fixed(std::vector<std::string> fixed) {
  group_.fixed = std::move(fixed);
  for (const KnownFailure* entry : entries_.all()) {
    if (entry->skips && !entry->has_passed_in(group_)) skipping_.push_back(entry);
  }
}

bool KnownCases::skips(const Plan& plan) const {
  if (skipping_.empty()) return false;
  const Facts facts(plan);
  return std::ranges::any_of(skipping_, [&](auto* entry) { return facts.meet_all(entry->when); });
}

std::vector<Finding> KnownCases::findings() const {
  std::vector<Finding> all;
  for (const auto& [key, kept] : kept_) {
    Finding& finding = all.emplace_back(kept.finding);
    finding.cases = kept.cases;
    finding.failing_cases = kept.replayed;
    if (kept.drawn.drawn > 0) finding.failing_cases.push_back(kept.drawn.text());
  }
  return all;
}

}  // namespace gradgate
