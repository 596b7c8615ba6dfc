// Layers whose products are summed as NVIDIA's tensor cores sum them. One step adds a block
// of exact products to the accumulator: each is cut toward zero to a number of bits below the
// largest exponent among them, and their exact sum is cut to f32. This follows published
// descriptions of the hardware, and has not been compared with any.

#include "optimized/support/quantized.hpp"
#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

struct TensorCore {
  std::int64_t block;  // The products in one step.
  int fraction_bits;
  int result_digits = 24;
};

constexpr TensorCore kA100{8, 24}, kH100{16, 25}, kH100InTf32{8, 25}, kH100InFp8{32, 13, 14};

double dot_on(const TensorCore& core, const double* a, const double* b, std::int64_t count) {
  double sum = 0;
  for (std::int64_t first = 0; first < count; first += core.block) {
    const std::int64_t end = std::min(first + core.block, count);
    // A product is not renormalised, so its exponent is the sum of its factors'.
    double top = std::fabs(cut_to_digits(sum, 1)), plain = sum;
    for (std::int64_t term = first; term < end; ++term) {
      top = std::max(top, std::fabs(cut_to_digits(a[term], 1) * cut_to_digits(b[term], 1)));
      plain += a[term] * b[term];
    }
    if (top == 0 || !std::isfinite(plain)) {
      sum = plain;
      continue;
    }
    const double steps = std::ldexp(1 / top, core.fraction_bits);
    auto total = static_cast<std::int64_t>(sum * steps);
    for (std::int64_t term = first; term < end; ++term)
      total += static_cast<std::int64_t>(a[term] * b[term] * steps);
    sum = static_cast<float>(cut_to_digits(static_cast<double>(total) / steps, core.result_digits));
  }
  return sum;
}

// In f32 it keeps so many digits of each factor. With all 24, it uses no tensor core, as in f64.
void run_on(const TensorCore& core, int f32_digits, const Job& job) {
  Values x = read(job.inputs[0]), weight = read(job.inputs[1]);
  const std::int64_t columns = job.inputs[1].shape[0], depth = job.inputs[1].shape[1];
  const Values bias = read_or(job.inputs[2], {columns}, 0);
  const bool cuts_factors = job.call.dtype.bits == 32 && f32_digits < 24;
  for (Values* factors : {&x, &weight}) {
    for (double& factor : *factors)
      factor = cuts_factors ? cut_to_digits(factor, f32_digits) : factor;
  }
  Values y(plugin::product(job.y_shape));
  for (std::int64_t output = 0; output < std::ssize(y); ++output) {
    const double *row = x.data() + output / columns * depth,
                 *column = weight.data() + output % columns * depth;
    if (job.call.dtype.bits == 16 || cuts_factors) {
      y[output] = dot_on(cuts_factors ? kH100InTf32 : core, row, column, depth);
    } else {
      for (std::int64_t term = 0; term < depth; ++term)
        y[output] = job.round(y[output] + row[term] * column[term]);
    }
    y[output] = job.round(y[output] + bias[output % columns]);
  }
  write(job.outputs[0], y);
}

// DeepSeek-V3 moves its sums out of the tensor cores after every 128 terms.
void run_in_fp8(const Job& job) {
  const auto codes = [&](std::size_t input, const char* suffix) {
    const std::vector<float> values =
        plugin::Quantization(job, suffix).read_codes(job.inputs[input]);
    return Values(values.begin(), values.end());
  };
  const Values a = codes(0, "_a"), b = codes(1, "_b");
  const std::int64_t columns = job.y_shape[1], depth = job.inputs[0].shape[1];
  const std::vector<float> row_scales = plugin::read_scales(job.inputs[2]),
                           column_scales = plugin::read_scales(job.inputs[3]);
  const Values bias = read_or(job.inputs[4], {columns}, 0);
  const double tensor_scale = read_or(job.inputs[5], {1}, 1)[0];
  const std::int64_t run = job.fault.empty() ? 1 : job.fault == "fp8_sums_promoted" ? 128 : depth;
  const TensorCore core = job.fault.empty()                   ? kH100
                          : job.fault == "fp8_sums_of_6_bits" ? TensorCore{32, 6, 7}
                                                              : kH100InFp8;
  Values y(plugin::product(job.y_shape));
  for (std::int64_t output = 0; output < std::ssize(y); ++output) {
    const std::int64_t row = output / columns, column = output % columns;
    for (std::int64_t first = 0; first < depth; first += run) {
      y[output] =
          job.round(y[output] + dot_on(core, &a[row * depth + first], &b[column * depth + first],
                                       std::min(run, depth - first)));
    }
    y[output] = job.round(job.round(y[output] * row_scales[row]) *
                              job.round(column_scales[column] * tensor_scale) +
                          bias[column]);
  }
  write(job.outputs[0], y);
}

void declare_fp8_rows(gradgate_declaration& declaration) {
  declaration.attributes =
      "format_a=e4m3fn; format_a=e5m2; format_b=e4m3fn; block_a=1x0; block_b=1x0";
}

}  // namespace

void add_tensor_cores(std::vector<Kernel>& kernels) {
  add_family(kernels, [](const Job& job) { run_on(kA100, 24, job); },
             {"a100_tensor_cores", "linear", "sums 16-bit products as an A100 does"}, {});
  add_family(
      kernels,
      [](const Job& job) {
        run_on(kH100, job.fault.empty() ? 24 : job.fault == "cut_tf32" ? 11 : 8, job);
      },
      {"h100_tensor_cores", "linear", "sums 16-bit products as an H100 does"},
      {{"cut_tf32", "linear", "gives f32 factors to an H100's TF32 instruction, as Triton does"},
       {"cut_to_7_bits", "linear", "keeps 7 fraction bits of its f32 factors"}});
  add_family(
      kernels, run_in_fp8,
      {"fp8_sums_in_f32", "scaled_matmul", "scales whole sums of FP8 products", declare_fp8_rows},
      {{"h100_fp8_sums", "scaled_matmul", "sums FP8 products with an H100's 13 bits",
        declare_fp8_rows},
       {"fp8_sums_promoted", "scaled_matmul", "does so for 128 terms at a time", declare_fp8_rows},
       {"fp8_sums_of_6_bits", "scaled_matmul", "sums FP8 products with 6 bits", declare_fp8_rows}});
}

}  // namespace gradgate::zoo
