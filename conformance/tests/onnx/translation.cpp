#include "conformance/tests/onnx/translation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gradgate::tests {
namespace {

using namespace std::string_literals;
using Integer = std::int64_t;

void require(bool condition, const char* otherwise) {
  if (!condition) throw Inexpressible(otherwise);
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  if (element_count(shape) != tensor.size()) throw std::logic_error("a reshape changes the size");
  return gather({tensor.dtype(), shape}, dense_strides(shape), tensor.bytes().data());
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor result({dtype, tensor.shape()});
  for (Integer index = 0; index < tensor.size(); ++index) result.set(index, tensor.get(index));
  return result;
}

Shape integers_of(const Tensor& tensor) {
  Shape values;
  for (Integer index = 0; index < tensor.size(); ++index) {
    values.push_back(static_cast<Integer>(std::clamp(tensor.get(index), -0x1p62, 0x1p62)));
  }
  return values;
}

// Later operator sets take as an input what earlier ones took as a setting.
Shape integers_in(Node& node, std::size_t input, const std::string& name, const Shape& usual = {}) {
  return node.has_input(input) ? integers_of(node.input(input)) : node.take(name, usual);
}

double real_in(Node& node, std::size_t input, const std::string& name, double usual) {
  return node.has_input(input) ? node.input(input).get(0) : node.take(name, usual);
}

Tensor optional_input(const Node& node, std::size_t input) {
  return node.has_input(input) ? node.input(input) : Tensor({node.input(0).dtype(), {0}});
}

Translation direct(Node& node, const std::string& op) {
  Translation result{op};
  for (const auto& input : node.inputs) result.inputs.push_back(input.value());
  return result;
}

Translation rectifier(Node& node, const std::string& op) {
  const bool is_leaky = op == "leaky_relu";
  const double alpha = node.take("alpha", is_leaky ? 0.01 : 1.0);
  return {op, {{is_leaky ? "negative_slope" : "alpha", alpha}}, {node.input(0)}};
}

Translation clip(Node& node, const std::string& op) {
  return {op,
          {{"min", real_in(node, 1, "min", -HUGE_VAL)}, {"max", real_in(node, 2, "max", HUGE_VAL)}},
          {node.input(0)}};
}

Translation selection(Node& node, const std::string& op) {
  return {op, {}, {node.input(1), node.input(2), node.input(0)}};
}

Translation dropout(Node& node, const std::string& op) {
  require(node.has_input(2) && node.outputs.size() == 2, "dropout without its mask");
  return {op, {{"p", node.input(1).get(0)}}, {node.input(0), node.outputs[1]}};
}

Translation softmax(Node& node, const std::string& op) {
  // Before set 13, a row was all the axes from this one on.
  const auto axis = node.take<Integer>("axis", node.version < 13 ? 1 : -1);
  require(node.version >= 13 || axis == -1 || axis + 1 == std::ssize(node.input(0).shape()),
          "rows of several axes");
  return {op, {{"axis", axis}}, {node.input(0)}};
}

Translation cross_entropy(Node& node, const std::string& op) {
  return {op,
          {{"reduction", node.take("reduction", "mean"s)},
           {"ignore_index", node.take<Integer>("ignore_index", -100)}},
          {node.input(0), converted(node.input(1), DType::i64), optional_input(node, 2)}};
}

Translation reduction(Node& node, const std::string& op) {
  const Shape axes = integers_in(node, 1, "axes");
  require(node.take<Integer>("noop_with_empty_axes", 0) == 0 || !axes.empty(), "no reduction");
  return {
      op, {{"axes", axes}, {"keep_axes", node.take<Integer>("keepdims", 1) != 0}}, {node.input(0)}};
}

Translation running_sum(Node& node, const std::string& op) {
  const Attributes axis = {{"axis", integers_of(node.input(1)).at(0)}};
  if (node.take<Integer>("reverse", 0) == 0) return {op, axis, {node.input(0)}};
  return {op + "_grad", axis, {node.input(0), node.input(0)}};
}

Translation dense_layer(Node& node, const std::string& op) {
  node.take<Integer>("broadcast", 0);
  require(node.take("alpha", 1.0) == 1 && node.take("beta", 1.0) == 1, "a scaled product");
  Tensor weight = node.input(1);
  if (node.take<Integer>("transB", 0) == 0) {
    const Shape shape = weight.shape();
    weight = gather({weight.dtype(), {shape[1], shape[0]}}, {1, shape[1]}, weight.bytes().data());
  }
  const Tensor bias = optional_input(node, 2);
  return {op, {}, {node.input(0), weight, reshaped(bias, {bias.size()})}};
}

// A signal is an image of height 1.
Tensor as_image(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return reshaped(tensor, shape);
}

// What convolution and pooling share. Pooling has no op for signals.
Translation windows(Node& node, const std::string& family) {
  const auto adapted = [&](const Tensor& one) {
    return family.ends_with("pool") ? as_image(one) : one;
  };
  const Tensor x = adapted(node.input(0));
  const std::size_t rank = x.shape().size() - 2;
  Translation result{family + std::to_string(rank) + "d", {}, {x}, {adapted(node.outputs[0])}};
  const auto filled = [&](Shape values, Integer usual) {
    values.insert(values.begin(), rank - values.size(), usual);
    return values;
  };
  const Shape kernel = filled(node.take("kernel_shape", Shape()), 1);
  const Shape stride = filled(node.take("strides", Shape()), 1);
  const Shape pads = node.take("pads", Shape());
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  Shape before = filled({pads.begin(), middle}, 0);
  Shape after = filled({middle, pads.end()}, 0);
  if (node.take("auto_pad", "NOTSET"s).starts_with("SAME")) {
    require(family != "conv_transpose", "unequal padding");
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Integer extent = x.shape()[2 + axis];
      const Integer total = (extent - 1) / stride[axis] * stride[axis] + kernel[axis] - extent;
      before[axis] = total / 2;
      after[axis] = total - total / 2;
    }
  }
  require(before == after, "unequal padding");
  result.attributes = {{"stride", stride}, {"padding", before}};
  if (family.ends_with("pool")) result.attributes.set("kernel_size", kernel);
  if (family != "avg_pool")
    result.attributes.set("dilation", filled(node.take("dilations", Shape()), 1));
  if (family == "conv_transpose")
    result.attributes.set("output_padding", filled(node.take("output_padding", Shape()), 0));
  return result;
}

Translation convolution(Node& node, const std::string& family) {
  Translation result = windows(node, family);
  result.inputs.insert(result.inputs.end(), {node.input(1), optional_input(node, 2)});
  result.attributes.set("groups", node.take<Integer>("group", 1));
  return result;
}

Translation pooling(Node& node, const std::string& family) {
  Translation result = windows(node, family);
  node.take<Integer>("storage_order", 0);  // Of the indices, which the op does not give.
  result.attributes.set("ceil_mode", node.take<Integer>("ceil_mode", 0) != 0);
  if (family == "avg_pool") {
    result.attributes.set("count_include_pad", node.take<Integer>("count_include_pad", 0) != 0);
  }
  return result;
}

Translation grid_sample(Node& node, const std::string& op) {
  Translation result = direct(node, op);
  result.attributes = {{"mode", node.take("mode", "bilinear"s)},
                       {"padding_mode", node.take("padding_mode", "zeros"s)},
                       {"align_corners", node.take<Integer>("align_corners", 0) != 0}};
  return result;
}

Translation top(Node& node, const std::string& op) {
  node.take<Integer>("sorted", 1);
  return {op,
          {{"axis", node.take<Integer>("axis", -1)},
           {"k", integers_of(node.input(1)).at(0)},
           {"largest", node.take<Integer>("largest", 1) != 0}},
          {node.input(0)},
          node.outputs};
}

Translation global_pooling(Node& node, const std::string& op) {
  const Shape& x = node.input(0).shape();
  if (op == "max_pool2d") return {op, {{"kernel_size", Shape{x[2], x[3]}}}, {node.input(0)}};
  return {op, {{"output_size", Shape{1, 1}}}, {node.input(0)}};
}

Translation resize(Node& node, const std::string& /*op*/) {
  const Shape& x = node.input(0).shape();
  const Shape& y = node.outputs[0].shape();
  const std::size_t scales = node.type == "Upsample" ? 1 : 2;
  for (std::size_t axis = 0; node.has_input(scales) && axis < x.size(); ++axis) {
    require(node.input(scales).get(axis) * x[axis] == y[axis], "a scale that no size gives");
  }
  Translation result{"resize_nearest", {{"output_size", Shape{y[2], y[3]}}}, {node.input(0)}};
  const std::string mode = node.take("mode", "nearest"s);
  const std::string centres = node.take("coordinate_transformation_mode", "half_pixel"s);
  if (mode == "linear") {
    require(centres == "half_pixel" || centres == "align_corners", "other coordinates");
    result.op = "resize_bilinear";
    result.attributes.set("align_corners", centres == "align_corners");
    return result;
  }
  // The nearest centre is the floor's pixel only at whole factors.
  require(mode == "nearest", "cubic interpolation");
  require(centres == "half_pixel" && y[2] % x[2] == 0 && y[3] % x[3] == 0, "other coordinates");
  return result;
}

// ONNX's running variance is the biased one, so it is not compared.
Translation batch_norm(Node& node, const std::string& op) {
  node.take<Integer>("is_test", 1);
  Translation result = direct(node, op);
  result.inputs[0] = as_image(result.inputs[0]);
  result.outputs = {as_image(node.outputs[0])};
  if (node.outputs.size() > 1) result.outputs.push_back(node.outputs[1]);
  result.attributes = {{"data_format", node.input(0).shape().size() == 5 ? "NCDHW"s : "NCHW"s},
                       {"epsilon", node.take("epsilon", 1e-5)},
                       {"is_training", node.take<Integer>("training_mode", 0) != 0},
                       {"exponential_avg_factor", 1 - node.take("momentum", 0.9)}};
  return result;
}

Translation normalisation(Node& node, const std::string& op) {
  Translation result = direct(node, op);
  result.attributes = {{"epsilon", node.take("epsilon", 1e-5)}};
  if (op != "layer_norm") return result;
  const Shape& x = node.input(0).shape();
  const Integer axis = (node.take<Integer>("axis", -1) + std::ssize(x)) % std::ssize(x);
  result.attributes.set("normalized_rank", std::ssize(x) - axis);
  result.outputs = node.outputs;
  for (Tensor& statistic : std::span(result.outputs).subspan(1)) {
    statistic = reshaped(statistic, {x.begin(), x.begin() + axis});
  }
  return result;
}

// ONNX pads whole numbers in two of its tests, and f64 holds them exactly.
Translation pad(Node& node, const std::string& /*op*/) {
  const Shape pads = integers_in(node, 1, "pads");
  Shape padding;
  for (std::size_t axis = pads.size() / 2; axis-- > 0;) {
    padding.insert(padding.end(), {pads[axis], pads[pads.size() / 2 + axis]});
  }
  const std::string mode = node.take("mode", "constant"s);
  if (mode == "constant") {
    const double value = real_in(node, 2, "value", 0);
    return {"constant_pad", {{"padding", padding}, {"value", value}}, {node.input(0)}};
  }
  require(mode == "edge" || mode == "reflect", "circular padding");
  return {mode == "edge" ? "replicate_pad" : "reflect_pad",
          {{"padding", padding}},
          {converted(node.input(0), DType::f64)},
          {converted(node.outputs[0], DType::f64)}};
}

Shape first_axes(std::size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Translation transpose(Node& node, const std::string& op) {
  Shape reversed = first_axes(node.input(0).shape().size());
  std::ranges::reverse(reversed);
  return {op, {{"order", node.take("perm", reversed)}}, {node.input(0)}};
}

Translation slice(Node& node, const std::string& op) {
  const Shape& x = node.input(0).shape();
  const Shape starts = integers_in(node, 1, "starts");
  const Shape ends = integers_in(node, 2, "ends");
  const Shape axes = integers_in(node, 3, "axes", first_axes(starts.size()));
  const Shape steps = integers_in(node, 4, "steps", Shape(starts.size(), 1));
  Translation result{op, {}, {node.input(0)}};
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Integer extent = x[(axes[index] + x.size()) % x.size()];
    if (starts[index] == 0 && ends[index] >= extent && steps[index] == 1) continue;
    require(result.attributes.size() == 0, "a slice along several axes");
    result.attributes = {{"axis", axes[index]},
                         {"start", starts[index]},
                         {"end", ends[index]},
                         {"step", steps[index]}};
  }
  return result;
}

Translation along_axis(Node& node, const std::string& op) {
  Translation result = direct(node, op);
  result.attributes = {{"axis", node.take<Integer>("axis", 0)}};
  if (op == "concat" && node.inputs.size() == 2) result.inputs.push_back(optional_input(node, 2));
  require(op != "scatter_add" || node.take("reduction", "none"s) == "add", "no addition");
  return result;
}

Translation rows(Node& node, const std::string& op) {
  const auto axis = node.take<Integer>("axis", 0);
  if (node.input(1).shape().size() == 1)
    return {"index_select", {{"axis", axis}}, {node.input(0), node.input(1)}};
  require(axis == 0, "rows along another axis");
  const Tensor& table = node.input(0);
  const Integer width = table.size() / table.shape()[0];
  Shape y = node.input(1).shape();
  y.push_back(width);
  return {op,
          {},
          {reshaped(table, {table.shape()[0], width}), node.input(1)},
          {reshaped(node.outputs[0], y)}};
}

struct Counterpart {
  const char* op;
  Translation (*rule)(Node&, const std::string& op) = direct;
};

const std::map<std::string, Counterpart> kCounterparts = {
    {"Abs", {"abs"}},
    {"Add", {"add"}},
    {"AveragePool", {"avg_pool", pooling}},
    {"BatchNormalization", {"fused_batch_norm", batch_norm}},
    {"Clip", {"clamp", clip}},
    {"Concat", {"concat", along_axis}},
    {"Conv", {"conv", convolution}},
    {"ConvTranspose", {"conv_transpose", convolution}},
    {"Cos", {"cos"}},
    {"CumSum", {"cumsum", running_sum}},
    {"Div", {"div"}},
    {"Dropout", {"dropout", dropout}},
    {"Elu", {"elu", rectifier}},
    {"Erf", {"erf"}},
    {"Exp", {"exp"}},
    {"Gather", {"embedding", rows}},
    {"GatherElements", {"gather", along_axis}},
    {"Gemm", {"linear", dense_layer}},
    {"GlobalAveragePool", {"adaptive_avg_pool2d", global_pooling}},
    {"GlobalMaxPool", {"max_pool2d", global_pooling}},
    {"GridSample", {"grid_sample2d", grid_sample}},
    {"HardSwish", {"hardswish"}},
    {"InstanceNormalization", {"instance_norm", normalisation}},
    {"LayerNormalization", {"layer_norm", normalisation}},
    {"LeakyRelu", {"leaky_relu", rectifier}},
    {"Log", {"log"}},
    {"LogSoftmax", {"log_softmax", softmax}},
    {"MatMul", {"matmul"}},
    {"Max", {"maximum"}},
    {"MaxPool", {"max_pool", pooling}},
    {"Min", {"minimum"}},
    {"Mul", {"mul"}},
    {"Pad", {"", pad}},
    {"Pow", {"pow"}},
    {"Reciprocal", {"reciprocal"}},
    {"ReduceLogSumExp", {"logsumexp", reduction}},
    {"ReduceMax", {"amax", reduction}},
    {"ReduceMean", {"mean", reduction}},
    {"ReduceMin", {"amin", reduction}},
    {"ReduceProd", {"prod", reduction}},
    {"ReduceSum", {"sum", reduction}},
    {"Relu", {"relu"}},
    {"Resize", {"", resize}},
    {"ScatterElements", {"scatter_add", along_axis}},
    {"Sigmoid", {"sigmoid"}},
    {"Sin", {"sin"}},
    {"Slice", {"slice", slice}},
    {"Softmax", {"softmax", softmax}},
    {"SoftmaxCrossEntropyLoss", {"cross_entropy", cross_entropy}},
    {"Softplus", {"softplus"}},
    {"Sqrt", {"sqrt"}},
    {"Sub", {"sub"}},
    {"Tanh", {"tanh"}},
    {"TopK", {"topk", top}},
    {"Transpose", {"permute", transpose}},
    {"Upsample", {"", resize}},
    {"Where", {"where", selection}},
};

}  // namespace

bool has_counterpart(const std::string& type) { return kCounterparts.contains(type); }

Translation translate(Node node) {
  const Counterpart& counterpart = kCounterparts.at(node.type);
  Translation result = counterpart.rule(node, counterpart.op);
  node.take<Integer>("seed", 0);  // It only made a mask, which is given.
  if (!node.settings.empty()) throw Inexpressible("the setting " + node.settings.begin()->first);
  if (result.outputs.empty()) result.outputs = {node.outputs[0]};
  return result;
}

}  // namespace gradgate::tests
