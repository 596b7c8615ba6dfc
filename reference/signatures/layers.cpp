// The signatures of products, convolutions, attention and pooling.

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

void multiply_shapes(Binding& call) {
  const Shape a = call.axes("A..."), b = call.axes("B...");
  if (a.empty() || b.empty()) throw InputError("a and b need at least one axis each");
  if (a.back() != b[b.size() > 1 ? b.size() - 2 : 0]) {
    throw OperandError("b",
                       "has shape " + shape_text(b) + ", which does not follow " + shape_text(a));
  }
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<std::ptrdiff_t>(2, std::ssize(shape)));
  };
  Shape y = broadcast_shape(batch_of(a), batch_of(b), "b");
  if (a.size() > 1) y.push_back(a[a.size() - 2]);
  if (b.size() > 1) y.push_back(b.back());
  call.set_axes("Y...", y);
}

Signature matmul() {
  return {.name = "matmul",
          .summary = "The matrix product, batched and broadcast",
          .inputs = {data("a", "A..."), data("b", "B...")},
          .outputs = {data("y", "Y...")},
          .axes = {{"A...", "[..., M, K], or a vector [K]"},
                   {"B...", "[..., K, N], or a vector [K]"},
                   {"Y...", "[..., M, N], without the axis that a vector lacks"},
                   {"M", "rows"},
                   {"K", "terms of each sum"},
                   {"N", "columns"},
                   {"B", "matrices in a batch"}},
          .rule = multiply_shapes};
}

Signature linear() {
  return {.name = "linear",
          .summary = "A dense layer",
          .inputs = {data("x", "..., I"), parameter("weight", "O, I"),
                     optional(parameter("bias", "O"))},
          .outputs = {data("y", "..., O")},
          .axes = {{"...", "rows"}, {"I", "input features"}, {"O", "output features"}}};
}

void convolve_shapes(bool is_transposed, Binding& call) {
  const std::int64_t groups = call.attributes.integer("groups");
  const std::int64_t whole = call.axis(is_transposed ? "C" : "K"), in_group = call.axis("G");
  if (whole == 0 || in_group == 0 || call.axis("R") == 0 || call.axis("S") == 0 ||
      whole % groups != 0 || (!is_transposed && call.axis("C") != in_group * groups)) {
    throw OperandError("weight", "does not fit x's " + std::to_string(call.axis("C")) +
                                     " channels in " + std::to_string(groups) + " groups");
  }
  if (is_transposed) call.set_axis("K", in_group * groups);
  for (const std::size_t axis : {0, 1}) {
    const SlidingWindow window(call.attributes, axis, call.axis(axis == 0 ? "R" : "S"));
    std::int64_t extent = call.axis(axis == 0 ? "H" : "W");
    if (is_transposed) {
      const std::int64_t extra = call.attributes.integers("output_padding")[axis];
      if (extra >= std::max(window.stride, window.dilation)) {
        throw InputError("output_padding must be less than the stride or the dilation");
      }
      if (extent > 0)
        extent = window.position(extent - 1, 0) + window.span() - window.padding + extra;
      if (extent < 1) throw OperandError("x", "is too small for this padding");
    }
    call.set_axis(axis == 0 ? "H'" : "W'", is_transposed ? extent : window.count(extent));
  }
}

std::vector<Signature::AxisMeaning> image_axes() {
  return {{"N", "images"}, {"C", "channels"},     {"H", "height"},
          {"W", "width"},  {"H'", "height of y"}, {"W'", "width of y"}};
}

Signature convolution(const char* name, const char* summary, bool is_transposed) {
  Signature op{
      .name = name,
      .summary = summary,
      .inputs = {data("x", "N, C, H, W"),
                 parameter("weight", is_transposed ? "C, G, R, S" : "K, G, R, S"),
                 optional(parameter("bias", "K"))},
      .outputs = {data("y", "N, K, H', W'")},
      .attributes =
          {pair_rule("stride", "height, width", 1,
                     {{1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}, {3, 3}, {4, 2}}),
           pair_rule("padding", "on both sides", 0,
                     {{0, 0}, {1, 1}, {1, 1}, {0, 1}, {2, 0}, {3, 2}}),
           pair_rule("dilation", "between taps", 1,
                     {{1, 1}, {1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}}),
           integer_rule("groups", "of channels", {1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 16}).within(1)},
      .axes = image_axes(),
      .rule = std::bind_front(convolve_shapes, is_transposed)};
  op.axes.insert(op.axes.end(), {{"K", "channels of y"},
                                 {"G", is_transposed ? "K / groups" : "C / groups"},
                                 {"R", "height of the kernel"},
                                 {"S", "width of the kernel"}});
  if (!is_transposed) return op;
  op.attributes.push_back(pair_rule("output_padding", "added at y's far edges", 0,
                                    {{0, 0}, {0, 0}, {1, 1}, {0, 1}, {2, 0}}));
  return op;
}

bool has_mask(const Attributes& attributes) { return attributes.text("mask_kind") != "none"; }

void attend_shapes(Binding& call) {
  if (call.axis("E") == 0) throw OperandError("query", "has an empty last axis");
  if (call.axis("H'") == 0 || call.axis("H") % call.axis("H'") != 0) {
    throw OperandError("key", "has heads that do not divide query's");
  }
  const Shape& mask = call.axes("MASK...");
  const Shape scores = {call.axis("B"), call.axis("H"), call.axis("L"), call.axis("S")};
  if (has_mask(call.attributes) &&
      (mask.size() < 2 || broadcast_shape(scores, mask, "mask") != scores)) {
    throw OperandError("mask", "must have rank 2 to 4, and broadcast to " + shape_text(scores));
  }
}

Signature attention() {
  OperandRule mask =
      optional(with_type({TypeRule::of_mask}, operand(Role::mask, "mask", "MASK...", "")));
  mask.takes_nan = true;
  mask.is_needed = has_mask;
  mask.announced_by = "mask_kind";
  return {.name = "scaled_dot_product_attention",
          .summary = "Attention, with masks and grouped heads",
          .inputs = {data("query", "B, H, L, E"), data("key", "B, H', S, E"),
                     data("value", "B, H', S, E'"), mask},
          .outputs = {data("y", "B, H, L, E'")},
          .attributes = {text_rule("mask_kind", "true takes part, or the mask is added",
                                   {"none", "none", "none", "boolean", "boolean", "additive",
                                    "additive"}),
                         boolean_rule("is_causal", "whether later keys are masked too"),
                         real_rule("scale", "0 means 1 / sqrt(E)", {0, 0, 0, 0, 0.25, 1})},
          .axes = {{"B", "samples"},
                   {"H", "heads of query"},
                   {"H'", "heads of key and value, which divide H"},
                   {"L", "queries"},
                   {"S", "keys"},
                   {"E", "size of a query or a key"},
                   {"E'", "size of a value"},
                   {"MASK...", "2 to 4 axes that broadcast to [B, H, L, S]"}},
          .rule = attend_shapes};
}

Signature rope() {
  return {.name = "rope",
          .summary = "Rotary position embedding",
          .inputs = {data("x", "..., L, E"), constant_input("cos", "L, P"),
                     constant_input("sin", "L, P")},
          .outputs = {in_place_over("x", data("y", "..., L, E"))},
          .attributes = {boolean_rule("interleaved", "pairs are neighbours, and not i and i + P")},
          .axes = {{"L", "positions"}, {"E", "features, an even number"}, {"P", "pairs, E / 2"}},
          .rule = [](Binding& call) {
            if (call.axis("E") % 2 != 0) throw OperandError("x", "has an odd last axis");
            call.set_axis("P", call.axis("E") / 2);
          }};
}

void pool_shapes(Binding& call) {
  const Attributes& attributes = call.attributes;
  for (const std::size_t axis : {0, 1}) {
    std::int64_t extent = call.axis(axis == 0 ? "H" : "W");
    if (extent == 0) throw OperandError("x", "has an empty image");
    if (attributes.find("output_size") != nullptr) {
      extent = attributes.integers("output_size")[axis];
    } else {
      const SlidingWindow window(attributes, axis);
      if (2 * window.padding > window.size)
        throw InputError("padding must be at most half the kernel");
      extent = window.count(extent, attributes.boolean("ceil_mode"));
    }
    call.set_axis(axis == 0 ? "H'" : "W'", extent);
  }
}

Signature image_op(const char* name, const char* summary, std::vector<AttributeRule> attributes) {
  return {.name = name,
          .summary = summary,
          .inputs = {data("x", "N, C, H, W")},
          .outputs = {data("y", "N, C, H', W'")},
          .attributes = std::move(attributes),
          .axes = image_axes(),
          .rule = pool_shapes};
}

Signature pooling(const char* name, const char* summary, std::vector<AttributeRule> further) {
  further.insert(
      further.begin(),
      {pair_rule("kernel_size", "height, width", 1,
                 {{2, 2}, {3, 3}, {3, 3}, {1, 1}, {2, 3}, {5, 2}, {4, 7}}),
       pair_rule("stride", "between windows", 1, {{1, 1}, {2, 2}, {2, 2}, {1, 2}, {3, 1}, {4, 3}}),
       pair_rule("padding", "on both sides, at most half the kernel", 0,
                 {{0, 0}, {1, 1}, {0, 1}, {2, 0}, {0, 3}}),
       boolean_rule("ceil_mode", "whether a last window may overhang")});
  return image_op(name, summary, std::move(further));
}

}  // namespace

std::vector<Signature> layer_signatures() {
  const AttributeRule size =
      pair_rule("output_size", "H' and W'", 1,
                {{1, 1}, {2, 2}, {4, 4}, {3, 5}, {7, 2}, {1, 9}, {6, 3}, {7, 16}, {33, 64}});
  return {
      matmul(),
      linear(),
      convolution("conv2d", "Cross-correlation of images, in groups", false),
      convolution("conv_transpose2d", "The transpose of conv2d", true),
      attention(),
      rope(),
      pooling("max_pool2d", "The maximum of each window",
              {pair_rule("dilation", "between taps", 1, {{1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}})}),
      pooling("avg_pool2d", "The mean of each window",
              {boolean_rule("count_include_pad", "whether padding counts", true),
               integer_rule("divisor_override", "in place of the count, unless 0", {0, 0, 0, 3})}),
      image_op("adaptive_avg_pool2d", "The means of windows that tile the image", {size}),
      image_op("resize_bilinear", "Linear interpolation along both axes",
               {size.in_torch("size"),
                boolean_rule("align_corners", "whether the corner pixels' centres meet")}),
      image_op("resize_nearest", "Resizing by repeating or skipping pixels",
               {size.in_torch("size")})};
}

}  // namespace gradgate
