// Graphs that are written in C++, as formulas over whole tensors.
#pragma once

#include <functional>

#include "gradgate/expression.hpp"
#include "reference/graph/graph.hpp"

namespace gradgate::graph {

using Composition = std::function<Expressions(const Expressions& inputs)>;

// Of the ports, it reads the names, types and shapes. Throws an InputError if the formula's shapes
// do not fit each other or the outputs'.
Graph compose(const Composition& formula, std::vector<Port> inputs, std::vector<Port> outputs);

}  // namespace gradgate::graph
