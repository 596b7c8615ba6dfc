#include "optimized/support/arguments.hpp"

#include <algorithm>

namespace gradgate::plugin {
namespace {

void require(bool condition, const char* rule) {
  if (!condition) throw_invalid(rule);
}

void require_shape(const View& view, const Shape& shape) {
  if (view.shape != shape) throw_invalid(std::string(view.name) + " has the wrong shape");
}

void require_optional(const View& view, const Shape& shape) {
  if (!view.is_absent()) require_shape(view, shape);
}

std::size_t from_front(std::int64_t axis, std::int64_t rank) {
  require(axis >= -rank && axis < rank, "an axis is out of range");
  return (axis + rank) % rank;
}

std::vector<bool> marked(const Shape& axes, std::int64_t rank) {
  std::vector<bool> marks(rank);
  for (const std::int64_t axis : axes) {
    require(!marks[from_front(axis, rank)], "an axis is named twice");
    marks[from_front(axis, rank)] = true;
  }
  return marks;
}

// Each rule checks the forward's inputs and gives y's shape, before any `reduction`.

Shape pointwise(const Arguments& given) {
  Shape shape;
  for (const View& input : given.inputs) shape = broadcast(shape, input.shape);
  return shape;
}

// Two inputs, and then optional weights.
Shape weighted_loss(const Arguments& given) {
  Shape shape = broadcast(given.inputs[0].shape, given.inputs[1].shape);
  for (const View& weight : std::span(given.inputs).subspan(2)) {
    if (!weight.is_absent()) shape = broadcast(shape, weight.shape);
  }
  return shape;
}

Shape rows(const Arguments& given) {
  given.axes();
  return given.inputs[0].shape;
}

Shape reduction(const Arguments& given) {
  const std::vector<bool> axes = given.axes();
  Shape shape;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::int64_t extent = given.inputs[0].shape[axis];
    require(given.op != "amax" || !axes[axis] || extent > 0, "nothing has a maximum");
    if (!axes[axis] || given.flag("keep_axes")) shape.push_back(axes[axis] ? 1 : extent);
  }
  return shape;
}

Shape classification(const Arguments& given) {
  Shape shape = given.inputs[0].shape;
  require(shape.size() >= 2, "x needs a class axis");
  require_optional(given.inputs[2], {shape[1]});
  shape.erase(shape.begin() + 1);
  require_shape(given.inputs[1], shape);
  return shape;
}

Shape normalisation(const Arguments& given) {
  const NormalisedRows layout(given);
  for (const View& parameter : std::span(given.inputs).subspan(1)) {
    require_optional(parameter, layout.parameters);
  }
  for (const View& statistic : given.statistics) require_shape(statistic, layout.statistics);
  return given.inputs[0].shape;
}

Shape matrix_product(const Arguments& given) {
  Shape a = given.inputs[0].shape;
  Shape b = given.inputs[1].shape;
  require(!a.empty() && !b.empty() && a.back() == b[b.size() > 1 ? b.size() - 2 : 0],
          "the inner extents differ");
  Shape last;
  if (a.size() > 1) last.push_back(a[a.size() - 2]);
  if (b.size() > 1) last.push_back(b.back());
  a.resize(std::max<std::size_t>(a.size(), 2) - 2);
  b.resize(std::max<std::size_t>(b.size(), 2) - 2);
  Shape shape = broadcast(a, b);
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

Shape dense_layer(const Arguments& given) {
  Shape shape = given.inputs[0].shape;
  const Shape& weight = given.inputs[1].shape;
  require(!shape.empty() && weight.size() == 2 && weight[1] == shape.back(),
          "weight does not fit x");
  require_optional(given.inputs[2], {shape.back() = weight[0]});
  return shape;
}

std::int64_t window_count(const Window& window, std::int64_t extent, bool rounds_up) {
  const std::int64_t room = extent + 2 * window.padding - window.span();
  require(extent > 0 && room >= 0, "x is smaller than the window");
  const std::int64_t whole = room / window.stride + 1;
  return whole + (rounds_up && room % window.stride != 0 && window.position(whole, 0) < extent) -
         (rounds_up && room % window.stride == 0 && window.position(whole - 1, 0) >= extent);
}

Shape convolution(const Arguments& given) {
  const Shape& x = given.inputs[0].shape;
  const Shape& weight = given.inputs[1].shape;
  const std::int64_t groups = given.integer("groups");
  const bool is_transposed = given.op == "conv_transpose2d";
  require(x.size() == 4 && weight.size() == 4 && groups > 0 && groups <= weight[0] &&
              product(weight) > 0 && weight[0] % groups == 0 &&
              x[1] == (is_transposed ? weight[0] : groups * weight[1]),
          "weight does not fit x");
  Shape shape = {x[0], is_transposed ? groups * weight[1] : weight[0]};
  require_optional(given.inputs[2], {shape[1]});
  for (const std::size_t axis : {0, 1}) {
    const Window window = given.window(axis);
    shape.push_back(is_transposed
                        ? (x[2 + axis] - 1) * window.stride + window.span() - 2 * window.padding +
                              given.integers("output_padding").at(axis)
                        : window_count(window, x[2 + axis], false));
    require(shape.back() > 0 && x[2 + axis] > 0, "x is too small");
  }
  return shape;
}

Shape image(const Arguments& given) {
  Shape shape = given.inputs[0].shape;
  require(shape.size() == 4 && shape[2] > 0 && shape[3] > 0, "x must be images that are not empty");
  for (const std::size_t axis : {0, 1}) {
    shape[2 + axis] = given.has("output_size") ? given.integers("output_size").at(axis)
                                               : window_count(given.window(axis), shape[2 + axis],
                                                              given.flag("ceil_mode"));
  }
  return shape;
}

Shape attention(const Arguments& given) {
  const Shape& query = given.inputs[0].shape;
  const Shape& key = given.inputs[1].shape;
  const Shape& value = given.inputs[2].shape;
  require(query.size() == 4 && key.size() == 4 && value.size() == 4 && key[1] > 0 &&
              query[1] % key[1] == 0,
          "the heads do not fit");
  require_shape(given.inputs[1], {query[0], key[1], key[2], query[3]});
  require_shape(given.inputs[2], {query[0], key[1], key[2], value[3]});
  const Shape scores = {query[0], query[1], query[2], key[2]};
  require(given.text("mask_kind") == "none" || broadcast(scores, given.inputs[3].shape) == scores,
          "mask does not fit the scores");
  return {query[0], query[1], query[2], value[3]};
}

Shape rotation(const Arguments& given) {
  const Shape& x = given.inputs[0].shape;
  require(x.size() >= 2 && x.back() % 2 == 0, "x needs positions and an even last axis");
  for (const int table : {1, 2})
    require_shape(given.inputs[table], {x[x.size() - 2], x.back() / 2});
  return x;
}

Shape padding(const Arguments& given) {
  const Shape& x = given.inputs[0].shape;
  const Shape pads = given.integers("padding");
  require(pads.size() % 2 == 0 && pads.size() <= 2 * x.size(), "padding does not fit x's rank");
  Shape shape = x;
  for (std::size_t side = 0; side < pads.size(); ++side) {
    const std::size_t axis = x.size() - 1 - side / 2;
    require(pads[side] >= 0 && x[axis] > (given.op == "reflect_pad" ? pads[side] : 0),
            "padding does not fit x");
    shape[axis] += pads[side];
  }
  return shape;
}

Shape permutation(const Arguments& given) {
  const Shape order = given.integers("order");
  require(marked(order, given.inputs[0].rank()).size() == order.size(), "order misses an axis");
  return given.inputs[0].permuted(order).shape;
}

Shape slice(const Arguments& given) {
  Shape shape = given.inputs[0].shape;
  std::int64_t& extent = shape[given.axis()];
  const std::int64_t step = given.integer("step");
  require(step > 0, "step must be positive");
  const std::int64_t span = slice_place(given, "end") - slice_place(given, "start");
  extent = span > 0 ? 1 + (span - 1) / step : 0;
  return shape;
}

Shape concatenation(const Arguments& given) {
  const std::size_t axis = given.axis();
  Shape shape = given.inputs[0].shape;
  std::int64_t total = 0;
  for (const View& part : given.inputs) {
    if (part.is_absent()) continue;
    require(part.shape.size() == shape.size(), "the ranks differ");
    total += shape[axis] = part.shape[axis];
    require_shape(part, shape);
  }
  shape[axis] = total;
  return shape;
}

Shape indexing(const Arguments& given) {
  const Shape& x = given.inputs[0].shape;
  const Shape& index = given.inputs[1].shape;
  require(index.size() == x.size(), "index must have x's rank");
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    require(axis == given.axis() || index[axis] <= x[axis], "index is longer than x");
  }
  if (given.op == "gather") return index;
  require_shape(given.inputs[2], index);
  return x;
}

Shape embedding(const Arguments& given) {
  require(given.inputs[0].rank() == 2, "weight must be a matrix");
  Shape shape = given.inputs[1].shape;
  shape.push_back(given.inputs[0].shape[1]);
  return shape;
}

struct Signature {
  std::string_view ops;  // Each between spaces.
  std::size_t inputs;
  Shape (*rule)(const Arguments&);
  std::size_t statistics = 0;
};

constexpr Signature kSignatures[] = {
    {" relu leaky_relu elu softplus hardswish sigmoid tanh silu gelu ", 1, pointwise},
    {" exp log sqrt rsqrt abs clamp ", 1, pointwise},
    {" swiglu add sub mul div pow maximum dropout mse_loss ", 2, pointwise},
    {" where ", 3, pointwise},
    {" bce_with_logits ", 4, weighted_loss},
    {" softmax log_softmax cumsum flip ", 1, rows},
    {" sum mean var amax prod logsumexp ", 1, reduction},
    {" cross_entropy ", 3, classification},
    {" layer_norm group_norm instance_norm ", 3, normalisation, 2},
    {" rms_norm ", 2, normalisation, 1},
    {" matmul ", 2, matrix_product},
    {" linear ", 3, dense_layer},
    {" conv2d conv_transpose2d ", 3, convolution},
    {" max_pool2d avg_pool2d adaptive_avg_pool2d resize_bilinear resize_nearest ", 1, image},
    {" scaled_dot_product_attention ", 4, attention},
    {" rope ", 3, rotation},
    {" reflect_pad replicate_pad ", 1, padding},
    {" permute ", 1, permutation},
    {" slice ", 1, slice},
    {" concat ", 3, concatenation},
    {" gather ", 2, indexing},
    {" scatter_add ", 3, indexing},
    {" embedding ", 2, embedding},
};

const Signature& signature_of(std::string_view op) {
  for (const Signature& signature : kSignatures) {
    if (is_listed(op, signature.ops)) return signature;
  }
  throw_unsupported(std::string(op) + " is not implemented");
}

void require_types(const Arguments& given) {
  for (const View& input : given.inputs) {
    const bool holds_indices =
        input.name == "index" || (input.name == "target" && given.op == "cross_entropy");
    const bool is_additive = given.has("mask_kind") && given.text("mask_kind") == "additive";
    const bool is_boolean = input.name == "condition" || (input.name == "mask" && !is_additive);
    const gradgate_dtype wanted = holds_indices ? gradgate_dtype{GRADGATE_TYPE_INT, 64, 1}
                                  : is_boolean  ? gradgate_dtype{GRADGATE_TYPE_BOOL, 8, 1}
                                                : given.call.dtype;
    if (!is_same_type(input.dtype, wanted))
      throw_invalid(std::string(input.name) + " has the wrong type");
  }
}

}  // namespace

Arguments::Arguments(const gradgate_call& given)
    : call(given), op(without_grad(given.op)), is_backward(op != given.op) {
  const Signature& signature = signature_of(op);
  const std::size_t first = is_backward ? 1 : 0;
  const std::size_t end = first + signature.inputs;
  require_operand_counts(call, end + first * signature.statistics,
                         1 + (1 - first) * signature.statistics);
  for (std::size_t input = first; input < end; ++input)
    inputs.push_back(View::of(*call.inputs[input]));
  for (std::size_t output = 0; output < call.output_count; ++output) {
    outputs.push_back(View::of(*call.outputs[output]));
  }
  for (std::size_t saved = 0; saved < signature.statistics; ++saved) {
    statistics.push_back(is_backward ? View::of(*call.inputs[end + saved]) : outputs[1 + saved]);
  }
  dy = is_backward ? View::of(*call.inputs[0]) : View::absent(call.dtype);
  require_types(*this);
  unreduced_shape = signature.rule(*this);
  if (!reduces()) y_shape = unreduced_shape;
  require_type(is_backward ? *call.inputs[0] : *call.outputs[0], call.dtype);
  require_shape(is_backward ? dy : outputs[0], y_shape);
}

bool Arguments::has(std::string_view name) const {
  return std::any_of(call.attributes, call.attributes + call.attribute_count,
                     [&](const gradgate_attribute* attribute) { return attribute->name == name; });
}

Shape Arguments::integers(std::string_view name) const {
  const std::span<const std::int64_t> values = integers_attribute(call, name);
  return {values.begin(), values.end()};
}

std::size_t Arguments::axis() const { return from_front(integer("axis"), inputs[0].rank()); }

std::vector<bool> Arguments::axes() const {
  const Shape named = has("axis") ? Shape{integer("axis")} : integers("axes");
  if (named.empty() && op != "flip") return std::vector<bool>(inputs[0].rank(), true);
  return marked(named, inputs[0].rank());
}

Window Arguments::window(std::size_t image_axis) const {
  const auto value = [&](const char* name, std::int64_t least) {
    if (!has(name)) return least;
    const Shape pair = integers(name);
    if (pair.size() == 2 && pair[image_axis] >= least) return pair[image_axis];
    throw_invalid(std::string(name) + " must be two numbers of at least " + std::to_string(least));
  };
  return {has("kernel_size") ? value("kernel_size", 1) : inputs[1].shape[2 + image_axis],
          value("stride", 1), value("padding", 0), value("dilation", 1)};
}

std::string_view without_grad(std::string_view op) {
  constexpr std::string_view kSuffix = "_grad";
  return op.ends_with(kSuffix) ? op.substr(0, op.size() - kSuffix.size()) : op;
}

bool is_listed(std::string_view op, std::string_view names) {
  for (auto at = names.find(op, 1); at != std::string_view::npos; at = names.find(op, at + 1)) {
    if (names[at - 1] == ' ' && names.substr(at + op.size()).starts_with(' ')) return true;
  }
  return false;
}

std::int64_t slice_place(const Arguments& given, std::string_view name) {
  const std::int64_t extent = given.inputs[0].shape[given.axis()];
  const std::int64_t place = given.integer(name);
  return place < 0 ? std::max<std::int64_t>(place + extent, 0) : std::min(place, extent);
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  auto extent = shape.rbegin();
  for (auto other = b.rbegin(); other != b.rend(); ++other, ++extent) {
    require(*extent == *other || *extent == 1 || *other == 1, "the shapes do not broadcast");
    if (*extent == 1) *extent = *other;
  }
  return shape;
}

std::vector<std::int64_t> read_indices(const View& view, std::int64_t extent,
                                       std::optional<std::int64_t> ignored) {
  std::vector<std::int64_t> indices(view.size());
  copy(view, View::dense(indices.data(), view.dtype, view.shape));
  for (const std::int64_t index : indices) {
    if ((index >= 0 && index < extent) || index == ignored) continue;
    throw_invalid(std::string(view.name) + " holds " + std::to_string(index) +
                  ", which is out of range");
  }
  return indices;
}

NormalisedRows::NormalisedRows(const Arguments& arguments) {
  const Shape& x = arguments.inputs[0].shape;
  if (arguments.has("normalized_rank")) {
    const std::int64_t rank = arguments.integer("normalized_rank");
    require(rank > 0 && rank <= std::ssize(x), "normalized_rank does not fit x");
    statistics.assign(x.begin(), x.end() - rank);
    parameters.assign(x.end() - rank, x.end());
  } else {
    require(x.size() >= 2, "x needs a channel axis");
    groups = arguments.has("groups") ? arguments.integer("groups") : x[1];
    require(groups > 0 && x[1] % groups == 0, "the groups do not divide the channels");
    positions = product({x.begin() + 2, x.end()});
    statistics = {x[0], groups};
    parameters = {x[1]};
  }
  count = product(statistics);
  length = product(parameters) / groups * positions;
  require(length > 0, "a row is empty");
}

}  // namespace gradgate::plugin
