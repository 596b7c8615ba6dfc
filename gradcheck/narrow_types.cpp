#include "gradcheck/narrow_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gradcheck/noise.hpp"
#include "reference/core/text.hpp"

namespace gradgate::differences {
namespace {

constexpr int kWholeDirections = 3;
constexpr std::array kWholeSteps = {0.24, 0.12, 0.06};  // Of the input's typical size.
constexpr double kMostSlopeGap = 0.08;                  // Between the last two steps.
constexpr double kLeastWholeError = 0.3;

Gradients for_one_input(const Gradients& scales, std::size_t input) {
  Gradients some(scales.size());
  some[input] = scales[input];
  return some;
}

double inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The changes of the outputs and of the input, between two opposite moves.
struct Chord {
  Vector outputs, input;
};

std::optional<Chord> chord_of(FunctionPair& functions, const Gradients& scales, std::size_t input,
                              double step, std::uint64_t key) {
  Arrays above = functions.inputs(), below = above;
  nudge(functions.inputs(), scales, step, key, above);
  nudge(functions.inputs(), scales, -step, key, below);
  const std::optional<Vector> high = functions.try_forward(above),
                              low = functions.try_forward(below);
  if (!high || !low) return std::nullopt;
  Chord chord{*high, above[input].values};
  std::ranges::transform(chord.outputs, *low, chord.outputs.begin(), std::minus());
  std::ranges::transform(chord.input, below[input].values, chord.input.begin(), std::minus());
  return chord;
}

// The backward's slope over the forward's along one direction, if steps of two sizes agree on it.
std::optional<double> slope_ratio(FunctionPair& functions, const Gradients& scales,
                                  std::size_t input, std::uint64_t key) {
  std::vector<Chord> chords;
  for (const double step : kWholeSteps) {
    std::optional<Chord> chord = chord_of(functions, scales, input, step, key);
    if (!chord) return std::nullopt;
    chords.push_back(std::move(*chord));
  }
  // A staircase, such as floor, moves ever fewer outputs as the step shrinks.
  const auto moved = [](const Chord& one) {
    return std::ranges::count_if(one.outputs, [](double change) { return change != 0; });
  };
  if (3 * moved(chords[2]) <= 2 * moved(chords[0])) return std::nullopt;

  // With the first change as the upstream gradient, every output adds to the slope.
  Vector upstream = chords[0].outputs;
  const double largest = largest_magnitude(upstream);
  for (double& weight : upstream) weight /= largest;
  upstream = functions.rounded_upstream(upstream);
  const auto slope = [&](std::size_t step) {
    return inner(upstream, chords[step].outputs) / kWholeSteps[step];
  };
  const auto agrees = [&](std::size_t step) {
    return std::fabs(slope(step) / slope(1) - 1) < kMostSlopeGap;
  };
  if (!agrees(0) || !agrees(2)) return std::nullopt;
  return inner(functions.backward(functions.inputs(), upstream)[input], chords[1].input) /
         kWholeSteps[1] / slope(1);
}

}  // namespace

void detect_casts(FunctionPair& functions, const Gradients& scales, std::uint64_t key) {
  const Gradients gradients =
      functions.backward(functions.inputs(), random_upstream(functions, key));
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    for (const DType narrow : {DType::bf16, DType::f16, DType::f32}) {
      const auto is_held = [&](double value) {
        return std::isnan(value) || round_to(narrow, value) == value;
      };
      if (epsilon_of(narrow) <= functions.epsilon() || largest_magnitude(gradients[input]) == 0 ||
          !std::ranges::all_of(gradients[input], is_held)) {
        continue;
      }
      const double step = std::max(0x1p-14 * epsilon_of(narrow), 4 * functions.epsilon());
      const std::optional<Chord> chord =
          chord_of(functions, for_one_input(scales, input), input, step, key);
      if (chord && 2 * std::ranges::count(chord->outputs, 0) > std::ssize(chord->outputs))
        functions.coarsen(narrow);
    }
  }
}

void require_whole_slopes(FunctionPair& functions, const Gradients& scales, std::uint64_t key) {
  for (std::size_t input = 0; input < scales.size(); ++input) {
    Gradients own = for_one_input(scales, input);
    const double typical = std::min(median_magnitude(own[input]), 1.0);
    for (double& scale : own[input]) scale = std::min(scale, typical);
    // Some directions are too curved or too flat to measure.
    Vector ratios;
    for (int direction = 0;
         direction < 4 * kWholeDirections && typical > 0 && ratios.size() < kWholeDirections;
         ++direction) {
      if (const auto ratio = slope_ratio(functions, own, input, random_bits(key, direction)))
        ratios.push_back(*ratio);
    }
    if (ratios.size() < kWholeDirections) continue;
    const auto [least, most] = std::ranges::minmax(ratios);
    if (!(least > 1 + kLeastWholeError || most < 1 - kLeastWholeError)) continue;
    throw Misbehaviour(
        Cause::wrong_gradient,
        "the gradient of " + operand_text("input", input, functions.inputs()[input]) +
            " is wrong as a whole: along three directions it gives " +
            real_text(std::round(100 * least) / 100 + 0.0) + " to " +
            real_text(std::round(100 * most) / 100 + 0.0) + " times the forward's slope");
  }
}

}  // namespace gradgate::differences
