// Ops whose mathematics is a graph.
#pragma once

#include "reference/catalogue/op.hpp"
#include "reference/graph/composition.hpp"

namespace gradgate {

// The graph for inputs of these types, whose values may be null. Throws an InputError for types
// that the op does not take.
using GraphSource =
    std::function<graph::SharedGraph(const Attributes&, const TensorTypes&, const Tensors* values)>;

// Keeps the latest graphs and refusals. Attributes matter only if they are named here.
GraphSource cached(GraphSource source, std::vector<std::string> attributes = {});

// The gradient's graphs. Its inputs begin with so many upstream gradients.
GraphSource gradient_source(GraphSource forward, std::size_t upstreams);

// The graphs of a formula over an op's inputs.
GraphSource composed_source(const Op& op, graph::Composition formula);

// Sets the op's mathematics, its costs and its outputs' types.
void define_by_graph(Op& op, const GraphSource& source);

// An op that is in no catalogue, with the operands of this graph. Those of type `dtype` follow the
// type of a case.
Op op_like(const std::string& name, DType dtype, const graph::Graph& graph,
           const GraphSource& source);

}  // namespace gradgate
