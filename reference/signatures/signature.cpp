#include "reference/signatures/signature.hpp"

#include <algorithm>

#include "reference/core/text.hpp"
#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

bool is_number(const std::string& axis) { return axis[0] >= '0' && axis[0] <= '9'; }

template <class Rule>
std::size_t index_by_name(const Signature& op, const std::vector<Rule>& rules, const char* kind,
                          std::string_view wanted) {
  for (std::size_t index = 0; index < rules.size(); ++index) {
    if (same_ignoring_case(rules[index].name, wanted)) return index;
  }
  std::vector<std::string> known;
  for (const Rule& rule : rules) known.push_back(rule.name);
  throw_unknown(op.name + " " + kind, wanted, known);
}

bool is_unneeded(const OperandRule& input, const Attributes& attributes) {
  return input.is_needed != nullptr && !input.is_needed(attributes);
}

bool is_left_out(const OperandRule& input, const TensorType& type, const Attributes& attributes) {
  if (input.is_needed != nullptr) return !input.is_needed(attributes);
  return input.is_optional && is_absent(type.shape) && !input.holds_list(attributes);
}

void bind_list(const OperandRule& list, const TensorType& type, Binding& call) {
  if (!type.items) throw OperandError(list.name, "must be a list");
  for (const Shape& item : *type.items) {
    Binding alone(call.attributes);  // Items may differ in shape.
    alone.bind(list, item);
    require_type(list.name, {type.dtype, item}, {type.dtype, alone.shape_of(list)});
  }
  call.items = *type.items;
  if (call.find("N") == nullptr) call.set_axis("N", std::ssize(*type.items));
  if (call.axis("N") == std::ssize(*type.items)) return;
  throw OperandError(list.name, "must have " + std::to_string(call.axis("N")) + " items");
}

// An upstream gradient or an input that is left out decides it only if nothing else does.
DType op_type_of(const Signature& op, const Attributes& given, const TensorTypes& types) {
  if (given.find(kOpTypeAttribute) != nullptr) return parse_dtype(given.text(kOpTypeAttribute));
  DType found = DType::f32;
  int best = 3;
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const OperandRule& input = op.inputs[index];
    if (input.type.kind != TypeRule::of_op || input.dtype_in(DType::f16, given) != DType::f16)
      continue;
    const int rank = is_left_out(input, types[index], given) ? 2
                     : input.role == Role::gradient          ? 1
                                                             : 0;
    if (rank < best) std::tie(best, found) = std::pair(rank, types[index].dtype);
  }
  return found;
}

}  // namespace

DType TypeRule::in(DType op_type, const Attributes& attributes) const {
  if (kind == of_statistics) return compute_type(op_type);
  if (kind == of_mask && attributes.text("mask_kind") != "additive") return DType::boolean;
  return kind == chosen ? choose(op_type, attributes) : kind == fixed ? dtype : op_type;
}

void Binding::bind(const OperandRule& operand, const Shape& shape) {
  const bool has_run = std::ranges::any_of(operand.axes, is_axis_run);
  const std::ptrdiff_t run_length = std::ssize(shape) - std::ssize(operand.axes) + 1;
  if (has_run ? run_length < 0 : run_length != 1) {
    throw OperandError(operand.name,
                       "must have shape " + operand.axes_text() + ", not " + shape_text(shape));
  }
  auto next = shape.begin();
  for (const std::string& name : operand.axes) {
    const auto first = std::exchange(next, next + (is_axis_run(name) ? run_length : 1));
    if (find(name) == nullptr) set_axes(name, {first, next});
  }
}

Shape Binding::shape_of(const OperandRule& operand) const {
  Shape shape;
  shape.reserve(kLargestRank);
  for (const std::string& name : operand.axes) {
    if (is_number(name)) {
      shape.push_back(parse_integer(name));
    } else {
      std::ranges::copy(axes(name), std::back_inserter(shape));
    }
  }
  return shape;
}

const Shape* Binding::find(std::string_view name) const {
  const auto found = std::ranges::find(extents_, name, &decltype(extents_)::value_type::first);
  return found == extents_.end() ? nullptr : &found->second;
}

const Shape& Binding::axes(std::string_view run) const {
  static const Shape none;
  const Shape* found = find(run);
  return found == nullptr ? none : *found;
}

void Binding::set_axes(std::string_view run, Shape extents) {
  const auto found = std::ranges::find(extents_, run, &decltype(extents_)::value_type::first);
  (found == extents_.end() ? extents_.emplace_back(run, Shape()) : *found).second =
      std::move(extents);
}

Binding Signature::check(const Attributes& given, const TensorTypes& types) const {
  for (const AttributeRule& one : attributes) one.require_in_domain(given.at(one.name));
  Binding call(given);
  call.dtype = op_type_of(*this, given, types);
  // An upstream gradient comes last, so that it is the one to be blamed for not fitting.
  for (const bool takes_gradients : {false, true}) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const OperandRule& input = inputs[index];
      const TensorType& type = types[index];
      if ((input.role == Role::gradient) != takes_gradients || is_left_out(input, type, given)) {
        continue;
      }
      input.holds_list(given) ? bind_list(input, type, call) : call.bind(input, type.shape);
    }
  }
  if (rule) rule(call);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const OperandRule& input = inputs[index];
    const TensorType& type = types[index];
    if (is_unneeded(input, given) && input.announced_by.empty()) continue;
    TensorType wanted{input.dtype_in(call.dtype, given)};
    if (input.holds_list(given)) wanted.items = type.items;
    wanted.shape = wanted.items                      ? type.shape
                   : is_left_out(input, type, given) ? Shape{0}
                                                     : call.shape_of(input);
    require_type(input.name, type, wanted);
  }
  return call;
}

std::vector<OutputType> Signature::outputs_of(const Binding& call, const TensorTypes& types) const {
  std::vector<OutputType> all(outputs.size(), kMadeOutput);
  for (std::size_t index = 0; index < all.size(); ++index) {
    const OperandRule& output = outputs[index];
    if (output.is_made) continue;
    all[index] = {output.shaped_as.empty() ? TensorType{.shape = call.shape_of(output)}
                                           : types[input_index(output.shaped_as)],
                  std::ranges::count(call.undefined_outputs, output.name) == 0};
    all[index].dtype = output.dtype_in(call.dtype, call.attributes);
    element_count(all[index].shape);
  }
  return all;
}

std::size_t Signature::input_index(std::string_view wanted) const {
  return index_by_name(*this, inputs, "input", wanted);
}

std::size_t Signature::output_index(std::string_view wanted) const {
  return index_by_name(*this, outputs, "output", wanted);
}

const AttributeRule& Signature::attribute_rule(std::string_view wanted) const {
  const auto found =
      std::ranges::find_if(attributes, [&](auto& one) { return one.goes_by(wanted); });
  return found != attributes.end()
             ? *found
             : attributes[index_by_name(*this, attributes, "attribute", wanted)];
}

Attributes Signature::complete(const Attributes& given) const {
  Attributes all;
  for (const AttributeRule& one : attributes) all.set(one.name, one.default_value);
  for (const auto& [given_name, value] : given) {
    if (is_operand_type(given_name)) {
      all.set(given_name, accept_operand_type(given_name, value));
      continue;
    }
    const AttributeRule& one = attribute_rule(given_name);
    all.set(one.name, one.accept(value));
  }
  return all;
}

Attributes Signature::adopt(const Attributes& others) const {
  Attributes all = complete({});
  for (const auto& [other, value] : others) {
    if (all.find(other) != nullptr || is_operand_type(other)) all.set(other, value);
  }
  return all;
}

void Signature::require_dtype(DType dtype) const {
  if (std::ranges::count(dtypes, dtype) > 0) return;
  std::vector<std::string> names;
  for (const DType known : dtypes) names.push_back(name_of(known));
  throw InputError(name + " takes " + join(names, ", ") + ", not " + name_of(dtype));
}

Signature backward_signature(const Signature& forward) {
  Signature op = forward;
  op.name += "_grad";
  op.summary = "The gradient of " + forward.name;
  op.backward = BackwardInputs::none;
  const OperandRule& y = forward.outputs[0];
  op.inputs.insert(op.inputs.begin(), upstream("dy", join(y.axes, ", ")));
  op.inputs[0].typed_as = y.name;
  if (forward.backward == BackwardInputs::output) {
    op.inputs[1].name = "y";
    op.inputs[1].description = "the forward's output";
  } else if (forward.backward == BackwardInputs::input_or_output) {
    op.inputs[1].typed_as = std::exchange(op.inputs[1].name, "saved");
    op.inputs[1].description = "the forward's x or y";
    op.attributes.push_back(
        text_rule("saved_tensor", "which the backward receives", {"input", "output"}));
  } else if (forward.backward == BackwardInputs::inputs_and_statistics) {
    for (const OperandRule& result : std::span(forward.outputs).subspan(1)) {
      if (!result.has_gradient()) continue;
      op.inputs.emplace_back(optional(upstream("d" + result.name, join(result.axes, ", "))))
          .typed_as = result.name;
    }
    for (const OperandRule& saved : std::span(forward.outputs).subspan(1)) {
      op.inputs
          .emplace_back(statistic(saved.name, join(saved.axes, ", "),
                                  "as the forward saved it; never recomputed"))
          .type = saved.type;
    }
  }
  op.outputs.clear();
  for (std::size_t index = 0; index < forward.inputs.size(); ++index) {
    const OperandRule& input = forward.inputs[index];
    if (!input.has_gradient()) continue;
    op.outputs.push_back({.name = "d" + input.name,
                          .axes = input.axes,
                          .role = Role::gradient,
                          .type = input.type,
                          .typed_as = input.name,
                          .listed_by = input.listed_by,
                          .shaped_as = op.inputs[1 + index].name,
                          .may_overwrite = y.may_overwrite == input.name ? "dy" : ""});
  }
  return op;
}

const std::vector<Signature>& signatures() {
  static const std::vector<Signature> all = [] {
    std::vector<Signature> ops;
    for (const auto list :
         {normalisation_signatures, layer_signatures, pointwise_signatures, reduction_signatures,
          movement_signatures, quantization_signatures, oneflow_signatures}) {
      for (const Signature& op : list()) {
        ops.emplace_back(op).takes_mixed_types &= list != oneflow_signatures;
        if (op.backward != BackwardInputs::none) ops.push_back(backward_signature(ops.back()));
      }
    }
    return ops;
  }();
  return all;
}

const Signature* find_signature(std::string_view name) {
  const auto found = std::ranges::find(signatures(), name, &Signature::name);
  return found == signatures().end() ? nullptr : &*found;
}

void require_type(const std::string& name, const TensorType& actual, const TensorType& wanted) {
  if (actual.items != wanted.items) {
    throw OperandError(name, "does not have the items, or their shapes, that it must");
  }
  if (actual.shape != wanted.shape) {
    throw OperandError(
        name, "must have shape " + shape_text(wanted.shape) + ", not " + shape_text(actual.shape));
  }
  if (actual.dtype != wanted.dtype) {
    throw OperandError(name, "must be " + std::string(facts(wanted.dtype).long_name) + ", not " +
                                 std::string(facts(actual.dtype).long_name));
  }
}

}  // namespace gradgate
