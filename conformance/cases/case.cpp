#include "conformance/cases/case.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "reference/catalogue/file_reader.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kPageBytes = 4096;
constexpr std::int64_t kSmallestSparseBytes = std::int64_t{1} << 26;

// Tests that each stride exceeds the span of all smaller ones. That is sufficient, not necessary.
bool has_distinct_elements(const Shape& shape, const Shape& strides, bool may_broadcast) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && (strides[axis] > 0 || !may_broadcast)) {
      axes.emplace_back(strides[axis], shape[axis]);
    }
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t span = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride < span) return false;
    span += stride * (extent - 1);
  }
  return true;
}

void validate_layout(const Shape& shape, const Layout& layout, bool may_broadcast) {
  const std::int64_t count = element_count(shape);
  const auto strides = [&] { return "strides " + shape_text(layout.strides); };
  if (layout.strides.size() != shape.size()) {
    throw InputError(strides() + " do not match shape " + shape_text(shape));
  }
  if (layout.offset < 0 || layout.offset > kLongestSpan) {
    throw InputError("offset " + std::to_string(layout.offset) + " is not between 0 and 2^34");
  }
  double span = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (layout.strides[axis] < 0) throw InputError(strides() + " include a negative one");
    span += static_cast<double>(layout.strides[axis]) * static_cast<double>(shape[axis] - 1);
  }
  if (count == 0) return;
  if (span > static_cast<double>(kLongestSpan)) {
    throw InputError(strides() + " reach past the limit of 2^34 elements");
  }
  if (!has_distinct_elements(shape, layout.strides, may_broadcast)) {
    throw InputError(strides() + " make elements of shape " + shape_text(shape) + " overlap");
  }
}

// The operand's buffer, and the two dense copies of it that the checks hold.
double operand_memory(const TensorType& type, const Layout& layout) {
  const auto size = static_cast<double>(facts(type.dtype).size);
  const auto count = static_cast<double>(element_count(type.shape));
  const double span = size * static_cast<double>(layout.offset + layout.span(type.shape));
  return (is_sparse(type, layout) ? std::min(span, count * kPageBytes) : span) + 2 * size * count;
}

Tensor example_values(const Tensor& example, const TensorType& type, std::uint64_t key) {
  if (example.type() == type) return example;
  Tensor values(type);
  for (std::int64_t index = 0; index < values.size() && example.size() > 0; ++index) {
    const auto drawn = static_cast<std::int64_t>(random_bits(key, index) % example.size());
    values.set(index, example.get(example.shape() == type.shape ? index : drawn));
  }
  return values;
}

Tensor example_input(const Op& op, std::size_t index, const CaseInput& input, std::uint64_t key) {
  const std::size_t from_end = op.inputs.size() - index;
  if (!op.cases.example || from_end > op.cases.example->values.size()) {
    throw InputError(op.inputs[index].name + " has no example");
  }
  const Tensors& examples = op.cases.example->values;
  Tensor values = example_values(examples[examples.size() - from_end], input.type, key);
  if (!input.layout.is_broadcast(input.type.shape)) return values;
  Shape strides = dense_strides(input.type.shape);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (input.layout.strides[axis] == 0) strides[axis] = 0;
  }
  return gather(input.type, strides, values.bytes().data());
}

Tensor make_input(const CaseInput& input, std::uint64_t key) {
  if (input.recipe.distribution == Distribution::example) return Tensor(input.type);
  if (!input.layout.is_broadcast(input.type.shape))
    return make_values(input.type, input.recipe, key);
  TensorType stored{input.type.dtype, input.type.shape};
  for (std::size_t axis = 0; axis < stored.shape.size(); ++axis) {
    if (input.layout.strides[axis] == 0 && stored.shape[axis] > 1) stored.shape[axis] = 1;
  }
  Shape strides = dense_strides(stored.shape);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (stored.shape[axis] == 1) strides[axis] = 0;
  }
  return gather(input.type, strides, make_values(stored, input.recipe, key).bytes().data());
}

void require_kind(const TensorType& type, bool is_list) {
  if (type.items.has_value() == is_list) return;
  throw InputError(is_list ? "must be a list of tensors" : "must be one tensor, not a list");
}

Tensors composed_inputs(const Case& description) {
  const Content& content = description.content.value();
  double size = 1;
  for (const auto& [name, extent] : content.extents) {
    if (extent < 0) throw InputError(name + " cannot be negative");
    size *= std::max(static_cast<double>(extent), 1.0);
  }
  if (size > kLargestContent) {
    throw InputError("the extents of generated files multiply to more than " +
                     std::to_string(kLargestContent));
  }
  return description.op->reader->compose(description.attributes, content,
                                         stream_key(description.seed, "content"));
}

}  // namespace

std::int64_t Layout::span(const Shape& shape) const {
  if (element_count(shape) == 0) return 0;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) last += strides[axis] * (shape[axis] - 1);
  return last + 1;
}

bool Layout::is_broadcast(const Shape& shape) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) return true;
  }
  return false;
}

Case Case::dense(const Op& op, DType dtype, Attributes attributes, const TensorTypes& inputs) {
  Case result{&op, dtype, std::move(attributes)};
  result.inputs.reserve(inputs.size());
  result.outputs.reserve(op.outputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    result.inputs.push_back(
        {inputs[index], Layout::dense(inputs[index].shape), op.inputs[index].plain_values});
  }
  for (const OutputType& output : op.infer(result.attributes, inputs)) {
    result.outputs.push_back({output, Layout::dense(output.shape)});
  }
  return result;
}

void Case::describe_content() {
  Case described = dense(*op, dtype, attributes, types_of(composed_inputs(*this)));
  inputs = std::move(described.inputs);
  outputs = std::move(described.outputs);
}

TensorTypes Case::input_types() const {
  TensorTypes types;
  types.reserve(inputs.size());
  for (const CaseInput& input : inputs) types.push_back(input.type);
  return types;
}

std::vector<std::int64_t> Case::output_sizes() const {
  std::vector<std::int64_t> sizes;
  sizes.reserve(outputs.size());
  for (const CaseOutput& output : outputs) sizes.push_back(element_count(output.type.shape));
  return sizes;
}

std::vector<std::size_t> Case::outputs_by_size() const {
  std::vector<std::size_t> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t output) {
    const Shape& shape = outputs[output].type.shape;
    return std::pair(element_count(shape), shape.size());
  });
  return order;
}

std::int64_t Case::largest_operand() const {
  std::int64_t largest = 0;
  for (const auto& input : inputs) largest = std::max(largest, element_count(input.type.shape));
  for (const auto& output : outputs) largest = std::max(largest, element_count(output.type.shape));
  return largest;
}

void validate(const Case& description) {
  const Op& op = *description.op;
  if (description.threads < 1 || description.threads > kMostThreads) {
    throw InputError("threads must be between 1 and " + std::to_string(kMostThreads));
  }
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const CaseInput& input = description.inputs[index];
    with_context(op.inputs[index].name, [&] {
      require_kind(input.type, op.inputs[index].holds_list(description.attributes));
      validate_layout(input.type.shape, input.layout, true);
    });
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const CaseOutput& output = description.outputs[index];
    const OperandRule& rule = op.outputs[index];
    with_context(rule.name, [&] {
      if (!rule.is_made) require_kind(output.type, rule.holds_list(description.attributes));
      validate_layout(output.type.shape, output.layout, false);
      if (!output.in_place) return;
      if (rule.may_overwrite.empty()) throw InputError("cannot be computed in place");
      const CaseInput& input = description.inputs[op.input_index(rule.may_overwrite)];
      if (input.type != output.type || input.layout != output.layout) {
        throw InputError("in place, it needs the type and layout of " + rule.may_overwrite);
      }
    });
  }
}

double working_memory(const Case& description) {
  const Op& op = *description.op;
  if (description.is_invalid) return 0;
  double elements = 0;
  double output_bytes = 0;
  for (const CaseInput& input : description.inputs) {
    elements += static_cast<double>(element_count(input.type.shape));
  }
  for (const CaseOutput& output : description.outputs) {
    elements += static_cast<double>(element_count(output.type.shape));
    output_bytes += static_cast<double>(output.type.byte_count());
  }
  if (op.exact) return output_bytes;
  const double scalars = op.held_scalars
                             ? op.held_scalars(description.attributes, description.input_types())
                             : kUsualHeldScalars * elements;
  return scalars *
         (description.dtype == DType::f64 ? sizeof(Bounded<Extended>) : sizeof(Bounded<double>));
}

double memory_needed(const Case& description) {
  double needed = working_memory(description);
  for (const auto& input : description.inputs) needed += operand_memory(input.type, input.layout);
  for (const auto& output : description.outputs)
    needed += operand_memory(output.type, output.layout);
  return needed;
}

void require_memory(const Case& description, std::uint64_t limit) {
  const double needed = memory_needed(description);
  if (needed <= static_cast<double>(limit)) return;
  throw InputError(description.op->name + ": this case needs " +
                   std::to_string(static_cast<std::uint64_t>(needed) >> 20) +
                   " MiB, which is past the limit of " + std::to_string(limit >> 20) +
                   " MiB; raise it with --memory-limit");
}

bool is_sparse(const TensorType& type, const Layout& layout) {
  const std::int64_t span = layout.offset + layout.span(type.shape);
  const auto size = static_cast<std::int64_t>(facts(type.dtype).size);
  return span * size >= kSmallestSparseBytes && span / 64 > element_count(type.shape);
}

Trial Trial::from_recipes(Case description) {
  Trial trial{std::move(description), {}, true};
  const Case& source = trial.description;
  const Op& op = *source.op;
  if (source.content) {
    trial.inputs = composed_inputs(source);
    return trial;
  }
  trial.inputs.reserve(op.inputs.size());
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const CaseInput& input = source.inputs[index];
    trial.inputs.push_back(make_input(input, stream_key(source.seed, op.inputs[index].name)));
    if (!input.recipe.is_exchangeable() || input.layout.is_broadcast(input.type.shape)) {
      trial.is_independent = false;
    }
  }
  if (source.is_invalid) return trial;  // Nothing can be derived from shapes that do not fit.

  if (op.cases.confine) op.cases.confine(source.attributes, trial.inputs);
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const CaseInput& input = source.inputs[index];
    if (input.recipe.distribution == Distribution::example) {
      trial.inputs[index] =
          example_input(op, index, input, stream_key(source.seed, op.inputs[index].name));
    }
    if (input.recipe.distribution != Distribution::derived) continue;
    if (op.inputs[index].plain_values.distribution != Distribution::derived ||
        input.layout.is_broadcast(input.type.shape)) {
      throw InputError(op.inputs[index].name + " cannot be derived");
    }
    Tensor derived = op.cases.derive(source.attributes, trial.inputs, index);
    trial.inputs[index] = derived.dtype() == input.type.dtype
                              ? std::move(derived)
                              : Tensor(input.type, derived.values());
  }
  // Only now, so that a NaN in one derived input does not spread to the next.
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const Recipe& recipe = source.inputs[index].recipe;
    Tensor& input = trial.inputs[index];
    if (recipe.distribution != Distribution::derived || !recipe.plant || input.size() == 0)
      continue;
    input.set(recipe.plant->position % input.size(), recipe.plant->value);
  }
  return trial;
}

}  // namespace gradgate
