// Reverse-mode differentiation, from graph to graph. A slope is written as backward kernels write
// it, such as 1 - y^2 for tanh, since the form of an expression decides its rounding.
#include <algorithm>
#include <cmath>
#include <optional>

#include "reference/graph/graph.hpp"

namespace gradgate::graph {
namespace {

using enum Primitive;

class Differentiation {
 public:
  explicit Differentiation(const Graph& forward) {
    graph_.is_for_one_case = forward.is_for_one_case;
    for (const Port& output : forward.outputs) {
      if (!output.has_gradient) continue;
      const std::int32_t node = append({input, output.view.size()});
      graph_.inputs.push_back(
          {"d" + output.name, output.dtype, View::dense(node, output.view.shape), true});
    }
    const auto shift = static_cast<std::int32_t>(graph_.nodes.size());
    for (Node node : forward.nodes) {
      for (View& operand : node.operands) operand.node += shift;
      append(std::move(node));
    }
    for (Port port : forward.inputs) {
      port.view.node += shift;
      graph_.inputs.push_back(std::move(port));
    }
    mark_dependence(shift);
    order_ = 1 + std::ranges::max(forward.nodes, {}, &Node::order).order;

    auto upstream = graph_.inputs.begin();
    for (const Port& output : forward.outputs) {
      if (output.has_gradient) send(output.view.in(output.view.node + shift), (upstream++)->view);
    }
    for (auto node = static_cast<std::int32_t>(parts_.size());
         node-- > std::ssize(graph_.inputs);) {
      if (!parts_[node].operands.empty())
        differentiate(Node(graph_.nodes[node]), node, adjoint_of(node));
    }
    for (const Port& port : std::span(graph_.inputs).subspan(shift)) {
      if (!port.has_gradient) continue;
      graph_.outputs.push_back(
          {"d" + port.name, port.dtype, port.view.in(adjoint_of(port.view.node)), true});
    }
  }

  Graph take() { return std::move(graph_); }

 private:
  std::int32_t append(Node node) {
    node.order = std::max(node.order, order_);
    graph_.nodes.push_back(std::move(node));
    return static_cast<std::int32_t>(graph_.nodes.size() - 1);
  }

  void mark_dependence(std::int32_t first) {
    parts_.resize(graph_.nodes.size());
    varies_.resize(graph_.nodes.size());
    for (std::size_t index = first; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      varies_[index] =
          node.primitive == input
              ? graph_.inputs[index].has_gradient
              : !node.is_whole && node.primitive != detach &&
                    (!is_decision(node.primitive) || node.primitive == quantize) &&
                    std::ranges::any_of(node.operands, [&](auto& one) { return varies(one); });
    }
  }

  bool varies(const View& view) const { return varies_[view.node]; }

  // Adds a gradient to the adjoint of the elements that a view reads.
  void send(const View& operand, const View& gradient) {
    if (!varies(operand)) return;
    parts_[operand.node].operands.push_back(gradient);
    parts_[operand.node].targets.push_back(operand);
  }

  // Likewise for a new node that is laid out as the operand's whole buffer.
  void send_buffer(const View& operand, Node gradient) {
    if (!varies(operand)) return;
    const std::int64_t size = gradient.size = graph_.nodes[operand.node].size;
    send(View::dense(operand.node, {size}), View::dense(append(std::move(gradient)), {size}));
  }

  std::int32_t adjoint_of(std::int32_t node) {
    Node total = std::move(parts_[node]);
    total.primitive = sum;
    total.size = graph_.nodes[node].size;
    const bool is_as_it_is = total.operands.size() == 1 && total.operands[0].is_dense() &&
                             total.targets[0].is_dense() && total.targets[0].size() == total.size;
    return is_as_it_is ? total.operands[0].node : append(std::move(total));
  }

  View number(double value, const View& like) {
    return {append({.primitive = constant, .size = 1, .values = {value}}), 0, like.shape,
            Shape(like.shape.size())};
  }

  View apply(Primitive primitive, std::vector<View> operands) {
    const Shape shape = operands[0].shape;
    const std::int64_t size = operands[0].size();
    return View::dense(append({primitive, size, std::move(operands), {}, is_decision(primitive)}),
                       shape);
  }

  View times(const View& a, const View& b) { return apply(multiply, {a, b}); }
  View over(const View& a, const View& b) { return apply(divide, {a, b}); }
  View one_plus(const View& a) { return apply(add, {number(1, a), a}); }
  View one_minus(const View& a) { return apply(subtract, {number(1, a), a}); }
  View zero_where_zero(const View& a, const View& otherwise) {
    return apply(select, {apply(equal, {a, number(0, a)}), number(0, a), otherwise});
  }

  // 2 / sqrt(pi) as a sum of doubles, so that it has the arbiter's digits.
  View slope_of_erf(const View& a) {
    const View scalar;
    const View tail = apply(
        add, {number(0x1.1ae3a914fed80p-56, scalar), number(-0x1.3cbbebf65f145p-111, scalar)});
    const View factor = apply(add, {number(0x1.20dd750429b6dp+0, scalar), tail});
    return times({factor.node, 0, a.shape, Shape(a.shape.size())},
                 apply(exp, {apply(negate, {times(a, a)})}));
  }

  View through_function(const Node& node, const View& y, const View& dy) {
    const View& a = node.operands[0];
    switch (node.primitive) {
      case round:
      case quantize:
        return View::dense(
            append({.primitive = round, .size = node.size, .operands = {dy}, .dtype = node.dtype}),
            dy.shape);
      case negate:
        return apply(negate, {dy});
      case exp:
        return times(dy, y);
      case expm1:
        return times(dy, one_plus(y));
      case log:
        return over(dy, a);
      case log1p:
        return over(dy, one_plus(a));
      case sqrt:
        return over(dy, apply(add, {y, y}));
      case tanh:
        return times(dy, one_minus(times(y, y)));
      case sigmoid:
        return times(dy, times(y, one_minus(y)));
      case erf:
        return times(dy, slope_of_erf(a));
      case sin:
        return times(dy, apply(cos, {a}));
      case cos:
        return apply(negate, {times(dy, apply(sin, {a}))});
      case atan:
        return over(dy, one_plus(times(a, a)));
      default:
        return dy;
    }
  }

  View through_pair(const Node& node, bool is_first, const View& y, const View& dy) {
    const View &a = node.operands[0], &b = node.operands[1];
    switch (node.primitive) {
      case add:
        return dy;
      case subtract:
        return is_first ? dy : apply(negate, {dy});
      case multiply:
        return times(dy, is_first ? b : a);
      case divide:
        return is_first ? over(dy, b) : apply(negate, {times(dy, over(y, b))});
      case maximum:
        return times(dy, apply(step, {is_first ? a : b, is_first ? b : a}));
      default:
        break;
    }
    if (!is_first) return times(dy, zero_where_zero(a, times(y, apply(log, {a}))));
    const View lower = apply(power, {a, apply(subtract, {b, number(1, b)})});
    return times(dy, zero_where_zero(b, times(b, lower)));
  }

  // A comparison of real numbers that chooses between two formulas makes a kink.
  View at_kink(const View& condition) {
    Node node = graph_.nodes[condition.node];
    if (node.primitive == equal && graph_.nodes[node.operands[0].node].primitive == less) {
      node.operands[0] = at_kink(node.operands[0]);  // Its negation.
    } else if (node.primitive == less &&
               std::ranges::any_of(node.operands, [&](auto& one) { return varies(one); })) {
      node.primitive = less_at_kink;
    } else {
      return condition;
    }
    return condition.in(append(std::move(node)));
  }

  void through_pointwise(const Node& node, const View& y, const View& dy) {
    const std::vector<View>& operands = node.operands;
    if (operands.size() == 1) return send(operands[0], through_function(node, y, dy));
    if (node.primitive == select) {
      const View condition = at_kink(operands[0]), zero = number(0, dy);
      if (varies(operands[1])) send(operands[1], apply(select, {condition, dy, zero}));
      if (varies(operands[2])) send(operands[2], apply(select, {condition, zero, dy}));
      return;
    }
    for (const std::size_t place : {0, 1}) {
      if (varies(operands[place])) send(operands[place], through_pair(node, place == 0, y, dy));
    }
  }

  // Those that tie for a maximum share its gradient equally.
  void through_maxima(const Node& node, std::int32_t y, std::int32_t dy) {
    const View &values = node.operands[0], &index = node.operands[1], &target = node.targets[0];
    const auto spread = [&](std::int32_t buffer) {
      return apply(gather, {target.in(buffer), index});
    };
    const View hits = apply(near, {values, spread(y)});
    const std::int32_t counts = append({scatter_add, node.size, {hits, index}, {target}, true});
    const View shares = over(hits, spread(counts));
    graph_.nodes[shares.node].is_whole = true;  // So that a lone maximum's share stays exactly 1.
    send(values, times(spread(dy), apply(tied_share, {shares})));
  }

  static View reversed(View view) {
    view.offset += (view.shape.back() - 1) * view.strides.back();
    view.strides.back() *= -1;
    return view;
  }

  void differentiate(const Node& node, std::int32_t y, std::int32_t dy) {
    const std::vector<View>& operands = node.operands;
    const View upstream = View::dense(dy, operands[0].shape);
    switch (node.primitive) {
      case scan:
        return send(reversed(operands[0]), apply(scan, {reversed(upstream)}));
      case gather:
        return send_buffer(operands[0], {scatter_add, 0, {upstream, operands[1]}, {operands[0]}});
      case sum:
        for (std::size_t part = 0; part < operands.size(); ++part)
          send(operands[part], node.targets[part].in(dy));
        return;
      case scatter_add:
        return send(operands[0], apply(gather, {node.targets[0].in(dy), operands[1]}));
      case scatter_max:
        return through_maxima(node, y, dy);
      case product:
        send_buffer(operands[0],
                    {product, 0, {node.targets[0].in(dy), operands[1]}, {operands[0]}});
        return send_buffer(operands[1],
                           {product, 0, {operands[0], node.targets[0].in(dy)}, {operands[1]}});
      default:
        return through_pointwise(node, upstream.in(y), upstream);
    }
  }

  Graph graph_;
  int order_ = 0;
  std::vector<bool> varies_;  // For each of the forward's nodes, whether it has a gradient,
  std::vector<Node> parts_;   // and the terms of that so far, as a sum.
};

}  // namespace

Graph gradient_of(const Graph& forward) { return Differentiation(forward).take(); }

}  // namespace gradgate::graph
