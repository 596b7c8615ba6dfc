#include "conformance/session/group_run.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "conformance/cases/case_id.hpp"
#include "conformance/gate/drafting.hpp"
#include "conformance/search/reach.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// Each call that must be stopped is slow, and the group has already failed.
constexpr int kMostRunaways = 3;
// But an entry needs enough of them to find its conditions.
constexpr int kMostRunawaysInUpdate = 60;
// A known failure may come and go, and one lucky pass must not take it off the baseline.
constexpr int kPassesToBeFixed = 20;
// In small cases, for all of a group's findings. A baseline needs each fault told from the others.
constexpr std::int64_t kEffort = 4000;
constexpr std::int64_t kEffortInUpdate = 40000;
constexpr std::size_t kMostSeparations = 4;
// Fewer cases would make an entry too narrow for the next seed.
constexpr std::size_t kFewestToSeparate = 10;
// An entry lists its shrunk case and this many others, in which the fault has more room to show.
constexpr std::size_t kLargerExamples = 3;
constexpr std::int64_t kLargestExample = 4096;
constexpr std::int64_t kSmallestExample = 16;
constexpr std::size_t kCandidateExamples = 200;
constexpr std::size_t kMostTriedExamples = 24;
constexpr int kCallsToBeSteady = 4;
constexpr double kShareOfTimeForACase = 1.0 / 30;

}  // namespace

GroupRun::GroupRun(const std::string& backend, const SelectedOp& selected,
                   const Generator& generator, std::string drawn_with, const RunOptions& options)
    : selected_(selected),
      cases_(generator),
      options_(options),
      gate_(options.gate),
      tally_(backend, *selected.op, selected.dtype),
      known_(options.baseline, tally_.group(), std::move(drawn_with), options.strict) {
  if (options.seconds && options.seconds_cover_all)
    pace_.emplace(kShareOfTimeForACase * *options.seconds);
  if (options.baseline == nullptr) return;
  gate_ = options.baseline->gate_for(tally_.group(), gate_);
  if (!known_.has_entries()) return;
  failures_.is_known = [this](const Plan& plan, const Outcome& outcome) {
    return known_.covers(FailingCase::of(Facts(plan), outcome));
  };
}

// A known hang is waited out, unless that is most of what the group does.
bool GroupRun::has_ended_early() {
  const std::lock_guard lock(mutex_);
  const std::int64_t others = tally_.counts().ran() - known_runaways_ - runaways_;
  return runaways_ >= (options_.updates_baseline ? kMostRunawaysInUpdate : kMostRunaways) ||
         runaways_ + known_runaways_ >= kMostRunaways + 4 * others;
}

bool GroupRun::has_new_failures() const {
  return std::ranges::any_of(failures_.kinds, [&](auto& kind) {
    return fails_the_gate(kind.first.verdict, options_.strict);
  });
}

bool GroupRun::has_crashed_or_hung() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(failures_.kinds, [](auto& kind) {
    return kind.first.check == Check::crash || kind.first.check == Check::timeout;
  });
}

Answer::Status GroupRun::try_first_case(Checker& checker) {
  Timeouts once;
  once.forgo_repeats();
  checker.set_gate(gate_);
  return checker.status_of(Trial::from_recipes(cases_.plan(0).to_case()), once);
}

bool GroupRun::takes_valid_cases() {
  constexpr std::int64_t kFewest = 3;
  const Counts& counts = tally_.counts();
  return counts.ran() - counts[Verdict::refused] - counts[Verdict::empty] >= kFewest;
}

void GroupRun::declare(Checker& checker, std::int64_t wanted, bool is_split) {
  const std::optional<Declaration>& declaration =
      checker.declaration(*selected_.op, selected_.dtype);
  tally_.details().is_split = is_split;
  tally_.details().wanted = wanted;
  tally_.details().declared = declaration->phrases();
  tally_.details().waived = checker.conventions(*selected_.op, selected_.dtype).waived();
  cases_.declare(*selected_.op, *declaration);
  if (options_.baseline != nullptr && !options_.updates_baseline && gate_.allows_liberties) {
    const std::optional<Liberties> most = options_.baseline->most_liberties(tally_.group());
    if (most && declaration->liberties.exceed(*most)) gate_.most_liberties = most;
  }
  // Once a baseline records a group, only the baseline can loosen its class.
  const Gate declared = gate_.for_declared(declaration->arithmetic);
  if (options_.baseline == nullptr || options_.updates_baseline ||
      recorded(options_.baseline->coverage, tally_.group()) == nullptr) {
    gate_ = declared;
  } else if (declared.arithmetic != gate_.arithmetic) {
    gate_.follows_declared_class = false;
  }
  checker.set_gate(gate_);
  tally_.details().liberties = checker.declared_liberties(*selected_.op, selected_.dtype);
}

void GroupRun::replay_examples(const Catalogue& catalogue, Checker& checker) {
  for (const std::string& id : known_.example_ids()) {
    Case description = parse_case_id(catalogue, id);
    require_memory(description, gate_.memory_limit);
    const CaseFolder folder{Trial::from_recipes(std::move(description)), {}, id};
    const Verdict verdict = replay(checker, folder, "", {}, kPassesToBeFixed);
    if (verdict != Verdict::unsupported && !fails_the_gate(verdict, options_.strict)) {
      tally_.details().fixed.push_back(id);
    }
    replayed_names_.insert(id);
  }
  known_.note_fixed(tally_.details().fixed);
}

void GroupRun::replay_folder(Checker& checker, const CaseFolder& folder,
                             const std::filesystem::path& path) {
  if (!folder.id.empty() && !replayed_names_.insert(folder.id).second) return;
  with_context(path.string(),
               [&] { replay(checker, folder, path, facts_of_folder(path, folder.trial), 1); });
}

Fingerprint GroupRun::fingerprint(Checker& checker, const Trial& trial,
                                  const Outcome& outcome) const {
  return fingerprint_of(trial, outcome,
                        {Precision::of(selected_.dtype, gate_.arithmetic),
                         checker.liberties(*selected_.op, selected_.dtype)});
}

// Empty unless the case gives the same in this worker and in a fresh one, call after call.
Fingerprint GroupRun::steady_fingerprint(Checker& checker, const Trial& trial) {
  Fingerprint first;
  for (int call = 0; call < kCallsToBeSteady; ++call) {
    if (call == 1) checker.backend().restart();
    // A stray read must not seem steady for finding what an earlier case left there.
    constexpr std::size_t kRefilledBytes = 1 << 22;
    std::fill_n(checker.backend().arena().commit(kRefilledBytes), kRefilledBytes,
                std::byte(0x3e + call));
    const Outcome outcome = checker.check(trial, timeouts_);
    const Fingerprint now = fingerprint(checker, trial, outcome);
    if (call == 0) first = now;
    if (!outcome.is_finding() || now.empty() || !describe_change(first, now).empty() ||
        !describe_change(now, first).empty()) {
      return {};
    }
  }
  return first;
}

Verdict GroupRun::replay(Checker& checker, const CaseFolder& folder, const std::string& path,
                         Facts facts, int repeats) {
  checker.set_gate(gate_);
  Timeouts timeouts;  // A known hang must not shorten the wait for the other cases.
  Outcome outcome = checker.check(folder.trial, timeouts);
  for (int repeat = 1; repeat < repeats && !fails_the_gate(outcome.verdict, options_.strict);
       ++repeat) {
    outcome = checker.check(folder.trial, timeouts);
  }
  std::optional<FoundCase> found =
      confirm(folder, path, outcome, gate_, checker.liberties(*selected_.op, selected_.dtype));
  tally_.add(std::numeric_limits<std::int64_t>::max(), outcome);
  ++tally_.details().replayed;
  if (!found) return outcome.verdict;

  FailingCase failing_case = FailingCase::of(std::move(facts), outcome);
  failing_case.name =
      folder.id.empty() ? std::filesystem::path(path).filename().string() : folder.id;
  if (!outcome.outputs.empty() && (keeps_failing_cases() || known_.has_entries())) {
    // A fault that comes and goes cannot be held to one result.
    failing_case.fingerprint = fingerprint(checker, folder.trial, outcome);
    if (keeps_failing_cases() || !known_.covers(failing_case)) {
      failing_case.fingerprint = steady_fingerprint(checker, folder.trial);
    }
  }
  if (!known_.add(-1, failing_case, folder.trial, outcome, path)) {
    known_.entries().note_change(failing_case, found->finding);
    if (keeps_failing_cases() || known_.has_entries())
      found->finding.failing_cases = {failing_case.text()};
    replay_findings_.push_back(std::move(found->finding));
  }
  return outcome.verdict;
}

// A backend that crashes or hangs is asked no more, and is judged on the cases as they are drawn.
std::optional<bool> GroupRun::is_taken(Checker& checker, const Plan& plan, bool& has_broken) {
  if (has_broken || !plan.makes_a_case() || known_.skips(plan)) return std::nullopt;
  if (cases_.is_ruled_out(plan)) return false;
  if (pace_ && !pace_->is_in_time(plan)) return std::nullopt;
  Case description = plan.to_case();
  if (memory_needed(description) > static_cast<double>(gate_.memory_limit)) return std::nullopt;
  const Answer::Status status =
      checker.status_of(Trial::from_recipes(std::move(description)), timeouts_);
  has_broken = status >= Answer::broke;
  return status != Answer::unsupported;
}

PlanSource GroupRun::plans() const {
  return [this](std::int64_t index) {
    const auto paced = paced_plans_.find(index);
    return paced == paced_plans_.end() ? cases_.plan(index) : paced->second;
  };
}

std::optional<Verdict> GroupRun::check(Checker& checker, std::int64_t index) {
  checker.set_gate(gate_);
  bool has_broken = false;
  cases_.prepare(index, [&](const Plan& one) { return is_taken(checker, one, has_broken); });
  const Clock::time_point start = Clock::now();
  const Plan plan = pace_ ? pace_->fit(cases_.plan(index)) : cases_.plan(index);
  if (known_.skips(plan)) {
    const std::lock_guard lock(mutex_);
    ++tally_.details().skipped;
    return std::nullopt;
  }
  Case description = plan.to_case();
  require_memory(description, gate_.memory_limit);
  const Trial trial = Trial::from_recipes(std::move(description));
  Outcome outcome = cases_.is_ruled_out(plan)
                        ? Outcome{Verdict::unsupported,
                                  Check::value,
                                  {{"", "outside the constraints that it declares"}}}
                        : checker.check(trial, timeouts_);
  // A known hang has shortened the wait, which must not make a slow call a new one.
  if (outcome.check == Check::timeout && known_.has_entries() &&
      !known_.covers(FailingCase::of(Facts(plan), outcome))) {
    Timeouts whole;
    outcome = checker.check(trial, whole);
  }
  const Verdict verdict = outcome.counted_as();
  cases_.note(index, verdict != Verdict::unsupported);
  if (pace_ && outcome.was_judged) pace_->note(plan, seconds_since(start), outcome.warm_up_seconds);

  const std::lock_guard lock(mutex_);
  const std::vector<WorkloadCall>& calls = selected_.pins.calls;
  if (index < std::ssize(calls) && verdict != Verdict::unsupported)
    calls_run_.insert(calls[index].number);
  tally_.add(index, outcome);
  if (outcome.tested.elements > 0) add_reach(plan, tally_.details().reached);
  if (cases_.is_fitted(index)) {
    ++tally_.details().fitted_cases;
    tally_.details().fitted_declined += verdict == Verdict::unsupported ? 1 : 0;
  }
  if (!outcome.is_finding()) return verdict;
  if (pace_) paced_plans_[index] = plan;
  if (known_.has_entries() || keeps_failing_cases()) {
    FailingCase failing_case = FailingCase::of(Facts(plan), outcome);
    failing_case.drawn = 1;
    if (known_.add(index, failing_case, trial, outcome)) {
      known_runaways_ += outcome.exceeded_limit ? 1 : 0;
      return verdict;
    }
    failing_cases_[index] = failing_case.text();
  }
  runaways_ += outcome.exceeded_limit ? 1 : 0;
  failures_.add(index, std::move(outcome));
  return verdict;
}

void GroupRun::investigate(Checker& checker, std::function<void()> on_case, double seconds) {
  effort_ = {options_.updates_baseline ? kEffortInUpdate : kEffort, std::move(on_case)};
  if (pace_) {
    effort_.has_time_for = [this, seconds, start = Clock::now()](const Plan& plan) {
      return seconds_since(start) < seconds && pace_->is_in_time(plan);
    };
  }
  checker.set_gate(gate_);
  found_ = findings_in(checker, failures_);
  if (options_.updates_baseline) separate_faults(checker);
  for (FoundCase& found : *found_) {
    if (keeps_failing_cases() && fails_the_gate(found.finding.verdict, options_.strict)) {
      found.finding.failing_cases = choose_examples(checker, found);
    }
  }
}

// The failing cases of the cases that an entry is to list.
std::vector<std::string> GroupRun::choose_examples(Checker& checker, const FoundCase& found) {
  const Finding& finding = found.finding;
  const bool has_outputs = !found.contents.outputs.empty();
  const auto as_example = [&](FailingCase failing_case, const Trial& trial) {
    failing_case.name = case_id(trial.description);
    failing_case.drawn = 0;
    failing_case.is_example = true;
    if (has_outputs) failing_case.fingerprint = steady_fingerprint(checker, trial);
    return failing_case;
  };
  std::vector<std::string> examples = {
      as_example(FailingCase::of(found.facts, finding.verdict, finding.check, finding.evidence),
                 found.contents.trial)
          .text()};

  // The plainest come first, since another fault is least likely to show in them too.
  std::vector<std::tuple<bool, bool, std::size_t, std::int64_t>> candidates;
  for (const std::int64_t index : found.indices) {
    if (!has_outputs || candidates.size() == kCandidateExamples) break;
    const Plan plan = plans()(index);
    const std::int64_t size = plan.to_case().largest_operand();
    if (size > std::max(kLargestExample, 2 * finding.elements)) continue;
    candidates.emplace_back(plan.threads > 1, size < kSmallestExample, Facts(plan).fact_count(),
                            index);
  }
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), kMostTriedExamples));
  for (const auto& [is_threaded, is_small, fact_count, index] : candidates) {
    if (examples.size() > kLargerExamples) break;
    const FailingCase example = as_example(FailingCase::parse(failing_cases_.at(index)),
                                           Trial::from_recipes(plans()(index).to_case()));
    if (!example.fingerprint.empty() && example.name != finding.case_id) {
      examples.push_back(example.text());
    }
  }
  return examples;
}

std::vector<FoundCase> GroupRun::findings_in(Checker& checker, Failures& failures) {
  Counts counts = tally_.counts();
  std::vector<FoundCase> found =
      gradgate::investigate(checker, timeouts_, plans(), failures, counts, effort_);
  tally_.counts() = counts;
  return found;
}

// A fault that shows in the plainest cases draws the shrinking of every other to itself. That does
// for a report, but an entry for them all would have no condition left.
void GroupRun::separate_faults(Checker& checker) {
  std::vector<Conditions> settled;
  const auto is_settled = [&](const Plan& plan, const Outcome& outcome) {
    const Facts facts(plan);
    return (failures_.is_known && failures_.is_known(plan, outcome)) ||
           std::ranges::any_of(settled, [&](auto& one) { return facts.meet_all(one); });
  };
  for (std::size_t next = 0; next < found_->size() && settled.size() < kMostSeparations; ++next) {
    FoundCase& found = (*found_)[next];
    const Conditions conditions = sure_conditions(*selected_.op, found.finding);
    std::set<std::int64_t> others;
    for (const std::int64_t index : found.indices) {
      if (!FailingCase::parse(failing_cases_.at(index)).facts.meet_all(conditions))
        others.insert(index);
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
  if (finding.verdict == Verdict::imprecise)
    finding.replay = options_.invocation.strictly(finding.replay);
}

void GroupRun::publish(Report& report) {
  Group group = tally_.group();
  if (group.counts.total() + group.skipped == 0) return;
  for (const WorkloadCall& call : selected_.pins.calls) {
    if (!calls_run_.insert(call.number).second) continue;
    report.results.unchecked.push_back(group.title() + ": call " + std::to_string(call.number) +
                                       " of the workload did not run");
  }
  if (gate_.most_liberties) {
    report.results.notes.push_back(group.title() + " declares more than the baseline records, " +
                                   "and is held to that record");
  }
  if (!cases_.learnt_text().empty()) {
    report.results.notes.push_back(group.title() +
                                   " declines most cases, so later ones were drawn with " +
                                   cases_.learnt_text());
  }
  if (gate_.arithmetic != options_.gate.arithmetic) group.allowed = name_of(gate_.arithmetic);
  group.ended_early = has_ended_early();
  report.results.groups.push_back(std::move(group));

  // Neither a saved case nor a known one is saved again, so that a corpus grows only by news.
  const auto add_unsaved = [&](std::vector<Finding> findings) {
    for (Finding& finding : findings)
      sign(report.results.findings.emplace_back(std::move(finding)), 1);
  };
  // A listed case that has changed says less than the shrunk case of what changed it.
  const auto is_changed = [&](const Finding& one) {
    return known_.example_ids().contains(one.case_id);
  };
  const auto changed = std::ranges::stable_partition(replay_findings_, std::not_fn(is_changed));
  add_unsaved({replay_findings_.begin(), changed.begin()});
  if (!found_) found_ = uninvestigated(plans(), failures_);
  for (FoundCase& found : *found_) {
    Finding& finding = found.finding;
    sign(finding, found.repeats);
    if (!finding.failing_cases.empty() || known_.has_entries()) {
      for (const std::int64_t index : found.indices)
        finding.failing_cases.push_back(failing_cases_.at(index));
    }
    report.add(std::move(found));
  }
  add_unsaved({changed.begin(), changed.end()});
  add_unsaved(known_.findings());
}

}  // namespace gradgate
