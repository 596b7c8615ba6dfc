// For every primitive, three things must agree to 25 digits: the gradient's graph, the tape's
// gradient of an element-by-element reading of the graph, and finite differences. The same goes for
// the gradient's own gradient.
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "reference/core/errors.hpp"
#include "reference/core/recipe.hpp"
#include "reference/graph/composition.hpp"
#include "reference/graph/primitives.hpp"
#include "reference/numerics/call.hpp"

namespace gradgate::graph {
namespace {

using OnTape = Taped<Precise>;
using TapedBuffers = std::vector<std::vector<OnTape>>;

std::int64_t offset_of(const View& view, std::int64_t index) {
  const Shape at = coordinates_of(index, view.shape);
  return std::inner_product(at.begin(), at.end(), view.strides.begin(), view.offset);
}

OnTape taped_atan(const OnTape& x) {
  // Its value, plus a term of zero that has its slope.
  return OnTape(atan(x.value)) + (x - OnTape(x.value)) / OnTape(1.0 + x.value * x.value);
}

OnTape pointwise_on_tape(Primitive primitive, const OnTape& a, const OnTape& b, const OnTape& c) {
  switch (primitive) {
    case Primitive::detach:
      return OnTape(a.value);
    case Primitive::negate:
      return -a;
    case Primitive::exp:
      return exp(a);
    case Primitive::expm1:
      return expm1(a);
    case Primitive::log:
      return log(a);
    case Primitive::log1p:
      return log1p(a);
    case Primitive::sqrt:
      return sqrt(a);
    case Primitive::tanh:
      return tanh(a);
    case Primitive::sigmoid:
      return 1.0 / (1.0 + exp(-a));
    case Primitive::erf:
      return erf(a);
    case Primitive::sin:
      return sin(a);
    case Primitive::cos:
      return cos(a);
    case Primitive::atan:
      return taped_atan(a);
    case Primitive::add:
      return a + b;
    case Primitive::subtract:
      return a - b;
    case Primitive::multiply:
      return a * b;
    case Primitive::divide:
      return a / b;
    case Primitive::power:
      return exp(b * log(a));
    case Primitive::maximum:
      return a.value > b.value ? a : b;
    case Primitive::select:
      return a.value == 0.0 ? c : b;
    case Primitive::floor:
      return std::floor(value_of(a));
    case Primitive::quantize:
      return OnTape(round_to(DType::e4m3fn, value_of(a))) + (a - OnTape(a.value));
    case Primitive::less:
    case Primitive::less_at_kink:
      return a.value < b.value ? 1.0 : 0.0;
    case Primitive::step:
      return a.value > b.value ? 1.0 : 0.0;
    case Primitive::equal:
    case Primitive::near:
      return a.value == b.value ? 1.0 : 0.0;
    default:
      return a;
  }
}

std::vector<OnTape> node_on_tape(const Node& node, const TapedBuffers& buffers) {
  using enum Primitive;
  const Primitive primitive = node.primitive;
  std::vector<OnTape> result(node.size, primitive == scatter_max ? -HUGE_VAL : 0.0);
  const auto read = [&](std::size_t place, std::int64_t index, std::int64_t moved = 0) {
    if (place >= node.operands.size()) return OnTape();
    return buffers[node.operands[place].node].at(offset_of(node.operands[place], index) + moved);
  };
  const auto move_of = [&](std::int64_t index) {
    return static_cast<std::int64_t>(value_of(read(1, index)));
  };
  for (std::size_t part = 0; part < node.targets.size(); ++part) {
    for (std::int64_t index = 0; index < node.targets[part].size(); ++index) {
      const bool is_moved = primitive == scatter_add || primitive == scatter_max;
      OnTape& own =
          result.at(offset_of(node.targets[part], index) + (is_moved ? move_of(index) : 0));
      const OnTape term =
          primitive == product ? read(0, index) * read(1, index) : read(part, index);
      own = primitive != scatter_max ? own + term : term.value > own.value ? term : own;
    }
  }
  for (std::int64_t index = 0; primitive < sum && index < node.size; ++index) {
    const bool has_rows = primitive == scan || primitive == argsort;
    const std::int64_t length = has_rows ? node.operands[0].shape.back() : 1,
                       first = index / length * length;
    if (primitive == argsort) {
      std::int64_t rank = 0;
      for (std::int64_t other = first; other < first + length; ++other)
        rank += read(0, other).value < read(0, index).value ? 1 : 0;
      result[first + rank] = static_cast<double>(index - first);
    } else if (primitive == scan) {
      result[index] = read(0, index) + (index == first ? OnTape() : result[index - 1]);
    } else if (primitive == constant || primitive == iota) {
      result[index] = primitive == iota ? static_cast<double>(index) : node.values[index];
    } else {
      result[index] =
          primitive == Primitive::gather
              ? read(0, index, move_of(index))
              : pointwise_on_tape(primitive, read(0, index), read(1, index), read(2, index));
    }
  }
  return result;
}

Buffers<Precise> drawn_values(const std::vector<Port>& ports, std::uint64_t key) {
  Buffers<Precise> buffers;
  for (const Port& port : ports) {
    const Tensor values =
        make_values({DType::f64, port.view.shape}, {Distribution::positive}, ++key);
    const Buffer<Precise>& buffer = buffers.emplace_back(values.size());
    for (std::int64_t index = 0; index < values.size(); ++index) buffer[index] = values.get(index);
  }
  return buffers;
}

std::vector<Precise> flattened(const Buffers<Precise>& buffers) {
  std::vector<Precise> all;
  for (const Buffer<Precise>& buffer : buffers)
    all.insert(all.end(), buffer.data(), buffer.data() + buffer.size());
  return all;
}

std::vector<Precise> gradient_on_tape(const Graph& graph, const Buffers<Precise>& inputs,
                                      const std::vector<Precise>& upstream) {
  Tape<Precise> tape;
  TapedBuffers buffers(graph.nodes.size());
  std::vector<OnTape> variables, results;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    if (node >= inputs.size()) buffers[node] = node_on_tape(graph.nodes[node], buffers);
    for (std::int64_t index = 0; node < inputs.size() && index < inputs[node].size(); ++index) {
      variables.push_back(buffers[node].emplace_back(tape.variable(inputs[node][index])));
    }
  }
  for (const Port& output : graph.outputs) {
    for (std::int64_t index = 0; index < output.view.size(); ++index)
      results.push_back(buffers[output.view.node][offset_of(output.view, index)]);
  }
  return tape.gradient(results, upstream, variables);
}

// With `detach` and `quantize`, the gradient is not the derivative.
void expect_three_way_agreement(const Graph& graph, bool is_derivative) {
  constexpr double kStep = 0x1p-60;
  const Buffers<Precise> inputs = drawn_values(graph.inputs, 10);
  Buffers<Precise> all = drawn_values(graph.outputs, 20);
  const std::vector<Precise> upstream = flattened(all);
  all.insert(all.end(), inputs.begin(), inputs.end());
  const std::vector<Precise> derived = flattened(outputs_of(gradient_of(graph), all));
  const std::vector<Precise> taped = gradient_on_tape(graph, inputs, upstream);
  ASSERT_EQ(derived.size(), taped.size());
  const auto loss_with = [&](Precise& element, const Precise& value) {
    const Precise own = std::exchange(element, value);
    const std::vector<Precise> outputs = flattened(outputs_of(graph, inputs));
    element = own;
    return std::inner_product(outputs.begin(), outputs.end(), upstream.begin(), Precise());
  };
  std::size_t place = 0;
  for (const Buffer<Precise>& input : inputs) {
    for (std::int64_t index = 0; index < input.size(); ++index, ++place) {
      Precise& element = input[index];
      const Precise differenced =
          (loss_with(element, element + kStep) - loss_with(element, element - kStep)) / (2 * kStep);
      EXPECT_NEAR(value_of(derived[place] - taped[place]), 0, 1e-25) << place;
      EXPECT_NEAR(value_of(derived[place] - (is_derivative ? differenced : taped[place])), 0, 1e-25)
          << place;
    }
  }
}

// Inputs a and b of shape [2, 3], the indices 0 to 2 as node 2, and then the nodes. The last is y.
Graph graph_with(const std::vector<Node>& nodes) {
  using enum Primitive;
  Graph graph{
      .nodes = {{input, 6},
                {input, 6},
                {.primitive = constant, .size = 6, .is_whole = true, .values = {2, 0, 2, 1, 1, 0}}},
      .inputs = {{"a", DType::f64, View::dense(0, {2, 3}), true},
                 {"b", DType::f64, View::dense(1, {2, 3}), true}}};
  graph.nodes.insert(graph.nodes.end(), nodes.begin(), nodes.end());
  graph.outputs = {
      {"y", DType::f64,
       View::dense(static_cast<std::int32_t>(graph.nodes.size() - 1), {nodes.back().size}), true}};
  return parse_graph(graph_text(graph));
}

std::vector<Graph> graph_of_each_primitive() {
  using enum Primitive;
  const View a{0, 2, {2, 3}, {3, -1}}, b{1, 0, {2, 3}, {1, 2}}, index = View::dense(2, {2, 3});
  const View rows{0, 0, {2, 3}, {3, 0}}, made = View::dense(3, {2, 3}), next = made.in(4);
  const Node square{multiply, 6, {made, made}};  // So that the second derivative is not zero.
  std::vector<Graph> graphs;
  for (auto one = copy; one <= Primitive::maximum;
       one = static_cast<Primitive>(static_cast<int>(one) + 1)) {
    graphs.push_back(
        graph_with({{one, 6, one < add ? std::vector{a} : std::vector{a, b}}, square}));
  }
  for (const Primitive one : {less, equal}) {
    graphs.push_back(graph_with({{one, 6, {a, b}, {}, true},
                                 {Primitive::select, 6, {made, a, b}},
                                 {multiply, 6, {next, a}}}));
  }
  graphs.push_back(graph_with({{Primitive::floor, 6, {a}, {}, true}, {multiply, 6, {made, b}}}));
  graphs.push_back(graph_with({{quantize, 6, {a}, {}, false, DType::e4m3fn}, square}));
  graphs.push_back(graph_with({{iota, 6, {}, {}, true}, {multiply, 6, {made, b}}}));
  graphs.push_back(graph_with({{scan, 6, {b}}, square}));
  graphs.push_back(graph_with({{argsort, 6, {b}, {}, true},
                               {Primitive::gather, 6, {rows, made}},
                               {multiply, 6, {next, a}}}));
  graphs.push_back(graph_with({{sum, 6, {a, b}, {rows, {0, 1, {2, 3}, {2, 1}}}}, square}));
  graphs.push_back(graph_with({{scatter_add, 6, {b, index}, {rows}}, square}));
  graphs.push_back(graph_with({{scatter_max, 3, {b, index}, {{0, 0, {2, 3}, {0, 0}}}},
                               {Primitive::exp, 3, {View::dense(3, {3})}}}));
  // A matrix product, and a convolution whose windows overlap.
  graphs.push_back(graph_with({{product,
                                6,
                                {{0, 0, {2, 2, 3}, {3, 1, 0}}, {1, 0, {2, 2, 3}, {0, 3, 1}}},
                                {{0, 0, {2, 2, 3}, {3, 0, 1}}}},
                               square}));
  graphs.push_back(graph_with(
      {{product, 6, {{0, 0, {4, 3}, {1, 1}}, {1, 0, {4, 3}, {0, 2}}}, {{0, 1, {4, 3}, {1, 0}}}},
       square}));
  return graphs;
}

TEST(Primitives, HaveGradientsThatAgreeThreeWaysInTheFirstAndSecondOrder) {
  using enum Primitive;
  std::set<Primitive> met;
  for (const Graph& graph : graph_of_each_primitive()) {
    SCOPED_TRACE(graph_text(graph));
    const Graph gradient = parse_graph(graph_text(gradient_of(graph)));
    const Primitive first = graph.nodes[3].primitive;
    for (const Graph* one : {&graph, &gradient})
      expect_three_way_agreement(*one, first != detach && first != quantize);
    for (const Node& node : gradient.nodes) met.insert(node.primitive);
  }
  EXPECT_EQ(met.size(), static_cast<std::size_t>(product) + 1);
}

std::vector<double> composed_values(const Composition& formula, const Shape& shape) {
  const Graph graph = parse_graph(graph_text(compose(
      formula, {{"x", DType::f64, {.shape = {2, 3}}}}, {{"y", DType::f64, {.shape = shape}}})));
  const Buffer<long double> x(6);
  std::iota(x.data(), x.data() + 6, 1);
  const Buffer<long double> y = outputs_of<long double>(graph, {x})[0];
  return {y.data(), y.data() + y.size()};
}

TEST(Compositions, ComputeWhatTheirOperationsSay) {
  using testing::ElementsAre;
  const auto of = [](auto formula, const Shape& shape) {
    return composed_values([=](const Expressions& in) { return Expressions{formula(in[0])}; },
                           shape);
  };
  EXPECT_THAT(of([](const auto& x) { return matmul(x, x.transpose()); }, {2, 2}),
              ElementsAre(14, 32, 32, 77));
  EXPECT_THAT(of([](const auto& x) { return x.cumsum(0) - x.mean(-1); }, {2, 3}),
              ElementsAre(-1, 0, 1, 0, 2, 4));
  EXPECT_THAT(of([](const auto& x) { return concat(x.amax(1), x.slice(1, 0, 1), 1); }, {2, 2}),
              ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(of(
                  [](const auto& x) {
                    return where(Expression::iota(6) > 2, min(x.transpose().reshape({6}), 5), 0);
                  },
                  {6}),
              ElementsAre(0, 0, 0, 5, 3, 5));
  EXPECT_THAT(of([](const auto& x) { return (0 * x).softmax(0).sum(1); }, {2, 1}),
              ElementsAre(1.5, 1.5));
  EXPECT_THROW(of([](const auto& x) { return x + x.transpose(); }, {2, 3}), InputError);
  EXPECT_THROW(of([](const auto& x) { return x.sum(2); }, {2, 3}), InputError);
  EXPECT_THROW(of([](const auto& x) { return x; }, {6}), InputError);
}

TEST(GraphFiles, AreRefusedWhereTheyWouldReadOutsideABuffer) {
  using enum Primitive;
  const std::string text =
      graph_text(graph_with({{add, 6, {View::dense(0, {6}), View::dense(1, {6})}}}));
  const auto error_with = [&](const std::string& from, const std::string& to) -> std::string {
    try {
      parse_graph(std::string(text).replace(text.rfind(from), from.size(), to));
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  using testing::HasSubstr;
  EXPECT_THAT(error_with("[1,0,[6],[1]]", "[1,1,[6],[1]]"),
              HasSubstr("node 3: a view reaches outside"));
  EXPECT_THAT(error_with("[1,0,[6],[1]]", "[3,0,[6],[1]]"), HasSubstr("not of an earlier node"));
  EXPECT_THAT(error_with("[1,0,[6],[1]]", "[1,0,[5],[1]]"), HasSubstr("shapes differ"));
  EXPECT_THAT(error_with("add", "fft"), HasSubstr("unknown primitive"));
  EXPECT_THAT(error_with("\"y\"", "\"../y\""), HasSubstr("not a name"));
  EXPECT_THAT(error_with("]}", ""), HasSubstr("is no graph"));
}

}  // namespace
}  // namespace gradgate::graph
