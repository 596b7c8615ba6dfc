// What an op takes and gives, as data. Generators, `explain`, the plugins' argument checks and the
// Python package all read it. It holds no mathematics, so backends may use it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reference/core/attributes.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/recipe.hpp"
#include "reference/core/tensor.hpp"

namespace gradgate {

// Data and parameters have gradients, and the other inputs do not.
enum class Role : std::uint8_t {
  data,
  parameter,
  constant,
  index,
  mask,
  statistic,
  gradient,
  file
};

// An operand's number type, given the type in which the op is called.
struct TypeRule {
  enum Kind : std::uint8_t {
    of_op,
    of_statistics,  // f32, or f64 where the op is.
    of_mask,        // bool, or the op's where the attribute mask_kind is additive.
    fixed,
    chosen  // By the attributes.
  };
  Kind kind = of_op;
  DType dtype = DType::f32;  // If fixed.
  DType (*choose)(DType op_type, const Attributes&) = nullptr;

  DType in(DType op_type, const Attributes& attributes) const;
};

// In a call of mixed types, the attribute NAME.dtype gives an operand and its gradient another type
// than its rule's. op.dtype is then the type in which the op is called.
inline constexpr std::string_view kTypeSuffix = ".dtype";
inline constexpr std::string_view kOpTypeAttribute = "op.dtype";

inline bool is_operand_type(std::string_view attribute) { return attribute.ends_with(kTypeSuffix); }
bool mixes_types(const Attributes& attributes);

struct OperandRule {
  std::string name;
  // Axes of one name have one extent, and a number stands for itself. A name that ends in "..."
  // stands for any number of axes; an operand has at most one. A list's are those of each item, and
  // its length is the axis N.
  std::vector<std::string> axes;
  std::string description;
  Role role = Role::data;
  TypeRule type;
  std::string typed_as;  // The forward's operand whose type it has. Empty for its own name.
  bool is_list = false;
  std::string listed_by;        // An attribute that makes it a list, by having any values.
  bool is_drawn_dense = false;  // Generators give it no other layout.

  // For an input.
  bool is_optional = false;  // It is left out by giving it shape [0].
  // For an optional input that some attributes require. Otherwise it is not read, and must be left
  // out if an attribute announces it.
  bool (*is_needed)(const Attributes&) = nullptr;
  std::string announced_by;
  Recipe plain_values;
  bool takes_nan = false;             // Generators plant a NaN in it,
  bool takes_special_values = false;  // and also infinities and outliers.

  // For an output.
  std::string shaped_as;      // The input whose shape it has, even if that is a list or left out.
  std::string may_overwrite;  // The input whose memory it may share.
  bool is_made = false;       // Its size depends on the data, so a backend calls make_output.

  DType dtype_in(DType op_type, const Attributes& attributes) const;
  bool holds_list(const Attributes& attributes) const {
    return is_list || (!listed_by.empty() && !attributes.integers(listed_by).empty());
  }
  bool has_gradient() const { return role == Role::data || role == Role::parameter; }
  std::string axes_text() const { return "[" + join(axes, ", ") + "]"; }
};

struct OutputType : TensorType {
  bool is_defined = true;  // An undefined output is not compared, and may stay unwritten.
};

inline const OutputType kMadeOutput{{DType::u8, {0}}};  // Stands for an output that is made.

using TensorTypes = std::vector<TensorType>;

inline bool is_absent(const Shape& shape) { return shape.size() == 1 && shape[0] == 0; }
inline bool is_axis_run(std::string_view axis) { return axis.ends_with("..."); }

// The extents of a signature's axes in one call.
class Binding {
 public:
  explicit Binding(const Attributes& given) : attributes(given) {}

  // Takes the axes that have no extent yet from this shape. Throws an OperandError for a wrong
  // rank.
  void bind(const OperandRule& operand, const Shape& shape);
  Shape shape_of(const OperandRule& operand) const;

  const Shape* find(std::string_view name) const;
  std::int64_t axis(std::string_view name) const { return axes(name).at(0); }
  const Shape& axes(std::string_view run) const;  // None, if nothing has bound them.

  // The name must outlive the binding.
  void set_axes(std::string_view run, Shape extents);
  void set_axis(std::string_view name, std::int64_t extent) { set_axes(name, {extent}); }

  const Attributes& attributes;
  DType dtype = DType::f32;
  std::span<const Shape> items;  // Of the last list among the inputs, while the rule runs.
  std::vector<std::string_view> undefined_outputs;

 private:
  std::vector<std::pair<std::string_view, Shape>> extents_;
};

// What the backward NAME_grad takes after dy. It gives dNAME for each input that has a gradient.
enum class BackwardInputs : std::uint8_t {
  none,  // It has no backward, or that has a signature of its own.
  inputs,
  // Then an optional upstream gradient for each later output that has one, and those outputs.
  inputs_and_statistics,
  output,           // In place of the forward's only input.
  input_or_output,  // As its attribute saved_tensor says.
};

struct Signature {
  struct AxisMeaning {
    std::string name;
    std::string meaning;
  };

  std::string name;
  std::string summary;
  std::vector<DType> dtypes = {DType::f64, DType::f32, DType::f16, DType::bf16};
  std::vector<OperandRule> inputs;
  std::vector<OperandRule> outputs;
  std::vector<AttributeRule> attributes;
  std::vector<AxisMeaning> axes;
  // For what names alone cannot say. It gets the axes as the inputs have them, sets those that
  // follow from others, and throws an InputError for a call that the op must refuse.
  std::function<void(Binding&)> rule;
  BackwardInputs backward = BackwardInputs::inputs;
  bool takes_mixed_types = true;

  // Throws an InputError for attributes or inputs that the op must refuse.
  Binding check(const Attributes& given, const TensorTypes& types) const;
  std::vector<OutputType> outputs_of(const Binding& call, const TensorTypes& types) const;

  // These ignore letter case, and throw an InputError that suggests the nearest name. An attribute
  // also goes by PyTorch's name for it.
  std::size_t input_index(std::string_view wanted) const;
  std::size_t output_index(std::string_view wanted) const;
  const AttributeRule& attribute_rule(std::string_view wanted) const;

  // Every attribute, in order: the given ones validated, the rest at their defaults.
  Attributes complete(const Attributes& given) const;
  // Likewise from another op's, such as its backward's. Those that this op lacks are dropped.
  Attributes adopt(const Attributes& others) const;

  // Those that NAME.dtype may give another type.
  std::vector<std::string> retypable_operands() const;
  // The value of such an attribute, validated. Throws an InputError as `complete` does.
  std::string accept_operand_type(std::string_view attribute, const AttributeValue& value) const;

  void require_dtype(DType dtype) const;
};

Signature backward_signature(const Signature& forward);

// Of the built-in ops, each backward after its forward.
const std::vector<Signature>& signatures();
const Signature* find_signature(std::string_view name);

// Throws an OperandError unless the types, shapes and items are the same.
void require_type(const std::string& name, const TensorType& actual, const TensorType& wanted);

}  // namespace gradgate
