// The primitives for tensors of any shape: eltwise, binary, softmax, reduction, reorder and concat.

#include "optimized/onednn/operations.hpp"

namespace gradgate::onednn {
namespace {

using enum dnnl::algorithm;
using plugin::throw_unsupported;

struct Function {
  Algorithm algorithm;
  Algorithm from_output = undef;  // The same, for a backward that receives y.
  float alpha = 0;
  float beta = 0;
};

float real(const Arguments& given, const char* name) {
  return static_cast<float>(given.real(name));
}

Function softplus(const Arguments& given) {
  // From 20 on, the curve is x to within a hundredth of f32's rounding.
  if (given.real("threshold") < 20) throw_unsupported("oneDNN's soft_relu has no threshold");
  if (!kIsVersion3 && given.real("beta") != 1)
    throw_unsupported("oneDNN 2's soft_relu has no beta");
  return {eltwise_soft_relu, undef, real(given, "beta")};
}

Function power(const Arguments& given) {
  const View& exponent = given.inputs[1];
  if (exponent.size() != 1 || exponent.dtype.bits != 32) {
    throw_unsupported("oneDNN's pow takes one f32 exponent");
  }
  return {eltwise_pow, undef, 1, *static_cast<const float*>(exponent.data)};
}

Function function_of(const Arguments& given) {
  const std::string_view op = given.op;
  if (op == "relu") return {eltwise_relu, eltwise_relu_use_dst_for_bwd};
  if (op == "leaky_relu") return {eltwise_relu, undef, real(given, "negative_slope")};
  if (op == "elu") return {eltwise_elu, eltwise_elu_use_dst_for_bwd, real(given, "alpha")};
  if (op == "softplus") return softplus(given);
  if (op == "hardswish") return {eltwise_hardswish, undef, 1.0F / 6, 0.5F};
  if (op == "sigmoid") return {eltwise_logistic, eltwise_logistic_use_dst_for_bwd};
  if (op == "tanh") return {eltwise_tanh, eltwise_tanh_use_dst_for_bwd};
  if (op == "silu") return {eltwise_swish, undef, 1};
  if (op == "exp") return {eltwise_exp, eltwise_exp_use_dst_for_bwd};
  if (op == "log") return {eltwise_log};
  if (op == "sqrt") return {eltwise_sqrt, eltwise_sqrt_use_dst_for_bwd};
  if (op == "rsqrt") return {eltwise_pow, undef, 1, -0.5F};
  if (op == "reciprocal") return {eltwise_pow, undef, 1, -1};
  if (op == "mish") return {eltwise_mish};
  if (op == "abs") return {eltwise_abs};
  if (op == "clamp") return {eltwise_clip_v2, undef, real(given, "min"), real(given, "max")};
  if (op == "pow") return power(given);
  return {given.text("approximate") == "tanh" ? eltwise_gelu_tanh : eltwise_gelu_erf};
}

Algorithm binary_algorithm(std::string_view op) {
  if (op == "add") return binary_add;
  if (op == "sub") return binary_sub;
  if (op == "mul") return binary_mul;
  if (op == "minimum") return binary_min;
  return op == "div" ? binary_div : binary_max;
}

Algorithm reduction_algorithm(std::string_view op) {
  if (op == "sum") return reduction_sum;
  if (op == "mean") return reduction_mean;
  if (op == "amin") return reduction_min;
  return op == "amax" ? reduction_max : reduction_mul;
}

}  // namespace

void run_eltwise(const Launcher& launcher, const Arguments& given) {
  const Function function = function_of(given);
  const Algorithm algorithm = given.receives_output() ? function.from_output : function.algorithm;
  if (algorithm == undef) throw_unsupported("oneDNN has this gradient only from x");
  const auto forward = [&](const Layout& x, const Layout& y) {
    return describe<dnnl::eltwise_forward>(kTraining, algorithm, GRADGATE_BOTH_LAYOUTS(x, y),
                                           function.alpha, function.beta);
  };
  if (!given.is_backward) {
    return launcher.run(
        {input(DNNL_ARG_SRC, given.inputs[0], given.y_shape),
         output(DNNL_ARG_DST, given.outputs[0])},
        [&](const Layouts& at) { return Primitives{forward(at[DNNL_ARG_SRC], at[DNNL_ARG_DST])}; });
  }
  const int saved = given.receives_output() ? DNNL_ARG_DST : DNNL_ARG_SRC;
  launcher.run({input(saved, given.inputs[0]), input(DNNL_ARG_DIFF_DST, given.dy),
                output(DNNL_ARG_DIFF_SRC, given.outputs[0])},
               [&](const Layouts& at) {
                 return Primitives{describe_backward<dnnl::eltwise_backward>(
                     forward(at[saved], at[saved]), algorithm,
                     GRADGATE_BOTH_LAYOUTS(at[DNNL_ARG_DIFF_SRC], at[DNNL_ARG_DIFF_DST]), at[saved],
                     function.alpha, function.beta)};
               });
}

void run_binary(const Launcher& launcher, const Arguments& given) {
  Operands operands = {output(DNNL_ARG_DST, given.outputs[0])};
  int argument = DNNL_ARG_SRC_0;
  for (const View& source : given.inputs) {
    operands.push_back(input(argument++, source, at_rank(source.shape, given.y_shape.size())));
  }
  const float factor = given.has("alpha") ? real(given, "alpha") : 1;
#if DNNL_VERSION_MAJOR >= 3
  const View scale = View::dense(&factor, plugin::to_dtype(plugin::FloatType::f32), {1});
  if (factor != 1) operands.push_back(input(DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC_1, scale));
#endif
  launcher.run(operands, [&](const Layouts& at) -> Primitives {
    const Layout a = at[DNNL_ARG_SRC_0], b = at[DNNL_ARG_SRC_1], y = at[DNNL_ARG_DST];
#if GRADGATE_ONEDNN_HAS_LATER_OPS
    if (given.op == "where") {
      return {describe<dnnl::binary>(binary_select, a, b, at[DNNL_ARG_SRC_2], y)};
    }
#endif
    const Algorithm algorithm = binary_algorithm(given.op);
    return {factor == 1 ? describe<dnnl::binary>(algorithm, a, b, y)
                        : describe_scaled(algorithm, a, b, y, factor)};
  });
}

void run_softmax(const Launcher& launcher, const Arguments& given) {
  const Algorithm algorithm = given.op == "softmax" ? softmax_accurate : softmax_log;
  const int axis = static_cast<int>(given.axis());
  const auto forward = [&](const Layout& x, const Layout& y) {
    return describe<SoftmaxForward>(kTraining, algorithm, x, y, axis);
  };
  if (!given.is_backward) {
    return launcher.run(
        {input(DNNL_ARG_SRC, given.inputs[0]), output(DNNL_ARG_DST, given.outputs[0])},
        [&](const Layouts& at) { return Primitives{forward(at[DNNL_ARG_SRC], at[DNNL_ARG_DST])}; });
  }
  launcher.run({input(DNNL_ARG_DST, given.inputs[0]), input(DNNL_ARG_DIFF_DST, given.dy),
                output(DNNL_ARG_DIFF_SRC, given.outputs[0])},
               [&](const Layouts& at) {
                 return Primitives{describe_backward<SoftmaxBackward>(
                     forward(at[DNNL_ARG_DIFF_SRC], at[DNNL_ARG_DST]), algorithm,
                     at[DNNL_ARG_DIFF_SRC], at[DNNL_ARG_DIFF_DST], at[DNNL_ARG_DST], axis)};
               });
}

void run_reduction(const Launcher& launcher, const Arguments& given) {
  Shape kept = given.inputs[0].shape;
  const std::vector<bool> axes = given.axes();
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis]) kept[axis] = 1;
  }
  launcher.run({input(DNNL_ARG_SRC, given.inputs[0]), output(DNNL_ARG_DST, given.outputs[0], kept)},
               [&](const Layouts& at) {
                 return Primitives{describe<dnnl::reduction>(
                     reduction_algorithm(given.op), at[DNNL_ARG_SRC], at[DNNL_ARG_DST], 0.F, 0.F)};
               });
}

void run_reorder(const Launcher& /*launcher*/, const Arguments& given) {
  const View& x = given.inputs[0];
  const View& result = given.outputs[0];
  if (given.op == "slice") {
    const std::size_t axis = given.axis();
    copy_elements(x.sliced(axis, plugin::slice_place(given, "start"), given.y_shape[axis],
                           given.integer("step")),
                  result);
  } else if (given.is_backward) {
    copy_elements(given.dy, result.permuted(given.integers("order")));
  } else {
    copy_elements(x.permuted(given.integers("order")), result);
  }
}

void run_concat(const Launcher& launcher, const Arguments& given) {
  Operands operands = {output(DNNL_ARG_DST, given.outputs[0])};
  int end = DNNL_ARG_MULTIPLE_SRC;
  for (const View& part : given.inputs) {
    if (end == DNNL_ARG_MULTIPLE_SRC || !part.is_absent()) operands.push_back(input(end++, part));
  }
  launcher.run(operands, [&](const Layouts& at) {
    std::vector<Layout> parts;
    for (int part = DNNL_ARG_MULTIPLE_SRC; part < end; ++part) parts.push_back(at[part]);
    return Primitives{describe_concat(at[DNNL_ARG_DST], static_cast<int>(given.axis()), parts)};
  });
}

}  // namespace gradgate::onednn
