#include "reference/catalogue/op.hpp"

#include <algorithm>

#include "reference/core/list.hpp"

namespace gradgate {
namespace {

const Signature& built_in_signature(std::string_view name) {
  if (const Signature* found = find_signature(name)) return *found;
  throw std::logic_error(std::string(name) + " is not in the lists of reference/signatures");
}

std::vector<Shape> shapes_by_signature(const Op& op, const Attributes& drawn,
                                       const Extents& extents) {
  Binding call(drawn);
  for (const auto& [name, extent] : extents) call.set_axis(name, extent);
  if (op.cases.first_axes) {
    Shape first;
    for (const std::string& name : op.cases.first_axes(drawn)) first.push_back(extents.at(name));
    call.bind(op.inputs[0], first);
  }
  std::vector<Shape> shapes;
  for (const OperandRule& input : op.inputs) shapes.push_back(call.shape_of(input));
  return shapes;
}

}  // namespace

bool Axis::allows(std::int64_t extent) const {
  if (!listed.empty()) return std::ranges::count(listed, extent) > 0;
  return extent >= least && extent <= most && (extent - least) % step == 0;
}

Op::Op(const Signature& signature) : Signature(signature) {
  infer = [own = std::make_shared<Signature>(signature)](auto& given, const TensorTypes& types) {
    return own->outputs_of(own->check(given, types), types);
  };
  std::vector<Axis> named;
  for (const OperandRule& one : inputs) {
    for (const std::string& axis : one.axes) {
      if (!is_axis_run(axis) && std::ranges::count(named, axis, &Axis::name) == 0)
        named.push_back({axis, true});
    }
  }
  cases.axes = [named](const Attributes&) { return named; };
}

Op::Op(std::string_view built_in_name) : Op(built_in_signature(built_in_name)) {}

std::vector<AttributeRule> Op::drawn_rules() const {
  std::vector<AttributeRule> rules = attributes;
  rules.insert(rules.end(), cases.settings.begin(), cases.settings.end());
  return rules;
}

AxisNames Op::first_axes(const Attributes& drawn) const {
  if (cases.first_axes) return cases.first_axes(drawn);
  AxisNames names;
  for (const Axis& axis : cases.axes(drawn)) names.push_back(axis.name);
  return names;
}

std::vector<Measure> Op::measures(const Attributes& drawn) const {
  return cases.measures ? cases.measures(drawn) : std::vector<Measure>();
}

TensorTypes Op::drawn_types(DType dtype, const Attributes& drawn, const Extents& extents) const {
  std::vector<Shape> shapes =
      cases.shapes ? cases.shapes(drawn, extents) : shapes_by_signature(*this, drawn, extents);
  TensorTypes types;
  types.reserve(inputs.size());
  for (const OperandRule& one : inputs)
    types.push_back({one.dtype_in(dtype, drawn), std::move(shapes[types.size()])});
  const auto list = std::ranges::find_if(inputs, [&](auto& one) { return one.holds_list(drawn); });
  if (cases.items && list != inputs.end()) {
    TensorType& type = types[list - inputs.begin()];
    type = list_type(type.dtype, cases.items(drawn, extents));
  }
  return types;
}

double Op::work(const Attributes& drawn, const Extents& extents, const TensorTypes& types) const {
  constexpr double kTermsForEachStep = 48;
  double total = cases.further_work ? cases.further_work(drawn, extents) : 0;
  for (const TensorType& type : types) total += static_cast<double>(element_count(type.shape));
  for (const OutputType& type : infer(drawn, types))
    total += static_cast<double>(element_count(type.shape));
  return total + (multiply_adds ? multiply_adds(drawn, types) / kTermsForEachStep : 0);
}

std::vector<std::int64_t> sizes_of(const std::vector<OutputType>& outputs) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(outputs.size());
  for (const OutputType& output : outputs) sizes.push_back(element_count(output.shape));
  return sizes;
}

}  // namespace gradgate
