// matmul, linear and the convolutions: each element of y is a bias and a sum of products.

#include <algorithm>

#include "reference/ops/family/pair.hpp"
#include "reference/ops/family/products.hpp"
#include "reference/ops/family/screens.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// A subset of the terms, as one matrix product y += a * b.
struct Part {
  Grid y, a, b;
};

using PartVisitor = std::function<void(const Part&)>;

// Planes of y, a and b, each counted over its tensor's first two axes.
using PlaneVisitor = std::function<void(const std::array<std::int64_t, 3>&)>;

struct Contraction {
  Shape shape;  // Of y.
  std::function<void(const PartVisitor&)> for_each_part;
  double terms = 0;            // In total, including products with padding.
  std::int64_t channels = 0;   // Of the bias.
  std::int64_t positions = 1;  // Consecutive elements of y that share a bias.
  // Kernels multiply by the zeros of padding, strides and dilation, or transform whole tiles, so a
  // NaN may spread over any plane that its own is multiplied into. Unset except for convolutions.
  std::function<void(const PlaneVisitor&)> for_each_plane;
};

double terms_of(const Shape& y, std::int64_t in_each) {
  return static_cast<double>(element_count(y)) * static_cast<double>(in_each);
}

using Geometry = Contraction (*)(const Attributes&, const Shape& a, const Shape& b);

Contraction matrix_product(const Attributes& /*attributes*/, const Shape& a, const Shape& b) {
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<std::ptrdiff_t>(2, std::ssize(shape)));
  };
  const std::int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
  const std::int64_t inner = a.back();
  const std::int64_t columns = b.size() > 1 ? b.back() : 1;
  const Shape batch = broadcast_shape(batch_of(a), batch_of(b), "b");
  Contraction product{batch};
  if (a.size() > 1) product.shape.push_back(rows);
  if (b.size() > 1) product.shape.push_back(columns);
  product.terms = terms_of(product.shape, inner);
  product.for_each_part = [=](const PartVisitor& visit) {
    if (rows == 0 || inner == 0 || columns == 0) return;
    const Offsets lefts = broadcast_offsets(batch_of(a), batch);
    const Offsets rights = broadcast_offsets(batch_of(b), batch);
    const Offsets across = spaced_offsets(columns, 1), along = spaced_offsets(inner, 1);
    for (std::int64_t item = 0; item < std::ssize(lefts); ++item) {
      visit({{spaced_offsets(rows, columns, item * rows * columns), across},
             {spaced_offsets(rows, inner, lefts[item] * rows * inner), along},
             {spaced_offsets(inner, columns, rights[item] * inner * columns), across}});
    }
  };
  return product;
}

Contraction dense_layer(const Attributes& /*attributes*/, const Shape& x, const Shape& weight) {
  Contraction layer{.shape = x, .channels = weight[0]};
  layer.shape.back() = weight[0];
  layer.terms = terms_of(layer.shape, weight[1]);
  layer.for_each_part = [=](const PartVisitor& visit) {
    if (element_count(x) == 0 || weight[0] == 0) return;
    const std::int64_t rows = element_count(x) / weight[1];
    const Offsets along = spaced_offsets(weight[1], 1);
    visit({{spaced_offsets(rows, weight[0]), spaced_offsets(weight[0], 1)},
           {spaced_offsets(rows, weight[1]), along},
           {along, spaced_offsets(weight[0], weight[1])}});
  };
  return layer;
}

// Consecutive windows along one axis that have the same taps inside the input.
struct WindowRun {
  std::int64_t first, end, first_tap, end_tap;
};

std::vector<WindowRun> runs_of(const SlidingWindow& window, std::int64_t count,
                               std::int64_t extent) {
  std::vector<WindowRun> runs;
  for (std::int64_t place = 0; place < count; ++place) {
    std::int64_t first = 0, end = window.size;
    while (first < end && window.position(place, first) < 0) ++first;
    while (first < end && window.position(place, end - 1) >= extent) --end;
    if (first == end) continue;
    if (runs.empty() || runs.back().end != place || runs.back().first_tap != first ||
        runs.back().end_tap != end) {
      runs.push_back({place, place, first, end});
    }
    ++runs.back().end;
  }
  return runs;
}

std::int64_t plane_size(const Shape& images) {
  return element_count({images.begin() + 2, images.end()});
}

// The terms of a convolution from `wide` to `narrow`, with a part for each group and each box of
// pixels that have the same taps. Its transpose has the same ones.
void visit_convolution(const Shape& wide, const Shape& narrow, const Shape& weight,
                       const std::vector<SlidingWindow>& windows, const PartVisitor& visit) {
  const std::int64_t groups = wide[1] / weight[1], filters = narrow[1] / groups;
  const std::int64_t filter_size = weight[1] * plane_size(weight);
  const Shape wide_strides = dense_strides(wide), narrow_strides = dense_strides(narrow),
              weight_strides = dense_strides(weight);
  // For each axis: the offsets of the box's pixels in both images, and of its taps.
  std::vector<Offsets> narrow_pixels(windows.size() + 1,
                                     spaced_offsets(narrow[0], narrow_strides[0])),
      wide_pixels(windows.size() + 1, spaced_offsets(narrow[0], wide_strides[0])),
      taps(windows.size() + 1, spaced_offsets(weight[1], weight_strides[1])),
      wide_taps(windows.size() + 1, spaced_offsets(weight[1], wide_strides[1]));
  const auto visit_box = [&] {
    const Offsets results = combined(narrow_pixels), pixels = combined(wide_pixels),
                  weights = combined(taps);
    Offsets reads = combined(wide_taps);
    for (std::int64_t group = 0; group < groups; ++group) {
      visit({{results,
              spaced_offsets(filters, narrow_strides[1], group * filters * narrow_strides[1])},
             {pixels, reads},
             {weights, spaced_offsets(filters, filter_size, group * filters * filter_size)}});
      for (std::int64_t& tap : reads) tap += weight[1] * wide_strides[1];
    }
  };
  const std::function<void(std::size_t)> visit_from = [&](std::size_t axis) {
    if (axis == windows.size()) return visit_box();
    const SlidingWindow& window = windows[axis];
    const std::int64_t in_wide = wide_strides[2 + axis], in_narrow = narrow_strides[2 + axis],
                       in_weight = weight_strides[2 + axis];
    for (const auto [first, end, first_tap, end_tap] :
         runs_of(window, narrow[2 + axis], wide[2 + axis])) {
      narrow_pixels[1 + axis] = spaced_offsets(end - first, in_narrow, first * in_narrow);
      wide_pixels[1 + axis] = spaced_offsets(end - first, window.stride * in_wide,
                                             window.position(first, first_tap) * in_wide);
      taps[1 + axis] = spaced_offsets(end_tap - first_tap, in_weight, first_tap * in_weight);
      wide_taps[1 + axis] = spaced_offsets(end_tap - first_tap, window.dilation * in_wide);
      visit_from(axis + 1);
    }
  };
  visit_from(0);
}

template <bool kIsTransposed>
Contraction convolution(const Attributes& attributes, const Shape& x, const Shape& weight) {
  const std::int64_t groups = attributes.integer("groups");
  std::vector<SlidingWindow> windows;
  Shape y = {x[0], kIsTransposed ? weight[1] * groups : weight[0]};
  for (std::size_t axis = 0; 2 + axis < x.size(); ++axis) {
    const SlidingWindow& window = windows.emplace_back(attributes, axis, weight[2 + axis]);
    if constexpr (kIsTransposed) {
      const std::int64_t extra = attributes.integers("output_padding")[axis];
      y.push_back(window.position(x[2 + axis] - 1, 0) + window.span() - window.padding + extra);
    } else {
      y.push_back(window.count(x[2 + axis]));
    }
  }
  const double terms = terms_of(kIsTransposed ? x : y, element_count(weight) / weight[0]);
  const auto parts = [=](const PartVisitor& visit) {
    if (!kIsTransposed) return visit_convolution(x, y, weight, windows, visit);
    visit_convolution(y, x, weight, windows, [&](const Part& part) {
      visit({part.a, part.y, part.b.transposed()});
    });
  };
  const auto planes = [=](const PlaneVisitor& visit) {
    for (std::int64_t image = 0; image < x[0]; ++image) {
      for (std::int64_t plane = 0; plane < weight[0] * weight[1]; ++plane) {
        const std::int64_t narrow = plane / weight[1];
        const std::int64_t wide = narrow / (weight[0] / groups) * weight[1] + plane % weight[1];
        visit({image * y[1] + (kIsTransposed ? wide : narrow),
               image * x[1] + (kIsTransposed ? narrow : wide), plane});
      }
    }
  };
  return {y, parts, terms, y[1], plane_size(y), planes};
}

// Allows NaN in each plane that a non-finite factor reaches. The order is y, a, b; null is output.
template <class Scalar>
void allow_spread(const Contraction& contraction,
                  const std::array<const Input<Scalar>*, 3>& factors, const Shape& shape,
                  Output<Scalar>& output) {
  if (!contraction.for_each_plane) return;
  std::array<std::set<std::int64_t>, 3> sources;
  for (std::size_t side = 0; side < factors.size(); ++side) {
    if (const Input<Scalar>* factor = factors[side]) {
      sources[side] = runs_not_finite(*factor, plane_size(factor->shape()));
    }
  }
  if (std::ranges::all_of(sources, [](auto& planes) { return planes.empty(); })) return;
  std::set<std::int64_t> reached;
  const auto own = std::ranges::find(factors, nullptr) - factors.begin();
  contraction.for_each_plane([&](const std::array<std::int64_t, 3>& planes) {
    for (std::size_t side = 0; side < planes.size(); ++side) {
      if (sources[side].contains(planes[side])) reached.insert(planes[own]);
    }
  });
  allow_nan_in_runs(output, reached, plane_size(shape));
}

// A transform mixes a whole tile, so each element of a plane may err by a share of the largest sum
// that the planes of its factors could give. The order is y, a, b; null is the output.
template <class Scalar>
void add_transform_errors(const Contraction& contraction,
                          const std::array<const Input<Scalar>*, 3>& factors, const Shape& shape,
                          std::vector<Sum<Scalar>>& sums) {
  if (!kCarriesBound<Scalar> || active_model.transform_roundoff == 0 ||
      !contraction.for_each_plane || sums.empty())
    return;
  struct PlaneSize {
    double largest = 0, total = 0;
  };
  std::vector<std::pair<std::size_t, std::vector<PlaneSize>>> sides;
  for (std::size_t side = 0; side < factors.size(); ++side) {
    if (factors[side] == nullptr) continue;
    const Shape& own = factors[side]->shape();
    auto& planes = sides.emplace_back(side, own[0] * own[1]).second;
    const std::int64_t pixels = plane_size(own);
    for (std::int64_t index = 0; index < factors[side]->size(); ++index) {
      const double magnitude = std::fabs(value_of((*factors[side])[index]));
      PlaneSize& plane = planes[index / pixels];
      if (is_bounded(magnitude))
        plane = {std::max(plane.largest, magnitude), plane.total + magnitude};
    }
  }
  std::vector<double> reaches(shape[0] * shape[1]);
  contraction.for_each_plane([&](const std::array<std::int64_t, 3>& planes) {
    const PlaneSize &a = sides[0].second[planes[sides[0].first]],
                    &b = sides[1].second[planes[sides[1].first]];
    reaches[planes[3 - sides[0].first - sides[1].first]] +=
        std::min(a.largest * b.total, a.total * b.largest);
  });
  const std::int64_t pixels = plane_size(shape);
  for (std::int64_t index = 0; index < std::ssize(sums); ++index) {
    sums[index].add(
        widened(Scalar(0.0), active_model.transform_roundoff * reaches[index / pixels]));
  }
}

template <class Scalar>
void forward(Geometry geometry, Call<Scalar>& call) {
  const Contraction contraction =
      geometry(call.attributes, call.inputs[0].shape(), call.inputs[1].shape());
  const std::vector<Scalar> a = values_of(call.inputs[0]);
  const std::vector<Scalar> b = values_of(call.inputs[1]);
  std::vector<Sum<Scalar>> sums = sums_for(call.outputs[0], element_count(contraction.shape));
  const bool has_bias = call.inputs.size() > 2 && call.inputs[2].size() > 0;
  for (std::int64_t y = 0; has_bias && y < std::ssize(sums); ++y) {
    sums[y].add(call.inputs[2][y / contraction.positions % contraction.channels]);
  }
  contraction.for_each_part([&](const Part& part) {
    add_product<Scalar>({{part.y, sums.data()}, {part.a, a.data()}, {part.b, b.data()}});
  });
  allow_spread(contraction, {nullptr, &call.inputs[0], &call.inputs[1]}, contraction.shape,
               call.outputs[0]);
  add_transform_errors(contraction, {nullptr, &call.inputs[0], &call.inputs[1]}, contraction.shape,
                       sums);
  set_totals(call.outputs[0], sums);
}

template <class Scalar>
void set_bias_gradient(const Contraction& contraction, Call<Scalar>& call) {
  if (call.inputs.size() < 4 || call.inputs[3].size() == 0) return;
  const Input<Scalar>& dy = call.inputs[0];
  std::vector<Sum<Scalar>> sums(contraction.channels);
  for (std::int64_t start = 0; start < dy.size(); start += contraction.positions) {
    Sum<Scalar>& sum = sums[start / contraction.positions % contraction.channels];
    for (std::int64_t y = start; y < start + contraction.positions; ++y) sum.add(dy[y]);
  }
  set_totals(call.outputs[2], sums);
}

template <class Scalar>
void backward(Geometry geometry, Call<Scalar>& call) {
  const Contraction contraction =
      geometry(call.attributes, call.inputs[1].shape(), call.inputs[2].shape());
  const std::vector<Scalar> dy = values_of(call.inputs[0]);
  const std::vector<Scalar> a = values_of(call.inputs[1]);
  const std::vector<Scalar> b = values_of(call.inputs[2]);
  std::vector<Sum<Scalar>> a_sums = sums_for(call.outputs[0], std::ssize(a));
  std::vector<Sum<Scalar>> b_sums = sums_for(call.outputs[1], std::ssize(b));
  contraction.for_each_part([&](const Part& part) {
    const Matrix<const Scalar> upstream{part.y, dy.data()};
    add_product<Scalar>({{part.a, a_sums.data()}, upstream, {part.b.transposed(), b.data()}});
    add_product<Scalar>({{part.b, b_sums.data()}, {part.a.transposed(), a.data()}, upstream});
  });
  const auto& in = call.inputs;
  allow_spread(contraction, {&in[0], nullptr, &in[2]}, in[1].shape(), call.outputs[0]);
  allow_spread(contraction, {&in[0], &in[1], nullptr}, in[2].shape(), call.outputs[1]);
  add_transform_errors(contraction, {&in[0], nullptr, &in[2]}, in[1].shape(), a_sums);
  add_transform_errors(contraction, {&in[0], &in[1], nullptr}, in[2].shape(), b_sums);
  set_totals(call.outputs[0], a_sums);
  set_totals(call.outputs[1], b_sums);
  set_bias_gradient(contraction, call);
}

void screen_forward(Geometry geometry, ScreenCall& call) {
  const Contraction contraction =
      geometry(call.attributes, call.inputs[0].shape(), call.inputs[1].shape());
  const ScreenedFactor a(call.inputs[0]), b(call.inputs[1]);
  const DoubleArray bias(call.inputs.size() > 2 ? *call.inputs[2].plain_tensor() : Tensor());
  ScreenedSums y(element_count(contraction.shape));
  for (std::int64_t run = 0; bias.size() > 0 && run * contraction.positions < y.values.size();
       ++run) {
    std::fill_n(&y.values[run * contraction.positions], contraction.positions,
                bias[run % contraction.channels]);
  }
  contraction.for_each_part(
      [&](const Part& part) { y.add_product(part.y, a.at(part.a), b.at(part.b)); });
  y.set_totals(call.outputs[0]);
}

void screen_backward(Geometry geometry, ScreenCall& call) {
  const Contraction contraction =
      geometry(call.attributes, call.inputs[1].shape(), call.inputs[2].shape());
  const ScreenedFactor dy(call.inputs[0]), a(call.inputs[1]), b(call.inputs[2]);
  ScreenedSums da(call.inputs[1].size()), db(call.inputs[2].size());
  contraction.for_each_part([&](const Part& part) {
    da.add_product(part.a, dy.at(part.y), b.at(part.b.transposed()));
    db.add_product(part.b, a.at(part.a.transposed()), dy.at(part.y));
  });
  da.set_totals(call.outputs[0]);
  db.set_totals(call.outputs[1]);
  set_bias_gradient(contraction, call);
}

// The most terms in one element of y, or of a factor's gradient.
double most_terms(const Contraction& contraction, Grid Part::*operand, std::int64_t size) {
  std::vector<double> counts(size + 1);
  contraction.for_each_part([&](const Part& part) {
    const std::size_t terms = operand == &Part::y   ? part.b.rows.size()
                              : operand == &Part::a ? part.y.columns.size()
                                                    : part.y.rows.size();
    for (const std::int64_t row : (part.*operand).rows) {
      for (const std::int64_t column : (part.*operand).columns) {
        counts[row + column] += static_cast<double>(terms);
      }
    }
  });
  return std::ranges::max(counts);
}

void add_contraction(Catalogue& catalogue, Op op, Geometry geometry, const char* formulas) {
  op.bound = R"(The products may be summed in any order, and on small whole numbers must be exact.
Winograd's and Fourier convolutions do not meet that; --products winograd accepts them.)";
  op.mathematics = Mathematics::from([=](auto& call) { forward(geometry, call); });
  op.mathematics.screen = std::bind_front(screen_forward, geometry);
  op.multiply_adds = [=](const Attributes& attributes, const TensorTypes& in) {
    return geometry(attributes, in[0].shape, in[1].shape).terms;
  };
  op.largest_integer_sum = [=](const Attributes& attributes, const Tensors& in, std::size_t) {
    const std::optional<double> one = reach_of_products({in[0], in[1]}, 1);
    const std::optional<double> bias = in.size() > 2 ? reach_of_products({in[2]}, 1) : 0;
    if (!one || !bias) return std::optional<double>();
    const Contraction contraction = geometry(attributes, in[0].shape(), in[1].shape());
    return std::optional(
        *bias + *one * most_terms(contraction, &Part::y, element_count(contraction.shape)));
  };
  Gradient gradient{formulas, Mathematics::from([=](auto& call) { backward(geometry, call); })};
  gradient.mathematics.screen = std::bind_front(screen_backward, geometry);
  std::vector<std::string> names;
  for (const OperandRule& input : op.inputs) names.push_back(input.name);
  op.cases.scenarios = [names](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, names[0]);
    scenarios.push_back({3, {{names[0], {positive}}, {names[1], {positive}}}});
    if (names.size() > 2) scenarios.push_back({5, {{"bias", {empty}}}});
    Scenario& whole = scenarios.emplace_back(Scenario{5});
    for (const std::string& name : names) whole.recipes[name] = {integers};
    return scenarios;
  };
  op.cases.is_costly = true;
  add_pair(catalogue, std::move(op), gradient).largest_integer_sum =
      [=](const Attributes& attributes, const Tensors& in, std::size_t output) {
        if (output == 2) return reach_of_products({in[0]}, static_cast<double>(in[0].size()));
        const std::optional<double> one = reach_of_products({in[0], in[2 - output]}, 1);
        if (!one) return one;
        return std::optional(*one * most_terms(geometry(attributes, in[1].shape(), in[2].shape()),
                                               output == 0 ? &Part::a : &Part::b,
                                               in[1 + output].size()));
      };
}

// Of a, or else of b.
AxisNames factor_axes(const Attributes& attributes, bool is_a) {
  const std::string& form = attributes.text("form");
  if (form == "vectors" || form == (is_a ? "vector_a" : "vector_b")) return {"K"};
  AxisNames names = is_a ? AxisNames{"M", "K"} : AxisNames{"K", "N"};
  const bool is_batched = form == "batched" || (is_a ? form == "shared_b" || form == "vector_b"
                                                     : form == "shared_a" || form == "crossed");
  if (!is_batched) return names;
  names.insert(names.begin(), "B");
  return with_spare_axes(attributes.integer("rank") - 3, names);
}

void add_matrix_product(Catalogue& catalogue) {
  Op op("matmul");
  op.formulas = "y[..., i, j] = sum over k of a[..., i, k] * b[..., k, j]";
  op.conventions = "As numpy.matmul: leading axes broadcast, and a vector loses its added axis.";
  op.cases.settings = {text_rule("form", "the operands' shapes",
                                 {"matrices", "matrices", "batched", "batched", "shared_b",
                                  "shared_a", "crossed", "vector_a", "vector_b", "vectors"}),
                       integer_rule("rank", "of a batched operand", {3})};
  op.cases.axes = [](const Attributes& attributes) {
    std::vector<Axis> axes = {{"M"}, {"K", true}, {"N"}, Axis::batch("B")};
    add_spare_axes(axes, attributes.integer("rank") - 3);
    return axes;
  };
  op.cases.first_axes = [](const Attributes& attributes) { return factor_axes(attributes, true); };
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    std::vector<Shape> shapes(2);
    if (attributes.text("form") == "crossed") shapes[0] = {2, 1};
    for (const int input : {0, 1}) {
      for (const std::string& axis : factor_axes(attributes, input == 0))
        shapes[input].push_back(extents.at(axis));
    }
    return shapes;
  };
  op.cases.violations = {longer_axis("a", 0, -1)};
  op.cases.model_layers = {{{"M", 128}, {"K", 768}, {"N", 256}}};
  add_contraction(catalogue, std::move(op), matrix_product,
                  "da = dy * b^T,  db = a^T * dy, each summed over its broadcast axes");
}

void add_dense_layer(Catalogue& catalogue) {
  Op op("linear");
  op.formulas = "y = x * weight^T + bias";
  op.input("weight").takes_special_values = true;
  op.cases.settings = {integer_rule("rank", "x's number of axes", {2, 2, 3, 1})};
  op.cases.axes = [](const Attributes& attributes) {
    std::vector<Axis> axes = {{"N", true}, {"I", true}, {"O"}};
    add_spare_axes(axes, attributes.integer("rank") - 2);
    return axes;
  };
  op.cases.first_axes = [](const Attributes& attributes) {
    const std::int64_t rank = attributes.integer("rank");
    return rank < 2 ? AxisNames{"I"} : with_spare_axes(rank - 2, {"N", "I"});
  };
  op.cases.violations = {longer_axis("weight", 1, 1), longer_axis("bias", 2, 0)};
  op.cases.model_layers = {{{"N", 8}, {"I", 2048}, {"O", 1000}}};
  add_contraction(catalogue, std::move(op), dense_layer,
                  "dx = dy * weight,  dweight = dy^T * x,  dbias = sum(dy)");
}

// C and K count the channels of x and y in all groups, rounded up to whole groups.
std::vector<Shape> convolution_shapes(bool is_transposed, std::size_t rank,
                                      const Attributes& attributes, const Extents& extents) {
  const std::int64_t groups = std::clamp<std::int64_t>(attributes.integer("groups"), 1, 1 << 20);
  const std::int64_t inputs = (extents.at("C") + groups - 1) / groups;
  const std::int64_t outputs = (extents.at("K") + groups - 1) / groups;
  Shape weight = is_transposed ? Shape{inputs * groups, outputs} : Shape{outputs * groups, inputs};
  Shape x = {extents.at("N"), inputs * groups};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    x.push_back(extents.at(image_axes(rank)[axis].name));
    const SlidingWindow window(attributes, axis);
    weight.push_back(window.size);
    const std::int64_t cropped = std::max<std::int64_t>(2 * window.padding - window.span() + 1, 0);
    x[2 + axis] =
        std::max(x[2 + axis], is_transposed ? 1 + (cropped + window.stride - 1) / window.stride
                                            : window.least_extent());
  }
  return {x, weight, {outputs * groups}};
}

void add_convolution(Catalogue& catalogue, bool is_transposed, std::size_t rank) {
  Op op((is_transposed ? "conv_transpose" : "conv") + std::to_string(rank) + "d");
  op.formulas =
      is_transposed
          ? R"(y[n, k, i * stride - padding + r * dilation, ...] += x[n, c, i, ...] * weight[c, k, r, ...]
over the c in k's group, beginning from bias[k])"
          : R"(y[n, k, i, ...] = bias[k] + sum of x[n, c, i * stride - padding + r * dilation, ...] * weight[k, c, r, ...]
over the c in k's group and the taps r that fall inside x)";
  op.conventions = R"(Strides give the layout: channels-last is [N, C, H, W] with other strides.
A NaN or an infinity must reach what depends on it. It may also spread over the planes that its
own is multiplied into; an element there is right, or is not finite.)";
  op.cases.settings = {
      window_rule("kernel_size", "the weight's last extents", 1,
                  {{1, 1}, {3, 3}, {3, 3}, {2, 3}, {3, 1}, {1, 2}, {5, 5}, {7, 7}, {4, 5}}, rank)};
  std::vector<Axis> axes = {Axis::batch("N", true), {"C", false, 1}};
  for (const ImageAxis& axis : image_axes(rank)) axes.push_back({axis.name, true, 1});
  axes.push_back({"K", false, 1});
  op.cases.axes = [axes](auto&) { return axes; };
  op.convolves = true;
  op.cases.shapes = std::bind_front(convolution_shapes, is_transposed, rank);
  Integers stuck(rank, 1);
  stuck.back() = 0;
  op.cases.violations = {longer_axis("x", 0, 1),
                         longer_axis("bias", 2, 0),
                         {"a stride is 0", {}, {{"stride", stuck}}}};
  const std::array<Extents, 3> layers = {
      {{{"N", 1}, {"C", 80}, {"W", 750}, {"K", 64}},
       {{"N", 1}, {"C", 64}, {"H", 28}, {"W", 28}, {"K", 64}},
       {{"N", 1}, {"C", 32}, {"D", 8}, {"H", 14}, {"W", 14}, {"K", 32}}}};
  op.cases.model_layers = {layers[rank - 1]};
  add_contraction(catalogue, std::move(op), is_transposed ? convolution<true> : convolution<false>,
                  "Each product's factor gets dy times the other factor;  dbias = sum(dy)");
}

}  // namespace

void define_linear(Catalogue& catalogue) {
  add_matrix_product(catalogue);
  add_dense_layer(catalogue);
  for (const std::size_t rank : {1, 2, 3}) {
    add_convolution(catalogue, false, rank);
    add_convolution(catalogue, true, rank);
  }
}

}  // namespace gradgate
