#include "conformance/gate/decision.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "conformance/gate/drafting.hpp"
#include "reference/errors.hpp"
#include "reference/text.hpp"

namespace gradgate {
namespace {

// The entries that some case of a group matched.
using Matches = std::set<std::pair<const KnownFailure*, const Group*>>;

// A finding is known only if each of its cases is.
Matches mark_known(const Baseline& baseline, Results& results) {
  Matches matches;
  for (Finding& finding : results.findings) {
    const auto group =
        std::ranges::find_if(results.groups, [&](auto& one) { return one.has(finding); });
    if (group == results.groups.end() || !fails_the_gate(finding.verdict, results.strict)) continue;
    std::vector<const KnownFailure*> entries;
    for (const std::string& text : finding.sightings) {
      entries.push_back(baseline.find(*group, Sighting::parse(text)));
      matches.emplace(entries.back(), &*group);
    }
    const bool is_known = !entries.empty() && std::ranges::count(entries, nullptr) == 0;
    finding.known = is_known ? entries.front()->reason : "";
  }
  return matches;
}

// Pins change which cases are drawn, so a group that has them says nothing of the rest.
bool is_drawn_in_full(const Group& group, const std::vector<Subject>& subjects) {
  return std::ranges::any_of(subjects, [&](const Subject& one) {
    return one.op->name == group.op && name_of(one.dtype) == group.dtype && !one.pins.shape &&
           one.pins.extents.empty() && one.pins.attributes.empty();
  });
}

// Wilson's bound on the percentage of all cases that the backend takes, so many standard
// deviations above what the group saw.
double taken_percent(const Group& group, double deviations) {
  const auto count = static_cast<double>(group.counts.total());
  const double share = 1 - static_cast<double>(group.counts[Verdict::unsupported]) / count;
  const double weight = deviations * deviations / count;
  const double spread = std::sqrt((share * (1 - share) + weight / 4) / count);
  return 100 * (share + weight / 2 + deviations * spread) / (1 + weight);
}

bool is_declined(const Group& group) {
  return !group.is_checked() && group.counts[Verdict::unsupported] > 0 &&
         group.counts[Verdict::unsupported] + group.counts[Verdict::pass] == group.counts.total();
}

// Both ends leave room for chance, so that another seed or level raises no alarm.
int least_percent(const Group& group) {
  return static_cast<int>(std::max(0.0, taken_percent(group, -3)) / 5) * 5;
}

bool has_lost(const Group& group, int percent) {
  return is_declined(group) || taken_percent(group, 4) + 1 < percent;
}

template <class Coverage>
auto* coverage_of(Coverage& coverage, const std::string& backend) {
  const auto found = std::ranges::find_if(
      coverage, [&](auto& one) { return same_ignoring_case(one.first, baseline_name(backend)); });
  return found == coverage.end() ? nullptr : &found->second;
}

void note_lost_coverage(const Baseline& baseline, const std::vector<Subject>& subjects,
                        Results& results) {
  for (const BackendSummary& backend : results.backends) {
    if (backend.available && coverage_of(baseline.coverage, backend.name) == nullptr) {
      results.notes.push_back("the baseline records no coverage for " +
                              baseline_name(backend.name) + "; --update-baseline adds it");
    }
  }
  for (const Group& group : results.groups) {
    const auto* ops = coverage_of(baseline.coverage, group.backend);
    if (ops == nullptr || !ops->contains(group.op) || !is_drawn_in_full(group, subjects)) continue;
    const auto share = ops->at(group.op).find(group.dtype);
    if (share == ops->at(group.op).end() || !has_lost(group, share->second)) continue;
    results.unchecked.push_back(fmt::format(
        "lost coverage: {} declined {} of {} cases, and in the baseline takes at least {}%: {}",
        group.title(), group.counts[Verdict::unsupported], group.counts.total(), share->second,
        group.declined));
  }
}

void update_coverage(Baseline& baseline, const std::vector<Subject>& subjects, Results& results) {
  constexpr int kLeastGain = 15;  // Less may be chance, and would change the file on every seed.
  for (const Group& group : results.groups) {
    if (!is_drawn_in_full(group, subjects)) continue;
    auto* ops = coverage_of(baseline.coverage, group.backend);
    auto& dtypes =
        (ops != nullptr ? *ops : baseline.coverage[baseline_name(group.backend)])[group.op];
    const auto share = dtypes.find(group.dtype);
    const bool is_lost = share != dtypes.end() && has_lost(group, share->second);
    if (is_lost) results.notes.push_back("the baseline now expects less of " + group.title());
    if (is_declined(group)) {
      dtypes.erase(group.dtype);
    } else if (is_lost || share == dtypes.end() ||
               least_percent(group) >= share->second + kLeastGain) {
      dtypes[group.dtype] = least_percent(group);
    }
  }
}

// The types in which no case matched the entry, apart by whether its own cases show it mended.
struct Unmatched {
  std::vector<std::string> passing;
  bool is_silent = false;   // It applies somewhere, and nothing is known of it anywhere.
  bool is_suspect = false;  // Its own cases pass where others match it.
};

Unmatched unmatched(const KnownFailure& entry, const Matches& matches,
                    const std::vector<Subject>& subjects, const Results& results) {
  std::set<std::string> passing;
  std::set<std::string> others;
  bool applies = false;
  bool has_match = false;
  bool is_suspect = false;
  for (const Group& group : results.groups) {
    if (!entry.includes(group) || !fails_the_gate(entry.verdict, results.strict)) continue;
    const bool is_matched =
        matches.contains({&entry, &group}) || (entry.skips && group.skipped > 0);
    const bool is_whole = is_drawn_in_full(group, subjects) && group.is_checked();
    const bool passes = !is_matched && is_whole && entry.has_passed_in(group);
    (passes ? passing : others).insert(group.dtype);
    applies = applies || is_whole;
    has_match = has_match || is_matched;
    is_suspect = is_suspect || (is_matched && entry.has_passed_in(group));
  }
  Unmatched result{.is_silent = applies && !has_match && passing.empty(), .is_suspect = is_suspect};
  std::ranges::set_difference(passing, others, std::back_inserter(result.passing));
  return result;
}

void note_unmatched_entries(const Baseline& baseline, const Matches& matches,
                            const std::vector<Subject>& subjects, Results& results) {
  for (std::size_t index = 0; index < baseline.known_failures.size(); ++index) {
    const KnownFailure& entry = baseline.known_failures[index];
    const Unmatched found = unmatched(entry, matches, subjects, results);
    const std::string subject = fmt::format("baseline entry {}", index + 1);
    const std::string title = entry.title() + " (" + entry.reason + ")";
    if (!found.passing.empty()) {
      results.notes.push_back(subject + " now passes in " + join(found.passing, ", ") + ": " +
                              title);
    } else if (found.is_silent) {
      results.notes.push_back(subject + " matched no case of this run: " + title);
    }
    if (found.is_suspect) {
      results.notes.push_back(
          subject +
          " may cover another fault, since its own cases pass and others match it: " + title);
    }
  }
}

// An entry with a glob, or with no list of types, reaches past what its cases can vouch for.
void remove_passing(Baseline& baseline, const Matches& matches,
                    const std::vector<Subject>& subjects, Results& results) {
  std::vector<KnownFailure> kept;
  for (const KnownFailure& old : baseline.known_failures) {
    KnownFailure entry = old;
    const std::vector<std::string> passing = unmatched(old, matches, subjects, results).passing;
    if (!passing.empty() && !is_glob(old.backend) && !is_glob(old.op) && !old.dtypes.empty()) {
      const auto passes = [&](auto& dtype) { return std::ranges::count(passing, dtype) > 0; };
      std::erase_if(entry.dtypes, passes);
      std::erase_if(entry.cases, [&](auto& example) { return passes(example.dtype); });
      results.notes.push_back(
          fmt::format("removed from the baseline, since it now passes in {}: {} ({})",
                      join(passing, ", "), old.title(), old.reason));
      if (entry.dtypes.empty()) continue;
    }
    kept.push_back(std::move(entry));
  }
  baseline.known_failures = std::move(kept);
}

void note_grants(const Baseline& baseline, Results& results) {
  for (const Grant& grant : baseline.grants) {
    bool applies = false;
    bool is_needed = false;
    for (const Group& group : results.groups) {
      if (group.allowed.empty() || baseline.loosest_grant(group) != &grant) continue;
      applies = applies || group.is_checked();
      is_needed =
          is_needed || (group.is_checked() && group.arithmetic != name_of(Arithmetic::wide));
    }
    if (!applies) continue;
    results.notes.push_back(fmt::format("the baseline allows {} arithmetic for {} on {} ({}){}",
                                        name_of(grant.arithmetic), grant.op, grant.backend,
                                        grant.reason,
                                        is_needed ? "" : ", which no case of this run needed"));
  }
}

// A hang ends its group early, which is fair only while the hang fails the gate.
void note_groups_cut_short(Results& results) {
  for (const Group& group : results.groups) {
    const auto is_new = [&](const Finding& one) {
      return group.has(one) && one.verdict == Verdict::fail && one.known.empty();
    };
    if (!group.ended_early || std::ranges::any_of(results.findings, is_new)) continue;
    results.unchecked.push_back(group.title() + " ended early on a known failure; give its entry " +
                                "\"skip\": true, so that the other cases run");
  }
}

void judge_by(const Baseline& baseline, const std::vector<Subject>& subjects, Results& results) {
  const Matches matches = mark_known(baseline, results);
  note_grants(baseline, results);
  if (!results.complete) return;
  note_unmatched_entries(baseline, matches, subjects, results);
  note_lost_coverage(baseline, subjects, results);
}

void update(const Catalogue& catalogue, Baseline& baseline, const std::vector<Subject>& subjects,
            Results& results) {
  remove_passing(baseline, mark_known(baseline, results), subjects, results);
  update_coverage(baseline, subjects, results);
  std::vector<const Finding*> fresh;
  for (const Finding& finding : results.findings) {
    if (finding.known.empty() && fails_the_gate(finding.verdict, results.strict)) {
      fresh.push_back(&finding);
    }
  }
  for (KnownFailure& entry : draft_entries(catalogue, fresh)) {
    results.notes.push_back(fmt::format("added baseline entry {}, which needs a reason: {}",
                                        baseline.known_failures.size() + 1, entry.title()));
    baseline.known_failures.push_back(std::move(entry));
  }
}

}  // namespace

void conclude(const Catalogue& catalogue, const Scope& scope, Baseline* baseline, bool updates,
              Results& results) {
  scope.review(results);
  if (results.shard) return;
  if (baseline != nullptr) {
    const bool has_ended_well = results.complete && results.errors.empty() &&
                                std::ranges::all_of(results.backends, &BackendSummary::available);
    if (updates && has_ended_well) update(catalogue, *baseline, scope.subjects, results);
    if (updates && !has_ended_well) {
      results.notes.emplace_back("the baseline is not updated, since the run did not end well");
    }
    judge_by(*baseline, scope.subjects, results);
    if (!updates) note_groups_cut_short(results);
  }
  for (Finding& finding : results.findings) finding.sightings.clear();
}

}  // namespace gradgate
