// Runs an op's mathematics on tensors, with bounds.
#pragma once

#include <span>
#include <vector>

#include "reference/numerics/call.hpp"

namespace gradgate {

enum class Tier : std::uint8_t {
  native,   // double, or long double for f64 kernels.
  arbiter,  // Boost.Multiprecision: some hundred times slower.
  screen,   // Mathematics::screen.
};

struct Evaluation {
  const Attributes& attributes;
  const Tensors& inputs;
  DType dtype;
  ErrorModel model;
  Tier tier = Tier::native;
  // For an identity: a kernel's outputs, which follow the inputs, and how far storing may have
  // moved them, in spacings of their type.
  std::vector<const Tensor*> results;
  double stored_spacings = 0;
  int screen_runs = 3;  // For the screen of a sampled bound.
};

// Sends each output to its sink, which may be null.
void evaluate(const Mathematics& mathematics, const Evaluation& evaluation,
              std::span<EstimateSink* const> sinks);

// Whole outputs of these sizes, in row-major order. An element that is never set is unbounded.
std::vector<std::vector<Estimate>> evaluate_whole(const Mathematics& mathematics,
                                                  const Evaluation& evaluation,
                                                  const std::vector<std::int64_t>& sizes);

// The number of terms in this thread's longest sum since the last call. Resets that count.
std::int64_t take_longest_sum();

// Records the length of a sum that does not go through summation_error.
void note_sum(std::int64_t terms);

}  // namespace gradgate
