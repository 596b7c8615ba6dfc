#include "conformance/search/investigation.hpp"

#include <algorithm>
#include <cmath>

#include "conformance/cases/case_id.hpp"
#include "conformance/search/pattern.hpp"
#include "conformance/search/plan.hpp"
#include "conformance/search/trigger.hpp"

namespace gradgate {
namespace {

// Past this many, cases with a symptom that no trigger explains are counted and not shrunk.
constexpr int kMostShrunkForEachSymptom = 6;
// The most attempts at reproducing an intermittent failure.
constexpr int kMostRepeats = 100;
constexpr int kTriesWhenErratic = 5;

struct Sample {
  Plan plan;
  Trial trial;
  Outcome outcome;
  int repeats = 0;  // Attempts until it failed in a fresh process; 0 if it never did.
};

struct Cluster {
  Symptom symptom;
  Trigger trigger;
  std::size_t finding;
  std::vector<std::string> outputs;  // The outputs on which its merged cases failed.
};

class Investigator {
 public:
  Investigator(Checker& checker, Timeouts& timeouts, const PlanSource& plans,
               const Failures& failures, Counts& counts, Effort effort,
               std::vector<FoundCase>& found)
      : checker_(checker),
        timeouts_(timeouts),
        plans_(plans),
        failures_(failures),
        counts_(counts),
        effort_(std::move(effort)),
        found_(found) {}

  void study(const Symptom& symptom, const Failures::Kind& kind) {
    std::optional<std::size_t> latest;
    int shrunk = 0;
    for (const Failures::Entry& entry : kind.entries) {
      const Plan plan = plans_(entry.index);
      const Facts facts(plan);
      const auto is_like = [&](const Cluster& cluster) {
        const auto shows = [&](auto& output) { return failures_.has_evidence_on(entry, output); };
        return cluster.symptom.is_like(symptom.verdict, symptom.check) &&
               std::ranges::any_of(cluster.outputs, shows);
      };
      auto cluster = std::ranges::find_if(clusters_, [&](const Cluster& one) {
        return is_like(one) && facts.meet_all(one.trigger.conditions());
      });
      // A least extent may tell two faults apart, but only once there are two.
      if (cluster == clusters_.end() && shrunk > 1) {
        cluster = std::ranges::find_if(
            clusters_, [&](Cluster& one) { return is_like(one) && one.trigger.stretch_to(facts); });
      }
      const bool is_spent =
          effort_.left <= 0 || (effort_.has_time_for && !effort_.has_time_for(plan));
      const int most_shrunk =
          kind.first_outcome.exceeded_limit || is_spent ? 1 : kMostShrunkForEachSymptom;
      if (cluster != clusters_.end()) {
        ++found_[cluster->finding].finding.cases;
        found_[cluster->finding].indices.push_back(entry.index);
      } else if (latest && shrunk >= most_shrunk) {
        ++found_[*latest].finding.cases;
        ++found_[*latest].finding.unexplained_cases;
        found_[*latest].indices.push_back(entry.index);
      } else if (const auto finding = follow(symptom, plan, kind, entry.index)) {
        found_[*finding].indices.push_back(entry.index);
        latest = finding;
        ++shrunk;
      }
    }
  }

  void state_triggers() {
    for (const Cluster& cluster : clusters_) {
      Finding& finding = found_[cluster.finding].finding;
      finding.trigger = cluster.trigger.conditions();
      if (const Conditions values = cluster.trigger.aggravating(); !values.empty()) {
        finding.diagnosis.push_back("it shows most readily when " +
                                    join(texts_of(values), ", and "));
      }
    }
  }

 private:
  Sample reproduce(const Plan& plan, const Symptom& symptom) {
    Sample sample{plan, Trial::from_recipes(plan.to_case())};
    const int most = sample.trial.description.largest_operand() > kLargestStudiedCase
                         ? kTriesWhenErratic
                         : kMostRepeats;
    checker_.backend().restart();
    for (int repeat = 1; repeat <= most && sample.repeats == 0; ++repeat) {
      sample.outcome = checker_.check(sample.trial, timeouts_);
      if (symptom.is_shown_by(sample.outcome)) sample.repeats = repeat;
      if (sample.outcome.exceeded_limit) break;
    }
    return sample;
  }

  // Returns the index of the case's finding, or nothing if the arbiter overruled the verdict.
  std::optional<std::size_t> follow(const Symptom& symptom, const Plan& plan,
                                    const Failures::Kind& kind, std::int64_t index) {
    // Do not reproduce a hang, which would cost a whole timeout again.
    const bool is_known_runaway = index == kind.first_index && kind.first_outcome.exceeded_limit;
    Sample original = is_known_runaway
                          ? Sample{plan, Trial::from_recipes(plan.to_case()), kind.first_outcome, 1}
                          : reproduce(plan, symptom);
    if (original.repeats == 0) return record_unrepeatable(symptom, kind);

    const bool is_erratic = original.repeats > 1 || symptom.check == Check::determinism;
    const int tries = is_erratic ? kTriesWhenErratic : 1;
    IsKnown is_avoided = failures_.is_known;
    const auto shrunk = [&] {
      Prober shrinker(checker_, timeouts_, symptom, tries, is_avoided, effort_);
      return reproduce(shrink(plan, [&](auto& one) { return shrinker.probe(one) == Probe::fails; }),
                       symptom);
    };
    const auto trigger_of = [&](const Sample& sample) {
      Prober diagnoser(checker_, timeouts_, symptom, tries, is_avoided, effort_);
      return Trigger(sample.plan, plan, plans_, diagnoser);
    };

    Sample small = shrunk();
    std::optional<Verdict> arbitrated = small.repeats == 0 ? std::nullopt : arbitrate(small);
    if (small.repeats == 0 || arbitrated.value_or(symptom.verdict) != symptom.verdict) {
      small = original;
      arbitrated = arbitrate(small);
    }
    if (arbitrated.value_or(symptom.verdict) != symptom.verdict && arbitrated != Verdict::fail) {
      --counts_[symptom.verdict];
      ++counts_[*arbitrated];
      return std::nullopt;
    }
    Trigger trigger = trigger_of(small);
    if (!trigger.unmet_by_original().empty() && effort_.left > 0) {
      is_avoided = [this, unmet = trigger.unmet_by_original()](const Plan& one,
                                                               const Outcome& outcome) {
        return Facts(one).meet_all(unmet) ||
               (failures_.is_known && failures_.is_known(one, outcome));
      };
      Sample other = shrunk();
      if (other.repeats > 0 && arbitrate(other) == arbitrated) {
        if (Trigger own = trigger_of(other); own.has_a_cause()) {
          trigger = std::move(own);
          small = std::move(other);
        }
      }
    }
    return record(symptom, std::move(trigger), original, small, arbitrated == symptom.verdict);
  }

  std::optional<Verdict> arbitrate(const Sample& sample) {
    const Case& description = sample.trial.description;
    if (sample.outcome.check != Check::gradient) {
      return arbiter_verdict(sample.trial, sample.outcome, checker_.gate().arithmetic,
                             checker_.liberties(*description.op, description.dtype));
    }
    // This calls the kernel again, so a pass may be chance and does not overrule the failure.
    const Outcome again = checker_.check(sample.trial, timeouts_, Tier::arbiter);
    return again.check == Check::gradient ? std::optional(again.verdict) : std::nullopt;
  }

  std::size_t record(const Symptom& symptom, Trigger trigger, Sample& original, Sample& small,
                     bool is_confirmed) {
    for (Cluster& cluster : clusters_) {
      if (cluster.symptom.is_shown_by(small.outcome) &&
          cluster.trigger.merge(trigger, small.plan, original.plan)) {
        ++found_[cluster.finding].finding.cases;
        cluster.outputs.push_back(symptom.output);
        return cluster.finding;
      }
    }
    for (Outcome* outcome : {&original.outcome, &small.outcome}) {
      std::ranges::stable_partition(outcome->evidence,
                                    [&](auto& one) { return one.output == symptom.output; });
    }
    std::vector<std::string> diagnosis = diagnose(original, small);
    std::vector<ErrorMap> maps;
    const Standard standard = standard_of(small);
    add_error_map(small.trial, small.outcome, standard, false, maps);
    if (original.plan != small.plan) {
      add_error_map(original.trial, original.outcome, standard, true, maps);
    }
    FoundCase found = FoundCase::of(std::move(small.trial), std::move(small.outcome));
    found.facts = Facts(small.plan);
    found.finding.maps = std::move(maps);
    found.finding.first_case_id = case_id(original.trial.description);
    found.finding.diagnosis = std::move(diagnosis);
    found.finding.confirmed = is_confirmed;
    if (small.repeats > 1 || symptom.check == Check::determinism) found.repeats = kMostRepeats;
    clusters_.push_back({symptom, std::move(trigger), found_.size(), {symptom.output}});
    found_.push_back(std::move(found));
    return clusters_.back().finding;
  }

  Standard standard_of(const Sample& sample) {
    const Case& description = sample.trial.description;
    return {Precision::of(description.dtype, checker_.gate().arithmetic),
            checker_.liberties(*description.op, description.dtype)};
  }

  std::vector<std::string> diagnose(const Sample& original, const Sample& small) {
    const Case& description = small.trial.description;
    const Standard standard = standard_of(small);
    std::vector<std::string> phrases = error_pattern(small.trial, small.outcome, standard);
    // A shrunk case is often too small to show a pattern.
    if (phrases.empty() && original.plan != small.plan) {
      for (const std::string& phrase : error_pattern(original.trial, original.outcome, standard)) {
        phrases.push_back("before shrinking, " + phrase);
      }
    }
    // A shrunk case barely fails, so any looser bound explains it. Require the original case too.
    const Gate& gate = checker_.gate();
    const auto explanation = looser_explanation(original.trial, original.outcome, standard, gate);
    const std::optional<Mismatch>& worst = small.outcome.evidence.front().worst;
    // A looser class would only leave a NaN unjudged.
    const bool is_nan = worst && std::isnan(worst->got);
    if (!explanation.empty() &&
        !looser_explanation(small.trial, small.outcome, standard, gate).empty()) {
      phrases.push_back(explanation.front());
    } else if (const auto phrase = failures_.explaining_class(description.dtype, gate);
               phrase && !is_nan && small.outcome.was_judged &&
               small.outcome.verdict == Verdict::fail) {
      // One case seldom has power under a looser class, so use the evidence of all failing cases.
      phrases.push_back(*phrase);
    }
    if (small.repeats > 1) {
      phrases.emplace_back("it passed at first in a fresh process, and failed when repeated");
    }
    return phrases;
  }

  std::size_t record_unrepeatable(const Symptom& symptom, const Failures::Kind& kind) {
    const auto [known, is_new] = unrepeatable_.emplace(symptom, found_.size());
    if (!is_new) {
      ++found_[known->second].finding.cases;
      return known->second;
    }
    const Plan plan = plans_(kind.first_index);
    found_.push_back(FoundCase::of(Trial::from_recipes(plan.to_case()), kind.first_outcome));
    found_.back().facts = Facts(plan);
    found_.back().repeats = kMostRepeats;
    found_.back().finding.diagnosis = {
        "it did not fail again in a fresh process, so it depends on earlier calls or on chance"};
    return known->second;
  }

  Checker& checker_;
  Timeouts& timeouts_;
  const PlanSource& plans_;
  const Failures& failures_;
  Counts& counts_;
  Effort effort_;
  std::vector<FoundCase>& found_;
  std::vector<Cluster> clusters_;
  std::map<Symptom, std::size_t> unrepeatable_;
};

}  // namespace

void Failures::add(std::int64_t index, Outcome outcome) {
  Entry entry{index, 0};
  for (const Evidence& evidence : outcome.evidence) {
    if (std::ranges::count(outputs_, evidence.output) == 0) outputs_.push_back(evidence.output);
    entry.operands |= bit_of(evidence.output);
  }
  if (outcome.was_judged && outcome.verdict == Verdict::fail) {
    ++wrong_count_;
    class_met_.add(outcome.arithmetic);
  }
  Kind& kind = kinds[Symptom::of(outcome)];
  kind.entries.push_back(entry);
  if (kind.first_index >= 0 && kind.first_index < index) return;
  kind.first_index = index;
  kind.first_outcome = std::move(outcome);
}

std::optional<std::string> Failures::explaining_class(DType dtype, const Gate& gate) const {
  const std::optional<Arithmetic> met = class_met_.by_all();
  if (met <= Arithmetic::wide) return std::nullopt;
  return "every case with wrong values (" + std::to_string(wrong_count_) +
         ") is within the limits of " + class_phrase(*met, dtype, gate);
}

bool Failures::has_evidence_on(const Entry& entry, const std::string& output) const {
  return output.empty() || (entry.operands & bit_of(output)) != 0;
}

// The later outputs of a large module share the last bit.
std::uint32_t Failures::bit_of(const std::string& output) const {
  return 1U << std::min<std::ptrdiff_t>(std::ranges::find(outputs_, output) - outputs_.begin(), 31);
}

std::vector<FoundCase> investigate(Checker& checker, Timeouts& timeouts, const PlanSource& plans,
                                   Failures& failures, Counts& counts, Effort effort) {
  // The most frequent failure first, since its trigger explains most of the others' cases.
  std::vector<const std::pair<const Symptom, Failures::Kind>*> order;
  for (auto& entry : failures.kinds) {
    std::ranges::sort(entry.second.entries, {}, &Failures::Entry::index);
    order.push_back(&entry);
  }
  std::ranges::stable_sort(order, std::greater(), [](auto* entry) {
    return std::pair(entry->first.verdict == Verdict::fail, entry->second.entries.size());
  });
  std::vector<FoundCase> found;
  Investigator investigator(checker, timeouts, plans, failures, counts, std::move(effort), found);
  for (const auto* entry : order) investigator.study(entry->first, entry->second);
  investigator.state_triggers();
  return found;
}

std::vector<FoundCase> uninvestigated(const PlanSource& plans, const Failures& failures) {
  std::vector<FoundCase> found;
  for (const auto& [symptom, kind] : failures.kinds) {
    const Plan plan = plans(kind.first_index);
    found.push_back(FoundCase::of(Trial::from_recipes(plan.to_case()), kind.first_outcome));
    found.back().facts = Facts(plan);
    found.back().finding.cases = std::ssize(kind.entries);
    for (const Failures::Entry& entry : kind.entries) found.back().indices.push_back(entry.index);
  }
  return found;
}

}  // namespace gradgate
