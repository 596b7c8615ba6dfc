#include "reference/graph/composition.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "reference/core/errors.hpp"

namespace gradgate {

using graph::Primitive;
using graph::View;

// Builds this thread's graph while it lives.
class Composer {
 public:
  Composer() : outer_(std::exchange(current_, this)) {}
  ~Composer() { current_ = outer_; }
  Composer(const Composer&) = delete;
  Composer& operator=(const Composer&) = delete;

  static View view(const Expression& one) {
    if (one.formula_ == 0)
      return view(
          add({.primitive = Primitive::constant, .size = 1, .values = {one.constant_}}, {}));
    if (one.formula_ != current().number_)
      throw InputError("an Expression is used outside the call that made it");
    return {one.node_, one.offset_, one.shape_, one.strides_};
  }

  static Expression expression(View view) {
    Expression one;
    one.formula_ = current().number_;
    one.node_ = view.node;
    one.offset_ = view.size() == 0 ? 0 : view.offset;
    one.shape_ = std::move(view.shape);
    one.strides_ = std::move(view.strides);
    return one;
  }

  static Expression add(graph::Node node, Shape shape) {
    std::vector<graph::Node>& nodes = current().graph.nodes;
    if (nodes.size() == graph::kMostNodes) throw InputError("the formula has more than 2^20 steps");
    node.size = element_count(shape);
    nodes.push_back(std::move(node));
    return expression(View::dense(static_cast<std::int32_t>(nodes.size() - 1), std::move(shape)));
  }

  graph::Graph graph;

 private:
  static Composer& current() {
    if (current_ == nullptr) throw InputError("an Expression is used outside a formula");
    return *current_;
  }

  static inline thread_local Composer* current_ = nullptr;
  static inline std::atomic<std::uint64_t> count_ = 0;

  Composer* outer_;
  std::uint64_t number_ = ++count_;
};

namespace {

std::size_t place_of_axis(int axis, const Shape& shape) {
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) {
    throw InputError("the shape " + shape_text(shape) + " has no axis " + std::to_string(axis));
  }
  return axis < 0 ? shape.size() + axis : axis;
}

void insert_unit_axis(View& view, std::size_t place) {
  view.shape.insert(view.shape.begin() + static_cast<std::ptrdiff_t>(place), 1);
  view.strides.insert(view.strides.begin() + static_cast<std::ptrdiff_t>(place), 0);
}

std::vector<View> broadcast_together(std::vector<View> views) {
  Shape common;
  for (const View& view : views) common.resize(std::max(common.size(), view.shape.size()), 1);
  for (View& view : views) {
    const Shape given = view.shape;
    while (view.shape.size() < common.size()) insert_unit_axis(view, 0);
    for (std::size_t axis = 0; axis < common.size(); ++axis) {
      if (view.shape[axis] == 1) {
        view.strides[axis] = 0;
      } else if (const std::int64_t other = std::exchange(common[axis], view.shape[axis]);
                 other != 1 && other != view.shape[axis]) {
        throw InputError("the shape " + shape_text(given) +
                         " does not broadcast against an extent of " + std::to_string(other));
      }
    }
  }
  for (View& view : views) view.shape = common;
  return views;
}

Expression map_elements(Primitive primitive, const Expressions& operands) {
  std::vector<View> views;
  std::ranges::transform(operands, std::back_inserter(views), Composer::view);
  views = broadcast_together(std::move(views));
  return Composer::add(
      {.primitive = primitive, .operands = views, .is_whole = is_decision(primitive)},
      views[0].shape);
}

// The target is the last of the views.
Expression reduce_into(Primitive primitive, std::vector<View> views, const Shape& shape) {
  views = broadcast_together(std::move(views));
  return Composer::add({.primitive = primitive,
                        .operands = {views.begin(), views.end() - 1},
                        .targets = {views.back()}},
                       shape);
}

Shape without_extent(Shape shape, int axis) {
  shape[place_of_axis(axis, shape)] = 1;
  return shape;
}

}  // namespace

Expression Expression::iota(std::int64_t count) {
  return Composer::add({.primitive = Primitive::iota, .is_whole = true}, {count});
}

std::int64_t Expression::extent(int axis) const { return shape_[place_of_axis(axis, shape_)]; }

Expression Expression::reshape(const Shape& shape) const {
  if (element_count(shape) != element_count(shape_)) {
    throw InputError("the shape " + shape_text(shape_) + " cannot become " + shape_text(shape));
  }
  return Composer::expression(View::dense(map_elements(Primitive::copy, {*this}).node_, shape));
}

Expression Expression::transpose(int first, int second) const {
  View view = Composer::view(*this);
  for (Shape* each : {&view.shape, &view.strides})
    std::swap((*each)[place_of_axis(first, shape_)], (*each)[place_of_axis(second, shape_)]);
  return Composer::expression(view);
}

Expression Expression::slice(int axis, std::int64_t start, std::int64_t count) const {
  if (start < 0 || count < 0 || start > extent(axis) - count) {
    throw InputError("a slice reaches outside the shape " + shape_text(shape_));
  }
  View view = Composer::view(*this);
  view.offset += start * strides_[place_of_axis(axis, shape_)];
  view.shape[place_of_axis(axis, shape_)] = count;
  return Composer::expression(view);
}

Expression Expression::detach() const { return map_elements(Primitive::detach, {*this}); }

Expression Expression::sum(int axis) const {
  const Shape shape = without_extent(shape_, axis);
  return reduce_into(Primitive::sum, {Composer::view(*this), View::dense(0, shape)}, shape);
}

Expression Expression::mean(int axis) const {
  return sum(axis) / static_cast<double>(extent(axis));
}

Expression Expression::amax(int axis) const {
  const Shape shape = without_extent(shape_, axis);
  return reduce_into(Primitive::scatter_max,
                     {Composer::view(*this), Composer::view(0), View::dense(0, shape)}, shape);
}

Expression Expression::cumsum(int axis) const {
  return map_elements(Primitive::scan, {transpose(axis, -1)}).transpose(axis, -1);
}

Expression Expression::softmax(int axis) const {
  const Expression powers = exp(*this - detach().amax(axis));
  return powers / powers.sum(axis);
}

Expression operator+(const Expression& a, const Expression& b) {
  return map_elements(Primitive::add, {a, b});
}
Expression operator-(const Expression& a, const Expression& b) {
  return map_elements(Primitive::subtract, {a, b});
}
Expression operator*(const Expression& a, const Expression& b) {
  return map_elements(Primitive::multiply, {a, b});
}
Expression operator/(const Expression& a, const Expression& b) {
  return map_elements(Primitive::divide, {a, b});
}
Expression operator<(const Expression& a, const Expression& b) {
  return map_elements(Primitive::less, {a, b});
}
Expression operator-(const Expression& a) { return map_elements(Primitive::negate, {a}); }
Expression sqrt(const Expression& a) { return map_elements(Primitive::sqrt, {a}); }
Expression exp(const Expression& a) { return map_elements(Primitive::exp, {a}); }
Expression expm1(const Expression& a) { return map_elements(Primitive::expm1, {a}); }
Expression log(const Expression& a) { return map_elements(Primitive::log, {a}); }
Expression log1p(const Expression& a) { return map_elements(Primitive::log1p, {a}); }
Expression sigmoid(const Expression& a) { return map_elements(Primitive::sigmoid, {a}); }
Expression tanh(const Expression& a) { return map_elements(Primitive::tanh, {a}); }
Expression erf(const Expression& a) { return map_elements(Primitive::erf, {a}); }
Expression sin(const Expression& a) { return map_elements(Primitive::sin, {a}); }
Expression cos(const Expression& a) { return map_elements(Primitive::cos, {a}); }
Expression max(const Expression& a, const Expression& b) {
  return map_elements(Primitive::maximum, {a, b});
}
Expression pow(const Expression& base, const Expression& exponent) {
  return map_elements(Primitive::power, {base, exponent});
}
Expression where(const Expression& condition, const Expression& a, const Expression& b) {
  return map_elements(Primitive::select, {condition, a, b});
}

Expression matmul(const Expression& a, const Expression& b) {
  if (a.extent(-1) != b.extent(-2))
    throw InputError("matmul cannot multiply " + shape_text(a.shape_) + " by " +
                     shape_text(b.shape_));
  View left = Composer::view(a), right = Composer::view(b);
  insert_unit_axis(left, place_of_axis(-2, a.shape_) + 2);
  insert_unit_axis(right, place_of_axis(-2, b.shape_));
  Shape shape = without_extent(broadcast_together({left, right})[0].shape, -2);
  const View target = View::dense(0, shape);
  shape.erase(shape.end() - 2);
  return reduce_into(Primitive::product, {left, right, target}, shape);
}

Expression concat(const Expression& a, const Expression& b, int axis) {
  if (without_extent(a.shape_, axis) != without_extent(b.shape_, axis)) {
    throw InputError("concat cannot join " + shape_text(a.shape_) + " and " + shape_text(b.shape_));
  }
  const std::size_t place = place_of_axis(axis, a.shape_);
  Shape shape = a.shape_;
  shape[place] += b.shape_[place];
  const Shape strides = View::dense(0, shape).strides;
  return Composer::add({.primitive = Primitive::sum,
                        .operands = {Composer::view(a), Composer::view(b)},
                        .targets = {{0, 0, a.shape_, strides},
                                    {0, a.shape_[place] * strides[place], b.shape_, strides}}},
                       shape);
}

graph::Graph graph::compose(const Composition& formula, std::vector<Port> inputs,
                            std::vector<Port> outputs) {
  Composer composer;
  Expressions given;
  for (Port& input : inputs) {
    input.view = Composer::view(given.emplace_back(Composer::add(
        {.primitive = Primitive::input, .is_whole = !is_real(input.dtype)}, input.view.shape)));
  }
  const Expressions results = formula(given);
  if (results.size() != outputs.size()) {
    throw InputError("the formula gives " + std::to_string(results.size()) + " outputs, and not " +
                     std::to_string(outputs.size()));
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    Port& output = outputs[index];
    if (results[index].shape() != output.view.shape) {
      throw InputError("the formula gives " + output.name + " the shape " +
                       shape_text(results[index].shape()) + ", and not " +
                       shape_text(output.view.shape));
    }
    output.view = Composer::view(results[index]);
  }
  return {std::move(composer.graph.nodes), std::move(inputs), std::move(outputs)};
}

}  // namespace gradgate
