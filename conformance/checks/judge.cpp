#include "conformance/checks/judge.hpp"

#include <algorithm>
#include <cmath>

#include "conformance/checks/comparison.hpp"
#include "conformance/checks/exact.hpp"
#include "reference/sum_length.hpp"

namespace gradgate {
namespace {

constexpr int kTf32Digits = 11;

// One for each output; empty where it is not compared.
using Comparisons = std::vector<std::optional<Comparison>>;

class Judge {
 public:
  Judge(const Standard& standard, const Trial& trial, const RecordedOutputs& outputs)
      : standard_(standard), trial_(trial), op_(*trial.description.op), outputs_(outputs) {}

  Outcome verdict() const {
    take_longest_sum();  // Forgets those of earlier cases.
    const Comparisons expected =
        compare(Bound::expected, [&](std::size_t output, Comparison::Settings& settings) {
          settings.must_be_exact = must_be_exact(output);
        });
    Outcome outcome = summarize(expected);
    const auto conclude = [&](Verdict verdict, Check check, std::vector<Evidence> evidence) {
      if (evidence.empty()) return false;
      outcome.verdict = verdict;
      outcome.check = check;
      outcome.evidence = std::move(evidence);
      return true;
    };

    std::vector<Evidence> unusual = past_bound(expected, "expected", "past the expected bound");
    if (!unusual.empty()) {
      const Comparisons limit = compare(Bound::limit, [](auto, auto&) {});
      if (conclude(Verdict::fail, Check::value, past_bound(limit, "limit", "past the limit")) ||
          conclude(Verdict::fail, Check::value, gross_errors(expected))) {
        return outcome;
      }
    }
    if (!conclude(Verdict::fail, Check::exact, inexact(expected)) &&
        !conclude(Verdict::fail, Check::identity, broken_identities())) {
      conclude(Verdict::imprecise, Check::value, std::move(unusual));
    }
    return outcome;
  }

 private:
  bool is_compared(std::size_t output) const {
    return outputs_[output] && trial_.description.outputs[output].type.is_defined;
  }

  template <class Adjust>
  Comparisons compare(Bound bound, Adjust adjust) const {
    Comparisons comparisons(outputs_.size());
    std::vector<EstimateSink*> sinks(outputs_.size());
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (!is_compared(output)) continue;
      Comparison::Settings settings{standard_.stored_spacings(outputs_[output]->dtype())};
      adjust(output, settings);
      sinks[output] = &comparisons[output].emplace(&*outputs_[output], settings);
    }
    const Evaluation evaluation = standard_.evaluation(trial_, bound);
    standard_.shared == nullptr ? evaluate(op_.mathematics, evaluation, sinks)
                                : standard_.shared->send(evaluation, sinks);
    return comparisons;
  }

  bool must_be_exact(std::size_t output) const {
    if (!op_.whole_number_reach) return false;
    const auto reach = op_.whole_number_reach(trial_.description.attributes, trial_.inputs, output);
    const DType stored = outputs_[output]->dtype();
    int digits = facts(standard_.precision.compute).digits;
    if (is_real(stored)) digits = std::min(digits, facts(stored).digits);
    if (standard_.liberties.tf32_products) digits = std::min(digits, kTf32Digits);
    return reach && *reach <= std::ldexp(1.0, digits);
  }

  Outcome summarize(const Comparisons& comparisons) const {
    Outcome outcome{.was_judged = true, .longest_sum = take_longest_sum()};
    bool has_power = true;
    for (const std::optional<Comparison>& comparison : comparisons) {
      if (!comparison) continue;
      has_power = has_power && comparison->has_power();
      outcome.is_conclusive = outcome.is_conclusive || comparison->size() > 0;
      outcome.unbounded_elements += comparison->unbounded;
      outcome.worst_error = std::max(outcome.worst_error, comparison->worst_share);
      outcome.ulps += comparison->ulps();
    }
    outcome.is_conclusive = outcome.is_conclusive && has_power;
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

  std::vector<Evidence> past_bound(const Comparisons& comparisons, const char* bound_kind,
                                   const char* predicate) const {
    std::vector<Evidence> all;
    for (const std::size_t output : trial_.description.outputs_by_size()) {
      const std::optional<Comparison>& comparison = comparisons[output];
      if (!comparison || !comparison->worst) continue;
      all.push_back(
          evidence(output, comparison->past_bound, *comparison->worst, bound_kind, predicate));
    }
    return all;
  }

  // The limit of a long sum can exceed the sum itself, and would let any answer by. An error as
  // large as the output fails all the same, unless the drift of an honest serial sum explains it.
  std::vector<Evidence> gross_errors(const Comparisons& expected) const {
    const auto is_suspect = [](const std::optional<Comparison>& comparison) {
      return comparison && comparison->worst && comparison->rejects_scaling() &&
             comparison->largest_error >= comparison->size();
    };
    if (std::none_of(expected.begin(), expected.end(), is_suspect)) return {};
    Comparisons drifting =
        compare(Bound::drifting, [&](std::size_t output, Comparison::Settings& settings) {
          settings.smallest_error = expected[output]->size();
        });
    for (std::size_t output = 0; output < expected.size(); ++output) {
      if (!is_suspect(expected[output])) drifting[output].reset();
    }
    return past_bound(drifting, "drifting", "off by as much as the output's own size");
  }

  std::vector<Evidence> inexact(const Comparisons& comparisons) const {
    std::vector<Evidence> all;
    for (std::size_t output = 0; output < comparisons.size(); ++output) {
      const std::optional<Comparison>& comparison = comparisons[output];
      if (!comparison || !comparison->first_inexact) continue;
      all.push_back(evidence(output, comparison->inexact, *comparison->first_inexact, "exact",
                             "not exact, where no order of operations rounds"));
    }
    return all;
  }

  std::vector<Evidence> broken_identities() const {
    if (op_.identities.empty()) return {};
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
      if (!residuals.worst) continue;
      const std::size_t output = op_.output_index(identity.output);
      Comparison::Element element = *residuals.worst;
      element.got = outputs_[output]->get(element.index);
      element.expected = element.got - residuals.worst->expected;
      all.push_back(evidence(output, residuals.past_bound, element, "limit",
                             "against the rule that " + identity.statement));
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
  return {trial.description.attributes, trial.inputs, trial.description.dtype,
          ErrorModel::of(precision, bound, liberties, trial.is_independent), tier};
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
