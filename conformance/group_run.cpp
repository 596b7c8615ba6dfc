#include "conformance/group_run.hpp"

#include <algorithm>
#include <limits>

#include "conformance/cases/case_id.hpp"
#include "conformance/files.hpp"
#include "conformance/gate/drafting.hpp"
#include "conformance/single_case.hpp"
#include "reference/errors.hpp"

namespace gradgate {
namespace {

// Each call that must be stopped is slow, and the group has already failed.
constexpr int kMostRunaways = 3;
// A known failure may come and go, and one lucky pass must not take it off the baseline.
constexpr int kPassesToBeMended = 20;
constexpr std::size_t kMostSeparations = 4;
// Fewer cases would make an entry too narrow for the next seed.
constexpr std::size_t kFewestToSeparate = 10;
constexpr std::uint64_t kLargestFactsFile = 1 << 16;

Sighting sighting_of(Facts facts, const Outcome& outcome) {
  return Sighting::of(std::move(facts), outcome.verdict, outcome.check, outcome.evidence);
}

}  // namespace

GroupRun::GroupRun(const std::string& backend, const Subject& subject, const Generator& generator,
                   const RunOptions& options)
    : subject_(subject),
      generator_(generator),
      options_(options),
      gate_(options.gate),
      tally_(backend, *subject.op, subject.dtype),
      known_(options.baseline, tally_.group(), options.strict) {
  if (options.baseline == nullptr) return;
  if (const Grant* grant = options.baseline->loosest_grant(tally_.group())) {
    gate_.arithmetic = std::max(gate_.arithmetic, grant->arithmetic);
  }
  if (!known_.has_entries()) return;
  failures_.is_known = [this](const Plan& plan, const Outcome& outcome) {
    return known_.covers(sighting_of(Facts(plan), outcome));
  };
}

bool GroupRun::has_ended_early() {
  const std::lock_guard lock(mutex_);
  return runaways_ >= kMostRunaways;
}

bool GroupRun::is_worth_more_cases() const {
  bool has_new = false;
  for (const auto& [symptom, kind] : failures_.kinds) {
    if (symptom.check == Check::crash || symptom.check == Check::timeout) return false;
    has_new = has_new || fails_the_gate(symptom.verdict, options_.strict);
  }
  return has_new;
}

void GroupRun::declare(Checker& checker, std::int64_t cases) {
  const std::optional<Declaration>& declaration = checker.declaration(*subject_.op, subject_.dtype);
  is_declared_ = declaration.has_value();
  if (is_declared_) {
    tally_.declare(declaration->phrases());
    works_in_place_ = declaration->works_in_place;
    return;
  }
  tally_.add(0,
             {Verdict::unsupported, {}, {{"", "the backend does not have this op in this type"}}});
  tally_.counts()[Verdict::unsupported] = cases;
}

void GroupRun::replay_examples(const Catalogue& catalogue, Checker& checker) {
  if (!is_declared_) return;
  for (const std::string& id : known_.example_ids()) {
    Case description = parse_case_id(catalogue, id);
    require_memory(description, gate_.memory_limit);
    const CaseFolder folder{Trial::from_recipes(std::move(description)), {}, id};
    const Verdict verdict = replay(checker, folder, "", {}, kPassesToBeMended);
    if (verdict != Verdict::unsupported && !fails_the_gate(verdict, options_.strict)) {
      mended_.push_back(id);
    }
    replayed_names_.insert(id);
  }
  known_.note_mended(mended_);
}

void GroupRun::replay_folder(Checker& checker, const CaseFolder& folder,
                             const std::filesystem::path& path) {
  if (!is_declared_ || (!folder.id.empty() && !replayed_names_.insert(folder.id).second)) return;
  std::error_code ignored;
  Facts facts;
  if (std::filesystem::exists(path / kFactsFileName, ignored)) {
    facts = Facts::parse(read_file(path / kFactsFileName, kLargestFactsFile));
  }
  with_context(path.string(), [&] { replay(checker, folder, path, std::move(facts), 1); });
}

Verdict GroupRun::replay(Checker& checker, const CaseFolder& folder, const std::string& path,
                         Facts facts, int repeats) {
  checker.allow(gate_.arithmetic);
  Patience patience;  // A known hang must not shorten the wait for the other cases.
  Outcome outcome = checker.check(folder.trial, patience);
  for (int repeat = 1; repeat < repeats && !fails_the_gate(outcome.verdict, options_.strict);
       ++repeat) {
    outcome = checker.check(folder.trial, patience);
  }
  std::optional<FoundCase> found =
      confirm(folder, path, outcome, gate_, checker.liberties(*subject_.op, subject_.dtype));
  tally_.add(std::numeric_limits<std::int64_t>::max(), outcome);
  ++replayed_;
  if (!found) return outcome.verdict;

  Sighting sighting = sighting_of(std::move(facts), outcome);
  sighting.name = folder.id.empty() ? std::filesystem::path(path).filename().string() : folder.id;
  if (!known_.add(-1, sighting, folder.trial, outcome, path)) {
    if (keeps_sightings()) found->finding.sightings = {sighting.text()};
    replay_findings_.push_back(std::move(found->finding));
  }
  return outcome.verdict;
}

// In-place forms are an offer, so a backend that does not take it gets the same case without.
Plan GroupRun::plan_for(std::int64_t index) const {
  Plan plan = generator_.draw(index);
  plan.in_place = plan.in_place && works_in_place_;
  return plan;
}

PlanSource GroupRun::plans() const {
  return [this](std::int64_t index) { return plan_for(index); };
}

std::optional<Verdict> GroupRun::check(Checker& checker, std::int64_t index) {
  const Plan plan = plan_for(index);
  if (known_.skips(plan)) {
    const std::lock_guard lock(mutex_);
    ++skipped_;
    return std::nullopt;
  }
  Case description = plan.to_case();
  require_memory(description, gate_.memory_limit);
  const Trial trial = Trial::from_recipes(std::move(description));
  checker.allow(gate_.arithmetic);
  Outcome outcome = checker.check(trial, patience_);
  const Verdict verdict = outcome.verdict;

  const std::lock_guard lock(mutex_);
  tally_.add(index, outcome);
  runaways_ += outcome.ran_away ? 1 : 0;
  if (!outcome.is_finding()) return verdict;
  if (known_.has_entries() || keeps_sightings()) {
    const Sighting sighting = sighting_of(Facts(plan), outcome);
    if (known_.add(index, sighting, trial, outcome)) return verdict;
    if (keeps_sightings()) sightings_[index] = sighting.text();
  }
  failures_.add(index, std::move(outcome));
  return verdict;
}

void GroupRun::investigate(Checker& checker) {
  checker.allow(gate_.arithmetic);
  found_ = findings_in(checker, failures_);
  if (options_.updates_baseline) separate_faults(checker);
}

std::vector<FoundCase> GroupRun::findings_in(Checker& checker, Failures& failures) {
  Counts counts = tally_.counts();
  std::vector<FoundCase> found =
      gradgate::investigate(checker, patience_, plans(), failures, counts);
  tally_.counts() = counts;
  return found;
}

// A fault that shows in the plainest cases draws the shrinking of every other to itself. That does
// for a report, but an entry for them all would have no condition left.
void GroupRun::separate_faults(Checker& checker) {
  std::vector<std::vector<std::string>> settled;
  const auto is_settled = [&](const Plan& plan, const Outcome& outcome) {
    const Facts facts(plan);
    return (failures_.is_known && failures_.is_known(plan, outcome)) ||
           std::ranges::any_of(settled, [&](auto& one) { return facts.meet_all(one); });
  };
  for (std::size_t next = 0; next < found_->size() && settled.size() < kMostSeparations; ++next) {
    FoundCase& found = (*found_)[next];
    const std::vector<std::string> conditions = sure_conditions(*subject_.op, found.finding);
    std::set<std::int64_t> others;
    for (const std::int64_t index : found.indices) {
      if (!Sighting::parse(sightings_.at(index)).facts.meet_all(conditions)) others.insert(index);
    }
    if (others.size() < kFewestToSeparate || others.size() == found.indices.size()) continue;
    std::erase_if(found.indices, [&](std::int64_t index) { return others.contains(index); });
    found.finding.cases = std::ssize(found.indices);
    found.finding.unexplained_cases = 0;
    settled.push_back(conditions);

    Failures rest = failures_;
    rest.is_known = is_settled;
    for (auto& [symptom, kind] : rest.kinds) {
      std::erase_if(kind.entries, [&](auto& entry) { return !others.contains(entry.index); });
    }
    std::ranges::move(findings_in(checker, rest), std::back_inserter(*found_));
  }
}

void GroupRun::sign(Finding& finding, int repeats) const {
  finding.backend = tally_.backend();
  const std::string& target = finding.path.empty() ? finding.case_id : finding.path;
  finding.replay = options_.invocation.replay(target, finding.backend, gate_, repeats);
  if (finding.verdict == Verdict::imprecise) finding.replay += " --strict";
}

void GroupRun::publish(Report& report) {
  Group group = tally_.group();
  if (group.counts.total() == 0) return;
  if (gate_.arithmetic != options_.gate.arithmetic) group.allowed = name_of(gate_.arithmetic);
  group.replayed = replayed_;
  group.skipped = skipped_;
  group.mended = mended_;
  group.ended_early = has_ended_early();
  report.results.groups.push_back(std::move(group));

  // Neither a saved case nor a known one is saved again, so that a corpus grows only by news.
  const auto add_unsaved = [&](std::vector<Finding> findings) {
    for (Finding& finding : findings)
      sign(report.results.findings.emplace_back(std::move(finding)), 1);
  };
  add_unsaved(std::move(replay_findings_));
  if (!found_) found_ = uninvestigated(plans(), failures_);
  for (FoundCase& found : *found_) {
    Finding& finding = found.finding;
    sign(finding, found.repeats);
    if (keeps_sightings() && fails_the_gate(finding.verdict, options_.strict)) {
      finding.sightings = {
          Sighting::of(found.facts, finding.verdict, finding.check, finding.evidence).text()};
      for (const std::int64_t index : found.indices)
        finding.sightings.push_back(sightings_.at(index));
    }
    report.add(std::move(found));
  }
  add_unsaved(known_.findings());
}

}  // namespace gradgate
