// Activations from a GPU's approximate instructions, and from a table. Only the instructions'
// largest errors are published, so each is the exact function, cut to an error of that size.

#include <numbers>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

float approximate_exp(float x) {
  const double power = cut_to_digits(std::exp2(double{x * std::numbers::log2e_v<float>}), 23);
  return power < 0x1p-126 ? 0 : static_cast<float>(power);
}

// Its error is absolute where the logarithm is small.
float approximate_log(float x, int fraction_bits) {
  const double exact = std::log2(double{x});
  const double near = std::fabs(exact) < 1
                          ? std::ldexp(std::trunc(std::ldexp(exact, fraction_bits)), -fraction_bits)
                          : cut_to_digits(exact, fraction_bits + 1);
  return static_cast<float>(near) * std::numbers::ln2_v<float>;
}

float approximate_tanh(float x, int digits = 11) {
  return static_cast<float>(round_to_digits(std::tanh(double{x}), digits));
}

double gelu_of(const Job& job, double x) {
  if (job.text("approximate") != "tanh") return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  return x / (1 + std::exp(-2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * x *
                           (1 + 0.044715 * x * x)));
}

// ggml looks up f16 results by their f16 arguments, between -10 and 10.
double gelu_from_table(const Job& job, double x) {
  if (job.fault.empty() || !(std::fabs(x) < 10)) return gelu_of(job, x);
  const FloatType type = job.fault == "gelu_from_f16_table" ? FloatType::f16 : FloatType::bf16;
  return narrow(type, gelu_of(job, narrow(type, x)));
}

double approximated(const Job& job, float x) {
  if (job.op == "gelu") return gelu_from_table(job, x);
  if (job.op == "exp") return approximate_exp(x);
  if (job.op == "sigmoid")
    return job.fault == "fast_sigmoid" ? (1 + approximate_tanh(x / 2)) / 2
                                       : 1 / (1 + approximate_exp(-x));
  if (job.fault.empty()) return job.op == "log" ? std::log(x) : std::tanh(x);
  if (job.op == "log") return approximate_log(x, job.fault == "fast_log" ? 22 : 16);
  return approximate_tanh(x, job.fault == "fast_tanh" ? 11 : 8);
}

void run_approximation(const Job& job) {
  Values values = read(job.inputs[0]);
  for (double& value : values) value = approximated(job, static_cast<float>(value));
  write(job.outputs[0], values);
}

void declare_table_error(gradgate_declaration& declaration) {
  declaration.relative_error = 0x1p-9;
  declaration.absolute_error = 0x1p-13;
}

}  // namespace

void add_fast_functions(std::vector<Kernel>& kernels) {
  const std::size_t first = kernels.size();
  add_family(kernels, run_approximation,
             {"triton_exp", "exp", "scales its argument for ex2.approx"},
             {{"fast_log", "log", "uses lg2.approx, whose error near 1 is absolute"},
              {"coarse_log", "log", "keeps 16 bits of the logarithm"},
              {"fast_tanh", "tanh", "uses tanh.approx, which has 11 bits"},
              {"coarse_tanh", "tanh", "keeps 8 bits of tanh"},
              {"fast_sigmoid", "sigmoid", "takes (1 + tanh.approx(x / 2)) / 2"},
              {"gelu_from_f16_table", "gelu", "reads an f16 table, and states its error",
               declare_table_error},
              {"gelu_from_bf16_table", "gelu", "states that error, and reads a bf16 table",
               declare_table_error}});
  add_variants(kernels, run_approximation,
               {{"triton_sigmoid", "sigmoid", "divides by 1 + ex2.approx"}});
  for (Kernel& kernel : std::span(kernels).subspan(first)) kernel.widest_bits = 32;
}

}  // namespace gradgate::zoo
