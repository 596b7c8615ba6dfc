#include "conformance/gate/group_entries.hpp"

#include <algorithm>

namespace gradgate {

GroupEntries::GroupEntries(const Baseline& baseline, const Group& group) {
  for (const KnownFailure& entry : baseline.known_failures) {
    if (!entry.includes(group)) continue;
    entries_.push_back(&entry);
    for (const KnownFailure::Example& example : entry.cases)
      listings_[example.name].push_back({&entry, &example});
  }
}

std::span<const GroupEntries::Listing> GroupEntries::listings_of(
    const FailingCase& failing_case) const {
  const auto found = listings_.find(failing_case.name);
  return found == listings_.end() ? std::span<const Listing>() : found->second;
}

const KnownFailure* GroupEntries::find(const Group& group, const FailingCase& failing_case) const {
  if (!change_in(failing_case).empty()) return nullptr;
  // A listed case with no fingerprint is nondeterministic, so it may match any entry's symptom.
  bool is_unsteady = false;
  for (const auto [entry, example] : listings_of(failing_case)) {
    if (entry->has_symptom_of(failing_case)) return entry;
    is_unsteady = is_unsteady || (example->fingerprint.empty() && !entry->records.empty());
  }
  const auto rank = [&](const KnownFailure* entry) {
    return std::pair(!entry->has_passed_in(group), entry->when.size());
  };
  const KnownFailure* found = nullptr;
  for (const KnownFailure* entry : entries_) {
    if (entry->has_symptom_of(failing_case) &&
        (is_unsteady || failing_case.facts.meet_all(entry->when)) &&
        (found == nullptr || rank(entry) > rank(found))) {
      found = entry;
    }
  }
  return found;
}

std::string GroupEntries::change_in(const FailingCase& failing_case) const {
  std::string change;
  if (failing_case.fingerprint.empty()) return change;
  for (const Listing& listing : listings_of(failing_case)) {
    change = describe_change(listing.example->fingerprint, failing_case.fingerprint);
    if (change.empty()) break;  // Two case folders may share a name.
  }
  return change;
}

void GroupEntries::note_change(const FailingCase& failing_case, Finding& finding) const {
  const std::string change = change_in(failing_case);
  if (change.empty()) return;
  finding.diagnosis.push_back("the baseline lists this case, but it fails otherwise now: " +
                              change);
}

}  // namespace gradgate
