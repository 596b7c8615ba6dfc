// Calls in which operands have other types than their rules give, such as f32 weights in bf16.

#include <algorithm>

#include "reference/core/text.hpp"
#include "reference/signatures/signature.hpp"

namespace gradgate {
namespace {

const std::string& type_name_of(const OperandRule& operand) {
  return operand.typed_as.empty() ? operand.name : operand.typed_as;
}

std::string_view operand_of(std::string_view attribute) {
  return attribute.substr(0, attribute.size() - kTypeSuffix.size());
}

std::vector<const OperandRule*> retypable_rules(const Signature& op) {
  std::vector<const OperandRule*> rules;
  for (const auto* operands : {&op.inputs, &op.outputs}) {
    for (const OperandRule& one : *operands) {
      const bool is_free = one.type.kind < TypeRule::fixed || one.role == Role::index;
      if (op.takes_mixed_types && is_free) rules.push_back(&one);
    }
  }
  return rules;
}

}  // namespace

bool mixes_types(const Attributes& attributes) {
  return std::ranges::any_of(attributes, is_operand_type, &Attributes::Entry::first);
}

DType OperandRule::dtype_in(DType op_type, const Attributes& attributes) const {
  if (!mixes_types(attributes)) return type.in(op_type, attributes);
  const auto given = [&](const std::string& operand, DType otherwise) {
    const AttributeValue* value = attributes.find(operand + std::string(kTypeSuffix));
    return value == nullptr ? otherwise : parse_dtype(attribute_text(*value));
  };
  const DType usual = type.in(given("op", op_type), attributes);
  const bool holds_y = name == "saved" && attributes.text("saved_tensor") == "output";
  return usual == DType::boolean ? usual : given(holds_y ? "y" : type_name_of(*this), usual);
}

std::vector<std::string> Signature::retypable_operands() const {
  std::vector<std::string> names;
  for (const OperandRule* one : retypable_rules(*this)) {
    if (std::ranges::count(names, type_name_of(*one)) == 0) names.push_back(type_name_of(*one));
  }
  return names;
}

std::string Signature::accept_operand_type(std::string_view attribute,
                                           const AttributeValue& value) const {
  const std::string operand(operand_of(attribute));
  const DType dtype = with_context(operand, [&] { return parse_dtype(attribute_text(value)); });
  const std::vector<const OperandRule*> rules = retypable_rules(*this);
  if (rules.empty()) throw InputError(name + " takes no mixed types");
  const auto found =
      std::ranges::find(rules, operand, [](auto* one) { return type_name_of(*one); });
  if (attribute == kOpTypeAttribute) {
    require_dtype(dtype);
  } else if (found == rules.end()) {
    throw_unknown(name + " operand", operand, retypable_operands());
  } else if ((*found)->role == Role::index) {
    if (dtype != DType::i32 && dtype != DType::i64)
      throw InputError(operand + " holds indices, so it is i32 or i64, not " + name_of(dtype));
  } else if (!is_working_type(dtype)) {
    throw InputError(operand + " is f64, f32, f16 or bf16, not " + name_of(dtype));
  }
  return name_of(dtype);
}

}  // namespace gradgate
