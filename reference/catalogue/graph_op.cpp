#include "reference/catalogue/graph_op.hpp"

#include <mutex>

#include "reference/core/text.hpp"
#include "reference/graph/sampled_bounds.hpp"

namespace gradgate {
namespace {

using graph::SharedGraph;

class GraphCache {
 public:
  explicit GraphCache(GraphSource source) : source_(std::move(source)) {}

  SharedGraph get(const std::string& key, const Attributes& attributes, const TensorTypes& types) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      Entry entry = make(attributes, types);
      found = entries_.emplace(key, std::move(entry)).first;
    }
    if (!found->second.graph) throw InputError(found->second.refusal);
    return found->second.graph;
  }

 private:
  struct Entry {
    SharedGraph graph;
    std::string refusal;
  };

  Entry make(const Attributes& attributes, const TensorTypes& types) {
    constexpr std::size_t kMostBytes = 1 << 26;
    constexpr std::size_t kBytesForEachNode = 512;
    if (bytes_ > kMostBytes) {
      entries_.clear();
      bytes_ = 0;
    }
    try {
      const SharedGraph graph = source_(attributes, types, nullptr);
      for (const graph::Node& node : graph->nodes)
        bytes_ += kBytesForEachNode + node.values.size() * sizeof(double);
      return {graph};
    } catch (const InputError& error) {
      bytes_ += kBytesForEachNode;
      return {nullptr, error.what()};
    }
  }

  GraphSource source_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::size_t bytes_ = 0;
};

OperandRule rule_of(const graph::Port& port, DType dtype) {
  return {.name = port.name,
          .axes = {port.name + "..."},
          .role = port.has_gradient ? Role::data : Role::constant,
          .type = {port.dtype == dtype ? TypeRule::of_op : TypeRule::fixed, port.dtype}};
}

}  // namespace

GraphSource cached(GraphSource source, std::vector<std::string> attributes) {
  return [cache = std::make_shared<GraphCache>(source), source = std::move(source),
          names = std::move(attributes)](const Attributes& given, const TensorTypes& types,
                                         const Tensors* values) {
    std::string key;
    for (const std::string& name : names) key += attribute_text(given.at(name)) + ",";
    for (const TensorType& type : types) key += name_of(type.dtype) + shape_text(type.shape);
    const SharedGraph graph = cache->get(key, given, types);
    return graph->is_for_one_case && values != nullptr ? source(given, types, values) : graph;
  };
}

GraphSource gradient_source(GraphSource forward, std::size_t upstreams) {
  return [forward = std::move(forward), upstreams](
             const Attributes& attributes, const TensorTypes& types, const Tensors* values) {
    const auto first = static_cast<std::ptrdiff_t>(upstreams);
    const Tensors own =
        values == nullptr ? Tensors() : Tensors(values->begin() + first, values->end());
    const SharedGraph graph = forward(attributes, {types.begin() + first, types.end()},
                                      values == nullptr ? nullptr : &own);
    return std::make_shared<const graph::Graph>(gradient_of(*graph));
  };
}

GraphSource composed_source(const Op& op, graph::Composition formula) {
  return [op, formula = std::move(formula)](const Attributes& attributes, const TensorTypes& types,
                                            const Tensors*) {
    const auto ports = [](const std::vector<OperandRule>& rules, const auto& their_types) {
      std::vector<graph::Port> all;
      for (const OperandRule& rule : rules) {
        const TensorType& type = their_types[all.size()];
        all.push_back({rule.name, type.dtype, {.shape = type.shape}, rule.has_gradient()});
      }
      return all;
    };
    return std::make_shared<const graph::Graph>(
        compose(formula, ports(op.inputs, types), ports(op.outputs, op.infer(attributes, types))));
  };
}

void define_by_graph(Op& op, const GraphSource& source) {
  op.infer = [source](const Attributes& attributes, const TensorTypes& types) {
    const SharedGraph graph = source(attributes, types, nullptr);
    for (std::size_t input = 0; input < types.size(); ++input) {
      require_type(graph->inputs.at(input).name, types[input], graph->inputs[input].type());
    }
    std::vector<OutputType> outputs;
    for (const graph::Port& output : graph->outputs) outputs.push_back({output.type()});
    return outputs;
  };
  op.mathematics =
      graph::mathematics_of([source](const Attributes& attributes, const Tensors& inputs) {
        return source(attributes, types_of(inputs), &inputs);
      });
  op.multiply_adds = [source](const Attributes& attributes, const TensorTypes& types) {
    return cost_of(*source(attributes, types, nullptr));
  };
  op.held_scalars = [source](const Attributes& attributes, const TensorTypes& types) {
    return peak_elements(*source(attributes, types, nullptr)) * sizeof(double) /
           sizeof(Bounded<double>);
  };
}

Op op_like(const std::string& name, DType dtype, const graph::Graph& graph,
           const GraphSource& source) {
  Signature signature{.name = name, .backward = BackwardInputs::none, .takes_mixed_types = false};
  for (const graph::Port& port : graph.inputs) signature.inputs.push_back(rule_of(port, dtype));
  for (const graph::Port& port : graph.outputs) signature.outputs.push_back(rule_of(port, dtype));
  Op op(signature);
  define_by_graph(op, source);
  op.saved_graph = [source](const Attributes& attributes, const Tensors& inputs) {
    return source(attributes, types_of(inputs), &inputs);
  };
  return op;
}

}  // namespace gradgate
