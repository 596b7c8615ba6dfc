#include "reference/graph/graph.hpp"

#include <algorithm>

namespace gradgate::graph {

View View::dense(std::int32_t node, Shape shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return {node, 0, std::move(shape), std::move(strides)};
}

std::int64_t View::size() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

bool View::is_dense() const {
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
  }
  return offset == 0;
}

std::vector<std::size_t> last_uses(const Graph& graph) {
  std::vector<std::size_t> last(graph.nodes.size());
  for (const Port& output : graph.outputs) last[output.view.node] = graph.nodes.size();
  for (std::size_t node = graph.nodes.size(); node-- > 0;) {
    if (last[node] == 0) continue;
    for (const View& operand : graph.nodes[node].operands) {
      last[operand.node] = std::max(last[operand.node], node);
    }
  }
  return last;
}

double peak_elements(const Graph& graph) {
  constexpr double kCopiesOfAnOutput = 4;
  const std::vector<std::size_t> last = last_uses(graph);
  std::vector<double> released(graph.nodes.size() + 1);
  double held = 0, peak = 0, kept = 0;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (last[index] == 0) continue;
    const auto size = static_cast<double>(node.size);
    // Sums keep the size of their errors, and decisions their operands.
    kept += is_decision(node.primitive) ? 3 * size : node.primitive >= Primitive::scan ? size : 0;
    // Under the limit, a value that the backward reads is also kept exactly.
    if (last[index] < last.size() && graph.nodes[last[index]].order > 0) kept += size;
    released[last[index]] += size;
    held += size;
    peak = std::max(peak, held + 3 * size);
    held -= released[index];
  }
  for (const Port& output : graph.outputs) {
    kept += kCopiesOfAnOutput * static_cast<double>(output.view.size());
  }
  return peak + kept;
}

double cost_of(const Graph& graph) {
  constexpr double kTermsForEachElement = 32;
  double cost = 0;
  for (const Node& node : graph.nodes) {
    cost += kTermsForEachElement * static_cast<double>(node.size);
    for (const View& target : node.targets) cost += static_cast<double>(target.size());
  }
  return cost;
}

}  // namespace gradgate::graph
