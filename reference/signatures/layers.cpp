// The signatures of products, convolutions, attention and pooling.

#include <array>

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

void convolve_shapes(bool is_transposed, std::size_t rank, Binding& call) {
  const std::int64_t groups = call.attributes.integer("groups");
  const std::int64_t whole = call.axis(is_transposed ? "C" : "K"), in_group = call.axis("G");
  const std::span<const ImageAxis> axes = image_axes(rank);
  const auto has_no_taps = [&](const ImageAxis& axis) { return call.axis(axis.in_kernel) == 0; };
  if (whole == 0 || in_group == 0 || std::ranges::any_of(axes, has_no_taps) ||
      whole % groups != 0 || (!is_transposed && call.axis("C") != in_group * groups)) {
    throw OperandError("weight", "does not fit x's " + std::to_string(call.axis("C")) +
                                     " channels in " + std::to_string(groups) + " groups");
  }
  if (is_transposed) call.set_axis("K", in_group * groups);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const SlidingWindow window(call.attributes, axis, call.axis(axes[axis].in_kernel));
    std::int64_t extent = call.axis(axes[axis].name);
    if (is_transposed) {
      const std::int64_t extra = call.attributes.integers("output_padding")[axis];
      if (extra >= std::max(window.stride, window.dilation)) {
        throw InputError("output_padding must be less than the stride or the dilation");
      }
      if (extent > 0)
        extent = window.position(extent - 1, 0) + window.span() - window.padding + extra;
      if (extent < 1) throw OperandError("x", "is too small for this padding");
    }
    call.set_axis(axes[axis].in_y, is_transposed ? extent : window.count(extent));
  }
}

// As in "H, W".
std::string listed_axes(std::size_t rank, const char* ImageAxis::*form) {
  std::vector<std::string> names;
  for (const ImageAxis& axis : image_axes(rank)) names.emplace_back(axis.*form);
  return join(names, ", ");
}

std::vector<Signature::AxisMeaning> image_meanings(std::size_t rank) {
  std::vector<Signature::AxisMeaning> all = {{"N", "images"}, {"C", "channels"}};
  for (const ImageAxis& axis : image_axes(rank)) all.push_back({axis.name, axis.meaning});
  for (const ImageAxis& axis : image_axes(rank))
    all.push_back({axis.in_y, std::string(axis.meaning) + " of y"});
  return all;
}

Signature convolution(std::size_t rank, bool is_transposed) {
  const std::string suffix = std::to_string(rank) + "d";
  constexpr std::array kSubjects = {"signals", "images", "volumes"};
  Signature op{
      .name = (is_transposed ? "conv_transpose" : "conv") + suffix,
      .summary = is_transposed
                     ? "The transpose of conv" + suffix
                     : std::string("Cross-correlation of ") + kSubjects[rank - 1] + ", in groups",
      .inputs = {data("x", "N, C, " + listed_axes(rank, &ImageAxis::name)),
                 parameter("weight", (is_transposed ? "C, G, " : "K, G, ") +
                                         listed_axes(rank, &ImageAxis::in_kernel)),
                 optional(parameter("bias", "K"))},
      .outputs = {data("y", "N, K, " + listed_axes(rank, &ImageAxis::in_y))},
      .attributes =
          {window_rule("stride", listed_axes(rank, &ImageAxis::meaning), 1,
                       {{1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}, {3, 3}, {4, 2}}, rank),
           window_rule("padding", "on both sides", 0,
                       {{0, 0}, {1, 1}, {1, 1}, {0, 1}, {2, 0}, {3, 2}}, rank),
           window_rule("dilation", "between taps", 1,
                       {{1, 1}, {1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}}, rank),
           integer_rule("groups", "of channels", {1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 16}).within(1)},
      .axes = image_meanings(rank),
      .rule = std::bind_front(convolve_shapes, is_transposed, rank)};
  op.axes.insert(op.axes.end(),
                 {{"K", "channels of y"}, {"G", is_transposed ? "K / groups" : "C / groups"}});
  for (const ImageAxis& axis : image_axes(rank))
    op.axes.push_back({axis.in_kernel, std::string(axis.meaning) + " of the kernel"});
  if (!is_transposed) return op;
  op.attributes.push_back(window_rule("output_padding", "added at y's far edges", 0,
                                      {{0, 0}, {0, 0}, {1, 1}, {0, 1}, {2, 0}}, rank));
  return op;
}

bool has_mask(const Attributes& attributes) { return attributes.text("mask_kind") != "none"; }

void attend_shapes(Binding& call) {
  if (call.axis("E") == 0) throw OperandError("query", "has an empty last axis");
  if (call.axis("H'") == 0 || call.axis("H") % call.axis("H'") != 0) {
    throw OperandError("key", "has heads that do not divide query's");
  }
  const Integers &queries = call.attributes.integers("query_starts"),
                 &keys = call.attributes.integers("key_starts");
  if (!std::ranges::is_sorted(queries) || !std::ranges::is_sorted(keys) ||
      (!keys.empty() && keys.size() != queries.size())) {
    throw InputError(
        "query_starts must not fall, and key_starts must be empty or likewise and as long");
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
  return {
      .name = "scaled_dot_product_attention",
      .summary = "Attention, with masks and grouped heads",
      .inputs = {data("query", "B, H, L, E"), data("key", "B, H', S, E"),
                 data("value", "B, H', S, E'"), mask},
      .outputs = {data("y", "B, H, L, E'")},
      .attributes =
          {text_rule("mask_kind", "true takes part, or the mask is added",
                     {"none", "none", "none", "boolean", "boolean", "additive", "additive"}),
           boolean_rule("is_causal", "whether later keys are masked too"),
           real_rule("scale", "0 means 1 / sqrt(E)", {0, 0, 0, 0, 0.25, 1}),
           opt_in(text_rule("causal_alignment",
                            "the diagonal meets the first query and key, or the last",
                            {"first", "last"})),
           opt_in(integer_rule("window",
                               "a query sees keys less than this far from its diagonal; 0 for all",
                               {0, 0, 0, 0, 0, 0, 1, 2, 5, 32, 100})
                      .within(0, 1 << 30)),
           opt_in(real_rule("soft_cap", "a score becomes cap * tanh(score / cap); 0 for none",
                            {0, 0, 0, 0, 2, 30})
                      .within(0, 1 << 30)),
           opt_in(integers_rule("query_starts", "where packed sequences after the first begin",
                                {{}, {}, {}, {}, {}, {}, {1}, {2, 3, 3, 7}, {5, 17, 64, 100}})
                      .within(0, 1 << 30)),
           opt_in(integers_rule("key_starts", "the same among the keys, if that differs",
                                {{}, {}, {}, {2}, {1, 4, 6, 40}})
                      .within(0, 1 << 30))},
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

void pool_shapes(std::size_t rank, Binding& call) {
  const Attributes& attributes = call.attributes;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    std::int64_t extent = call.axis(image_axes(rank)[axis].name);
    if (extent == 0) throw OperandError("x", "has an empty image");
    if (attributes.find("output_size") != nullptr) {
      extent = attributes.integers("output_size")[axis];
    } else {
      const SlidingWindow window(attributes, axis);
      if (2 * window.padding > window.size)
        throw InputError("padding must be at most half the kernel");
      extent = window.count(extent, attributes.boolean("ceil_mode"));
    }
    call.set_axis(image_axes(rank)[axis].in_y, extent);
  }
}

Signature image_op(std::string name, const char* summary, std::vector<AttributeRule> attributes) {
  const std::size_t rank = attributes[0].length;
  return {.name = std::move(name),
          .summary = summary,
          .inputs = {data("x", "N, C, " + listed_axes(rank, &ImageAxis::name))},
          .outputs = {data("y", "N, C, " + listed_axes(rank, &ImageAxis::in_y))},
          .attributes = std::move(attributes),
          .axes = image_meanings(rank),
          .rule = std::bind_front(pool_shapes, rank)};
}

Signature pooling(const std::string& kind, std::size_t rank, const char* summary,
                  std::vector<AttributeRule> further) {
  further.insert(further.begin(),
                 {window_rule("kernel_size", listed_axes(rank, &ImageAxis::meaning), 1,
                              {{2, 2}, {3, 3}, {3, 3}, {1, 1}, {2, 3}, {5, 2}, {4, 7}}, rank),
                  window_rule("stride", "between windows", 1,
                              {{1, 1}, {2, 2}, {2, 2}, {1, 2}, {3, 1}, {4, 3}}, rank),
                  window_rule("padding", "on both sides, at most half the kernel", 0,
                              {{0, 0}, {1, 1}, {0, 1}, {2, 0}, {0, 3}}, rank),
                  boolean_rule("ceil_mode", "whether a last window may overhang")});
  return image_op(kind + std::to_string(rank) + "d", summary, std::move(further));
}

Signature max_pool(std::size_t rank) {
  return pooling(
      "max_pool", rank, "The maximum of each window",
      {window_rule("dilation", "between taps", 1, {{1, 1}, {1, 1}, {2, 2}, {1, 2}, {3, 1}}, rank)});
}

Signature average_pool(std::size_t rank) {
  return pooling(
      "avg_pool", rank, "The mean of each window",
      {boolean_rule("count_include_pad", "whether padding counts", true),
       integer_rule("divisor_override", "in place of the count, unless 0", {0, 0, 0, 3})});
}

AttributeRule output_size(std::size_t rank) {
  return window_rule("output_size", listed_axes(rank, &ImageAxis::in_y), 1,
                     {{1, 1}, {2, 2}, {4, 4}, {3, 5}, {7, 2}, {1, 9}, {6, 3}, {7, 16}, {33, 64}},
                     rank);
}

Signature grid_sample() {
  OperandRule grid = data("grid", "N, H', W', 2",
                          "where to read: along the width, and then the height, from -1 to 1");
  grid.takes_nan = grid.takes_special_values = false;
  return {.name = "grid_sample2d",
          .summary = "Reading an image at given coordinates",
          .inputs = {data("x", "N, C, H, W"), grid},
          .outputs = {data("y", "N, C, H', W'")},
          .attributes = {text_rule("mode", "how to read between pixels",
                                   {"bilinear", "bilinear", "bilinear", "nearest"}),
                         text_rule("padding_mode", "what lies outside",
                                   {"zeros", "border", "reflection"}),
                         boolean_rule("align_corners",
                                      "whether -1 and 1 are the centres of the corner pixels")},
          .axes = image_meanings(2),
          .rule = [](Binding& call) {
            if (call.axis("H") == 0 || call.axis("W") == 0)
              throw OperandError("x", "has an empty image");
          }};
}

}  // namespace

std::vector<Signature> layer_signatures() {
  constexpr const char* kAdaptive = "The means of windows that tile the image";
  return {matmul(),
          linear(),
          convolution(1, false),
          convolution(2, false),
          convolution(3, false),
          convolution(1, true),
          convolution(2, true),
          convolution(3, true),
          attention(),
          rope(),
          max_pool(2),
          max_pool(3),
          average_pool(2),
          average_pool(3),
          image_op("adaptive_avg_pool2d", kAdaptive, {output_size(2)}),
          image_op("adaptive_avg_pool3d", kAdaptive, {output_size(3)}),
          image_op("resize_bilinear", "Linear interpolation along both axes",
                   {output_size(2).in_torch("size"),
                    boolean_rule("align_corners", "whether the corner pixels' centres meet")}),
          image_op("resize_nearest", "Resizing by repeating or skipping pixels",
                   {output_size(2).in_torch("size")}),
          grid_sample()};
}

}  // namespace gradgate
