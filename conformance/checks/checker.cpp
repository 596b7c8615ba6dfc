#include "conformance/checks/checker.hpp"

#include <algorithm>

#include "conformance/checks/bias.hpp"
#include "conformance/checks/gradient.hpp"
#include "conformance/checks/judge.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// After one hang a group has already failed, and each further hang would cost a whole timeout. Its
// timeout then drops to this multiple of its slowest successful call.
constexpr double kSlowestCallMargin = 20;
constexpr double kShortestWaitSeconds = 0.25;
constexpr double kElementsForEachTimeout = 1e7;
// A call that loads a library or compiles may take this many timeouts.
constexpr double kTimeoutsToWarmUp = 6;
// A cold disk explains a call that is late once and prompt when repeated, but not time and again.
constexpr int kMostUnexplainedDelays = 2;

// To catch kernels that cache results by address and shape, one small case in four starts with a
// call on other values. The seed decides which cases do, so a replay does the same.
constexpr std::uint64_t kCasesForEachPrimed = 4;
constexpr std::int64_t kLargestPrimedCase = 4096;

std::optional<Trial> priming_call_of(const Trial& trial) {
  const Case& description = trial.description;
  if (description.seed % kCasesForEachPrimed != 0 ||
      description.largest_operand() > kLargestPrimedCase) {
    return std::nullopt;
  }
  Trial priming = trial;
  for (Tensor& input : priming.inputs) {
    if (!is_real(input.dtype())) continue;
    std::vector<double> values = input.values();
    for (double& value : values) value /= 2;  // Halving stays within every op's domain.
    input.set(0, values);
  }
  return priming;
}

void note_stale_outputs(const Op& op, const RecordedOutputs& earlier, Outcome& outcome) {
  if (outcome.check != Check::value || !outcome.is_finding() || earlier.empty()) return;
  for (Evidence& evidence : outcome.evidence) {
    const std::size_t output = op.output_index(evidence.output);
    if (earlier[output] == outcome.outputs[output]) {
      evidence.message += ", and it is the same as in the call before, on halved inputs";
    }
  }
}

// Throws an InputError for values that the op refuses, such as an index out of range.
void require_valid_content(const Trial& trial) {
  const Case& description = trial.description;
  if (description.op->exact) {
    expectation_of(trial);
    return;
  }
  const Standard standard{Precision::of(description.dtype, Arithmetic::wide)};
  evaluate(description.op->mathematics, standard.evaluation(trial, Bound::expected),
           std::vector<EstimateSink*>(description.outputs.size()));
}

// A hand-written case may have invalid values. Then the backend is right to refuse, so throw.
Outcome refusal(const Trial& trial, const Answer& answer) {
  if (answer.status != Answer::unsupported || trial.description.op->exact) {
    require_valid_content(trial);
  }
  return outcome_of(answer);
}

std::string why_invalid(const Trial& trial) {
  const Case& description = trial.description;
  try {
    description.op->infer(description.attributes, description.input_types());
    if (description.op->exact) expectation_of(trial);
  } catch (const InputError& error) {
    return error.what();
  }
  throw InputError("the case is marked invalid, but " + description.op->name + " accepts it");
}

Outcome check_rejection(const Answer& answer, const std::string& cause) {
  if (answer.status == Answer::invalid_argument) return {.is_refusal = true};
  if (answer.status == Answer::ok) {
    return Outcome::failure(Check::rejection,
                            {"", "the backend accepted an invalid call: " + cause});
  }
  Outcome outcome = outcome_of(answer);
  if (outcome.verdict == Verdict::fail)
    outcome.evidence[0].message += ", on an invalid call: " + cause;
  return outcome;
}

std::optional<Evidence> find_difference(const Op& op, const RecordedOutputs& first,
                                        const RecordedOutputs& second) {
  for (std::size_t output = 0; output < op.outputs.size(); ++output) {
    if (!first[output]) continue;
    if (first[output]->type() != second[output]->type()) {
      return Evidence{op.outputs[output].name,
                      "has another shape in a second call on the same inputs"};
    }
    if (auto difference = first_difference(*first[output], *second[output])) {
      return Evidence{op.outputs[output].name,
                      "differs between two calls on the same inputs, and atomics are not declared",
                      std::move(difference)};
    }
  }
  return std::nullopt;
}

// Judges the written elements too, so that a known memory fault cannot hide a wrong value.
void judge_written_elements(const Trial& trial, const Execution& first, const Execution& second,
                            Arithmetic arithmetic, const Liberties& liberties, Outcome& outcome) {
  const Case& description = trial.description;
  const Op& op = *description.op;
  const bool has_made_outputs = std::ranges::any_of(op.outputs, &OperandRule::is_made);
  if (description.largest_operand() > kLargestStudiedCase) return;
  try {
    RecordedOutputs outputs = first.outputs;
    Tensors right;
    std::int64_t all_unwritten = 0;
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      const std::vector<std::int64_t> unwritten = unwritten_elements(first, second, output);
      if (unwritten.empty()) continue;
      all_unwritten += std::ssize(unwritten);
      if (right.empty()) right = right_outputs(trial, first.outputs);
      if (has_made_outputs && (right.empty() || right[output].type() != outputs[output]->type())) {
        return;
      }
      const std::size_t size = facts(right[output].dtype()).size;
      for (const std::int64_t index : unwritten) {
        std::ranges::copy(right[output].element_bytes(index),
                          outputs[output]->bytes().subspan(index * size).begin());
      }
    }
    Outcome values = judge(trial, outputs, arithmetic, liberties);
    Tested& tested = outcome.tested = values.tested;
    tested.unjudged_elements = std::min(tested.unjudged_elements + all_unwritten, tested.elements);
    if (tested.unjudged_elements == tested.elements) tested.conclusive = 0;
    if (values.verdict != Verdict::fail || values.check == Check::identity) return;
    outcome.relative_error = values.relative_error;
    for (Evidence& evidence : values.evidence) {
      evidence.message = "has wrong values too: " + evidence.message;
      outcome.evidence.push_back(std::move(evidence));
    }
  } catch (const InputError&) {
    // The reference rejects these inputs. The memory failure is still reported.
  }
}

}  // namespace

double Timeouts::seconds(const Gate& gate, std::int64_t elements) const {
  const double for_size = 1 + static_cast<double>(elements) / kElementsForEachTimeout;
  if (!has_timed_out_) return gate.timeout_seconds * for_size;
  return for_size * std::min(gate.timeout_seconds,
                             std::max(kShortestWaitSeconds, kSlowestCallMargin * slowest_call_));
}

bool Timeouts::may_repeat() const {
  return !has_timed_out_ && unexplained_delays_ < kMostUnexplainedDelays;
}

void Timeouts::forgo_repeats() { unexplained_delays_ = kMostUnexplainedDelays; }

void Timeouts::note(const Execution& execution) {
  if (execution.answer.status == Answer::timed_out) has_timed_out_ = true;
  if (execution.answer.status != Answer::ok) return;
  double slowest = slowest_call_;
  while (execution.seconds > slowest &&
         !slowest_call_.compare_exchange_weak(slowest, execution.seconds)) {
  }
}

const Checker::Terms& Checker::terms_of(const Op& op, DType dtype) {
  const auto found = terms_.find({&op, dtype});
  if (found != terms_.end()) return found->second;
  Terms terms{backend_->declare(op.name, dtype)};
  if (terms.declaration) {
    terms.conventions = with_context("the backend's conventions for " + op.name, [&] {
      return Conventions(catalogue_, op, terms.declaration->conventions);
    });
    terms.declaration->takes.is_dense_only |= terms.conventions.fixes_layouts();
  }
  return terms_[{&op, dtype}] = std::move(terms);
}

const std::optional<Declaration>& Checker::declaration(const Op& op, DType dtype) {
  return terms_of(op, dtype).declaration;
}

std::string Checker::obstacle(const Case& description) {
  const std::optional<Declaration>& declared = declaration(*description.op, description.dtype);
  if (!declared) return "the backend does not have this op in this type";
  if (!declared->works_in_place &&
      std::ranges::any_of(description.outputs, &CaseOutput::in_place)) {
    return "the backend does not declare that it works in place";
  }
  if (!declared->takes_mixed_types && mixes_types(description.attributes)) {
    return "the backend does not declare that it takes mixed types";
  }
  for (const AttributeRule& rule : description.op->attributes) {
    // A Python function's parameters say which attributes it takes.
    if (rule.is_opt_in && !gate_.is_for_python &&
        !is_same_value(description.attributes.at(rule.name), rule.default_value) &&
        declared->takes.attributes.find(rule.name) == std::string::npos) {
      return "the backend does not name " + rule.name + " among the attributes that it declares";
    }
  }
  return conventions(description).obstacle(description, gate_.memory_limit);
}

Liberties Checker::liberties(const Op& op, DType dtype) {
  const std::optional<Declaration>& declared = declaration(op, dtype);
  const Liberties switches = declared ? relevant_to(op, declared->switches) : Liberties();
  return declared_liberties(op, dtype).with(gate_.granted(op)).with(switches);
}

Liberties Checker::declared_liberties(const Op& op, DType dtype) {
  const std::optional<Declaration>& declared = declaration(op, dtype);
  if (!declared || !gate_.allows_liberties) return {};
  return declared->liberties.within(gate_.most_liberties.value_or(declared->liberties));
}

bool Checker::may_vary(const Case& description) {
  const Op& op = *description.op;
  return declaration(op, description.dtype)->has_atomics ||
         (op.is_random && op.is_random(description.attributes));
}

// A backward gets what a right forward would have saved, so that it is not blamed for a wrong one.
std::optional<Tensor> Checker::saved_input(const Trial& trial) {
  if (!trial.description.op->gradient) return std::nullopt;
  const std::optional<Trial> saving = conventions(trial.description).saved_trial(trial);
  return saving ? std::optional(std::move(right_outputs(*saving, {})[0])) : std::nullopt;
}

Execution Checker::call(const Trial& trial, Frame& frame, Preset preset, Timeouts& timeouts,
                        const Execution& earlier) {
  const std::optional<Tensor> saved = preset.saved == nullptr ? saved_input(trial) : std::nullopt;
  if (saved) preset.saved = &*saved;
  const double seconds = timeouts.seconds(gate_, trial.description.largest_operand());
  Execution execution = execute(*backend_, trial, frame, preset, seconds, earlier.outputs,
                                !earlier.outputs.empty() && !earlier.damage);
  if (execution.answer.status == Answer::timed_out && timeouts.may_repeat()) {
    execution = execute(*backend_, trial, frame, preset, kTimeoutsToWarmUp * seconds);
    if (execution.answer.status < Answer::broke) {
      if (execution.seconds < seconds) timeouts.note_unexplained_delay();
      execution = execute(*backend_, trial, frame, preset, seconds, earlier.outputs);
    }
  }
  timeouts.note(execution);
  return execution;
}

Outcome Checker::check(const Trial& trial, Timeouts& timeouts, Tier tier, SharedEstimates* shared) {
  Outcome outcome = check_calls(trial, timeouts, tier, shared);
  backend_->arena().trim();
  return outcome;
}

Answer::Status Checker::status_of(const Trial& trial, Timeouts& timeouts) {
  const Conventions& own = conventions(trial.description);
  if (!own.obstacle(trial.description, gate_.memory_limit).empty()) return Answer::unsupported;
  Frame frame = own.frame(trial.description);
  return call(trial, frame, {kNanPoison}, timeouts).answer.status;
}

Outcome Checker::time(const Trial& trial, const RecordedOutputs& checked, std::uint32_t repeats,
                      double expected_seconds, Answer& timed) {
  const Case& description = trial.description;
  const Conventions& own = conventions(description);
  Frame frame = own.frame(description);
  frame.timed_repeats = repeats;
  // Timing calls the kernel several times, however slow it is.
  const double timeout = 3 * Timeouts().seconds(gate_, description.largest_operand()) +
                         kSlowestCallMargin * expected_seconds;
  const std::optional<Tensor> saved = saved_input(trial);
  Execution execution =
      execute(*backend_, trial, frame, {kNanPoison, saved ? &*saved : nullptr}, timeout, checked);
  if (execution.answer.status != Answer::ok) return outcome_of(execution.answer);
  if (execution.damage) return Outcome::failure(Check::memory, *execution.damage);
  timed = std::move(execution.answer);
  // Repeats add to each other's results.
  if (execution.is_as_earlier || !own.accumulated.empty()) return {};
  std::optional<Evidence> difference = find_difference(*description.op, checked, execution.outputs);
  if (!difference) return {};
  if (may_vary(description)) {
    Outcome again = judge(trial, execution.outputs, gate_.arithmetic,
                          liberties(*description.op, description.dtype));
    again.outputs = std::move(execution.outputs);
    return again;
  }
  difference->message += ", when the second is timed";
  return Outcome::failure(Check::determinism, std::move(*difference));
}

Outcome Checker::check_calls(const Trial& trial, Timeouts& timeouts, Tier tier,
                             SharedEstimates* shared) {
  const Case& description = trial.description;
  if (std::string reason = obstacle(description); !reason.empty())
    return declined(std::move(reason));
  Frame frame = conventions(description).frame(description);
  if (description.is_invalid) {
    const std::string cause = why_invalid(trial);
    return check_rejection(call(trial, frame, {kNanPoison}, timeouts).answer, cause);
  }

  Execution earlier;
  if (const std::optional<Trial> priming = priming_call_of(trial)) {
    earlier = call(*priming, frame, {kNanPoison}, timeouts);
    if (earlier.answer.status >= Answer::broke) return refusal(trial, earlier.answer);
  }
  const std::optional<Tensor> saved = saved_input(trial);
  const Tensor* given = saved ? &*saved : nullptr;
  Execution first = call(trial, frame, {kNanPoison, given}, timeouts);
  if (first.answer.status != Answer::ok) return refusal(trial, first.answer);
  const Execution second = call(trial, frame, {kFinitePoison, given}, timeouts, first);
  if (second.answer.status == Answer::unsupported) {
    return Outcome::failure(Check::determinism,
                            {"", "the backend ran a call and then declined it"});
  }
  if (second.answer.status != Answer::ok) return outcome_of(second.answer);

  std::optional<Trial> equivalent = conventions(description).equivalent(trial);
  if (std::optional<Trial> other = conventions(description).equivalent(trial, true);
      other && !check_outputs(*other, first, second, tier, nullptr).is_finding()) {
    equivalent = std::move(other);
  }
  const Trial& judged = equivalent ? *equivalent : trial;
  Outcome outcome = check_outputs(judged, first, second, tier, equivalent ? nullptr : shared);
  if (equivalent && outcome.is_finding()) outcome.was_judged = false;  // The arbiter sees `trial`.
  if (outcome.outputs.empty()) outcome.outputs = std::move(first.outputs);
  outcome.warm_up_seconds = std::max(earlier.seconds, first.seconds) - second.seconds;
  note_stale_outputs(*description.op, earlier.outputs, outcome);
  add_convention_checks(trial, judged, first, second, timeouts, outcome);
  if (equivalent) return outcome;
  if (outcome.verdict != Verdict::fail && has_gradient_check(description)) {
    add_gradient_check(trial, timeouts, tier, outcome);
  }
  if (outcome.verdict != Verdict::fail &&
      may_hide_a_bias(description, outcome, liberties(*description.op, description.dtype))) {
    add_bias_check(trial, outcome, [&](const Trial& other) {
      Execution execution = call(other, frame, {kNanPoison}, timeouts);
      return execution.answer.status == Answer::ok ? std::optional(std::move(execution.outputs))
                                                   : std::nullopt;
    });
  }
  return outcome;
}

Outcome Checker::check_outputs(const Trial& trial, const Execution& first, const Execution& second,
                               Tier tier, SharedEstimates* shared) {
  const Case& description = trial.description;
  const Op& op = *description.op;
  const Liberties allowed = liberties(op, description.dtype);
  const std::optional<Evidence>& damage = first.damage ? first.damage : second.damage;
  std::vector<Evidence> misuse =
      damage ? std::vector{*damage} : find_unwritten(description, first, second);
  if (!misuse.empty()) {
    Outcome outcome{Verdict::fail, Check::memory, std::move(misuse)};
    judge_written_elements(trial, first, second, gate_.arithmetic, allowed, outcome);
    return outcome;
  }
  Outcome outcome = judge(trial, first.outputs, gate_.arithmetic, allowed, tier, shared);
  if (outcome.verdict == Verdict::fail || second.is_as_earlier) return outcome;

  std::optional<Evidence> difference = find_difference(op, first.outputs, second.outputs);
  if (!difference) return outcome;
  if (!may_vary(description)) {
    return {.verdict = Verdict::fail,
            .check = Check::determinism,
            .evidence = {std::move(*difference)},
            .tested = outcome.tested};
  }
  Outcome again = judge(trial, second.outputs, gate_.arithmetic, allowed, tier, shared);
  again.outputs = second.outputs;
  return again.is_finding() ? again : outcome;
}

void Checker::add_gradient_check(const Trial& trial, Timeouts& timeouts, Tier tier,
                                 Outcome& outcome) {
  const Case& description = trial.description;
  const Op& forward = *find_op(catalogue_, description.op->gradient->forward).op;
  if (outcome.tested.conclusive == 0 || !declaration(forward, description.dtype)) return;

  Liberties either =
      liberties(*description.op, description.dtype).with(liberties(forward, description.dtype));
  // Differences resolve nothing beside an error that is only stated.
  if (either.relative_error > 0 || either.absolute_error > 0) return;
  either.truncating_stores = false;
  const Standard standard{Precision::of(description.dtype, Arithmetic::wide), either, tier};
  std::optional<Outcome> broken;
  Frame frame;
  const Kernel kernel = [&](const Trial& dense) -> std::optional<RecordedOutputs> {
    if (frame.op != dense.description.op->name) {
      if (!obstacle(dense.description).empty()) return std::nullopt;
      frame = conventions(dense.description).frame(dense.description);
    }
    Execution execution = call(dense, frame, {kNanPoison}, timeouts);
    if (execution.answer.status == Answer::ok) return std::move(execution.outputs);
    if (execution.answer.status >= Answer::broke) {
      broken = outcome_of(execution.answer);
      broken->evidence[0].message +=
          ", in " + dense.description.op->name + " for the gradient check";
    }
    return std::nullopt;
  };
  GradientResult result = check_gradient(catalogue_, trial, standard, kernel);
  if (broken) {
    outcome = std::move(*broken);
  } else if (result.failure) {
    outcome.verdict = Verdict::fail;
    outcome.check = Check::gradient;
    outcome.evidence = {std::move(*result.failure)};
  } else {
    outcome.gradient_resolved = result.is_resolved;
    outcome.met_wrong_forward = result.is_forward_wrong;
  }
}

}  // namespace gradgate
