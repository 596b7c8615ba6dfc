// Matrix products, convolution, pooling and resampling.

#include <algorithm>

#include "optimized/onednn/operations.hpp"

namespace gradgate::onednn {
namespace {

using enum dnnl::algorithm;
using plugin::throw_unsupported;

// Along each of the image's axes. oneDNN counts a dilation from 0.
struct Windows {
  Shape size, stride, dilation, before, after;

  void add(const plugin::Window& window, std::int64_t further_padding) {
    size.push_back(window.size);
    stride.push_back(window.stride);
    dilation.push_back(window.dilation - 1);
    before.push_back(window.padding);
    after.push_back(window.padding + further_padding);
  }
};

// The operands of a layer with a weight and an optional bias, as oneDNN shapes them.
struct Layer {
  Shape x_shape, y_shape;
  std::function<View(const View&)> as_weight = std::identity();
};

// with_settings(create, layouts...) calls create with the layouts among its other arguments.
template <class Forward, class Data, class Weights>
void run_layer(const Launcher& launcher, const Arguments& given, const Layer& layer,
               const auto& with_settings) {
  const Operand x = input(DNNL_ARG_SRC, given.inputs[0], layer.x_shape);
  const Operand weight = input(DNNL_ARG_WEIGHTS, layer.as_weight(given.inputs[1]));
  const bool has_bias = !given.inputs[2].is_absent();
  const auto forward = [&](const auto&... layouts) {
    return with_settings([](const auto&... all) { return describe<Forward>(kTraining, all...); },
                         layouts...);
  };
  if (!given.is_backward) {
    Operands operands = {x, weight, output(DNNL_ARG_DST, given.outputs[0], layer.y_shape)};
    if (has_bias) operands.push_back(input(DNNL_ARG_BIAS, given.inputs[2]));
    return launcher.run_choosing(operands, [&](const Layouts& at) {
      return Primitives{
          forward(at[DNNL_ARG_SRC], at[DNNL_ARG_WEIGHTS], at[DNNL_ARG_BIAS], at[DNNL_ARG_DST])};
    });
  }

  const Operand dy = input(DNNL_ARG_DIFF_DST, given.dy, layer.y_shape);
  launcher.run_choosing(
      {dy, weight, output(DNNL_ARG_DIFF_SRC, given.outputs[0], layer.x_shape)},
      [&](const Layouts& at) {
        const Layout source = at[DNNL_ARG_DIFF_SRC], result = at[DNNL_ARG_DIFF_DST];
        const auto hint = forward(source, at[DNNL_ARG_WEIGHTS], Layout(), result);
        return Primitives{
            with_settings([&](const auto&... all) { return describe_backward<Data>(hint, all...); },
                          source, at[DNNL_ARG_WEIGHTS], result)};
      });
  Operands operands = {x, dy, output(DNNL_ARG_DIFF_WEIGHTS, layer.as_weight(given.outputs[1]))};
  if (has_bias) operands.push_back(output(DNNL_ARG_DIFF_BIAS, given.outputs[2]));
  launcher.run_choosing(operands, [&](const Layouts& at) {
    const Layout source = at[DNNL_ARG_SRC], weights = at[DNNL_ARG_DIFF_WEIGHTS];
    const Layout bias = at[DNNL_ARG_DIFF_BIAS], result = at[DNNL_ARG_DIFF_DST];
    const auto hint = forward(source, weights, bias, result);
    return Primitives{
        with_settings([&](const auto&... all) { return describe_backward<Weights>(hint, all...); },
                      source, weights, bias, result)};
  });
}

Shape as_matrix(const Shape& shape) {
  return {plugin::product({shape.begin(), shape.end() - 1}), shape.back()};
}

View with_next_swapped(View view, std::size_t axis) {
  std::swap(view.shape[axis], view.shape[axis + 1]);
  std::swap(view.strides[axis], view.strides[axis + 1]);
  return view;
}

Windows pooling_windows(const Arguments& given) {
  Windows windows;
  for (std::size_t axis = 0; 2 + axis < given.y_shape.size(); ++axis) {
    const std::int64_t extent = given.inputs[0].shape[2 + axis];
    const std::int64_t count = given.y_shape[2 + axis];
    if (given.has("output_size")) {
      if (extent % count != 0) throw_unsupported("oneDNN's windows are all of one size");
      windows.add({extent / count, extent / count, 0, 1}, 0);
      continue;
    }
    // A window that overhangs in ceil_mode lies in further padding.
    const plugin::Window window = given.window(axis);
    const std::int64_t end = window.position(count - 1, 0) + window.span();
    windows.add(window, std::max<std::int64_t>(end - extent - window.padding, 0));
  }
  return windows;
}

Algorithm pooling_algorithm(const Arguments& given, const Windows& windows) {
  if (given.op.starts_with("max_pool")) return pooling_max;
  if (given.op.starts_with("adaptive")) return pooling_avg_exclude_padding;
  if (given.integer("divisor_override") != 0) throw_unsupported("oneDNN takes no divisor");
  if (!given.flag("count_include_pad")) return pooling_avg_exclude_padding;
  if (windows.before != windows.after) throw_unsupported("oneDNN would count the overhang");
  return pooling_avg_include_padding;
}

Algorithm resampling_algorithm(const Arguments& given) {
  if (given.op == "resize_bilinear") {
    if (given.flag("align_corners")) throw_unsupported("oneDNN does not align corners");
    return resampling_linear;
  }
  for (const std::size_t axis : {2, 3}) {
    if (given.y_shape[axis] % given.inputs[0].shape[axis] == 0) continue;
    throw_unsupported("oneDNN takes the nearest centre, which agrees only at whole factors");
  }
  return resampling_nearest;
}

}  // namespace

void run_matmul(const Launcher& launcher, const Arguments& given) {
  Shape a = given.inputs[0].shape;
  Shape b = given.inputs[1].shape;
  Shape y = given.y_shape;
  if (b.size() == 1) {
    b.push_back(1);
    y.push_back(1);
  }
  if (a.size() == 1) y.insert(y.end() - 1, 1);
  launcher.run_choosing({input(DNNL_ARG_SRC, given.inputs[0], at_rank(a, y.size())),
                         input(DNNL_ARG_WEIGHTS, given.inputs[1], at_rank(b, y.size())),
                         output(DNNL_ARG_DST, given.outputs[0], y)},
                        [](const Layouts& at) {
                          return Primitives{describe<dnnl::matmul>(
                              at[DNNL_ARG_SRC], at[DNNL_ARG_WEIGHTS], at[DNNL_ARG_DST])};
                        });
}

void run_inner_product(const Launcher& launcher, const Arguments& given) {
  run_layer<dnnl::inner_product_forward, dnnl::inner_product_backward_data,
            dnnl::inner_product_backward_weights>(
      launcher, given, {as_matrix(given.inputs[0].shape), as_matrix(given.y_shape)},
      [](const auto& create, const auto&... layouts) { return create(layouts...); });
}

void run_convolution(const Launcher& launcher, const Arguments& given) {
  const bool is_transposed = given.op.starts_with("conv_transpose");
  Windows windows;
  for (std::size_t axis = 0; 2 + axis < given.y_shape.size(); ++axis) {
    windows.add(given.window(axis), is_transposed ? -given.integers("output_padding")[axis] : 0);
  }
  // oneDNN's weight is [groups, outputs, inputs, ...] either way, without the groups if one.
  const std::int64_t groups = given.integer("groups");
  const Layer layer{.as_weight = [&](const View& weight) {
    if (groups == 1) return is_transposed ? with_next_swapped(weight, 0) : weight;
    Shape shape = weight.shape;
    shape[0] /= groups;
    shape.insert(shape.begin(), groups);
    const View grouped = reshaped(weight, shape).value();
    return is_transposed ? with_next_swapped(grouped, 1) : grouped;
  }};
  const auto with_settings = [&](const auto& create, const auto&... layouts) {
    return create(is_transposed ? deconvolution_direct : convolution_direct, layouts...,
                  windows.stride, windows.dilation, windows.before, windows.after);
  };
  if (is_transposed) {
    run_layer<dnnl::deconvolution_forward, dnnl::deconvolution_backward_data,
              dnnl::deconvolution_backward_weights>(launcher, given, layer, with_settings);
  } else {
    run_layer<dnnl::convolution_forward, dnnl::convolution_backward_data,
              dnnl::convolution_backward_weights>(launcher, given, layer, with_settings);
  }
}

void run_pooling(const Launcher& launcher, const Arguments& given) {
  const Windows windows = pooling_windows(given);
  const Algorithm algorithm = pooling_algorithm(given, windows);
  const auto forward = [&](const Layout& x, const Layout& y) {
    return describe<PoolingForward>(kTraining, algorithm, x, y, windows.stride, windows.size,
                                    windows.dilation, windows.before, windows.after);
  };
  const Operand x = input(DNNL_ARG_SRC, given.inputs[0]);
  if (!given.is_backward) {
    return launcher.run({x, output(DNNL_ARG_DST, given.outputs[0])}, [&](const Layouts& at) {
      return Primitives{forward(at[DNNL_ARG_SRC], at[DNNL_ARG_DST])};
    });
  }
  // The backward of a maximum reads the workspace of a forward, which so runs first.
  const bool finds_maxima = algorithm == pooling_max;
  Operands operands = {input(DNNL_ARG_DIFF_DST, given.dy),
                       output(DNNL_ARG_DIFF_SRC, given.outputs[0])};
  if (finds_maxima) operands.push_back(x);
  launcher.run(operands, [&](const Layouts& at) {
    const auto hint = forward(at[finds_maxima ? DNNL_ARG_SRC : DNNL_ARG_DIFF_SRC],
                              any_layout(given.y_shape, given.call.dtype));
    const auto backward = describe_backward<PoolingBackward>(
        hint, algorithm, at[DNNL_ARG_DIFF_SRC], at[DNNL_ARG_DIFF_DST], windows.stride, windows.size,
        windows.dilation, windows.before, windows.after);
    return finds_maxima ? Primitives{hint, backward} : Primitives{backward};
  });
}

void run_resampling(const Launcher& launcher, const Arguments& given) {
  const Algorithm algorithm = resampling_algorithm(given);
  const auto forward = [&](const Layout& x, const Layout& y) {
    return describe<dnnl::resampling_forward>(kTraining, algorithm, x, y);
  };
  if (!given.is_backward) {
    return launcher.run(
        {input(DNNL_ARG_SRC, given.inputs[0]), output(DNNL_ARG_DST, given.outputs[0])},
        [&](const Layouts& at) { return Primitives{forward(at[DNNL_ARG_SRC], at[DNNL_ARG_DST])}; });
  }
  launcher.run({input(DNNL_ARG_DIFF_DST, given.dy), output(DNNL_ARG_DIFF_SRC, given.outputs[0])},
               [&](const Layouts& at) {
                 const Layout dx = at[DNNL_ARG_DIFF_SRC], dy = at[DNNL_ARG_DIFF_DST];
                 return Primitives{describe_backward<dnnl::resampling_backward>(forward(dx, dy),
                                                                                algorithm, dx, dy)};
               });
}

}  // namespace gradgate::onednn
