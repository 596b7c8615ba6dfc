#include <algorithm>

#include "optimized/support/call.hpp"
#include "reference/core/interface_types.hpp"
#include "reference/signatures/signature.hpp"

namespace gradgate::plugin {
namespace {

Attributes attributes_of(const gradgate_call& call) {
  Attributes all;
  for (const gradgate_attribute* one : std::span(call.attributes, call.attribute_count)) {
    if (one->kind == GRADGATE_ATTRIBUTE_BOOLEAN) all.set(one->name, one->integer != 0);
    if (one->kind == GRADGATE_ATTRIBUTE_INTEGER) all.set(one->name, one->integer);
    if (one->kind == GRADGATE_ATTRIBUTE_REAL) all.set(one->name, one->real);
    if (one->kind == GRADGATE_ATTRIBUTE_TEXT) all.set(one->name, std::string(one->text));
    if (one->kind != GRADGATE_ATTRIBUTE_INTEGERS) continue;
    all.set(one->name, Shape(one->integers, one->integers + one->integer_count));
  }
  return all;
}

TensorType type_of(const gradgate_operand& operand) {
  const auto shape_of = [](const gradgate_tensor& one) {
    return Shape(one.shape, one.shape + one.ndim);
  };
  const std::optional<DType> dtype = from_interface(operand.tensor.dtype);
  if (!dtype) throw OperandError(operand.name, "has an unknown type");
  TensorType type{*dtype, shape_of(operand.tensor)};
  if ((operand.flags & GRADGATE_OPERAND_LIST) == 0) return type;
  std::ranges::transform(std::span(operand.items, operand.item_count),
                         std::back_inserter(type.items.emplace()), shape_of);
  return type;
}

CheckedCall check_against(const Signature& signature, const gradgate_call& call) {
  require_operand_counts(call, signature.inputs.size(), 0);
  const Attributes attributes = attributes_of(call);
  TensorTypes inputs;
  for (const gradgate_operand* input : std::span(call.inputs, signature.inputs.size()))
    inputs.push_back(type_of(*input));
  const Binding axes = signature.check(attributes, inputs);
  const std::vector<OutputType> outputs = signature.outputs_of(axes, inputs);
  for (std::size_t index = 0; index < outputs.size() && !signature.outputs[index].is_made;
       ++index) {
    if (index >= call.output_count && outputs[index].shape == Shape{0}) break;  // A placeholder.
    require_operand_counts(call, inputs.size(), index + 1);
    if (index == 0 && signature.outputs[0].type.kind == TypeRule::of_op && !mixes_types(attributes))
      require_type(*call.outputs[0], call.dtype);
    gradgate::require_type(signature.outputs[index].name, type_of(*call.outputs[index]),
                           outputs[index]);
  }
  const auto statistics = [](auto& rules) -> std::size_t {
    return std::ranges::count(rules, Role::statistic, &OperandRule::role);
  };
  return {inputs.size(), statistics(signature.inputs) + statistics(signature.outputs),
          axes.axes("TERMS...")};
}

}  // namespace

CheckedCall check_call(const gradgate_call& call) {
  const Signature* signature = find_signature(call.op);
  if (signature == nullptr) throw_unsupported(std::string(call.op) + " is not implemented");
  try {
    return check_against(*signature, call);
  } catch (const InputError& error) {
    throw_invalid(error.what());
  }
}

}  // namespace gradgate::plugin
