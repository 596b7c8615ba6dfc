// Activations and arithmetic.

#include <numbers>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

template <class Real>
Real gelu(const Job& job, Real x, bool approximates) {
  const Real density = std::numbers::inv_sqrtpi_v<Real> / std::numbers::sqrt2_v<Real>;
  if (!approximates) {
    const Real share = std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2;
    return job.is_backward ? share + x * density * std::exp(-x * x / 2) : x * share;
  }
  const auto cubic = static_cast<Real>(0.044715);
  const Real share = 1 / (1 + std::exp(-4 * density * x * (1 + cubic * x * x)));
  if (!job.is_backward) return x * share;
  const Real growth = job.fault == "gelu_cubic_slope" ? 1 : 3;
  return share + x * share * (1 - share) * 4 * density * (1 + growth * cubic * x * x);
}

// y, or in a backward the slope.
template <class Real>
Real activation(const Job& job, Real x, bool is_other_form) {
  if (job.op == "gelu") return gelu(job, x, is_other_form || job.fault == "gelu_always_tanh");
  if (job.op == "relu") {
    if (job.is_backward) return job.fault == "relu_passes_zero_output" ? x >= 0 : x > 0;
    return job.fault == "relu_swallows_nan" ? std::fmax(x, Real(0)) : x < 0 ? 0 : x;
  }
  const Real y = is_other_form                      ? x
                 : job.fault == "sigmoid_overflows" ? std::exp(x) / (1 + std::exp(x))
                                                    : 1 / (1 + std::exp(-x));
  return job.is_backward ? y * (1 - y) : y;
}

void run_activation(const Job& job) {
  const bool is_other_form =
      job.op == "gelu" ? job.text("approximate") == "tanh" : job.receives_output();
  Values values = read(job.inputs[0]);
  const Values dy = job.is_backward ? read(job.dy) : Values(values.size(), 1);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const double x = values[index];
    values[index] =
        job.round(dy[index] * (job.call.dtype.bits == 64
                                   ? activation(job, x, is_other_form)
                                   : activation(job, static_cast<float>(x), is_other_form)));
  }
  write(job.outputs[0], values);
}

double binary_slope(const Job& job, double a, double b, std::size_t input) {
  if (job.op == "div") return input == 0 ? job.round(1 / b) : -job.round(job.round(a / b) / b);
  if (job.op == "maximum") {
    if (a == b) return input == 0 || job.fault == "maximum_doubles_ties";
    return (a > b) == (input == 0);
  }
  if (input == 1)
    return a == 0 && b >= 0 && job.fault != "pow_log_of_zero"
               ? 0
               : job.round(std::pow(a, b) * std::log(a));
  return b == 0 ? 0 : job.round(b * std::pow(a, b - 1));
}

void run_binary(const Job& job) {
  const Values a = read(job.inputs[0].broadcast_to(job.y_shape));
  const Values b = read(job.inputs[1].broadcast_to(job.y_shape));
  if (!job.is_backward) {
    Values y(a.size());
    for (std::size_t index = 0; index < y.size(); ++index)
      y[index] = job.round(a[index] * job.round(1 / b[index]));
    return write(job.outputs[0], y);
  }
  const Values dy = read(job.dy);
  for (const std::size_t input : {0, 1}) {
    const View& output = job.outputs[input];
    Values sums(output.size());
    const View places = View::dense(nullptr, output.dtype, output.shape).broadcast_to(job.y_shape);
    const bool overwrites = job.fault == "unit_axis_not_summed" && output.rank() == job.dy.rank();
    std::size_t index = 0;
    plugin::Runs(places, places).for_each([&](const plugin::Run& run) {
      for (std::int64_t step = 0; step < run.length; ++step, ++index) {
        double& sum = sums[run.first + step * run.first_stride];
        sum = job.round((overwrites ? 0 : sum) +
                        job.round(dy[index] * binary_slope(job, a[index], b[index], input)));
      }
    });
    write(output, sums);
  }
}

}  // namespace

void add_pointwise(std::vector<Kernel>& kernels) {
  add_family(kernels, run_activation,
             {"plain_gelu", "gelu*", "through erfc, and the sigmoid for tanh"},
             {{"gelu_always_tanh", "gelu", "uses the tanh approximation where erf is asked for"},
              {"gelu_cubic_slope", "gelu_grad", "forgets the 3 in the slope of x^3"},
              {"relu_swallows_nan", "relu", "uses fmax, which drops a NaN"},
              {"relu_passes_zero_output", "relu_grad", "passes dy where the saved y is 0"},
              {"sigmoid_overflows", "sigmoid", "takes exp(x) / (1 + exp(x))"}});
  add_family(
      kernels, run_binary, {"plain_div", "div*", "multiplies by the reciprocal, serial sums"},
      {{"unit_axis_not_summed", "div_grad", "sums over added axes, but not over those of extent 1"},
       {"maximum_doubles_ties", "maximum_grad", "gives both sides of a tie all of dy"},
       {"pow_log_of_zero", "pow_grad", "multiplies 0 by log(0)"}});
}

}  // namespace gradgate::zoo
