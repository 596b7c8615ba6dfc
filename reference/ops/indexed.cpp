// Ops that move elements to places that an input of indices names.

#include <utility>

#include "reference/ops/family/copying.hpp"

namespace gradgate {
namespace {

using enum Distribution;

Offsets gather_sources(const Attributes& attributes, const Shape& x, const Indices& indices) {
  const std::size_t axis = resolve_axis(attributes.integer("axis"), x.size());
  Shape strides = dense_strides(x);
  const std::int64_t stride = std::exchange(strides[axis], 0);
  Offsets sources = offsets_of(indices.shape, strides);
  for (std::size_t place = 0; place < sources.size(); ++place) {
    sources[place] += checked_index(indices.values[place], x[axis], "index") * stride;
  }
  return sources;
}

Offsets embedding_sources(const Attributes& /*attributes*/, const Shape& x,
                          const Indices& indices) {
  Offsets rows;
  for (const double row : indices.values) rows.push_back(checked_index(row, x[0], "index") * x[1]);
  return combined({rows, offsets_of({x[1]}, {1})});
}

Offsets slice_choices(const Attributes& attributes, const Shape& x, const Indices& indices) {
  const std::size_t chosen = resolve_axis(attributes.integer("axis"), x.size());
  const Shape strides = dense_strides(x);
  std::vector<Offsets> axes;
  for (std::size_t axis = 0; axis < x.size(); ++axis)
    axes.push_back(spaced_offsets(axis == chosen ? 0 : x[axis], strides[axis]));
  for (const double index : indices.values)
    axes[chosen].push_back(checked_index(index, x[chosen], "index") * strides[chosen]);
  return combined(axes);
}

std::vector<Scenario> index_scenarios(DType dtype, const std::string& input) {
  std::vector<Scenario> scenarios = usual_scenarios(dtype, input);
  scenarios.push_back({4, {{"index", {constant, 1 << 24}}}});  // All indices are equal.
  return scenarios;
}

// For gather and scatter_add. The axis I is the indices' extent along `axis`.
void draw_indices(Op& op) {
  op.conventions = "Every index is in range, and none is negative.";
  op.cases.settings.push_back(boolean_rule("is_partial", "whether index is shorter than x"));
  op.cases.axes = [any = op.cases.axes](const Attributes& attributes) {
    std::vector<Axis> axes = any(attributes);
    for (Axis& axis : axes) axis.least = std::exchange(axis.is_reduced, false) ? 1 : 0;
    axes.push_back({"I", true});
    return axes;
  };
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    const Shape x = drawn_shape(attributes, extents);
    Shape index = x;
    for (std::int64_t& extent : index) extent -= attributes.boolean("is_partial") && extent > 1;
    index[resolve_axis(attributes.integer("axis"), x.size())] = extents.at("I");
    return std::vector<Shape>{x, index, index};  // The last is scatter_add's source.
  };
  op.cases.scenarios = [](DType dtype, const Attributes&) { return index_scenarios(dtype, "x"); };
  op.cases.confine = [](const Attributes& attributes, Tensors& inputs) {
    const Shape& x = inputs[0].shape();
    wrap_indices(inputs[1], x[resolve_axis(attributes.integer("axis"), x.size())]);
  };
  op.cases.violations = {extra_axis("index", 1)};
}

void add_gather(Catalogue& catalogue) {
  Op op = movement("gather", "For axis 0, y[i, j] = x[index[i, j], j]");
  draw_indices(op);
  add_movement(catalogue, std::move(op), gather_sources, false);
}

void add_index_select(Catalogue& catalogue) {
  Op op = movement("index_select", "For axis 0, y[i, j] = x[index[i], j]");
  draw_indices(op);
  op.cases.settings.pop_back();
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    return std::vector<Shape>{drawn_shape(attributes, extents), {extents.at("I")}};
  };
  add_movement(catalogue, std::move(op), slice_choices, false);
}

template <class Scalar>
void scatter_forward(Call<Scalar>& call) {
  const Offsets places =
      gather_sources(call.attributes, call.inputs[0].shape(), indices_of(call, 1));
  std::vector<Sum<Scalar>> sums(call.inputs[0].size());
  for (std::size_t index = 0; index < sums.size(); ++index) sums[index].add(call.inputs[0][index]);
  for (std::size_t index = 0; index < places.size(); ++index) {
    sums[places[index]].add(call.inputs[2][index]);
  }
  set_totals(call.outputs[0], sums);
}

template <class Scalar>
void scatter_backward(Call<Scalar>& call) {
  const auto& dy = call.inputs[0];
  const Offsets places = gather_sources(call.attributes, dy.shape(), indices_of(call, 2));
  for (std::int64_t index = 0; index < dy.size(); ++index) call.outputs[0].set(index, dy[index]);
  for (std::size_t index = 0; index < places.size(); ++index)
    call.outputs[1].set(index, dy[places[index]]);
}

void add_scatter(Catalogue& catalogue) {
  Op op = movement("scatter_add", "y = x, and then for axis 0, y[index[i, j], j] += source[i, j]");
  draw_indices(op);
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = index_scenarios(dtype, "source");
    scenarios.push_back({4, {{"x", {integers}}, {"source", {integers}}}});
    return scenarios;
  };
  op.mathematics = Mathematics::from([](auto& call) { scatter_forward(call); });
  op.largest_integer_sum = [](auto&, const Tensors& inputs, std::size_t) {
    return reach_of_products({inputs.begin(), inputs.end()},
                             static_cast<double>(inputs[2].size() + 1));
  };
  add_pair(catalogue, std::move(op),
           {"dx = dy,  dsource = gather(dy, index)",
            Mathematics::from([](auto& call) { scatter_backward(call); })})
      .largest_integer_sum = largest_copied_sum;
}

void add_embedding(Catalogue& catalogue) {
  Op op = movement("embedding", "y[..., :] = weight[index[...], :]");
  op.conventions = R"(Every index is in range. The row padding_index is read as any other, and by
convention its gradient is 0.)";
  op.input("weight").takes_special_values = true;
  op.cases.settings = {};
  op.cases.measures = nullptr;
  op.cases.axes = [](auto&) {
    return std::vector<Axis>{{"V", false, 1}, {"E"}, Axis::batch("N", true), {"L", true}};
  };
  op.cases.shapes = [](auto&, const Extents& extents) {
    return std::vector<Shape>{{extents.at("V"), extents.at("E")},
                              {extents.at("N"), extents.at("L")}};
  };
  op.cases.scenarios = [](DType dtype, auto&) { return index_scenarios(dtype, "weight"); };
  op.cases.confine = [](auto&, Tensors& inputs) { wrap_indices(inputs[1], inputs[0].shape()[0]); };
  op.cases.violations = {extra_axis("weight", 0)};
  add_movement(catalogue, std::move(op), embedding_sources, false);
  catalogue.back().gradient->is_derivative = [](const Attributes& attributes) {
    return attributes.integer("padding_index") < 0;
  };
}

}  // namespace

void define_indexed(Catalogue& catalogue) {
  add_gather(catalogue);
  add_scatter(catalogue);
  add_index_select(catalogue);
  add_embedding(catalogue);
}

}  // namespace gradgate
