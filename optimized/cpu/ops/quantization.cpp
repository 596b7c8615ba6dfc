// quantize, dequantize and scaled_matmul. A product decodes its factors and multiplies them in f32.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/quantization_kernels.hpp"
#include "optimized/cpu/products/matrix.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "optimized/support/quantized.hpp"

namespace gradgate::cpu {
namespace {

using plugin::Codec;
using plugin::Quantization;

float tensor_scale_of(const View& optional) {
  return optional.is_absent() ? 1 : plugin::read_scales(optional)[0];
}

// Calls visit(first, end, block) for each run of a row's elements that share a scale.
template <class Visit>
void for_each_run_in_row(const Quantization& layout, const View& scales, std::int64_t row,
                         std::int64_t columns, const Visit& visit) {
  for (std::int64_t column = 0; column < columns;) {
    const std::int64_t count = std::min(layout.block_columns, columns - column);
    visit(row * columns + column, row * columns + column + count,
          layout.block_of(row, column, scales));
    column += count;
  }
}

// Uniform from 0 to 1.
float noise_at(std::uint64_t index) {
  std::uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
  return static_cast<float>((bits ^ bits >> 32) * 0xd6e8feb86659fd93 >> 40) * 0x1p-24F;
}

void quantize(const Context& context, const Arguments& given) {
  const Quantization layout(given);
  const Codec& codec = *layout.codec;
  const View& scale_view = given.outputs[1];
  const std::int64_t rows = given.inputs[0].shape[0], columns = given.inputs[0].shape[1];
  const Pieces<float> x(context, given.inputs[0]);
  const float tensor_scale = tensor_scale_of(given.inputs[1]);
  if (!(tensor_scale > 0 && std::isfinite(tensor_scale)))
    plugin::throw_invalid("tensor_scale must be positive");

  std::vector<plugin::Extremes> extremes(scale_view.size());
  const bool is_asymmetric = codec.least == 0, saturates = given.flag("saturate");
  const bool needs_extremes = is_asymmetric || given.text("scale_rule") != "none";
  for (std::int64_t row = 0; needs_extremes && row < rows; ++row) {
    const InputPiece values(x, row * columns, columns);
    for_each_run_in_row(layout, scale_view, row, columns, [&](auto first, auto end, auto block) {
      for (; first < end; ++first) extremes[block].meet(values.data()[first - row * columns]);
    });
  }
  std::vector<float> scales(extremes.size());
  const Result<float> zero_points(context, given.outputs[2]);
  for (std::int64_t block = 0; block < std::ssize(scales); ++block) {
    scales[block] = plugin::scale_for(given, codec, extremes[block], tensor_scale);
    const float zero =
        is_asymmetric ? std::rint(-extremes[block].least / tensor_scale / scales[block]) : 0;
    zero_points[block] = std::fmin(zero, codec.largest);
  }

  std::vector<std::uint8_t> codes(rows * columns);
  const EncodeKernel encode = encode_kernel(context.target);
  const std::string_view rounding = given.text("rounding");
  for_each_item(context, rows, columns, [&](std::int64_t row) {
    const std::int64_t start = row * columns;
    const InputPiece values(x, start, columns);
    const Scratch<float> thresholds(columns);
    if (rounding == "stochastic") {
      for (std::int64_t column = 0; column < columns; ++column)
        thresholds.data()[column] = noise_at(start + column);
    } else if (rounding != "even") {
      fill_with(thresholds.data(), columns, rounding == "away" ? std::nextafter(0.5F, 0.F) : 0.5F);
    }
    for_each_run_in_row(layout, scale_view, row, columns, [&](auto first, auto end, auto block) {
      const plugin::NumberFormat& format = codec;
      encode({format, tensor_scale, scales[block], zero_points[block], saturates},
             values.data() + first - start,
             rounding == "even" ? nullptr : thresholds.data() + first - start, end - first,
             &codes[first]);
    });
  });
  layout.write_codes(std::move(codes), given.outputs[0]);
  plugin::write_scales(scales, scale_view);
  zero_points.commit();
}

// Calls visit(index, zero point, scale, block) for each element of a matrix of this shape.
template <class Visit>
void for_each_code(const Context& context, const Quantization& layout, const Shape& shape,
                   const View& scale_view, const View& zero_view, const Visit& visit) {
  const std::vector<float> scales = plugin::read_scales(scale_view);
  const Source<float> zero_points(context, zero_view, scale_view.shape, 0);
  for_each_item(context, shape[0], shape[1], [&](std::int64_t row) {
    for_each_run_in_row(layout, scale_view, row, shape[1], [&](auto first, auto end, auto block) {
      for (; first < end; ++first) visit(first, zero_points[block], scales[block], block);
    });
  });
}

struct Decoded {
  Shape shape;
  std::vector<float> values;

  Decoded(const Context& context, const Quantization& layout, const View& codes)
      : shape{codes.shape[0], codes.shape[1] * (layout.is_packed ? 2 : 1)} {
    if (layout.codec != nullptr) {
      values = layout.read_codes(codes);
    } else {
      const Source<float> plain(context, codes);
      values.assign(plain.data(), plain.data() + codes.size());
    }
  }

  Matrix<const float> matrix() const {
    return Matrix<const float>::dense(values.data(), shape[0], shape[1]);
  }
};

Decoded dequantized(const Context& context, const Quantization& layout, const View& codes,
                    const View& scales, const View& zero_points, float tensor_scale) {
  Decoded decoded(context, layout, codes);
  for_each_code(context, layout, decoded.shape, scales, zero_points,
                [&](auto index, float zero, float scale, auto) {
                  decoded.values[index] = (decoded.values[index] - zero) * (scale * tensor_scale);
                });
  return decoded;
}

void dequantize(const Context& context, const Arguments& given) {
  const Quantization layout(given);
  const std::vector<View>& in = given.inputs;
  const float tensor_scale = tensor_scale_of(in[2]);
  if (!given.is_backward) {
    const Result<float> y(context, given.outputs[0]);
    std::ranges::copy(dequantized(context, layout, in[0], in[1], in[3], tensor_scale).values,
                      y.data());
    return y.commit();
  }
  const Decoded codes(context, layout, in[0]);
  const Source<float> dy(context, given.dy);
  Totals totals(in[1].size());
  for_each_code(context.single_threaded(), layout, codes.shape, in[1], in[3],
                [&](auto index, float zero, float, auto block) {
                  totals[block].add(dy[index] * (codes.values[index] - zero) * tensor_scale);
                });
  store_totals<float>(context, totals, given.outputs[0]);
}

void pass_within_range(const Context& context, const Arguments& given) {
  const Quantization layout(given);
  const Codec& codec = *layout.codec;
  const float high = codec.largest + codec.spacing(codec.largest) / 2,
              low = codec.least - codec.spacing(codec.least) / 2;
  const float tensor_scale = tensor_scale_of(given.inputs[2]);
  const Source<float> dy(context, given.dy), x(context, given.inputs[0]);
  const Result<float> dx(context, given.outputs[0]);
  for_each_code(context, layout, given.dy.shape, given.inputs[1], given.inputs[3],
                [&](auto index, float zero, float scale, auto) {
                  const float code = x[index] / (scale * tensor_scale) + zero;
                  dx[index] = code > low && code < high ? dy[index] : 0;
                });
  dx.commit();
}

void scaled_product(const Context& context, const Arguments& given) {
  const std::vector<View>& in = given.inputs;
  const Decoded a = dequantized(context, Quantization(given, "_a"), in[0], in[2],
                                View::absent(given.call.dtype), 1);
  const Decoded b =
      dequantized(context, Quantization(given, "_b"), in[1], in[3], in[6], tensor_scale_of(in[5]));
  const auto store = [&](Matrix<const float> left, Matrix<const float> right, const View& bias,
                         const View& output) {
    const Result<float> result(context, output);
    const Source<float> start(context, bias, output.shape, 0);
    std::copy_n(start.data(), output.size(), result.data());
    multiply<float>(context, {left, right,
                              Matrix<float>::dense(result.data(), output.shape[0], output.shape[1]),
                              Writing::add});
    result.commit();
  };
  if (!given.is_backward)
    return store(a.matrix(), b.matrix().transposed(), in[4], given.outputs[0]);
  const Source<float> upstream(context, given.dy);
  const auto dy = Matrix<const float>::dense(upstream.data(), a.shape[0], b.shape[0]);
  store(dy, b.matrix(), View::absent(given.call.dtype), given.outputs[0]);
  store(dy.transposed(), a.matrix(), View::absent(given.call.dtype), given.outputs[1]);
  if (!given.outputs[2].is_absent()) store_sums<float>(context, given.dy, given.outputs[2]);
}

}  // namespace

void quantization(const Context& context, const gradgate_call& call) {
  const Arguments given(call);
  if (given.op == "scaled_matmul") return scaled_product(context, given);
  if (given.op == "dequantize") return dequantize(context, given);
  given.is_backward ? pass_within_range(context, given) : quantize(context, given);
}

}  // namespace gradgate::cpu
