// The signatures of quantize, dequantize and scaled_matmul, and of their gradients.

#include "reference/signatures/quantization.hpp"

#include "reference/core/small_floats.hpp"
#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kLargestBlock = 1 << 20;

AttributeRule format_rule(const std::string& suffix) {
  std::vector<std::string> formats = {"e4m3fn", "e4m3fn", "e4m3fn",   "e5m2",     "e2m1", "e2m1",
                                      "i8",     "i4",     "e4m3fnuz", "e5m2fnuz", "e2m3", "e3m2"};
  if (suffix == "_a") {
    formats.insert(formats.end(), 2, "none");
  } else {
    formats.insert(formats.end(), {"u8", "u4"});
  }
  return text_rule("format" + suffix,
                   suffix == "_a" ? "of the codes, or none for the op's own type" : "of the codes",
                   formats);
}

AttributeRule block_rule(const std::string& suffix) {
  return integers_rule("block" + suffix, "the rows and columns that share a scale; 0 for all",
                       {{0, 0},
                        {1, 0},
                        {1, 32},
                        {1, 32},
                        {1, 16},
                        {1, 128},
                        {128, 128},
                        {0, 1},
                        {1, 64},
                        {16, 16}})
      .within(0, kLargestBlock);
}

AttributeRule packing_rule() {
  return text_rule("packing", "of two 4-bit codes in a byte: the nibble of the first",
                   {"none", "none", "low_first", "high_first"});
}

AttributeRule scale_format_rule() {
  return text_rule("scale_format", "of the blocks' scales", {"f32", "f32", "e8m0", "e4m3fn"});
}

template <char kFactor>
DType stored_type_of(DType op_type, const Attributes& attributes) {
  return QuantizedLayout(op_type, attributes, kFactor == 'q' ? "" : std::string{'_', kFactor})
      .stored_type();
}

template <char kName>
OperandRule codes(std::string_view axes) {
  return with_type({.kind = TypeRule::chosen, .choose = stored_type_of<kName>},
                   constant_input({kName}, axes, "the codes"));
}

OperandRule scales(std::string name, std::string_view axes) {
  OperandRule rule = constant_input(std::move(name), axes, "one for each block");
  rule.type = {.kind = TypeRule::chosen, .choose = [](DType, const Attributes& attributes) {
                 return scale_type(attributes);
               }};
  rule.plain_values = {Distribution::powers};
  return rule;
}

OperandRule tensor_scale() {
  OperandRule rule =
      optional(constant_input("tensor_scale", "1", "a further factor of every scale"));
  rule.plain_values = {Distribution::positive};
  rule.takes_nan = false;
  return with_type({TypeRule::fixed, DType::f32}, rule);
}

template <char kFactor>
OperandRule zero_points(std::string_view axes) {
  const std::string suffix = kFactor == 'q' ? "" : "_b";
  OperandRule rule =
      optional(constant_input("zero_point" + suffix, axes, "the code of zero, for u8 and u4"));
  rule.announced_by = "format" + suffix;
  rule.is_needed = [](const Attributes& attributes) {
    return attributes.text(kFactor == 'q' ? "format" : "format_b").starts_with('u');
  };
  rule.plain_values = {Distribution::integers, 2, 8};
  rule.takes_nan = false;
  return rule;
}

void set_scale_axes(Binding& call, const QuantizedLayout& layout, const char* rows,
                    const char* scale_rows, const char* scale_columns) {
  const Shape shape = layout.scale_shape(call.axis(rows), call.axis("K"));
  call.set_axis(scale_rows, shape[0]);
  call.set_axis(scale_columns, shape[1]);
}

void require_packable(const Attributes& attributes,
                      std::initializer_list<QuantizedLayout> layouts) {
  if (attributes.text("packing") == "none") return;
  if (std::ranges::all_of(layouts, [](auto& one) { return one.packing == QuantizedLayout::none; }))
    throw InputError("packing needs a format of 4 bits");
}

void require_convention(const Attributes& attributes, DType format) {
  const std::string& rule = attributes.text("scale_rule");
  const bool fits = has_zero_points(format) ? rule == "min_max"
                    : is_real(format)       ? rule != "min_max" && rule != "full_range"
                                      : rule == "amax" || rule == "none" || rule == "full_range";
  if (!fits)
    throw InputError("scale_rule " + rule + " does not go with the format " + name_of(format));
  if (!attributes.boolean("saturate") && !has_nan(format))
    throw InputError(name_of(format) + " has no NaN, so it must saturate");
}

std::vector<Signature::AxisMeaning> matrix_axes() {
  return {{"M", "rows"},
          {"K", "columns"},
          {"P", "K, or K / 2 if packed"},
          {"R", "blocks down"},
          {"C", "blocks across"}};
}

Signature quantize_signature() {
  return {
      .name = "quantize",
      .summary = "Codes of a few bits, and a scale for each block",
      .dtypes = {DType::f32, DType::f16, DType::bf16},
      .inputs = {data("x", "M, K"), tensor_scale()},
      .outputs = {codes<'q'>("M, P"), scales("scale", "R, C"),
                  constant_input("zero_point", "R, C", "the code of zero, for u8 and u4")},
      .attributes = {format_rule(""), block_rule(""),
                     text_rule("scale_rule", "how a block's scale is chosen",
                               {"amax", "amax", "none", "floor", "floor", "rceil", "nvfp4", "ceil",
                                "even", "full_range", "min_max", "min_max"}),
                     real_rule("least_amax", "what a smaller amax is raised to", {0, 0, 0, 1e-4})
                         .within(0, 1),
                     text_rule("rounding", "to nearest, with this rule for ties, or at random",
                               {"even", "even", "even", "away", "toward_zero", "stochastic"}),
                     AttributeRule{"saturate",
                                   "whether what overflows becomes the largest code",
                                   true,
                                   {true, true, false}},
                     packing_rule()},
      .axes = matrix_axes(),
      .rule =
          [](Binding& call) {
            const QuantizedLayout layout(call.dtype, call.attributes);
            require_convention(call.attributes, layout.format);
            require_packable(call.attributes, {layout});
            if (call.axis("K") % layout.codes_in_each() != 0)
              throw OperandError("x", "needs an even number of columns to be packed");
            call.set_axis("P", call.axis("K") / layout.codes_in_each());
            set_scale_axes(call, layout, "M", "R", "C");
            if (call.attributes.text("scale_rule") == "none")
              call.undefined_outputs.emplace_back("scale");
            if (!has_zero_points(layout.format)) call.undefined_outputs.emplace_back("zero_point");
          },
      .backward = BackwardInputs::none,
      .takes_mixed_types = false};
}

Signature quantize_gradient_signature() {
  return {.name = "quantize_grad",
          .summary = "The straight-through gradient of quantising and dequantising",
          .dtypes = {DType::f32, DType::f16, DType::bf16},
          .inputs = {upstream("dy", "M, K"), data("x", "M, K"), scales("scale", "R, C"),
                     tensor_scale(), zero_points<'q'>("R, C")},
          .outputs = {operand(Role::gradient, "dx", "M, K", "")},
          .attributes = {format_rule(""), block_rule(""), scale_format_rule()},
          .axes = matrix_axes(),
          .rule =
              [](Binding& call) {
                set_scale_axes(call, QuantizedLayout(call.dtype, call.attributes), "M", "R", "C");
              },
          .backward = BackwardInputs::none,
          .takes_mixed_types = false};
}

Signature dequantize_signature() {
  return {.name = "dequantize",
          .summary = "The values that codes and their scales stand for",
          .dtypes = {DType::f32, DType::f16, DType::bf16},
          .inputs = {codes<'q'>("M, P"), scales("scale", "R, C"), tensor_scale(),
                     zero_points<'q'>("R, C")},
          .outputs = {data("y", "M, K")},
          .attributes = {format_rule(""), block_rule(""), scale_format_rule(), packing_rule()},
          .axes = matrix_axes(),
          .rule =
              [](Binding& call) {
                const QuantizedLayout layout(call.dtype, call.attributes);
                require_packable(call.attributes, {layout});
                call.set_axis("K", call.axis("P") * layout.codes_in_each());
                set_scale_axes(call, layout, "M", "R", "C");
              },
          .backward = BackwardInputs::none,
          .takes_mixed_types = false};
}

Signature scaled_matmul_signature() {
  return {.name = "scaled_matmul",
          .summary = "The product of two quantised matrices",
          .dtypes = {DType::f32, DType::f16, DType::bf16},
          .inputs = {codes<'a'>("M, PA"), codes<'b'>("N, PB"), scales("scale_a", "RA, CA"),
                     scales("scale_b", "RB, CB"), optional(parameter("bias", "N")), tensor_scale(),
                     zero_points<'b'>("RB, CB")},
          .outputs = {data("y", "M, N")},
          .attributes = {format_rule("_a"), format_rule("_b"), block_rule("_a"), block_rule("_b"),
                         scale_format_rule(), packing_rule()},
          .axes = {{"M", "rows"},
                   {"K", "terms of each sum"},
                   {"N", "columns"},
                   {"PA", "K, or K / 2 if a is packed"},
                   {"PB", "likewise for b"},
                   {"RA", "a's blocks down"},
                   {"CA", "a's blocks across"},
                   {"RB", "b's blocks down"},
                   {"CB", "b's blocks across"}},
          .rule =
              [](Binding& call) {
                const QuantizedLayout a(call.dtype, call.attributes, "_a"),
                    b(call.dtype, call.attributes, "_b");
                require_packable(call.attributes, {a, b});
                call.set_axis("K", call.axis("PA") * a.codes_in_each());
                if (call.axis("K") != call.axis("PB") * b.codes_in_each()) {
                  throw OperandError("b", "must have a's " + std::to_string(call.axis("K")) +
                                              " codes in each row");
                }
                set_scale_axes(call, a, "M", "RA", "CA");
                set_scale_axes(call, b, "N", "RB", "CB");
              },
          .backward = BackwardInputs::none,
          .takes_mixed_types = false};
}

Signature with_gradients(Signature op, std::vector<OperandRule> gradients) {
  op.summary = "The gradient of " + op.name;
  op.name += "_grad";
  op.inputs.insert(op.inputs.begin(), upstream("dy", join(op.outputs[0].axes, ", ")));
  op.outputs = std::move(gradients);
  return op;
}

}  // namespace

QuantizedLayout::QuantizedLayout(DType op_type, const Attributes& attributes,
                                 const std::string& suffix) {
  const std::string& name = attributes.text("format" + suffix);
  format = name == "none" ? op_type : parse_dtype(name);
  const AttributeValue* packed = attributes.find("packing");
  if (packed != nullptr && facts(format).bits == 4 && std::get<std::string>(*packed) != "none")
    packing = std::get<std::string>(*packed) == "low_first" ? low_first : high_first;
  const Integers& block = attributes.integers("block" + suffix);
  if (block.size() != 2) throw InputError("block" + suffix + " must be two numbers, as in 1x32");
  block_rows = block[0];
  block_columns = block[1];
}

Shape QuantizedLayout::scale_shape(std::int64_t rows, std::int64_t columns) const {
  const auto blocks = [](std::int64_t extent, std::int64_t size) {
    return size == 0 ? 1 : (extent + size - 1) / size;
  };
  return {blocks(rows, block_rows), blocks(columns, block_columns)};
}

DType scale_type(const Attributes& attributes) {
  if (attributes.find("scale_format") != nullptr)
    return parse_dtype(attributes.text("scale_format"));
  const std::string& rule = attributes.text("scale_rule");
  if (rule == "floor" || rule == "ceil" || rule == "even" || rule == "rceil") return DType::e8m0;
  return rule == "nvfp4" ? DType::e4m3fn : DType::f32;
}

std::vector<Signature> quantization_signatures() {
  const auto gradient = [](const char* name, const char* axes) {
    return operand(Role::gradient, name, axes, "");
  };
  OperandRule dbias = gradient("dbias", "N");
  dbias.shaped_as = "bias";
  return {quantize_signature(),
          quantize_gradient_signature(),
          dequantize_signature(),
          with_gradients(dequantize_signature(),
                         {with_type({TypeRule::fixed, DType::f32}, gradient("dscale", "R, C"))}),
          scaled_matmul_signature(),
          with_gradients(scaled_matmul_signature(),
                         {gradient("da", "M, K"), gradient("db", "N, K"), dbias})};
}

}  // namespace gradgate
