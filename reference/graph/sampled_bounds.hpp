// Bounds for any graph, from the scatter of runs with random roundings. docs/error-analysis.md has
// the method.
#pragma once

#include "reference/graph/graph.hpp"
#include "reference/numerics/evaluate.hpp"

namespace gradgate::graph {

using GraphOfCase = std::function<SharedGraph(const Attributes&, const Tensors& inputs)>;

Mathematics mathematics_of(GraphOfCase source);

}  // namespace gradgate::graph
