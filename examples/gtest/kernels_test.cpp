// One GoogleTest test for each op and type, from kernels in this program and from a plugin.

#include <algorithm>
#include <cmath>
#include <gradgate/conformance_gtest.hpp>

using gradgate::DType;
using gradgate::KernelCall;

// The kernels under test. Yours might copy to a device, launch, and copy back.
void silu(const float* x, float* y, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] / (1 + std::exp(-x[i]));
}

gradgate::Kernels my_kernels() {
  return {{"silu", DType::f32,
           [](const KernelCall& call) {
             const auto x = call.input<float>("x");
             const auto y = call.output<float>("y");
             if (!x.is_dense() || !y.is_dense()) throw gradgate::Unsupported("strides");
             silu(x.data, y.data, x.size());
           }},
          {"leaky_relu_grad", DType::f64, [](const KernelCall& call) {
             const auto dy = call.input<double>("dy");
             const auto x = call.input<double>("x");
             const auto dx = call.output<double>("dx");
             if (!std::ranges::equal(dy.shape, x.shape)) throw std::invalid_argument("shapes");
             const double slope = call.real("negative_slope");
             for (std::int64_t i = 0; i < x.size(); ++i) dx[i] = dy[i] * (x[i] > 0 ? 1 : slope);
           }}};
}

GRADGATE_CONFORMANCE_TESTS(Lambdas, my_kernels(), {.level = "quick"});

// For your own plugin, give its path in place of "cpu".
GRADGATE_CONFORMANCE_TESTS(Plugin, "cpu",
                           {.ops = {"softmax*"}, .dtypes = {DType::f32, DType::bf16}, .cases = 30});
