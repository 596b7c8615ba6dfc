#include "gradgate/gradcheck.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "gradcheck/function_pair.hpp"
#include "gradcheck/narrow_types.hpp"
#include "gradcheck/search.hpp"
#include "reference/core/dtype.hpp"
#include "reference/core/recipe.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace differences {
namespace {

using Verdict = GradcheckResult::Verdict;

// Elements processed in refining already confirmed gradients: a fraction of a second's work.
constexpr std::int64_t kSharpeningWork = 1 << 24;
constexpr std::int64_t kMostSharpeningCalls = 1 << 12;
constexpr std::int64_t kLeastCalls = 1 << 11;

// A check that did not pass repeats its calls this often, to detect a race condition.
constexpr int kRepetitions = 16;

// Checks backward(a u + b w) = a backward(u) + b backward(w). One factor is negative and large, to
// expose a backward that clips the upstream gradient or drops its sign.
void require_linear(FunctionPair& functions, const Probe& probe, std::uint64_t key) {
  constexpr double kFirst = -16;
  constexpr double kSecond = 4;
  const Vector other = random_upstream(functions, key);
  Vector mixed(other.size());
  for (std::size_t index = 0; index < mixed.size(); ++index) {
    mixed[index] = kFirst * probe.upstream[index] + kSecond * other[index];
  }
  const Gradients of_other = functions.backward(functions.inputs(), other);
  const Gradients of_mixed = functions.backward(functions.inputs(), mixed);

  for (std::size_t input = 0; input < of_mixed.size(); ++input) {
    const Claim& claim = probe.claims[input];
    // Rounding error was measured only for u, and may be larger for other upstream gradients. So
    // fail only on an error of sqrt(epsilon) relative to the whole gradient.
    const double scale = largest_magnitude(claim.gradient) + largest_magnitude(of_other[input]);
    const double allowed =
        (kSecond - kFirst) * (std::sqrt(functions.epsilon()) * scale + 8 * claim.widest_spread) +
        facts(functions.inputs()[input].dtype).smallest_normal;
    for (std::int64_t element = 0; element < std::ssize(claim.gradient); ++element) {
      const double expected = kFirst * claim.gradient[element] + kSecond * of_other[input][element];
      const double actual = of_mixed[input][element];
      if (!std::isfinite(expected - actual) || std::fabs(expected - actual) <= allowed) continue;
      throw Misbehaviour(Cause::not_linear,
                         "the backward is not linear in the upstream gradient: for " +
                             element_text("input", input, functions.inputs()[input], element) +
                             ", backward(4 w - 16 u) is " + real_text(actual) +
                             " but 4 backward(w) - 16 backward(u) is " + real_text(expected));
    }
  }
}

Survey survey(FunctionPair& functions, std::uint64_t seed) {
  const auto key = [&](const char* purpose) { return stream_key(seed, purpose); };
  detect_casts(functions, nudge_scales(functions.inputs()), key("casts"));
  Survey survey{.functions = functions,
                .scales = nudge_scales(functions.inputs()),
                .reach = measure_reach(functions, key("reach")),
                .key = key("directions")};
  const auto add_probe = [&](const Vector& upstream) {
    const std::uint64_t stream = random_bits(key("backward noise"), survey.probes.size());
    survey.probes.push_back(probe_backward(functions, survey.scales, upstream, stream));
  };

  add_probe(random_upstream(functions, key("upstream")));
  // The last forward call was at a distant point, which exposes a backward that uses saved state.
  require_repeatable(functions, survey.scales, survey.probes[0], key("repetition"));
  require_linear(functions, survey.probes[0], key("linearity"));
  if (functions.size() <= kLongVector)
    add_probe(random_upstream(functions, key("second upstream")));
  const std::int64_t outputs = std::ssize(functions.outputs());
  for (std::int64_t output = 0;
       outputs <= kSmall && functions.size() <= kLongVector && output < outputs; ++output) {
    Vector unit(outputs);
    unit[output] = 1;
    add_probe(unit);
    survey.probes.back().unit_at = output;
  }

  // Do not perturb elements at kinks, since crossing one would be measured as noise.
  Gradients smooth_scales = survey.scales;
  for (std::size_t input = 0; input < smooth_scales.size(); ++input) {
    for (std::int64_t element = 0; element < std::ssize(smooth_scales[input]); ++element) {
      if (survey.probes[0].claims[input].jumps(element)) smooth_scales[input][element] = 0;
    }
  }
  survey.noise =
      measure_forward_noise(functions, smooth_scales, survey.reach, key("forward noise"));
  return survey;
}

Budget budget_for(const FunctionPair& functions, const GradcheckOptions& options) {
  const std::int64_t sharpening =
      std::min(kSharpeningWork / std::max<std::int64_t>(functions.size(), 1), kMostSharpeningCalls);
  if (options.call_budget == 0) return {sharpening, std::max(4 * sharpening, kLeastCalls)};
  const std::int64_t left = options.call_budget - functions.forward_calls();
  return {std::min(sharpening, left), left};
}

void conclude(const FunctionPair& functions, const std::string& remark, GradcheckResult& result) {
  std::int64_t confirmed = 0;
  std::int64_t unresolved = 0;
  for (const GradcheckResult::Coverage& input : result.inputs) {
    confirmed += input.confirmed;
    unresolved += input.unresolved;
  }
  if (!result.wrong_elements.empty()) {
    result.verdict = Verdict::fail;
    const bool is_finite = std::isfinite(result.wrong_elements[0].backward);
    result.cause = is_finite ? Cause::wrong_gradient : Cause::not_finite;
  } else if (unresolved > 0 || confirmed == 0) {
    result.verdict = Verdict::inconclusive;
    result.cause = Cause::unresolved;
  } else {
    result.verdict = Verdict::pass;
  }
  result.message = describe(functions, result, remark);
}

// Stores the upstream gradient that it used in `upstream`, for the second-order check.
GradcheckResult check(const Forward& forward, const Backward& backward, const Arrays& inputs,
                      const GradcheckOptions& options, Arrays* upstream = nullptr) {
  GradcheckResult result;
  result.inputs.resize(inputs.size());
  try {
    FunctionPair functions(forward, backward, inputs, result);
    if (functions.outputs().empty()) {
      conclude(functions, "", result);
      return result;
    }
    const Survey measured = survey(functions, options.seed);
    std::string doubt;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      search_input(measured, input, budget_for(functions, options), result, doubt);
    }
    if (upstream != nullptr) *upstream = functions.as_upstream(measured.probes[0].upstream);
    conclude(functions, doubt + describe_non_finite(functions, measured.probes[0]), result);
    if (result.verdict == Verdict::inconclusive && functions.epsilon() > epsilon_of(DType::f32)) {
      require_whole_slopes(functions, measured.scales, measured.key);
    }
    const int repetitions = result.passed() || functions.size() > kLongVector ? 1 : kRepetitions;
    for (int repetition = 0; repetition < repetitions; ++repetition) {
      require_repeatable(functions, measured.scales, measured.probes[0], measured.key);
    }
  } catch (const Misbehaviour& misbehaviour) {
    result.wrong_elements.clear();
    result.verdict = Verdict::fail;
    result.cause = misbehaviour.cause;
    result.message = misbehaviour.what();
  }
  return result;
}

// Checks the backward as if it were a forward of the inputs and the upstream gradients.
GradcheckResult check_second_order(const Backward& backward, Arrays inputs, const Arrays& upstream,
                                   const GradcheckOptions& options) {
  const std::ptrdiff_t count = std::ssize(inputs);
  inputs.insert(inputs.end(), upstream.begin(), upstream.end());
  const Forward as_forward = [&](const Arrays& both) {
    Arrays gradients =
        backward({both.begin(), both.begin() + count}, {both.begin() + count, both.end()});
    for (std::ptrdiff_t input = 0; input < std::min(count, std::ssize(gradients)); ++input) {
      if (!is_real(both[input].dtype)) gradients[input] = both[input];
    }
    return gradients;
  };
  GradcheckResult result = check(as_forward, options.double_backward, inputs, options);
  result.order = 2;
  result.message = "at second order, with the backward as the forward: " + result.message;
  return result;
}

Arrays validated(Arrays inputs) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    Array& array = inputs[input];
    const std::string fault = shape_fault(array);
    if (!fault.empty()) {
      throw std::invalid_argument("gradcheck: input " + std::to_string(input) + ": " + fault);
    }
    if (!is_real(array.dtype)) continue;
    for (double& value : array.values) value = stored_as(array.dtype, value);
  }
  return inputs;
}

}  // namespace
}  // namespace differences

GradcheckResult gradcheck(const Forward& forward, const Backward& backward, const Arrays& inputs,
                          const GradcheckOptions& options) {
  if (!forward || !backward) throw std::invalid_argument("gradcheck: a callable is empty");
  if (options.call_budget < 0) throw std::invalid_argument("gradcheck: call_budget is negative");
  const Arrays point = differences::validated(inputs);
  Arrays upstream;
  GradcheckResult first = differences::check(forward, backward, point, options,
                                             options.double_backward ? &upstream : nullptr);
  if (first.verdict == GradcheckResult::Verdict::fail || upstream.empty()) return first;

  GradcheckResult second = differences::check_second_order(backward, point, upstream, options);
  const std::int64_t backward_calls = first.backward_calls + second.forward_calls;
  second.forward_calls = first.forward_calls;
  first.backward_calls = second.backward_calls = backward_calls;
  if (second.passed()) first.message += "\n" + second.message;
  const bool is_worse =
      second.verdict == GradcheckResult::Verdict::fail || (first.passed() && !second.passed());
  return is_worse ? second : first;
}

}  // namespace gradgate
