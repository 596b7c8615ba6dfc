// A graph as JSON, and the checks that make one from a file safe to evaluate.
#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"
#include "reference/graph/graph.hpp"

namespace gradgate::graph {
namespace {

using GraphJson = nlohmann::json;

constexpr int kGraphFormat = 1;
constexpr int kDeepestGraphJson = 8;
constexpr int kAnyCount = -1;

struct PrimitiveFacts {
  std::string_view name;
  int operands;
};

// In the order of Primitive.
constexpr auto kPrimitives = std::to_array<PrimitiveFacts>(
    {{"input", 0},       {"constant", 0},     {"iota", 0},        {"copy", 1},
     {"detach", 1},      {"round", 1},        {"negate", 1},      {"exp", 1},
     {"expm1", 1},       {"log", 1},          {"log1p", 1},       {"sqrt", 1},
     {"tanh", 1},        {"sigmoid", 1},      {"erf", 1},         {"sin", 1},
     {"cos", 1},         {"atan", 1},         {"add", 2},         {"subtract", 2},
     {"multiply", 2},    {"divide", 2},       {"power", 2},       {"maximum", 2},
     {"select", 3},      {"floor", 1},        {"quantize", 1},    {"less", 2},
     {"equal", 2},       {"less_at_kink", 2}, {"step", 2},        {"near", 2},
     {"tied_share", 1},  {"scan", 1},         {"argsort", 1},     {"gather", 2},
     {"sum", kAnyCount}, {"scatter_add", 2},  {"scatter_max", 2}, {"product", 2}});
static_assert(kPrimitives.size() == static_cast<std::size_t>(Primitive::product) + 1);

const PrimitiveFacts& facts_of(Primitive primitive) {
  return kPrimitives[static_cast<std::size_t>(primitive)];
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw InputError(otherwise);
}

View parse_view(const GraphJson& json) {
  View view{json.at(0), json.at(1), json.at(2), json.at(3)};
  require(view.shape.size() == view.strides.size() && view.shape.size() <= kLargestViewRank,
          "a view needs a stride for each of at most 24 axes");
  double count = 1;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    require(view.shape[axis] >= 0, "a view has a negative extent");
    require(std::fabs(static_cast<double>(view.strides[axis])) <= kMostElements,
            "a stride is past 2^40");
    count *= std::max(static_cast<double>(view.shape[axis]), 1.0);
  }
  require(count <= kMostElements, "a view has more than 2^40 elements");
  require(std::fabs(static_cast<double>(view.offset)) <= kMostElements, "an offset is past 2^40");
  return view;
}

void require_within(const View& view, std::int64_t size) {
  if (view.size() == 0) return;
  auto least = static_cast<double>(view.offset), most = least;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    (view.strides[axis] < 0 ? least : most) +=
        static_cast<double>(view.strides[axis]) * static_cast<double>(view.shape[axis] - 1);
  }
  require(least >= 0 && most < static_cast<double>(size), "a view reaches outside its buffer");
}

void require_readable(const View& view, const Graph& graph) {
  require(view.node >= 0 && view.node < std::ssize(graph.nodes),
          "a view is not of an earlier node");
  require_within(view, graph.nodes[view.node].size);
}

void require_valid(const Node& node, const Graph& graph) {
  const Primitive primitive = node.primitive;
  const int count = facts_of(primitive).operands;
  require(count == kAnyCount || count == std::ssize(node.operands),
          "has the wrong number of operands");
  const std::size_t targets = primitive == Primitive::sum  ? node.operands.size()
                              : primitive > Primitive::sum ? 1
                                                           : 0;
  require(node.targets.size() == targets, "has the wrong number of targets");
  require(node.size >= 0 && node.size <= kMostElements, "its size is not from 0 to 2^40");
  require(primitive != Primitive::constant || std::ssize(node.values) == node.size,
          "needs a value for each element");
  require(
      (primitive != Primitive::round && primitive != Primitive::quantize) || is_real(node.dtype),
      "must round to a floating-point type");
  for (std::size_t place = 0; place < node.operands.size(); ++place) {
    const View& operand = node.operands[place];
    require_readable(operand, graph);
    const View& like = targets == 0 ? node.operands[0] : node.targets[place % targets];
    require(operand.shape == like.shape && (targets > 0 || operand.size() == node.size),
            "its shapes differ");
  }
  for (const View& target : node.targets) require_within(target, node.size);
  const bool has_rows = primitive == Primitive::scan || primitive == Primitive::argsort;
  require(!has_rows || !node.operands[0].shape.empty(), "needs an axis");
}

Node parse_node(const GraphJson& json) {
  const std::string name = json.at("op");
  const auto* found = std::ranges::find(kPrimitives, name, &PrimitiveFacts::name);
  if (found == kPrimitives.end()) throw InputError("unknown primitive " + quote(name));
  Node node{static_cast<Primitive>(found - kPrimitives.begin()), json.at("size")};
  for (const auto& [key, views] : {std::pair{"of", &node.operands}, {"into", &node.targets}}) {
    if (json.contains(key))
      std::ranges::transform(json.at(key), std::back_inserter(*views), parse_view);
  }
  node.is_whole = json.value("whole", false);
  node.order = json.value("order", 0);
  if (json.contains("dtype")) node.dtype = parse_dtype(json.at("dtype").get<std::string>());
  if (!json.contains("values")) return node;
  for (const GraphJson& value : json.at("values")) {
    node.values.push_back(value.is_string() ? parse_real(value.get<std::string>())
                                            : value.get<double>());
  }
  return node;
}

std::vector<Port> parse_ports(const GraphJson& json, const Graph& graph,
                              std::set<std::string>& names) {
  std::vector<Port> ports;
  for (const GraphJson& one : json) {
    Port port{one.at("name"), parse_dtype(one.at("dtype").get<std::string>()),
              parse_view(one.at("view")), one.value("gradient", false),
              one.value("limit", std::int64_t{0})};
    if (!is_plain_name(port.name) || !names.insert(lower_case(port.name)).second) {
      throw InputError(quote(port.name) +
                       " is not a name of its own, of letters, digits, dots and underscores");
    }
    element_count(port.view.shape);
    require_readable(port.view, graph);
    ports.push_back(std::move(port));
  }
  return ports;
}

Graph parse_graph_json(const GraphJson& json) {
  require(json.at("format") == kGraphFormat, "this release reads graphs of format 1");
  require(json.at("nodes").size() <= kMostNodes, "has more than 2^20 nodes");
  Graph graph;
  for (const GraphJson& one : json.at("nodes")) {
    with_context("node " + std::to_string(graph.nodes.size()), [&] {
      Node node = parse_node(one);
      require_valid(node, graph);
      graph.nodes.push_back(std::move(node));
    });
  }
  std::set<std::string> names;
  graph.inputs = parse_ports(json.at("inputs"), graph, names);
  graph.outputs = parse_ports(json.at("outputs"), graph, names);
  require(!graph.inputs.empty() && !graph.outputs.empty(), "needs an input and an output");
  require(std::ranges::count(graph.nodes, Primitive::input, &Node::primitive) ==
              std::ssize(graph.inputs),
          "needs one node for each input");
  for (std::int32_t input = 0; input < std::ssize(graph.inputs); ++input) {
    const View& view = graph.inputs[input].view;
    const Node& node = graph.nodes[input];
    require(node.primitive == Primitive::input && view.node == input && view.size() == node.size &&
                (node.size == 0 || view.is_dense()),
            "its first nodes must be its inputs, in order");
  }
  return graph;
}

GraphJson view_json(const View& view) { return {view.node, view.offset, view.shape, view.strides}; }

GraphJson ports_json(const std::vector<Port>& ports) {
  GraphJson all = GraphJson::array();
  for (const Port& port : ports) {
    all.push_back({{"name", port.name},
                   {"dtype", name_of(port.dtype)},
                   {"view", view_json(port.view)},
                   {"gradient", port.has_gradient}});
  }
  return all;
}

GraphJson node_json(const Node& node) {
  GraphJson json = {{"op", facts_of(node.primitive).name}, {"size", node.size}};
  for (const View& operand : node.operands) json["of"].push_back(view_json(operand));
  for (const View& target : node.targets) json["into"].push_back(view_json(target));
  if (node.is_whole) json["whole"] = true;
  if (node.order != 0) json["order"] = node.order;
  if (node.primitive == Primitive::round || node.primitive == Primitive::quantize)
    json["dtype"] = name_of(node.dtype);
  for (const double value : node.values) {
    json["values"].push_back(std::isfinite(value) ? GraphJson(value) : GraphJson(real_text(value)));
  }
  return json;
}

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && name[0] != '.' &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") ==
             std::string::npos;
}

Graph parse_graph(std::string_view json) {
  const auto limit_depth = [](int depth, GraphJson::parse_event_t, const GraphJson&) {
    require(depth <= kDeepestGraphJson, "is nested more than 8 deep");
    return true;
  };
  try {
    return parse_graph_json(GraphJson::parse(json, limit_depth));
  } catch (const GraphJson::exception& error) {
    throw InputError(std::string("is no graph: ") + error.what());
  }
}

std::string graph_text(const Graph& graph) {
  std::vector<std::string> nodes;
  for (const Node& node : graph.nodes) nodes.push_back(node_json(node).dump());
  return "{\"format\": " + std::to_string(kGraphFormat) +
         ",\n\"inputs\": " + ports_json(graph.inputs).dump() +
         ",\n\"outputs\": " + ports_json(graph.outputs).dump() + ",\n\"nodes\": [\n" +
         join(nodes, ",\n") + "]}\n";
}

}  // namespace gradgate::graph
