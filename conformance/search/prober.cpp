#include "conformance/search/prober.hpp"

#include <algorithm>

#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kStageBudget = 1500;
constexpr std::int64_t kLeastStageBudget = 400;
constexpr double kWorkForEachUnit = 6000;
constexpr double kLargestCaseCost = 60;
constexpr double kSampledCaseCost = 3;  // A graph is recorded, and run 32 times for a failure.
constexpr std::int64_t kRestartCost = 5;
constexpr std::int64_t kRunawayCost = 150;
constexpr std::int64_t kImpreciseCostFactor = 2;  // Right kernels have such findings too.
constexpr int kSeedsToBeSteady = 5;
constexpr int kSeedsForAPassByLuck = 16;

bool is_numeric(Check check) { return check == Check::value || check == Check::exact; }

}  // namespace

bool Symptom::is_like(Verdict other_verdict, Check other_check) const {
  return verdict == other_verdict &&
         (check == other_check || (is_numeric(check) && is_numeric(other_check)));
}

bool Symptom::is_shown_by(const Outcome& outcome) const {
  return is_like(outcome.verdict, outcome.check) &&
         std::ranges::any_of(outcome.evidence, [&](const Evidence& one) {
           return output.empty() || one.output == output;
         });
}

Probe Prober::probe(const Plan& plan) {
  const std::shared_ptr<const Example>& example = plan.op->cases.example;
  if (is_exhausted() || (example && example->is_alone)) return Probe::unknown;
  if (effort_.has_time_for && !effort_.has_time_for(plan)) {
    spend(kRestartCost);
    return Probe::unknown;
  }
  Trial trial;
  try {
    Case description = plan.to_case();
    require_memory(description, checker_.gate().memory_limit);
    trial = Trial::from_recipes(std::move(description));
  } catch (const InputError&) {
    return Probe::unknown;
  }
  // A case that does not ask for the output says nothing of it.
  const Case& description = trial.description;
  for (std::size_t output = 0; output < description.outputs.size(); ++output) {
    const bool is_left_out =
        !description.outputs[output].type.is_defined && !description.is_invalid;
    if (is_left_out && symptom_.check != Check::memory &&
        plan.op->outputs[output].name == symptom_.output) {
      return Probe::unknown;
    }
  }
  const double least_cost = plan.op->mathematics.sampled ? kSampledCaseCost : 1;
  spend(static_cast<std::int64_t>(
      std::min(kLargestCaseCost, least_cost * (1 + plan.work() / kWorkForEachUnit))));
  if (effort_.on_case) effort_.on_case();
  for (int attempt = 0; attempt < tries_; ++attempt) {
    Outcome outcome;
    try {
      outcome = checker_.check(trial, timeouts_);
    } catch (const InputError&) {
      return Probe::unknown;  // The change altered whether the inputs' content is valid.
    }
    spend(outcome.exceeded_limit ? kRunawayCost : outcome.check == Check::crash ? kRestartCost : 0);
    if (outcome.is_finding() && is_known_ && is_known_(plan, outcome)) return Probe::unknown;
    if (symptom_.is_shown_by(outcome)) {
      shows_without_power_ |= outcome.was_judged && outcome.tested.conclusive == 0;
      return Probe::fails;
    }
    const bool is_like_a_pass = shows_without_power_ && outcome.verdict == Verdict::inconclusive;
    if (outcome.verdict != Verdict::pass && !is_like_a_pass) return Probe::unknown;
  }
  return Probe::passes;
}

Probe Prober::probe_thoroughly(Plan plan) {
  Probe result = Probe::unknown;
  for (int attempt = 0; attempt < (depends_on_luck_ ? kSeedsForAPassByLuck : 1);
       ++attempt, ++plan.seed) {
    const Probe one = probe(plan);
    if (one == Probe::fails) return one;
    if (one == Probe::passes) result = one;
  }
  return result;
}

bool Prober::fails_on_every_seed(Plan plan) {
  // Only wrong numbers come and go with the values, and other failures are costly to repeat.
  for (int attempt = 0; attempt < kSeedsToBeSteady && symptom_.check == Check::value; ++attempt) {
    ++plan.seed;
    if (probe(plan) != Probe::fails) return false;
  }
  return true;
}

void Prober::renew_budget() { budget_ = std::clamp(effort_.left, kLeastStageBudget, kStageBudget); }

void Prober::spend(std::int64_t cost) {
  if (symptom_.verdict == Verdict::imprecise) cost *= kImpreciseCostFactor;
  budget_ -= cost;
  effort_.left -= cost;
}

}  // namespace gradgate
