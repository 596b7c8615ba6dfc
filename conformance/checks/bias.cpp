#include "conformance/checks/bias.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "conformance/checks/judge.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kLargestBiasCase = 4096;
constexpr std::size_t kBiasDraws = 32;
constexpr int kMostDissents = 2;
// Rounded constants, such as a scale or a count, lean the same way in every draw.
constexpr double kRoundingsOfConstants = 3;
// So does a share of those in a long chain: a 20th, in PyTorch's bf16 product of numbers near 1.
constexpr double kLeaningShareOfChain = 1.0 / 12;

// Relative errors. NaN where there is no measure.
struct Leaning {
  double scale = std::nan("");  // The one that fits the output best.
  double allowed = 0;
};

bool has_plain_values(const Case& description) {
  for (std::size_t index = 0; index < description.inputs.size(); ++index) {
    const CaseInput& input = description.inputs[index];
    const Distribution drawn = input.recipe.distribution;
    const bool is_plain =
        input.recipe == description.op->inputs[index].plain_values || drawn == Distribution::empty;
    if (!is_plain || input.layout.is_broadcast(input.type.shape)) return false;
  }
  return true;
}

// With 16-bit inputs widened to f32, the errors count the formula's roundings and none to storage.
std::vector<std::vector<Estimate>> estimates_in_f32(const Trial& trial) {
  const Case& description = trial.description;
  const Mathematics& mathematics = description.op->mathematics;
  const auto estimates_of = [&](const Trial& one) {
    const Standard standard{Precision::of(one.description.dtype, Arithmetic::wide),
                            {},
                            mathematics.sampled ? Tier::screen : Tier::native};
    return evaluate_whole(mathematics, standard.tightest_evaluation(one),
                          description.output_sizes());
  };
  Trial wide = trial;
  wide.description.dtype = DType::f32;
  for (Tensor& input : wide.inputs) {
    if (input.dtype() == description.dtype)
      input = Tensor({DType::f32, input.shape()}, input.values());
  }
  try {
    return estimates_of(wide);
  } catch (const InputError&) {
    return estimates_of(trial);  // It takes only the types that it was given.
  }
}

std::vector<Leaning> leanings_of(const Trial& trial, const RecordedOutputs& outputs) {
  const Case& description = trial.description;
  const auto estimates = estimates_in_f32(trial);
  std::vector<Leaning> leanings(outputs.size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const OutputType& type = description.outputs[output].type;
    if (!outputs[output] || !type.is_defined || !is_real(type.dtype)) continue;
    // An element far below its own error says nothing, and nor does one that may underflow.
    constexpr double kLeastOverError = 0x1p12;
    double along = 0, squares = 0, least_error = HUGE_VAL;
    for (const Estimate& right : estimates[output]) {
      const double got = outputs[output]->get(right.index), magnitude = std::fabs(right.value);
      if (!std::isfinite(got) ||
          !(magnitude > std::max(kLeastOverError * right.error, facts(type.dtype).smallest_normal)))
        continue;
      along +=
          (got - (is_small_float(type.dtype) ? round_to(type.dtype, right.value) : right.value)) *
          right.value;
      squares += magnitude * magnitude;
      least_error = std::min(least_error, right.error / magnitude);
    }
    // The element that cancels least tells the chain's length, which is at most two for each input.
    const double chain = std::min(least_error / unit_roundoff(DType::f32),
                                  2 * static_cast<double>(description.largest_operand()));
    leanings[output] = {along / squares,
                        unit_roundoff(description.dtype) *
                            std::max(kRoundingsOfConstants, kLeaningShareOfChain * chain)};
  }
  return leanings;
}

}  // namespace

bool may_hide_a_bias(const Case& description, const Outcome& outcome, const Liberties& liberties) {
  if (outcome.arithmetic == Arithmetic::stepwise) return !description.op->computes_positions;
  // The wide bounds of products are as loose, where they let a kernel store an intermediate.
  const bool may_lean = liberties.fp8_sums || liberties.fast_functions ||
                        liberties.relative_error > 0 || liberties.absolute_error > 0;
  return outcome.arithmetic == Arithmetic::wide && description.op->multiply_adds && !may_lean &&
         description.dtype != compute_type(description.dtype);
}

void add_bias_check(const Trial& trial, Outcome& outcome, const Kernel& kernel) {
  const Case& description = trial.description;
  const auto& example = description.op->cases.example;
  if (description.largest_operand() > kLargestBiasCase || !trial.is_independent ||
      (example && example->is_alone) || !has_plain_values(description)) {
    return;
  }
  std::vector<std::vector<Leaning>> draws = {leanings_of(trial, outcome.outputs)};
  for (std::size_t output = 0; output < outcome.outputs.size(); ++output) {
    const auto [first, allowed] = draws[0][output];
    if (!(std::fabs(first) > allowed)) continue;
    const double sign = std::copysign(1.0, first);
    std::vector<double> leaning;
    for (std::size_t draw = 0; draw < kBiasDraws && draw <= leaning.size() + kMostDissents;
         ++draw) {
      if (draw == draws.size()) {
        Case other = description;
        other.seed = random_bits(description.seed, draw);
        const Trial again = Trial::from_recipes(std::move(other));
        const std::optional<RecordedOutputs> outputs = kernel(again);
        if (!outputs) return;
        draws.push_back(leanings_of(again, *outputs));
      }
      const Leaning& own = draws[draw][output];
      if (sign * own.scale > own.allowed) leaning.push_back(sign * own.scale);
    }
    if (leaning.size() + kMostDissents < kBiasDraws) continue;
    std::ranges::sort(leaning);
    outcome.verdict = Verdict::fail;
    outcome.check = Check::value;
    outcome.was_judged = false;  // The arbiter sees one draw, so it has no say.
    outcome.relative_error = leaning[leaning.size() / 2];
    outcome.evidence = {{description.op->outputs[output].name,
                         fmt::format("is about {:.2g}% too {} in {} of {} draws of the values, "
                                     "which is past the limit of {:.2g}%",
                                     100 * outcome.relative_error, sign > 0 ? "large" : "small",
                                     leaning.size(), kBiasDraws, 100 * allowed)}};
    return;
  }
}

}  // namespace gradgate
