// quantize, dequantize and scaled_matmul. A code stands for (code - zero_point) * scale *
// tensor_scale, and gradients are taken with respect to that value.

#include "reference/ops/family/codes.hpp"
#include "reference/ops/family/pair.hpp"
#include "reference/ops/family/products.hpp"
#include "reference/ops/family/quantizer.hpp"

namespace gradgate {
namespace {

template <class Scalar>
struct QuantizedMatrix {
  QuantizedLayout layout;
  const Input<Scalar>&codes, &scales;
  const Input<Scalar>* zero_points;

  std::int64_t rows() const { return codes.shape()[0]; }
  std::int64_t columns() const { return codes.shape()[1] * layout.codes_in_each(); }
  std::int64_t size() const { return rows() * columns(); }
  std::int64_t block_of(std::int64_t index) const {
    return layout.block_of(index / columns(), index % columns(), scales.shape());
  }

  // Kernels may scale a code and its zero point apart, so each carries a rounding of its own size.
  Scalar unscaled(std::int64_t index) const {
    const Scalar code =
        rounded(Scalar(code_in(layout, value_of(codes[index / layout.codes_in_each()]), index)));
    return has_zero_points(layout.format) ? code - (*zero_points)[block_of(index)] : code;
  }

  std::vector<Scalar> values(const Scalar& tensor_scale) const {
    std::vector<Scalar> all;
    all.reserve(size());
    for (std::int64_t index = 0; index < size(); ++index)
      all.push_back(unscaled(index) * (scales[block_of(index)] * tensor_scale));
    return all;
  }
};

// Only a factor that is not quantised has the op's type, and its layout does not depend on which.
QuantizedLayout layout_in(const Attributes& attributes, const char* suffix = "") {
  return {DType::f32, attributes, suffix};
}

template <class Scalar>
void pass_straight_through(Call<Scalar>& call) {
  const auto &dy = call.inputs[0], &x = call.inputs[1];
  const QuantizedMatrix<Scalar> matrix{layout_in(call.attributes), x, call.inputs[2]};
  const CodeValues values(matrix.layout.format);
  const double high = values.largest() + values.spacing(values.largest()) / 2,
               low = values.least() - values.spacing(values.least()) / 2;
  for (std::int64_t index = 0; index < x.size(); ++index) {
    const std::int64_t block = matrix.block_of(index);
    const Scalar code = x[index] / (matrix.scales[block] * element_or(call.inputs[3], 0, 1)) +
                        element_or(call.inputs[4], block, 0);
    const double room = std::min(high - value_of(code), value_of(code) - low);
    const Scalar slope =
        share<Scalar>(room > 0, std::isfinite(room) && !(std::fabs(room) > error_of(code)));
    if (!is_finite(dy[index]) && value_of(slope) < 1) call.outputs[0].allow_nan(index);
    call.outputs[0].set(index, selected(dy[index], slope));
  }
}

template <class Scalar>
void dequantize_codes(Call<Scalar>& call) {
  const auto& in = call.inputs;
  const std::vector<Scalar> y =
      QuantizedMatrix<Scalar>{layout_in(call.attributes), in[0], in[1], &in[3]}.values(
          element_or(in[2], 0, 1));
  for (std::size_t index = 0; index < y.size(); ++index) call.outputs[0].set(index, y[index]);
}

template <class Scalar>
void differentiate_scales(Call<Scalar>& call) {
  const auto& in = call.inputs;
  const QuantizedMatrix<Scalar> matrix{layout_in(call.attributes), in[1], in[2], &in[4]};
  std::vector<Sum<Scalar>> sums = sums_for(call.outputs[0], matrix.scales.size());
  const Scalar tensor_scale = element_or(in[3], 0, 1);
  for (std::int64_t index = 0; index < matrix.size(); ++index)
    sums[matrix.block_of(index)].add(in[0][index] * matrix.unscaled(index) * tensor_scale);
  set_totals(call.outputs[0], sums);
}

template <class Scalar>
void multiply_scaled(Call<Scalar>& call, bool is_backward) {
  const std::span in = std::span(call.inputs).subspan(is_backward ? 1 : 0);
  const QuantizedMatrix<Scalar> left{layout_in(call.attributes, "_a"), in[0], in[2]},
      right{layout_in(call.attributes, "_b"), in[1], in[3], &in[6]};
  const std::vector<Scalar> a = left.values(Scalar(1.0)), b = right.values(element_or(in[5], 0, 1));
  const Slab a_slab(0, left.rows(), left.columns()), b_slab(0, right.rows(), right.columns()),
      y_slab(0, left.rows(), right.rows());
  const Input<Scalar>& bias = in[4];
  if (!is_backward) {
    std::vector<Sum<Scalar>> y = sums_for(call.outputs[0], left.rows() * right.rows());
    for (std::int64_t index = 0; bias.size() > 0 && index < std::ssize(y); ++index)
      y[index].add(bias[index % bias.size()]);
    add_product<Scalar>({{y_slab.grid(), y.data()},
                         {a_slab.grid(), a.data()},
                         {b_slab.grid().transposed(), b.data()}});
    // Scaled afterwards, even an empty sum shows a NaN.
    const bool may_show_scales = left.columns() == 0 && !(runs_not_finite(in[2], 1).empty() &&
                                                          runs_not_finite(in[3], 1).empty());
    if (may_show_scales) allow_nan_in_runs(call.outputs[0], {0}, std::ssize(y));
    return set_totals(call.outputs[0], y);
  }
  const std::vector<Scalar> dy = values_of(call.inputs[0]);
  const Matrix<const Scalar> upstream{y_slab.grid(), dy.data()};
  std::vector<Sum<Scalar>> da = sums_for(call.outputs[0], left.size()),
                           db = sums_for(call.outputs[1], right.size()), dbias(bias.size());
  add_product<Scalar>({{a_slab.grid(), da.data()}, upstream, {b_slab.grid(), b.data()}});
  add_product<Scalar>(
      {{b_slab.grid(), db.data()}, upstream.transposed(), {a_slab.grid(), a.data()}});
  for (std::int64_t index = 0; bias.size() > 0 && index < std::ssize(dy); ++index)
    dbias[index % bias.size()].add(dy[index]);
  set_totals(call.outputs[0], da);
  set_totals(call.outputs[1], db);
  set_totals(call.outputs[2], dbias);
}

// The signature's own rule finds the other axes from the matrices' extents.
void draw_matrices(Op& op, std::vector<Axis> axes) {
  op.cases.axes = [axes = std::move(axes)](const Attributes&) { return axes; };
  op.cases.shapes = [own = Signature(op)](const Attributes& attributes, const Extents& extents) {
    Binding call(attributes);
    for (const auto& [name, extent] : extents) call.set_axis(name, extent);
    const bool is_packed =
        attributes.find("packing") != nullptr && attributes.text("packing") != "none";
    call.set_axis("K", extents.at("K") + (is_packed ? extents.at("K") % 2 : 0));
    for (const auto& [axis, suffix] : {std::pair("P", ""), {"PA", "_a"}, {"PB", "_b"}}) {
      if (attributes.find(std::string("format") + suffix) != nullptr)
        call.set_axis(axis, call.axis("K") / layout_in(attributes, suffix).codes_in_each());
    }
    own.rule(call);
    std::vector<Shape> shapes;
    for (const OperandRule& input : own.inputs) {
      shapes.push_back(input.is_needed == nullptr || input.is_needed(attributes)
                           ? call.shape_of(input)
                           : Shape{0});
    }
    return shapes;
  };
  op.cases.allows = [shapes = op.cases.shapes](DType, const Attributes& attributes) {
    try {
      return !shapes(attributes, {{"M", 2}, {"K", 2}, {"N", 2}}).empty();
    } catch (const InputError&) {
      return false;
    }
  };
}

// Codes over the format's range, as real ones are. For FP8, a range that leaves f16 room for sums.
Recipe usual_codes(const QuantizedLayout& layout) {
  if (!is_real(layout.stored_type()) || facts(layout.format).bits < 8) return {Distribution::bits};
  return {Distribution::normal, is_working_type(layout.format) ? 1.0 : 16};
}

std::vector<Scenario> scenarios_of_codes(const Op& op, const Attributes& attributes) {
  Scenario usual{10};
  std::vector<std::string> codes;
  for (const std::string name : {"q", "a", "b"}) {
    if (std::ranges::count(op.inputs, name, &OperandRule::name) == 0) continue;
    const std::string suffix = name == "q" ? "" : "_" + name;
    usual.recipes[codes.emplace_back(name)] = usual_codes(layout_in(attributes, suffix.c_str()));
    usual.recipes["scale" + suffix] = {
        scale_type(attributes) == DType::e8m0 ? Distribution::powers : Distribution::positive,
        0x1p-4};
  }
  std::vector<Scenario> all(4, usual);
  all[1].recipes["tensor_scale"] = {Distribution::empty};
  if (codes.size() == 2) all[1].recipes["bias"] = {Distribution::empty};
  all[2].weight = all[3].weight = 3;
  for (const std::string& name : codes) {
    all[2].recipes[name] = {Distribution::positive, 4};
    all[3].recipes[name] =
        codes.size() == 1 ? Recipe{Distribution::bits} : Recipe{Distribution::sparse, 2};
  }
  return all;
}

std::vector<Scenario> scenarios_of_values(DType dtype, const Attributes&) {
  using enum Distribution;
  std::vector<Scenario> all;
  for (const Recipe& x : {Recipe{},
                          {normal, 4},
                          {sparse},
                          {positive},
                          {integers, 1.25},
                          {powers, 1.75},
                          {normal, 0x1p9},
                          {normal, dtype == DType::f16 ? 0x1p13 : 0x1p16},
                          {normal, 0x1p-9},
                          {constant, 0}}) {
    all.push_back({all.size() < 2 ? 6U : 2U, {{"x", x}, {"tensor_scale", {empty}}}});
  }
  all.insert(all.end(), {{4, {}}, {2, {{"tensor_scale", {powers, 0x1p-8}}}}});
  return all;
}

void add_quantize(Catalogue& catalogue) {
  Op op("quantize");
  op.formulas = R"(q = round(x / (scale * tensor_scale)) + zero_point
amax is a block's largest abs(x / tensor_scale), and top the format's largest value. scale is:
  amax        amax / top, in f32
  full_range  amax / (top + 1/2), for integers
  min_max     (max - min) / top over the block and 0, with zero_point = round(-min / scale)
  floor       2^(floor(log2(amax)) - floor(log2(top))), in E8M0: the rule of OCP's MX formats
  ceil        the same with ceil(log2(amax))
  even        as floor, once amax is rounded to the format's digits
  rceil       2^ceil(log2(amax / top))
  nvfp4       amax / top, in E4M3FN; it may be kept from 2^-6 to 448
  none        1, and is not written)";
  op.conventions = R"(Blocks begin at the first row and column, and the last may be shorter.
A block of zeros may have any finite scale. A zero may have either sign.
A NaN must stay one, through its code or its block's scale, and so must an infinity unless it
saturates. Beside a scale that is not finite, any codes are right.
Without saturate, what overflows after rounding is an infinity in E5M2, and otherwise NaN.)";
  op.bound =
      R"(A scale is right within six roundings of f32, and codes are judged against the kernel's own.
Where those roundings can move a value across a boundary, either code is right. With scales that
are powers of two nothing rounds, so ties must follow their rule.
Stochastic rounding gives one of two neighbours, and must be unbiased over the tensor.)";
  op.exact = quantize_exactly;
  op.is_random = [](const Attributes& attributes) {
    return attributes.text("rounding") == "stochastic";
  };
  draw_matrices(op, {{"M"}, {"K", true}});
  op.cases.scenarios = scenarios_of_values;
  op.cases.violations = {extra_axis("x", 0)};
  op.cases.model_layers = {{{"M", 256}, {"K", 4096}}};
  catalogue.push_back(op);

  Op backward("quantize_grad");
  backward.formulas =
      "dx = dy where x / (scale * tensor_scale) + zero_point rounds to within the format's range, "
      "else 0";
  backward.conventions =
      "dy is the gradient of the dequantised value. The scale counts as a constant.";
  backward.bound = "At the edge of the range, dx may be anything from 0 to dy.";
  backward.mathematics = Mathematics::from([](auto& call) { pass_straight_through(call); });
  backward.input("x").takes_nan = backward.input("scale").takes_nan = false;
  draw_matrices(backward, {{"M"}, {"K", true}});
  backward.cases.scenarios = scenarios_of_values;
  backward.cases.violations = {longer_axis("scale", 2, 1)};
  catalogue.push_back(std::move(backward));
}

void add_reader_of_codes(Catalogue& catalogue, const char* name, const char* formulas,
                         Mathematics mathematics) {
  Op op(name);
  op.formulas = formulas;
  op.conventions = "Codes, scales and zero points are laid out as quantize gives them.";
  op.mathematics = std::move(mathematics);
  const bool is_product = op.name.starts_with("scaled_matmul");
  op.bound = is_product ? "Scales may be applied before or after the sums, which may take any "
                          "order.\n--products fp8 accepts the short accumulator of an H100."
                        : "A rounding for each product, and sums in any order.";
  draw_matrices(op, is_product ? std::vector<Axis>{{"M"}, {"K", true}, {"N"}}
                               : std::vector<Axis>{{"M"}, {"K", true}});
  op.cases.scenarios = [op](DType, const Attributes& attributes) {
    return scenarios_of_codes(op, attributes);
  };
  const char* scale = is_product ? "scale_b" : "scale";
  op.cases.violations = {longer_axis(scale, op.input_index(scale), 1)};
  if (is_product) {
    op.multiply_adds = [first = op.input_index("a")](const Attributes& attributes,
                                                     const TensorTypes& in) {
      return static_cast<double>((first + 1) * element_count(in[first].shape) *
                                 layout_in(attributes, "_a").codes_in_each()) *
             static_cast<double>(in[first + 1].shape[0]);
    };
    op.cases.is_costly = true;
    op.cases.model_layers = {{{"M", 128}, {"K", 1024}, {"N", 256}}};
  }
  op.held_scalars = [infer = op.infer](const Attributes& attributes, const TensorTypes& in) {
    double scalars = 0;
    for (const TensorType& type : in) scalars += 2 * static_cast<double>(element_count(type.shape));
    for (const OutputType& type : infer(attributes, in))
      scalars += 3 * static_cast<double>(element_count(type.shape));
    return scalars;
  };
  catalogue.push_back(std::move(op));
}

}  // namespace

void define_quantization(Catalogue& catalogue) {
  add_quantize(catalogue);
  add_reader_of_codes(catalogue, "dequantize", "y = (q - zero_point) * scale * tensor_scale",
                      Mathematics::from([](auto& call) { dequantize_codes(call); }));
  add_reader_of_codes(catalogue, "dequantize_grad",
                      "dscale = sum over its block of dy * (q - zero_point) * tensor_scale",
                      Mathematics::from([](auto& call) { differentiate_scales(call); }));
  add_reader_of_codes(
      catalogue, "scaled_matmul",
      "A = a * scale_a,  B = (b - zero_point_b) * scale_b * tensor_scale\ny = A * B^T + bias",
      Mathematics::from([](auto& call) { multiply_scaled(call, false); }));
  add_reader_of_codes(catalogue, "scaled_matmul_grad",
                      "A = a * scale_a,  B = (b - zero_point_b) * scale_b * tensor_scale\nda = dy "
                      "* B,  db = dy^T * A: the gradients of A and B.  dbias = sum(dy)",
                      Mathematics::from([](auto& call) { multiply_scaled(call, true); }));
}

}  // namespace gradgate
