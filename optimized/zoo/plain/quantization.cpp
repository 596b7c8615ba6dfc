// Quantisation one element at a time, multiplying by the reciprocal of each scale.

#include <random>

#include "optimized/support/quantized.hpp"
#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

plugin::Quantization layout_of(const Job& job, const std::string& suffix = "") {
  plugin::Quantization layout(job, suffix);
  if (layout.is_packed && job.fault.starts_with("swapped_nibbles"))
    layout.is_high_first = !layout.is_high_first;
  return layout;
}

// Of a magnitude in spacings.
double whole_steps(const Job& job, double steps) {
  const std::string_view rounding = job.text("rounding");
  if (job.fault == "truncated_codes") return std::floor(steps);
  if (rounding == "stochastic" && job.fault != "stochastic_is_nearest") {
    static std::mt19937 generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must repeat.
    return std::floor(steps + std::uniform_real_distribution()(generator));
  }
  if (rounding == "away" || job.fault == "ties_always_away") return std::floor(steps + 0.5);
  return rounding == "toward_zero" ? std::ceil(steps - 0.5) : std::rint(steps);
}

void quantize_plainly(const Job& job) {
  const plugin::Quantization layout = layout_of(job);
  const plugin::Codec& codec = *layout.codec;
  const Values x = read(job.inputs[0]);
  const std::int64_t columns = job.inputs[0].shape[1];
  const auto tensor_scale = static_cast<float>(read_or(job.inputs[1], {1}, 1)[0]);
  const auto block_of = [&](std::int64_t index) {
    return layout.block_of(index / columns, index % columns, job.outputs[1]);
  };
  const std::int64_t whole_blocks = columns / layout.block_columns * layout.block_columns;
  std::vector<plugin::Extremes> extremes(job.outputs[1].size());
  for (std::int64_t index = 0; index < std::ssize(x); ++index) {
    if (job.fault == "ragged_block_unmeasured" && whole_blocks > 0 &&
        index % columns >= whole_blocks)
      continue;
    extremes[block_of(index)].meet(static_cast<float>(x[index]));
  }
  std::vector<float> scales;
  Values zero_points;
  for (const plugin::Extremes& one : extremes) {
    const float scale = scales.emplace_back(plugin::scale_for(job, codec, one, tensor_scale));
    zero_points.push_back(
        codec.least < 0 ? 0
                        : std::fmin(std::rint(-one.least / (scale * tensor_scale)), codec.largest));
  }
  const bool saturates =
      job.flag("saturate") && (job.fault != "missing_saturation" || !codec.has_nan());
  std::vector<std::uint8_t> codes(x.size());
  for (std::int64_t index = 0; index < std::ssize(x); ++index) {
    const std::int64_t block = block_of(index);
    const auto value = static_cast<float>(
        x[index] * job.round(1 / job.round(double{scales[block]} * tensor_scale)));
    const double steps = whole_steps(job, std::fabs(value) / codec.spacing(value));
    const auto code = static_cast<float>(
        (x[index] == 0 ? 0 : std::copysign(steps * codec.spacing(value), value)) +
        zero_points[block]);
    codes[index] = codec.encode(saturates ? std::clamp(code, codec.least, codec.largest) : code);
  }
  layout.write_codes(std::move(codes), job.outputs[0]);
  plugin::write_scales(scales, job.outputs[1]);
  write(job.outputs[2], zero_points);
}

Values dequantize_plainly(const Job& job, const std::string& suffix, const View& codes,
                          const View& scale_view, const View& zero_view) {
  const plugin::Quantization layout = layout_of(job, suffix);
  Values values = layout.codec == nullptr ? read(codes) : Values();
  if (layout.codec != nullptr)
    std::ranges::copy(layout.read_codes(codes), std::back_inserter(values));
  const std::vector<float> scales = plugin::read_scales(scale_view);
  const Values zero_points = read_or(zero_view, scale_view.shape, 0);
  const std::int64_t columns = codes.shape[1] * (layout.is_packed ? 2 : 1);
  for (std::int64_t index = 0; index < std::ssize(values); ++index) {
    std::int64_t column = index % columns;
    if (job.fault.starts_with("scale_from_next_block")) column = std::min(column + 1, columns - 1);
    if (job.fault == "ragged_block_takes_last_scale" && columns > layout.block_columns)
      column = std::min(column, columns / layout.block_columns * layout.block_columns - 1);
    const std::int64_t block = layout.block_of(index / columns, column, scale_view);
    values[index] = job.round((values[index] - zero_points[block]) * scales[block]);
  }
  return values;
}

void run_quantized(const Job& job) {
  if (job.op == "quantize") return quantize_plainly(job);
  const std::vector<View>& in = job.inputs;
  const bool is_product = job.op == "scaled_matmul";
  const double tensor_scale = read_or(in[is_product ? 5 : 2], {1}, 1)[0];
  if (!is_product) {
    Values y = dequantize_plainly(job, "", in[0], in[1], in[3]);
    for (double& value : y) value = job.round(value * tensor_scale);
    return write(job.outputs[0], y);
  }
  const Values a = dequantize_plainly(job, "_a", in[0], in[2], View::absent(job.call.dtype)),
               b = dequantize_plainly(job, "_b", in[1], in[3], in[6]);
  Values y = read_or(in[4], job.y_shape, 0);
  for (std::int64_t output = 0, columns = job.y_shape[1]; output < std::ssize(y); ++output) {
    const std::int64_t depth = std::ssize(b) / columns;
    double sum = 0;
    for (std::int64_t term = 0; term < depth; ++term)
      sum =
          job.round(sum + a[output / columns * depth + term] * b[output % columns * depth + term]);
    y[output] = job.round(y[output] + sum * tensor_scale);
  }
  write(job.outputs[0], y);
}

}  // namespace

void add_quantization(std::vector<Kernel>& kernels) {
  add_family(
      kernels, run_quantized,
      {"plain_quantization", "*quantize", "multiplies by each scale's reciprocal"},
      {{"swapped_nibbles", "quantize", "packs each pair of codes the other way round"},
       {"truncated_codes", "quantize", "rounds its codes toward zero"},
       {"ties_always_away", "quantize", "rounds ties away from zero, whatever is asked"},
       {"missing_saturation", "quantize", "lets FP8 codes overflow"},
       {"ragged_block_unmeasured", "quantize", "takes no amax over a last block that is short"},
       {"stochastic_is_nearest", "quantize", "rounds to nearest where it should at random"},
       {"scale_from_next_block", "dequantize", "gives a block's last element the next scale"}});
  add_family(kernels, run_quantized,
             {"plain_scaled_matmul", "scaled_matmul", "dequantises, and sums serially"},
             {{"swapped_nibbles_in_product", "scaled_matmul",
               "unpacks each pair of codes the other way round"},
              {"scale_from_next_block_in_product", "scaled_matmul",
               "gives a block's last term the next scale"},
              {"ragged_block_takes_last_scale", "scaled_matmul",
               "gives a short last block the scale before it"}});
}

}  // namespace gradgate::zoo
