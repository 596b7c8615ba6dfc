#include "conformance/gate/known_cases.hpp"

#include <algorithm>

#include "conformance/cases/case_id.hpp"

namespace gradgate {

KnownCases::KnownCases(const Baseline* baseline, Group group, bool is_strict)
    : baseline_(baseline), group_(std::move(group)), is_strict_(is_strict) {
  if (baseline == nullptr) return;
  for (const KnownFailure& entry : baseline->known_failures) {
    if (entry.includes(group_)) entries_.push_back(&entry);
  }
}

std::set<std::string> KnownCases::example_ids() const {
  std::set<std::string> ids;
  for (const KnownFailure* entry : entries_) {
    for (const KnownFailure::Example& example : entry->cases) {
      if (example.is_of(group_)) ids.insert(example.name);
    }
  }
  return ids;
}

const KnownFailure* KnownCases::entry_for(const Sighting& sighting) const {
  if (entries_.empty() || !fails_the_gate(sighting.verdict, is_strict_)) return nullptr;
  return baseline_->find(group_, sighting);
}

bool KnownCases::add(std::int64_t index, const Sighting& sighting, const Trial& trial,
                     const Outcome& outcome, const std::string& path) {
  const KnownFailure* entry = entry_for(sighting);
  if (entry == nullptr) return false;
  Kept& kept = kept_[{entry, sighting.verdict}];
  const std::pair size_and_index(trial.description.largest_operand(), index);
  if (kept.cases++ > 0 && kept.size_and_index <= size_and_index) return true;
  kept.size_and_index = size_and_index;
  Finding& finding = kept.finding = finding_of(trial.description, outcome);
  if (!sighting.name.empty()) {
    finding.case_id = looks_like_case_id(sighting.name) ? sighting.name : path;
  }
  finding.trigger = entry->when;
  std::erase(finding.trigger, kListedOnly);
  finding.known = entry->reason;
  finding.sightings = {sighting.text()};
  return true;
}

void KnownCases::note_mended(std::vector<std::string> mended) {
  group_.mended = std::move(mended);
  for (const KnownFailure* entry : entries_) {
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
  for (const auto& [key, kept] : kept_) all.emplace_back(kept.finding).cases = kept.cases;
  return all;
}

}  // namespace gradgate
