// Ops that move elements to places that their attributes fix.

#include <algorithm>

#include "reference/ops/family/copying.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// For ops that treat each axis alone: place(axis, position in y) gives the position in x.
template <class Place>
Offsets along_axes(const Shape& x, const Shape& y, Place place) {
  const Shape strides = dense_strides(x);
  std::vector<Offsets> axes(x.size());
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    for (std::int64_t position = 0; position < y[axis]; ++position) {
      axes[axis].push_back(place(axis, position) * strides[axis]);
    }
  }
  return combined(axes);
}

std::int64_t pad_before(const Attributes& attributes, std::size_t rank, std::size_t axis) {
  const Integers& padding = attributes.integers("padding");
  const std::size_t place = 2 * (rank - 1 - axis);
  return place < padding.size() ? padding[place] : 0;
}

Shape padded_shape(const Attributes& attributes, const Shape& x, bool reflects) {
  const Integers& padding = attributes.integers("padding");
  if (padding.size() % 2 != 0 || padding.size() > 2 * x.size()) {
    throw InputError("padding must be a pair for each of some of x's last axes");
  }
  Shape y = x;
  for (std::size_t place = 0; place < padding.size(); ++place) {
    const std::size_t axis = x.size() - 1 - place / 2;
    if (x[axis] == 0 || padding[place] < 0 || padding[place] >= (reflects ? x[axis] : 1 << 20)) {
      throw InputError("x has shape " + shape_text(x) + ", which this padding does not fit");
    }
    y[axis] += padding[place];
  }
  return y;
}

template <bool kReflects>
Offsets pad_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  return along_axes(x, padded_shape(attributes, x, kReflects), [&](auto axis, auto position) {
    const std::int64_t inside = position - pad_before(attributes, x.size(), axis);
    const std::int64_t last = x[axis] - 1;
    return kReflects ? last - std::abs(last - std::abs(inside))
                     : std::clamp<std::int64_t>(inside, 0, last);
  });
}

Offsets flip_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  const std::vector<bool> flips = resolve_axes(attributes.integers("axes"), x.size());
  return along_axes(x, x, [&](auto axis, auto position) {
    return flips[axis] ? x[axis] - 1 - position : position;
  });
}

Shape permuted(const Attributes& attributes, const Shape& values) {
  const Integers& order = attributes.integers("order");
  resolve_axes(order, values.size());
  if (order.size() != values.size()) throw InputError("x has another rank than order's length");
  Shape result;
  for (const std::int64_t axis : order) result.push_back(values[resolve_axis(axis, values.size())]);
  return result;
}

Offsets permute_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  return offsets_of(permuted(attributes, x), permuted(attributes, dense_strides(x)));
}

struct Slice {
  std::size_t axis;
  std::int64_t first, step;
  Shape shape;

  Slice(const Attributes& attributes, const Shape& x)
      : axis(resolve_axis(attributes.integer("axis"), x.size())),
        step(attributes.integer("step")),
        shape(x) {
    if (step < 1) throw InputError("attribute step must be at least 1");
    const auto place = [&](const char* name) {
      const std::int64_t given = attributes.integer(name);
      return std::clamp<std::int64_t>(given < 0 ? given + x[axis] : given, 0, x[axis]);
    };
    first = place("start");
    shape[axis] = place("end") > first ? (place("end") - first - 1) / step + 1 : 0;
  }
};

Offsets slice_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  const Slice slice(attributes, x);
  return along_axes(x, slice.shape, [&](auto axis, auto position) {
    return axis == slice.axis ? slice.first + position * slice.step : position;
  });
}

void add_pad(Catalogue& catalogue, bool reflects) {
  Op op = movement(reflects ? "reflect_pad" : "replicate_pad",
                   reflects ? "Padding with a mirror image" : "Padding with the edge's value",
                   reflects ? "Mirrors about the edge element, which is not repeated"
                            : "Repeats the edge element",
                   [=](auto& attributes, auto& inputs) {
                     return padded_shape(attributes, inputs[0].shape, reflects);
                   });
  op.conventions = R"(Padding is never negative, a padded axis is never empty, and a reflection is
shorter than its axis.)";
  op.attributes = {integers_rule(
      "padding", "before and after, from the last axis backwards",
      {{1, 1}, {0, 2}, {3, 1}, {1, 1, 1, 1}, {2, 0, 1, 3}, {0, 0, 2, 2}, {1, 0, 0, 1, 1, 2}})};
  op.cases.input_types = [=](DType dtype, const Attributes& attributes, const Extents& extents) {
    Shape x = drawn_shape(attributes, extents);
    const Integers& padding = attributes.integers("padding");
    for (std::size_t place = 0; place < std::min(padding.size(), 2 * x.size()); ++place) {
      std::int64_t& extent = x[x.size() - 1 - place / 2];
      extent = std::max(extent, reflects ? std::clamp<std::int64_t>(padding[place], 0, 64) + 1 : 1);
    }
    return TensorTypes{{dtype, x}};
  };
  op.cases.violations = {{"padding has an odd length", {}, {{"padding", Integers{1, 1, 1}}}}};
  if (reflects) {
    op.cases.violations.push_back(
        {"a reflection is longer than its axis", {}, {{"padding", Integers{0, 99}}}});
  }
  add_movement(catalogue, std::move(op), reflects ? pad_sources<true> : pad_sources<false>, false);
}

void add_views(Catalogue& catalogue) {
  Op flip = movement("flip", "Reversal along some axes", "y[i] = x[n - 1 - i] along each of axes",
                     [](auto& attributes, auto& inputs) {
                       resolve_axes(attributes.integers("axes"), inputs[0].shape.size());
                       return inputs[0].shape;
                     });
  flip.attributes = {
      integers_rule("axes", "those to reverse", {{-1}, {0}, {1}, {0, -1}, {1, 2}, {}})};
  flip.cases.violations = {{"an axis is named twice", {}, {{"axes", Integers{0, 0}}}}};
  add_movement(catalogue, std::move(flip), flip_sources, true);

  Op permute = movement(
      "permute", "Reordering of axes, as a copy", "y's axis i is x's axis order[i]",
      [](auto& attributes, auto& inputs) { return permuted(attributes, inputs[0].shape); });
  permute.attributes = {integers_rule(
      "order", "each of x's axes once",
      {{1, 0}, {0, 2, 1}, {1, 2, 0}, {-1, 1, 0}, {0, 2, 3, 1}, {0, 3, 1, 2}, {0, 2, 1, 3}, {0}})};
  permute.cases.violations = {extra_axis("x", 0)};
  add_movement(catalogue, std::move(permute), permute_sources, true);

  Op slice = movement(
      "slice", "A range along one axis, as a copy", "y = x[start:end:step], as in Python",
      [](auto& attributes, auto& inputs) { return Slice(attributes, inputs[0].shape).shape; });
  slice.attributes = {
      integer_rule("axis", "the sliced one", {-1, 0, 1}),
      integer_rule("start", "negative counts from the end", {0, 0, 1, -2, -100}),
      integer_rule("end", "one past the last", {kMostElements, kMostElements, -1, 4}),
      integer_rule("step", "at least 1", {1, 1, 2, 3})};
  slice.cases.violations = {{"step is 0", {}, {{"step", std::int64_t{0}}}}};
  add_movement(catalogue, std::move(slice), slice_sources, true);
}

// Calls visit(input, its element, y's element), for parts that begin at `first` among the inputs.
template <class Scalar, class Visit>
void for_each_joined(const Call<Scalar>& call, std::size_t first, Visit visit) {
  const Shape& shape = call.inputs[first].shape();
  const auto axis =
      static_cast<std::ptrdiff_t>(resolve_axis(call.attributes.integer("axis"), shape.size()));
  const std::int64_t outer = element_count({shape.begin(), shape.begin() + axis});
  std::int64_t joined = 0;
  for (std::int64_t block = 0; block < outer; ++block) {
    for (std::size_t part = 0; first + part < call.inputs.size(); ++part) {
      const std::int64_t length = call.inputs[first + part].size() / outer;
      for (std::int64_t step = 0; step < length; ++step)
        visit(part, block * length + step, joined++);
    }
  }
}

void add_concat(Catalogue& catalogue) {
  Op op = movement("concat", "Two or three tensors joined along an axis", "y = a, then b, then c",
                   [](auto& attributes, const TensorTypes& inputs) {
                     TensorType y = inputs[0];
                     const std::size_t axis =
                         resolve_axis(attributes.integer("axis"), y.shape.size());
                     for (const std::size_t part : {1, 2}) {
                       const Shape& shape = inputs[part].shape;
                       TensorType wanted = inputs[0];
                       wanted.shape[axis] = shape.size() == y.shape.size() ? shape[axis] : 0;
                       require_optional(part == 1 ? "b" : "c", inputs[part], wanted);
                       y.shape[axis] += wanted.shape[axis];
                     }
                     return y.shape;
                   });
  op.conventions = "b or c is left out by giving it shape [0].";
  op.attributes = {integer_rule("axis", "the joined one", {0, -1, 1})};
  op.inputs = {{"a", "any shape", {normal}, true},
               {"b", "as a, but along the axis", {normal}, true},
               {"c", "the same, optional", {normal}}};
  op.cases.axes = [any = op.cases.axes](const Attributes& attributes) {
    std::vector<Axis> axes = any(attributes);
    axes.push_back({"I"});
    return axes;
  };
  op.cases.input_types = [](DType dtype, const Attributes& attributes, const Extents& extents) {
    TensorTypes types(3, {dtype, drawn_shape(attributes, extents)});
    const std::size_t axis = resolve_axis(attributes.integer("axis"), types[0].shape.size());
    types[1].shape[axis] = extents.at("I");
    types[2].shape[axis] = 3;
    if (!attributes.boolean("has_c")) types[2].shape = {0};
    return types;
  };
  op.cases.settings.push_back(boolean_rule("has_c", "whether there is a third part"));
  op.cases.scenarios = [](DType dtype, auto&) { return usual_scenarios(dtype, "a"); };
  op.cases.violations = {extra_axis("b", 1)};
  op.held_scalars = [](auto&, auto&) { return 0.0; };
  op.mathematics = Mathematics::from([](auto& call) {
    for_each_joined(call, 0, [&](auto part, auto index, auto joined) {
      call.outputs[0].set(joined, call.inputs[part][index]);
    });
  });
  add_pair(catalogue, std::move(op),
           {"Each part gets its range of dy; only the parts' shapes are read",
            {"a", "b", "c"},
            Mathematics::from([](auto& call) {
              for_each_joined(call, 1, [&](auto part, auto index, auto joined) {
                call.outputs[part].set(index, call.inputs[0][joined]);
              });
            })})
      .whole_number_reach = copy_reach;
}

}  // namespace

void add_rearrangements(Catalogue& catalogue) {
  add_pad(catalogue, true);
  add_pad(catalogue, false);
  add_views(catalogue);
  add_concat(catalogue);
}

}  // namespace gradgate
