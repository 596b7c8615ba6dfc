#include "conformance/checks/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "conformance/checks/comparison.hpp"
#include "reference/numerics/evaluate.hpp"
#include "reference/numerics/sum_profile.hpp"

namespace gradgate {
namespace {

constexpr int kTf32Digits = 11;

// One for each output; empty where it is not compared.
using Comparisons = std::vector<std::optional<Comparison>>;

bool is_worth_screening(const Case& description, DType compute) {
  constexpr double kFewestTerms = 1 << 17;
  const Op& op = *description.op;
  if (op.mathematics.sampled) return compute == compute_type(compute);
  return op.mathematics.screen && compute == DType::f32 &&
         op.multiply_adds(description.attributes, description.input_types()) >= kFewestTerms;
}

class Judge {
 public:
  Judge(const Standard& standard, const Trial& trial, const RecordedOutputs& outputs)
      : standard_(standard), trial_(trial), op_(*trial.description.op), outputs_(outputs) {}

  Outcome verdict() const {
    take_longest_sum();  // Resets the counter left by earlier cases.
    for (const int runs : {3, 6}) {
      if (std::optional<Outcome> passed = pass_by_screen(runs)) return std::move(*passed);
      if (!op_.mathematics.sampled) break;
    }
    const Comparisons tightest = compare(standard_.tightest_evaluation(trial_));
    Outcome outcome = summarize(tightest);
    const bool is_unusual = std::ranges::any_of(tightest, [](const std::optional<Comparison>& one) {
      return one && (one->past_bound.worst || one->bias);
    });
    if (is_unusual) weigh_errors(tightest, outcome);
    if (outcome.verdict != Verdict::fail &&
        !conclude(outcome, Verdict::fail, Check::exact,
                  evidence_of(tightest, &Comparison::inexact, "exact",
                              "not exact, where no order of operations rounds"))) {
      conclude(outcome, Verdict::fail, Check::identity, broken_identities());
    }
    return outcome;
  }

 private:
  static bool conclude(Outcome& outcome, Verdict verdict, Check check,
                       std::vector<Evidence> evidence) {
    if (evidence.empty()) return false;
    outcome.verdict = verdict;
    outcome.check = check;
    outcome.evidence = std::move(evidence);
    return true;
  }

  // A benchmark shares its estimates, and reports each error against the whole bound.
  std::optional<Outcome> pass_by_screen(int runs) const {
    if (standard_.tier != Tier::native || standard_.shared != nullptr ||
        !is_worth_screening(trial_.description, standard_.precision.compute)) {
      return std::nullopt;
    }
    Evaluation evaluation = standard_.tightest_evaluation(trial_);
    evaluation.tier = Tier::screen;
    evaluation.screen_runs = runs;
    const Comparisons all = compare(evaluation);
    Outcome outcome = summarize(all);
    for (std::size_t output = 0; output < all.size(); ++output) {
      const std::optional<Comparison>& one = all[output];
      if (one && (one->elements() < outputs_[output]->size() || one->past_bound.worst ||
                  one->inexact.worst || one->bias)) {
        return std::nullopt;
      }
    }
    return outcome.verdict == Verdict::pass ? std::optional(std::move(outcome)) : std::nullopt;
  }

  // Classifies outputs that exceed the tightest bound, by comparing them with the looser bounds.
  void weigh_errors(const Comparisons& tightest, Outcome& outcome) const {
    const auto is_past = [&](Bound bound, Verdict verdict, const char* kind, const char* words) {
      const Comparisons all = compare(standard_.evaluation(trial_, bound), tightest);
      return conclude(outcome, verdict, Check::value,
                      evidence_of(all, &Comparison::past_bound, kind, words)) ||
             conclude(outcome, verdict, Check::value, biases_in(all, kind, words));
    };
    if (is_past(Bound::limit, Verdict::fail, "limit", "past the limit") ||
        conclude(outcome, Verdict::fail, Check::value,
                 evidence_of(tightest, &Comparison::missed_overflows, "expected",
                             "finite, where the right value is not")) ||
        (outcome.longest_sum > kShortSum && !op_.mathematics.sampled &&
         is_past(Bound::drifting, Verdict::fail, "drifting",
                 "further off than any honest order of summation goes on these numbers"))) {
      return;
    }
    Comparisons in_any_order;
    if (!trial_.is_independent) {
      Evaluation evaluation = standard_.tightest_evaluation(trial_);
      evaluation.model.independent_terms = false;
      in_any_order = compare(evaluation, tightest);
      outcome = summarize(in_any_order);
    }
    std::vector<Evidence> lost = evidence_of(
        trial_.is_independent ? tightest : in_any_order, &Comparison::finite_answers, "expected",
        "wrong through lost range: the right value is finite, but an intermediate of the usual "
        "formula can overflow");
    if (!is_past(Bound::expected, Verdict::imprecise, "expected", "past the expected bound")) {
      conclude(outcome, Verdict::imprecise, Check::range, std::move(lost));
    }
  }

  bool is_compared(std::size_t output) const {
    return outputs_[output] && trial_.description.outputs[output].type.is_defined;
  }

  // The first comparison also checks exactness. Its worst elements limit the drifting comparison.
  Comparisons compare(const Evaluation& evaluation, const Comparisons& earlier = {}) const {
    Comparisons comparisons(outputs_.size());
    std::vector<EstimateSink*> sinks(outputs_.size());
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (!is_compared(output)) continue;
      Comparison::Settings settings{standard_.stored_spacings(outputs_[output]->dtype()),
                                    earlier.empty() && must_be_exact(output)};
      settings.relative_error = standard_.liberties.relative_error;
      settings.absolute_error = standard_.liberties.absolute_error;
      if (evaluation.model.bound == Bound::drifting) settings.needed = earlier[output]->furthest();
      sinks[output] = &comparisons[output].emplace(&*outputs_[output], std::move(settings));
    }
    standard_.shared == nullptr ? evaluate(op_.mathematics, evaluation, sinks)
                                : standard_.shared->send(evaluation, sinks);
    return comparisons;
  }

  bool has_stated_error() const {
    return standard_.liberties.relative_error > 0 || standard_.liberties.absolute_error > 0;
  }

  bool is_approximate() const {
    return has_stated_error() || (standard_.liberties.transforms && op_.convolves);
  }

  bool must_be_exact(std::size_t output) const {
    if (!op_.largest_integer_sum || is_approximate()) return false;
    const auto reach =
        op_.largest_integer_sum(trial_.description.attributes, trial_.inputs, output);
    if (reach == 0 && mixes_types(trial_.description.attributes))
      return false;  // A copy may round.
    const DType stored = outputs_[output]->dtype();
    int digits = facts(standard_.precision.compute).digits;
    if (is_real(stored)) digits = std::min(digits, facts(stored).digits);
    if (standard_.liberties.tf32_products) digits = std::min(digits, kTf32Digits);
    return reach && *reach <= std::ldexp(1.0, digits);
  }

  Outcome summarize(const Comparisons& comparisons) const {
    Outcome outcome{.was_judged = true, .longest_sum = take_longest_sum()};
    bool has_power = true;
    bool has_numbers = false;
    for (const std::optional<Comparison>& comparison : comparisons) {
      if (!comparison) continue;
      has_power = has_power && comparison->has_power();
      has_numbers = has_numbers || comparison->size() > 0;
      outcome.tested.elements += comparison->elements();
      outcome.tested.unjudged_elements += comparison->unjudged();
      if ((comparison->past_bound.worst || comparison->bias) && comparison->size() > 0) {
        outcome.relative_error =
            std::max(outcome.relative_error, comparison->largest_error / comparison->size());
      }
      outcome.worst_error = std::max(outcome.worst_error, comparison->worst_share);
      outcome.ulps += comparison->ulps();
    }
    outcome.tested.conclusive = has_numbers && has_power ? 1 : 0;
    outcome.verdict = has_power ? Verdict::pass : Verdict::inconclusive;
    return outcome;
  }

  Evidence evidence(std::size_t output, std::int64_t count, const Comparison::Element& element,
                    const char* bound_kind, const std::string& predicate) const {
    const Tensor& got = *outputs_[output];
    return {op_.outputs[output].name,
            std::to_string(count) + " of " + std::to_string(got.size()) +
                (got.size() == 1 ? " element" : " elements") + (count == 1 ? " is " : " are ") +
                predicate,
            Mismatch{coordinates_of(element.index, got.shape()), element.got, element.expected,
                     element.bound, bound_kind}};
  }

  std::vector<Evidence> evidence_of(const Comparisons& comparisons,
                                    Comparison::Excess Comparison::*kind, const char* bound_kind,
                                    const char* predicate) const {
    std::vector<Evidence> all;
    const auto has_any = [&](auto& one) { return one && ((*one).*kind).worst; };
    if (std::ranges::none_of(comparisons, has_any)) return all;
    for (const std::size_t output : trial_.description.outputs_by_size()) {
      if (!has_any(comparisons[output])) continue;
      const Comparison::Excess& excess = (*comparisons[output]).*kind;
      all.push_back(evidence(output, excess.count, *excess.worst, bound_kind, predicate));
    }
    return all;
  }

  std::vector<Evidence> biases_in(const Comparisons& comparisons, const char* bound_kind,
                                  const char* predicate) const {
    std::vector<Evidence> all;
    for (const std::size_t output : trial_.description.outputs_by_size()) {
      if (!comparisons[output] || !comparisons[output]->bias) continue;
      const auto& [slice, scale, allowed, largest] = *comparisons[output]->bias;
      const bool is_row = slice <= Slices(outputs_[output]->shape()).rows();
      const char* part = slice <= 0 ? "as a whole it" : is_row ? "a row" : "a column";
      const char* way = slice == Comparison::Bias::kNorm ? "off"
                        : scale > 0                      ? "too large"
                                                         : "too small";
      all.emplace_back(evidence(output, 1, largest, bound_kind, "")).message =
          fmt::format("{} is {:.2g}% {}, which is {} of {:.2g}%", part, 100 * std::fabs(scale), way,
                      predicate, 100 * allowed);
    }
    return all;
  }

  std::vector<Evidence> broken_identities() const {
    if (op_.identities.empty() || has_stated_error()) return {};
    Evaluation evaluation = standard_.evaluation(trial_, Bound::limit);
    const Tensor undefined;
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      const bool is_defined = trial_.description.outputs[output].type.is_defined;
      if (is_defined && !outputs_[output]) return {};
      evaluation.results.push_back(is_defined ? &*outputs_[output] : &undefined);
    }
    evaluation.stored_spacings = standard_.stored_spacings(trial_.description.dtype);

    std::vector<Evidence> all;
    for (const Identity& identity : op_.identities) {
      Comparison residuals(nullptr, {.stored_spacings = 0});
      EstimateSink* sink = &residuals;
      evaluate(identity.residual, evaluation, {&sink, 1});
      const auto& [count, worst, share] = residuals.past_bound;
      if (!worst) continue;
      const std::size_t output = op_.output_index(identity.output);
      Comparison::Element element = *worst;
      element.got = outputs_[output]->get(element.index);
      element.expected = element.got - worst->expected;
      all.push_back(
          evidence(output, count, element, "limit", "against the rule that " + identity.statement));
    }
    return all;
  }

  const Standard& standard_;
  const Trial& trial_;
  const Op& op_;
  const RecordedOutputs& outputs_;
};

}  // namespace

double Standard::stored_spacings(DType dtype) const {
  return liberties.truncating_stores && dtype != compute_type(dtype) ? 1 : 0.5;
}

Evaluation Standard::evaluation(const Trial& trial, Bound bound) const {
  const DType dtype = trial.description.dtype;
  ErrorModel model = ErrorModel::of(precision, bound, liberties, trial.is_independent);
  model.has_truncating_sums = liberties.tf32_products || dtype != compute_type(dtype);
  // An A100 loses 0.2 on terms of one sign, and an H100 0.11.
  constexpr double kTensorCoreTruncation = 0.25;
  if (model.has_truncating_sums && precision.sum == DType::f32 &&
      trial.description.op->multiply_adds) {
    model.truncation_of_each_term = kTensorCoreTruncation;
  }
  const auto is_fp8 = [](const Tensor& input) {
    return is_small_float(input.dtype()) && input.dtype() != DType::e8m0;
  };
  if (liberties.fp8_sums && std::ranges::any_of(trial.inputs, is_fp8)) model.sum_as_fp8();
  return {trial.description.attributes, trial.inputs, dtype, model, tier};
}

Evaluation Standard::tightest_evaluation(const Trial& trial) const {
  Evaluation tightest = evaluation(trial, Bound::expected);
  tightest.model.independent_terms = true;
  tightest.model.has_unlimited_range = true;
  return tightest;
}

Outcome judge_under(const Standard& standard, const Trial& trial, const RecordedOutputs& outputs) {
  if (trial.description.op->exact) return judge_exactly(trial, outputs);
  return Judge(standard, trial, outputs).verdict();
}

Outcome judge(const Trial& trial, const RecordedOutputs& outputs, Arithmetic allowed,
              const Liberties& liberties, Tier tier, SharedEstimates* shared) {
  const DType dtype = trial.description.dtype;
  const bool has_classes =
      !trial.description.op->exact && is_real(dtype) && dtype != compute_type(dtype);
  Outcome outcome;
  std::optional<Arithmetic> met;
  for (const Arithmetic arithmetic : {Arithmetic::wide, Arithmetic::stepwise, Arithmetic::narrow}) {
    const bool is_allowed = arithmetic <= allowed;
    if (!is_allowed && (met || tier == Tier::arbiter)) break;
    Outcome attempt =
        judge_under({Precision::of(dtype, arithmetic), liberties, tier, shared}, trial, outputs);
    const bool is_settled = !attempt.is_finding() || !has_classes;
    if (!met && attempt.verdict != Verdict::fail) met = arithmetic;
    if (is_allowed) outcome = std::move(attempt);
    if (is_settled) break;
  }
  outcome.arithmetic = met;
  return outcome;
}

Tensors right_outputs(const Trial& trial, const RecordedOutputs& results) {
  const Case& description = trial.description;
  if (description.op->exact) return expectation_of(trial, results).outputs;
  const Standard standard{Precision::of(description.dtype, Arithmetic::wide)};
  Tensors outputs;
  for (const std::vector<Estimate>& estimates :
       evaluate_whole(description.op->mathematics, standard.tightest_evaluation(trial),
                      description.output_sizes())) {
    Tensor tensor(description.outputs[outputs.size()].type);
    for (const Estimate& estimate : estimates) tensor.set(estimate.index, estimate.value);
    outputs.push_back(std::move(tensor));
  }
  return outputs;
}

std::optional<Verdict> arbiter_verdict(const Trial& trial, const Outcome& outcome,
                                       Arithmetic allowed, const Liberties& liberties) {
  const Case& description = trial.description;
  const Op& op = *description.op;
  if (!outcome.was_judged || op.exact || description.largest_operand() > kLargestStudiedCase ||
      (op.multiply_adds && op.multiply_adds(description.attributes, description.input_types()) >
                               kMostArbitratedTerms)) {
    return std::nullopt;
  }
  return judge(trial, outcome.outputs, allowed, liberties, Tier::arbiter).verdict;
}

}  // namespace gradgate
