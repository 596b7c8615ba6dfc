#include "conformance/search/pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "conformance/checks/judge.hpp"

namespace gradgate {
namespace {

// With fewer wrong elements than this, a pattern too often matches by chance.
constexpr std::size_t kFewestWrongElements = 3;

std::optional<std::string> describe_values(const WrongElements& wrongs, DType dtype) {
  const auto all = [&](auto test) { return std::ranges::all_of(wrongs, test); };
  if (all([](const WrongElement& one) { return one.got == 0; }))
    return "the wrong elements are zero";
  if (all([](const WrongElement& one) { return std::isnan(one.got); }))
    return "the wrong elements are NaN";
  if (all([](const WrongElement& one) { return std::isinf(one.got); }))
    return "the wrong elements are infinite";
  if (all([](const WrongElement& one) {
        return !std::isfinite(one.expected) && std::isfinite(one.got);
      })) {
    return "a NaN or an infinity was lost";
  }
  if (wrongs.size() < kFewestWrongElements || !is_working_type(dtype)) return std::nullopt;

  const WrongElement& sharpest = *std::ranges::max_element(
      wrongs, {}, [](const WrongElement& one) { return std::fabs(one.expected) / one.bound; });
  const double factor = sharpest.got / sharpest.expected;
  // Both this element and the one that the factor came from may be off by their bounds.
  const auto is_scaled = [&](const WrongElement& one) {
    const double slack = 2 * one.bound * std::max(1.0, std::fabs(factor));
    return std::fabs(one.got - factor * one.expected) <= slack &&
           std::fabs(one.got - one.expected) > 2 * slack;
  };
  if (all(is_scaled))
    return fmt::format("the wrong elements are {:.6g} times the right ones", factor);

  for (const DType narrower : {DType::bf16, DType::f16, DType::f32}) {
    if (facts(narrower).size < facts(dtype).size && all([&](const WrongElement& one) {
          return round_to(narrower, one.got) == one.got &&
                 round_to(narrower, one.expected) != one.expected;
        })) {
      return "every wrong element is exactly a " + name_of(narrower) + " number";
    }
  }
  return std::nullopt;
}

std::optional<std::string> describe_axis(const WrongElements& wrongs, const Shape& shape,
                                         std::size_t axis) {
  const std::int64_t stride = dense_strides(shape)[axis];
  std::set<std::int64_t> positions;
  for (const WrongElement& wrong : wrongs) positions.insert(wrong.index / stride % shape[axis]);
  const auto count = std::ssize(positions);
  const std::int64_t first = *positions.begin();
  const std::string where = fmt::format("along axis {}, of extent {}, only ", axis, shape[axis]);
  // The evidence already gives the position of an isolated wrong element, so report only a tail.
  const bool is_vector_tail = shape.size() == 1 && first > 2 && first + count == shape[axis];
  if (count == shape[axis] || (wrongs.size() < kFewestWrongElements && !is_vector_tail)) {
    return std::nullopt;
  }
  if (count == 1) {
    return where + (first + 1 == shape[axis] ? "the last position is wrong"
                                             : fmt::format("position {} is wrong", first));
  }
  if (first + count == shape[axis])
    return where + fmt::format("the last {} positions are wrong", count);
  return std::nullopt;
}

WrongElements past_bound(const Trial& trial, const Outcome& outcome, const Standard& standard,
                         std::size_t output) {
  const Case& description = trial.description;
  const Tensor& got = *outcome.outputs[output];
  Evaluation evaluation = standard.tightest_evaluation(trial);
  const auto is_drift = [](auto& one) { return one.worst && one.worst->bound_kind == "drifting"; };
  evaluation.model.independent_terms =
      trial.is_independent || std::ranges::any_of(outcome.evidence, is_drift);
  const auto estimates =
      evaluate_whole(description.op->mathematics, evaluation, description.output_sizes());
  WrongElements wrongs;
  for (const Estimate& estimate : estimates[output]) {
    const double value = got.get(estimate.index);
    const Deviation deviation =
        Storage(got.dtype(), standard.stored_spacings(got.dtype())).deviation(value, estimate);
    if (outcome.check == Check::exact ? deviation.error != 0 : deviation.is_past_bound()) {
      wrongs.push_back({estimate.index, value, estimate.value, deviation.bound});
    }
  }
  return wrongs;
}

WrongElements with_other_bits(const Trial& trial, const Outcome& outcome, std::size_t output) {
  const Tensor& got = *outcome.outputs[output];
  const Tensors all = expectation_of(trial, outcome.outputs).outputs;
  WrongElements wrongs;
  if (all.empty()) return wrongs;  // A required property failed, so nothing is expected.
  const Tensor& expected = all.at(output);
  for (std::int64_t index = 0; got.type() == expected.type() && index < got.size(); ++index) {
    if (!is_same_element(got, expected, index))
      wrongs.push_back({index, got.get(index), expected.get(index), 0});
  }
  return wrongs;
}

}  // namespace

WrongElements wrong_elements(const Trial& trial, const Outcome& outcome, const Standard& standard,
                             std::size_t output) {
  if (trial.description.largest_operand() > kLargestStudiedCase) return {};
  return trial.description.op->exact ? with_other_bits(trial, outcome, output)
                                     : past_bound(trial, outcome, standard, output);
}

std::vector<std::string> error_pattern(const Trial& trial, const Outcome& outcome,
                                       const Standard& standard) {
  const Case& description = trial.description;
  const bool is_numeric = outcome.check == Check::value || outcome.check == Check::exact ||
                          outcome.check == Check::range;
  if (!is_numeric) return {};
  const std::size_t output = description.op->output_index(outcome.evidence.front().output);
  const Tensor& got = *outcome.outputs[output];

  const WrongElements wrongs = wrong_elements(trial, outcome, standard, output);
  if (wrongs.empty()) return {};

  std::vector<std::string> phrases;
  if (auto values = describe_values(wrongs, got.dtype())) phrases.push_back(std::move(*values));
  for (std::size_t axis = 0; !got.type().items && axis < got.shape().size(); ++axis) {
    if (auto place = describe_axis(wrongs, got.shape(), axis)) phrases.push_back(std::move(*place));
  }
  return phrases;
}

std::string class_phrase(Arithmetic arithmetic, DType dtype, const Gate& gate) {
  return (arithmetic == Arithmetic::narrow
              ? "narrow arithmetic, with a " + name_of(dtype) + " accumulator"
              : "stepwise arithmetic, which rounds each operation to " + name_of(dtype)) +
         "; " + gate.option_text("arithmetic", name_of(arithmetic)) + " accepts that";
}

std::vector<std::string> looser_explanation(const Trial& trial, const Outcome& outcome,
                                            const Standard& standard, const Gate& gate) {
  if (!outcome.was_judged || outcome.verdict != Verdict::fail || outcome.check == Check::gradient ||
      trial.description.op->exact) {
    return {};
  }
  const auto explains = [&](Precision precision, const Liberties& liberties) {
    const Verdict verdict = judge_under({precision, liberties}, trial, outcome.outputs).verdict;
    return verdict == Verdict::pass;
  };
  const DType dtype = trial.description.dtype;
  const DType wide = compute_type(dtype);
  const Liberties& given = standard.liberties;
  for (const LooserArithmetic& looser : kLooserArithmetics) {
    Liberties one;
    one.*looser.liberty = true;
    const Liberties more = given.with(relevant_to(*trial.description.op, one));
    if (more == given || !explains(standard.precision, more)) continue;
    return {std::string("the error is no larger than ") + looser.phrase + " would make; " +
            gate.option_text(looser.option, looser.value) + " accepts that"};
  }
  if (dtype != wide) {
    // A few elements may all err toward zero by chance.
    constexpr std::size_t kFewestTruncated = 8;
    const WrongElements wrongs =
        wrong_elements(trial, outcome, standard,
                       trial.description.op->output_index(outcome.evidence.front().output));
    const auto is_toward_zero = [](auto& one) {
      return std::fabs(one.got) < std::fabs(one.expected);
    };
    if (wrongs.size() >= kFewestTruncated && std::ranges::all_of(wrongs, is_toward_zero) &&
        explains(standard.precision, given.with({.truncating_stores = true}))) {
      return {"the error is no larger than truncating stores would make, if declared"};
    }
    for (const Arithmetic looser : {Arithmetic::stepwise, Arithmetic::narrow}) {
      if (explains(Precision::of(dtype, looser), given)) {
        return {"behaves like " + class_phrase(looser, dtype, gate)};
      }
    }
    return {};
  }
  for (const DType narrower : {DType::f32, DType::f16, DType::bf16}) {
    if (facts(narrower).size < facts(dtype).size && explains({narrower, narrower}, given)) {
      return {"the error is no larger than " + name_of(narrower) + " arithmetic would make"};
    }
  }
  return {};
}

}  // namespace gradgate
