// The further calls and judgements that a backend's declared conventions ask for.

#include <utility>

#include "conformance/checks/accumulation.hpp"
#include "conformance/checks/checker.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

std::optional<Outcome> Checker::check_saved(const Trial& trial, const Execution& first,
                                            const Execution& second) {
  if (!first.saved) return std::nullopt;
  const Case& description = trial.description;
  const Trial saving = *conventions(description).saved_trial(trial);
  const Liberties allowed = liberties(*description.op, description.dtype);
  Outcome outcome = judge(saving, {first.saved}, gate_.arithmetic, allowed);
  if (!outcome.is_finding() && first.saved != second.saved)
    outcome = judge(saving, {second.saved}, gate_.arithmetic, allowed);
  if (!outcome.is_finding()) return std::nullopt;
  return Outcome{outcome.verdict, Check::convention, std::move(outcome.evidence)};
}

std::optional<Outcome> Checker::check_accumulation(const Trial& trial, const Trial& judged,
                                                   Timeouts& timeouts) {
  const Case& description = trial.description;
  const Conventions& own = conventions(description);
  if (own.accumulated.empty()) return std::nullopt;
  const Standard standard{Precision::of(description.dtype, gate_.arithmetic),
                          liberties(*description.op, description.dtype)};
  const RecordedOutputs starts = starting_totals(judged, standard, own.accumulated);
  Frame frame = own.frame(description);
  const Execution execution =
      call(trial, frame, {.poison = kNanPoison, .totals = &starts}, timeouts);
  if (execution.answer.status != Answer::ok) return outcome_of(execution.answer);
  if (execution.damage) return Outcome::failure(Check::memory, *execution.damage);
  std::vector<Evidence> evidence = wrong_totals(judged, standard, starts, execution.outputs);
  if (evidence.empty()) return std::nullopt;
  return Outcome{Verdict::fail, Check::convention, std::move(evidence)};
}

std::optional<Outcome> Checker::check_unwanted(const Trial& trial, const Trial& judged,
                                               Timeouts& timeouts) {
  const Case& description = trial.description;
  const Conventions& own = conventions(description);
  if (own.optional.empty()) return std::nullopt;
  // The seed picks one of the subsets that are not empty.
  std::uint64_t subset =
      1 + stream_key(description.seed, "unwanted") % ((1U << own.optional.size()) - 1);
  Frame frame = own.frame(description);
  std::vector<std::string> names;
  for (OperandFrame& output : frame.outputs) {
    if (!own.optional.contains(output.name) || std::exchange(subset, subset / 2) % 2 == 0) continue;
    output.is_unwanted = true;
    names.push_back(output.name);
  }
  const Execution execution = call(trial, frame, {kNanPoison}, timeouts);
  Outcome outcome = execution.answer.status != Answer::ok ? outcome_of(execution.answer)
                    : execution.damage ? Outcome::failure(Check::memory, *execution.damage)
                                       : judge(judged, execution.outputs, gate_.arithmetic,
                                               liberties(*description.op, description.dtype));
  if (outcome.verdict != Verdict::fail) return std::nullopt;
  for (Evidence& evidence : outcome.evidence)
    evidence.message += ", in a call that does not want " + join(names, " or ");
  if (!outcome.was_judged) return outcome;
  return Outcome{Verdict::fail, Check::convention, std::move(outcome.evidence)};
}

void Checker::add_convention_checks(const Trial& trial, const Trial& judged, const Execution& first,
                                    const Execution& second, Timeouts& timeouts, Outcome& outcome) {
  const auto note = [&](std::optional<Outcome> found) {
    if (!found || (found->verdict == Verdict::imprecise && outcome.is_finding())) return;
    found->tested = outcome.tested;
    outcome = std::move(*found);
  };
  if (outcome.verdict != Verdict::fail) note(check_saved(trial, first, second));
  if (outcome.verdict != Verdict::fail) note(check_accumulation(trial, judged, timeouts));
  if (outcome.verdict != Verdict::fail) note(check_unwanted(trial, judged, timeouts));
}

}  // namespace gradgate
