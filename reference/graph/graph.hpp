// A function as a graph of tensor primitives. Each node is a flat buffer, and reads earlier ones
// through strided views, so reshaping, slicing and broadcasting need no primitive.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reference/core/tensor.hpp"

namespace gradgate::graph {

inline constexpr std::size_t kMostNodes = 1 << 20;
inline constexpr std::size_t kLargestViewRank = 24;

enum class Primitive : std::uint8_t {
  input,
  constant,
  iota,  // 0, 1, 2 and so on.

  // Pointwise. The operands have one shape, and the result is dense in it.
  copy,
  detach,  // A copy with no gradient.
  round,   // A copy that a kernel may round to the node's type.
  negate,
  exp,
  expm1,
  log,
  log1p,
  sqrt,
  tanh,
  sigmoid,
  erf,
  sin,
  cos,
  atan,
  add,
  subtract,
  multiply,
  divide,
  power,
  maximum,
  select,  // Of a condition, a and b.

  // Pointwise decisions. A kernel may decide otherwise where its errors can change the answer.
  floor,
  quantize,  // To the nearest number of the node's type. Its gradient is that of `round`.
  less,
  equal,
  // Those in gradients, where it may also take either side of an exact tie.
  less_at_kink,
  step,        // 1, 1/2 or 0 as a is above, at or below b.
  near,        // Equality, also of numbers that errors can make equal.
  tied_share,  // A copy of a share of a gradient. A kernel may give any part in place of a
               // fraction.

  // Along the last axis of the operand.
  scan,  // The running sum.
  argsort,

  gather,  // Element i lies in a's buffer at a's own offset for i, plus index[i].

  // These write through targets. Elements that share an offset are combined.
  sum,          // Each operand goes to its own target.
  scatter_add,  // Of values and an index, which moves the target's offsets as gather's does.
  scatter_max,  // Likewise. An element that gets nothing is -inf.
  product       // The sum of a * b. With repeated and overlapping offsets it is any contraction.
};

inline bool is_pointwise(Primitive one) {
  return one >= Primitive::copy && one <= Primitive::tied_share;
}
inline bool is_decision(Primitive one) {
  return (one >= Primitive::floor && one <= Primitive::tied_share) || one == Primitive::argsort;
}

struct View {
  std::int32_t node = 0;  // Unused in a target.
  std::int64_t offset = 0;
  Shape shape;
  Shape strides;  // Any may be 0 or negative.

  static View dense(std::int32_t node, Shape shape);

  std::int64_t size() const;
  bool is_dense() const;
  View in(std::int32_t other) const { return {other, offset, shape, strides}; }
};

struct Node {
  Primitive primitive = Primitive::input;
  std::int64_t size = 0;
  std::vector<View> operands;
  std::vector<View> targets;
  bool is_whole = false;  // It holds integers or booleans, so it neither rounds nor has a gradient.
  DType dtype = DType::f32;    // For `round` and `quantize`.
  std::vector<double> values;  // Of a constant.
  int order = 0;  // 0 in the forward, and higher in each backward than in what it follows.
};

struct Port {
  std::string name;
  DType dtype = DType::f32;
  View view;
  bool has_gradient = false;
  std::int64_t limit = 0;  // For an input of indices: the extent that they count along.

  TensorType type() const { return {dtype, view.shape}; }
};

// Input i is node i, and is dense.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool is_for_one_case = false;  // The function branched on its inputs' values.
};

using SharedGraph = std::shared_ptr<const Graph>;

// The graph of the gradient. It takes dNAME for each output that has a gradient and then the
// inputs, and gives dNAME for each input that has one. It can itself be differentiated.
Graph gradient_of(const Graph& forward);

// For each node, the last that reads it: nodes.size() for an output, and 0 if nothing needs it.
std::vector<std::size_t> last_uses(const Graph& graph);

// The most elements that an evaluation holds at once, and about how many multiply-adds it costs.
double peak_elements(const Graph& graph);
double cost_of(const Graph& graph);

// Of letters, digits, dots and underscores, so that it can stand in case ids and file names.
bool is_plain_name(std::string_view name);

// docs/formats.md has the format. Parsing throws an InputError unless the graph is well formed.
Graph parse_graph(std::string_view json);
std::string graph_text(const Graph& graph);

}  // namespace gradgate::graph
