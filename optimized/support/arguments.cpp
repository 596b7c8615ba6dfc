#include "optimized/support/arguments.hpp"

#include <algorithm>

#include "optimized/support/call.hpp"

namespace gradgate::plugin {

namespace {

// A list gives a view of each item.
void add_views(const gradgate_operand& operand, std::vector<View>& views) {
  if ((operand.flags & GRADGATE_OPERAND_LIST) == 0) return views.push_back(View::of(operand));
  for (const gradgate_tensor& item : require_list(operand))
    views.push_back(View::of({.name = operand.name, .tensor = item}));
}

}  // namespace

Arguments::Arguments(const gradgate_call& given)
    : call(given), op(without_grad(given.op)), is_backward(op != given.op) {
  CheckedCall checked = check_call(call);
  const std::size_t end = checked.inputs - (is_backward ? checked.statistics : 0);
  for (std::size_t input = is_backward ? 1 : 0; input < end; ++input)
    add_views(*call.inputs[input], inputs);
  for (std::size_t output = 0; output < call.output_count; ++output)
    add_views(*call.outputs[output], outputs);
  for (std::size_t saved = 0; saved < checked.statistics; ++saved) {
    statistics.push_back(is_backward ? View::of(*call.inputs[end + saved]) : outputs[1 + saved]);
  }
  dy = is_backward ? View::of(*call.inputs[0]) : View::absent(call.dtype);
  y_shape = (is_backward ? dy : outputs[0]).shape;
  unreduced_shape = reduces() ? std::move(checked.terms) : y_shape;
}

bool Arguments::has(std::string_view name) const {
  return std::any_of(call.attributes, call.attributes + call.attribute_count,
                     [&](const gradgate_attribute* attribute) { return attribute->name == name; });
}

Shape Arguments::integers(std::string_view name) const {
  const std::span<const std::int64_t> values = integers_attribute(call, name);
  return {values.begin(), values.end()};
}

std::size_t Arguments::axis() const {
  return (integer("axis") + inputs[0].rank()) % inputs[0].rank();
}

std::vector<bool> Arguments::axes() const {
  const Shape named = has("axis") ? Shape{integer("axis")} : integers("axes");
  std::vector<bool> marks(inputs[0].rank(), named.empty() && op != "flip");
  for (const std::int64_t axis : named) marks[(axis + marks.size()) % marks.size()] = true;
  return marks;
}

Window Arguments::window(std::size_t image_axis) const {
  const auto value = [&](const char* name, std::int64_t least) {
    return has(name) ? integers(name)[image_axis] : least;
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
    statistics.assign(x.begin(), x.end() - rank);
    parameters.assign(x.end() - rank, x.end());
  } else {
    groups = arguments.has("groups") ? arguments.integer("groups") : x[1];
    positions = product({x.begin() + 2, x.end()});
    statistics = {x[0], groups};
    parameters = {x[1]};
  }
  count = product(statistics);
  length = product(parameters) / groups * positions;
}

}  // namespace gradgate::plugin
