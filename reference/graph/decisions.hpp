// Comparisons, required roundings and sorts in a run with random roundings. Chance alone would
// seldom flip one that is close, and a kernel may. So one flips wherever several times this run's
// error could.
#pragma once

#include "reference/graph/noise.hpp"
#include "reference/graph/primitives.hpp"

namespace gradgate::graph {

struct Decision {
  const Node& node;
  const Buffer<double>& exact_result;
  const Buffers<double>& exact;
  const Buffers<double>& moved;  // For an operand that kernels have exactly, the same buffer.
};

void decide(const Decision& decision, const Noise& noise, const Buffer<double>& result);

}  // namespace gradgate::graph
