// Ops that move elements to places that their attributes fix.

#include <algorithm>

#include "reference/ops/family/copying.hpp"

namespace gradgate {
namespace {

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

template <bool kReflects>
Offsets pad_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  const std::vector<PaddedSides> sides = padded_sides(attributes.integers("padding"), x.size());
  return along_axes(x, padded_shape(x, sides), [&](auto axis, auto position) {
    const std::int64_t inside = position - sides[axis].before;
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

Offsets permute_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  return offsets_of(permuted(attributes, x), permuted(attributes, dense_strides(x)));
}

Offsets slice_sources(const Attributes& attributes, const Shape& x, const Indices& /*indices*/) {
  const Slice slice(attributes, x);
  return along_axes(x, slice.shape, [&](auto axis, auto position) {
    return axis == slice.axis ? slice.first + position * slice.step : position;
  });
}

void add_pad(Catalogue& catalogue, bool reflects) {
  Op op = movement(reflects ? "reflect_pad" : "replicate_pad",
                   reflects ? "Mirrors about the edge element, which is not repeated"
                            : "Repeats the edge element");
  op.conventions = R"(Padding is never negative, a padded axis is never empty, and a reflection is
shorter than its axis.)";
  op.cases.shapes = [=](const Attributes& attributes, const Extents& extents) {
    Shape x = drawn_shape(attributes, extents);
    const Integers& padding = attributes.integers("padding");
    for (std::size_t place = 0; place < std::min(padding.size(), 2 * x.size()); ++place) {
      std::int64_t& extent = x[x.size() - 1 - place / 2];
      extent = std::max(extent, reflects ? std::clamp<std::int64_t>(padding[place], 0, 64) + 1 : 1);
    }
    return std::vector<Shape>{x};
  };
  op.cases.violations = {{"padding has an odd length", {}, {{"padding", Integers{1, 1, 1}}}}};
  if (reflects) {
    op.cases.violations.push_back(
        {"a reflection is longer than its axis", {}, {{"padding", Integers{0, 99}}}});
  }
  add_movement(catalogue, std::move(op), reflects ? pad_sources<true> : pad_sources<false>, false);
}

void add_views(Catalogue& catalogue) {
  Op flip = movement("flip", "y[i] = x[n - 1 - i] along each of axes");
  flip.cases.violations = {{"an axis is named twice", {}, {{"axes", Integers{0, 0}}}}};
  add_movement(catalogue, std::move(flip), flip_sources, true);

  Op permute = movement("permute", "y's axis i is x's axis order[i]");
  permute.cases.violations = {extra_axis("x", 0)};
  add_movement(catalogue, std::move(permute), permute_sources, true);

  Op slice = movement("slice", "y = x[start:end:step], as in Python");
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
  const std::int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  const Integers& further = call.attributes.integers("further_parts");
  std::int64_t joined = 0;
  for (std::int64_t block = 0; block < outer; ++block) {
    const auto visit_run = [&](std::size_t input, std::int64_t start, std::int64_t length) {
      for (std::int64_t step = 0; step < length; ++step)
        visit(input, start + block * length + step, joined++);
    };
    for (std::size_t part = 0; part < (further.empty() ? 3 : 2); ++part)
      visit_run(part, 0, call.inputs[first + part].size() / outer);
    std::int64_t start = 0;
    for (const std::int64_t extent : further)
      visit_run(2, std::exchange(start, start + outer * extent * inner), extent * inner);
  }
}

void add_concat(Catalogue& catalogue) {
  Op op = movement("concat", "y = a, then b, then c or each of its items");
  op.input("b").takes_special_values = true;
  op.cases.axes = [any = op.cases.axes](const Attributes& attributes) {
    std::vector<Axis> axes = any(attributes);
    axes.push_back({"I"});
    return axes;
  };
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    std::vector<Shape> shapes(3, drawn_shape(attributes, extents));
    const std::size_t axis = resolve_axis(attributes.integer("axis"), shapes[0].size());
    shapes[1][axis] = extents.at("I");
    shapes[2][axis] = 3;
    if (!attributes.boolean("has_c")) shapes[2] = {0};
    return shapes;
  };
  op.cases.items = [](const Attributes& attributes, const Extents& extents) {
    Shape shape = drawn_shape(attributes, extents);
    std::vector<Shape> items;
    for (const std::int64_t extent : attributes.integers("further_parts")) {
      shape[resolve_axis(attributes.integer("axis"), shape.size())] = extent;
      items.push_back(shape);
    }
    return items;
  };
  op.cases.settings.push_back(boolean_rule("has_c", "whether there is a third part"));
  op.cases.violations = {extra_axis("b", 1)};
  op.held_scalars = [](auto&, auto&) { return 0.0; };
  op.mathematics = Mathematics::from([](auto& call) {
    for_each_joined(call, 0, [&](auto part, auto index, auto joined) {
      call.outputs[0].set(joined, call.inputs[part][index]);
    });
  });
  add_pair(catalogue, std::move(op),
           {"Each part gets its range of dy; only the parts' shapes are read",
            Mathematics::from([](auto& call) {
              for_each_joined(call, 1, [&](auto part, auto index, auto joined) {
                call.outputs[part].set(index, call.inputs[0][joined]);
              });
            })})
      .largest_integer_sum = largest_copied_sum;
}

}  // namespace

void define_rearrangement(Catalogue& catalogue) {
  add_pad(catalogue, true);
  add_pad(catalogue, false);
  add_views(catalogue);
  add_concat(catalogue);
}

}  // namespace gradgate
