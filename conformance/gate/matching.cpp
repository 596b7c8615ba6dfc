#include "conformance/gate/matching.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "conformance/gate/group_entries.hpp"

namespace gradgate {
namespace {

// Calls visit(finding, group, its entries, failing case) for the cases that fail the gate.
template <class Visit>
void for_each_failing_case(const Baseline& baseline, Results& results, Visit visit) {
  std::map<const Group*, GroupEntries> entries;
  for (Finding& finding : results.findings) {
    const auto group =
        std::ranges::find_if(results.groups, [&](auto& one) { return one.has(finding); });
    if (group == results.groups.end() || !fails_the_gate(finding.verdict, results.strict)) continue;
    const GroupEntries& own = entries.try_emplace(&*group, baseline, *group).first->second;
    for (const std::string& text : finding.failing_cases)
      visit(finding, *group, own, FailingCase::parse(text));
  }
}

std::int64_t drawn_cases(const Group& group) { return group.counts.ran() - group.replayed; }

// Describes a significant rise in failure rate or error size over the record, or is empty.
std::string growth(const FaultRecord& record, const Match& match, const Group& group) {
  const std::int64_t failed = match.drawn();
  if (failed == 0) return "";
  if (share_bound(failed, drawn_cases(group), -4) > share_bound(record.failed, record.cases, 3)) {
    return fmt::format("it fails {} of {} cases, and was recorded at {} of {}", failed,
                       drawn_cases(group), record.failed, record.cases);
  }
  std::int64_t larger = 0;
  double largest = 0;
  for (const FailingCase& one : match.failing_cases) {
    larger += record.is_exceeded_by(one) ? one.drawn : 0;
    largest = std::max(largest, one.relative_error);
  }
  // By chance alone, one new case in n + 1 exceeds the largest of n recorded ones.
  constexpr std::int64_t kSpareCases = 2;
  if (larger <= kSpareCases + 2 * failed / record.failed) return "";
  return fmt::format(
      "{} cases are off by up to {:.3g} of the output's size, and {:.3g} was recorded", larger,
      largest, *record.relative_error);
}

// Adds the failure rates of fixed entries, since cases that had both faults now count for this one.
FaultRecord with_inherited_cases(FaultRecord record, const Baseline& baseline, const Group& group) {
  for (const KnownFailure& entry : baseline.known_failures) {
    const FaultRecord* its = entry.record_of(group, record.drawn_with);
    if (its == nullptr || !entry.includes(group) || !entry.has_passed_in(group)) continue;
    const double share = static_cast<double>(its->failed) / static_cast<double>(its->cases);
    const auto inherited = std::llround(share * static_cast<double>(record.cases));
    record.failed = std::min<std::int64_t>(record.cases, record.failed + inherited);
  }
  return record;
}

FaultRecord record_of(const Match& match, const Group& group, const std::string& drawn_with) {
  FaultRecord record{group.op, group.dtype, drawn_with, match.drawn(), drawn_cases(group)};
  double largest = 0;
  for (const FailingCase& one : match.failing_cases) {
    if (one.drawn > 0) largest = std::max(largest, one.relative_error);
  }
  if (largest > 0 && std::isfinite(largest)) record.relative_error = largest;
  return record;
}

// A case that some entry lists or covers is never a stray, even if that fault has grown.
bool is_stray_of(const KnownFailure& entry, const GroupEntries& entries, const Group& group,
                 const Finding& finding) {
  if (entry.stray_cases == 0 || entry.has_passed_in(group) || finding.failing_cases.empty()) {
    return false;
  }
  return std::ranges::all_of(finding.failing_cases, [&](const std::string& text) {
    const FailingCase failing_case = FailingCase::parse(text);
    return may_be_bad_address(failing_case.check) && failing_case.facts.meet_all(entry.when) &&
           entries.find(group, failing_case) == nullptr && !entries.lists(failing_case);
  });
}

}  // namespace

std::int64_t Match::drawn() const {
  std::int64_t count = 0;
  for (const FailingCase& one : failing_cases) count += one.drawn;
  return count;
}

Matches mark_known(const Baseline& baseline, Results& results) {
  Matches matches;
  const Finding* current = nullptr;
  for_each_failing_case(baseline, results,
                        [&](Finding& finding, const Group& group, const GroupEntries& entries,
                            FailingCase failing_case) {
                          const KnownFailure* entry = entries.find(group, failing_case);
                          if (std::exchange(current, &finding) != &finding && entry != nullptr) {
                            finding.known = entry->reason;
                          }
                          if (entry == nullptr) return finding.known.clear();
                          Match& match = matches[{entry, &group}];
                          match.failing_cases.push_back(std::move(failing_case));
                          if (match.findings.empty() || match.findings.back() != &finding) {
                            match.findings.push_back(&finding);
                          }
                        });
  return matches;
}

void unmark_grown(const Baseline& baseline, const Matches& matches, const Scope& scope,
                  Results& results) {
  for (const auto& [key, match] : matches) {
    const auto [entry, group] = key;
    const FaultRecord* record = entry->record_of(*group, scope.draws_of(*group, results.level));
    if (record == nullptr) continue;
    const std::string grown =
        growth(with_inherited_cases(*record, baseline, *group), match, *group);
    if (grown.empty()) continue;
    for (Finding* finding : match.findings) {
      finding->known.clear();
      const std::string phrase = "the baseline's fault (" + entry->reason + ") has grown: " + grown;
      if (std::ranges::count(finding->diagnosis, phrase) == 0) finding->diagnosis.push_back(phrase);
    }
  }
}

void mark_strays(const Baseline& baseline, Results& results) {
  for (const Group& group : results.groups) {
    const GroupEntries entries(baseline, group);
    std::map<Finding*, const KnownFailure*> strays;
    std::int64_t count = 0;
    for (Finding& finding : results.findings) {
      if (!group.has(finding) || finding.verdict != Verdict::fail || !finding.known.empty())
        continue;
      const auto entry = std::ranges::find_if(entries.all(), [&](const KnownFailure* one) {
        return is_stray_of(*one, entries, group, finding);
      });
      if (entry == entries.all().end()) continue;
      strays[&finding] = *entry;
      count += finding.cases;
    }
    for (const auto& [finding, entry] : strays) {
      if (count <= entry->stray_cases) finding->known = entry->reason;
    }
  }
}

void update_fingerprints(Baseline& baseline, Results& results) {
  for_each_failing_case(baseline, results,
                        [&](const Finding&, const Group& group, const GroupEntries& entries,
                            const FailingCase& failing_case) {
                          if (failing_case.name.empty()) return;
                          const std::string change = entries.change_in(failing_case);
                          for (KnownFailure& entry : baseline.known_failures) {
                            const auto example = std::ranges::find(entry.cases, failing_case.name,
                                                                   &KnownFailure::Example::name);
                            if (example == entry.cases.end() || !entry.includes(group)) continue;
                            if (!change.empty()) {
                              results.notes.push_back("the baseline now accepts that " + change +
                                                      ": " + entry.title());
                            }
                            if (!change.empty() || example->fingerprint.empty()) {
                              example->fingerprint = failing_case.fingerprint;
                            }
                          }
                        });
}

void update_records(Baseline& baseline, const Scope& scope, Results& results) {
  const Matches matches = mark_known(baseline, results);
  for (KnownFailure& entry : baseline.known_failures) {
    if (is_glob(entry.backend)) continue;  // Each backend that it matches has its own rate.
    for (const Group& group : results.groups) {
      const auto match = matches.find({&entry, &group});
      if (match == matches.end() || match->second.drawn() == 0) continue;
      const std::string drawn_with = scope.draws_of(group, results.level);
      if (const FaultRecord* old = entry.record_of(group, drawn_with)) {
        const std::string grown = growth(*old, match->second, group);
        if (grown.empty()) continue;
        results.notes.push_back("the baseline now accepts that " + grown + ": " + entry.title());
        entry.records.erase(entry.records.begin() + (old - entry.records.data()));
      }
      entry.records.push_back(record_of(match->second, group, drawn_with));
    }
  }
}

}  // namespace gradgate
