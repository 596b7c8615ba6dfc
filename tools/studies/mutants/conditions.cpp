#include "tools/studies/mutants/conditions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "conformance/cases/case.hpp"

namespace gradgate {
namespace {

using Drawn = std::optional<CallCondition>;

// One of the witness's inputs or outputs.
struct Operand {
  bool is_input;
  std::size_t index;
  std::string name;
  Shape shape;

  const OperandFrame& in(const Frame& frame) const {
    return (is_input ? frame.inputs : frame.outputs)[index];
  }
};

Operand draw_operand(Random& random, const Witness& call) {
  const std::size_t index =
      random.between(0, std::ssize(call.inputs) + std::ssize(call.outputs) - 1);
  if (index < call.inputs.size())
    return {true, index, call.op.inputs[index].name, call.inputs[index].shape};
  const std::size_t output = index - call.inputs.size();
  return {false, output, call.op.outputs[output].name, call.outputs[output].shape};
}

// The largest power of two that the extent reaches, up to 256.
std::int64_t threshold_of(std::int64_t extent) {
  return std::min<std::int64_t>(std::bit_floor<std::uint64_t>(extent), 256);
}

Drawn long_axis(Random& random, const Witness& call) {
  const Operand operand = draw_operand(random, call);
  const int axis = draw_axis(random, operand.shape);
  const std::int64_t least = threshold_of(extent_at(operand.shape, axis));
  if (least < 4) return std::nullopt;
  return {{"long axis", fmt::format("{}[{}] >= {}", operand.name, axis, least),
           [=](const Frame& frame, const std::byte*) {
             return extent_at(operand.in(frame).type.shape, axis) >= least;
           }}};
}

Drawn two_long_axes(Random& random, const Witness& call) {
  const Operand operand = draw_operand(random, call);
  const int first = draw_axis(random, operand.shape), second = draw_axis(random, operand.shape);
  const auto shorter = [=](const Shape& shape) {
    return std::min(extent_at(shape, first), extent_at(shape, second));
  };
  const std::int64_t least = threshold_of(shorter(operand.shape));
  if (first == second || least < 8) return std::nullopt;
  return {{"two long axes",
           fmt::format("{0}[{1}] and {0}[{2}] >= {3}", operand.name, first, second, least),
           [=](const Frame& frame, const std::byte*) {
             return shorter(operand.in(frame).type.shape) >= least;
           }}};
}

// Kernels tell apart no tail, a tail of one, and any tail.
Drawn remainder(Random& random, const Witness& call) {
  const Operand operand = draw_operand(random, call);
  const int axis = draw_axis(random, operand.shape);
  const std::int64_t modulus = random.power_of_two(2, 7);
  const std::int64_t extent = extent_at(operand.shape, axis);
  if (extent < modulus) return std::nullopt;
  const std::int64_t rest = extent % modulus;
  return {{"remainder",
           fmt::format("{0}[{1}] >= {2} with remainder {3} by {2}", operand.name, axis, modulus,
                       rest > 1 ? "not 0" : std::to_string(rest)),
           [=](const Frame& frame, const std::byte*) {
             const std::int64_t own = extent_at(operand.in(frame).type.shape, axis);
             return own >= modulus && (rest > 1 ? own % modulus != 0 : own % modulus == rest);
           }}};
}

struct LayoutKind {
  const char* name;
  bool (*is_possible)(const Operand&);
  bool (*holds)(const OperandFrame&);
};

bool has_matrix(const Shape& shape) { return extent_at(shape, -1) > 1 && extent_at(shape, -2) > 1; }
bool has_channels(const Shape& shape) {
  return shape.size() >= 4 && shape[1] > 1 && shape.back() > 1;
}

constexpr std::array<LayoutKind, 6> kLayouts = {{
    {"dense", [](const Operand&) { return true; },
     [](const OperandFrame& one) {
       const Shape dense = dense_strides(one.type.shape);
       for (std::size_t axis = 0; axis < dense.size(); ++axis) {
         if (one.type.shape[axis] > 1 && one.strides[axis] != dense[axis]) return false;
       }
       return true;
     }},
    {"transposed", [](const Operand& one) { return has_matrix(one.shape); },
     [](const OperandFrame& one) {
       return has_matrix(one.type.shape) && extent_at(one.strides, -2) == 1;
     }},
    {"channels-last", [](const Operand& one) { return has_channels(one.shape); },
     [](const OperandFrame& one) { return has_channels(one.type.shape) && one.strides[1] == 1; }},
    {"gapped", [](const Operand& one) { return element_count(one.shape) > 1; },
     [](const OperandFrame& one) {
       return Layout{one.strides}.span(one.type.shape) > element_count(one.type.shape);
     }},
    {"misaligned", [](const Operand&) { return true; },
     [](const OperandFrame& one) { return one.data % 16 != 0; }},
    {"broadcast", [](const Operand& one) { return one.is_input && element_count(one.shape) > 1; },
     [](const OperandFrame& one) { return Layout{one.strides}.is_broadcast(one.type.shape); }},
}};

Drawn layout(Random& random, const Witness& call) {
  const Operand operand = draw_operand(random, call);
  const LayoutKind kind = random.one_of(kLayouts);
  if (call.op.cases.is_dense_only || element_count(operand.shape) == 0 ||
      !kind.is_possible(operand))
    return std::nullopt;
  return {{"layout", operand.name + " is " + kind.name,
           [=](const Frame& frame, const std::byte*) { return kind.holds(operand.in(frame)); }}};
}

using Values = std::vector<double>;

struct ValueKind {
  const char* name;
  bool (*holds)(const Values&);
};

bool is_offset(const Values& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares > 0 && std::abs(mean) > 8 * std::sqrt(squares / count);
}

constexpr std::array<ValueKind, 5> kValues = {{
    {"holds a NaN",
     [](const Values& all) {
       return std::ranges::any_of(all, [](double x) { return std::isnan(x); });
     }},
    {"holds a zero", [](const Values& all) { return std::ranges::count(all, 0.0) > 0; }},
    {"holds a finite magnitude of 64 or more",
     [](const Values& all) {
       return std::ranges::any_of(all,
                                  [](double x) { return std::isfinite(x) && std::abs(x) >= 64; });
     }},
    {"has a mean of over 8 deviations", is_offset},
    {"is all negative",
     [](const Values& all) { return std::ranges::all_of(all, [](double x) { return x < 0; }); }},
}};

// Only inputs whose values are free: a statistic or an index follows from the others.
Drawn values(Random& random, const Witness& call) {
  const std::size_t index = random.index_in(call.inputs);
  const OperandRule& rule = call.op.inputs[index];
  const ValueKind kind = random.one_of(kValues);
  const bool is_free = rule.has_gradient() || rule.role == Role::gradient;
  if (!is_free || !is_real(call.inputs[index].dtype) || element_count(call.inputs[index].shape) < 2)
    return std::nullopt;
  return {{"values", rule.name + " " + kind.name, [=](const Frame& frame, const std::byte* arena) {
             const OperandFrame& input = frame.inputs[index];
             const Values all = gather(input.type, input.strides, arena + input.data).values();
             return !all.empty() && kind.holds(all);
           }}};
}

Drawn attribute(Random& random, const Witness& call) {
  if (call.op.attributes.empty()) return std::nullopt;
  const AttributeRule& rule = random.one_of(call.op.attributes);
  if (rule.distinct_choices().size() < 2) return std::nullopt;
  const AttributeValue value = call.attributes.at(rule.name);
  return {{"attribute", rule.name + " is " + attribute_text(value),
           [value, name = rule.name](const Frame& frame, const std::byte*) {
             return is_same_value(frame.attributes.at(name), value);
           }}};
}

Drawn absent_input(Random& random, const Witness& call) {
  const std::size_t index = random.index_in(call.inputs);
  const OperandRule& rule = call.op.inputs[index];
  if (!rule.is_optional || !is_absent(call.inputs[index].shape)) return std::nullopt;
  return {{"absent input", rule.name + " is absent", [=](const Frame& frame, const std::byte*) {
             return is_absent(frame.inputs[index].type.shape);
           }}};
}

Drawn threads(Random&, const Witness&) {
  return {{"threads", "several threads",
           [](const Frame& frame, const std::byte*) { return frame.threads > 1; }}};
}

Drawn in_place(Random& random, const Witness& call) {
  const std::size_t output = random.index_in(call.outputs);
  const OperandRule& rule = call.op.outputs[output];
  if (rule.may_overwrite.empty()) return std::nullopt;
  const std::size_t input = call.op.input_index(rule.may_overwrite);
  if (call.inputs[input] != static_cast<const TensorType&>(call.outputs[output]))
    return std::nullopt;
  return {{"in place", rule.name + " is in place", [=](const Frame& frame, const std::byte*) {
             return frame.outputs[output].buffer == frame.inputs[input].buffer;
           }}};
}

// An output cannot share the memory of a broadcast input.
bool may_conflict(const std::vector<CallCondition>& conditions) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(conditions, [&](auto& one) { return one.text.ends_with(ending); });
  };
  return has("is in place") && has("is broadcast");
}

}  // namespace

std::vector<CallCondition> draw_conditions(Random& random, const Witness& witness,
                                           const Declaration& declaration, std::size_t count) {
  constexpr int kTriesForEachKind = 30;
  // Values come last, so that the cheap conditions are asked first.
  std::vector<Drawn (*)(Random&, const Witness&)> kinds = {
      long_axis, two_long_axes, remainder, layout, attribute, absent_input, threads, values};
  if (declaration.works_in_place) kinds.insert(kinds.begin(), in_place);
  std::vector<CallCondition> conditions;
  for (const auto draw : kinds) {
    Drawn drawn;
    for (int attempt = 0; attempt < kTriesForEachKind && !drawn; ++attempt)
      drawn = draw(random, witness);
    if (drawn) conditions.push_back(std::move(*drawn));
  }
  while (conditions.size() > count)
    conditions.erase(conditions.begin() + random.between(0, std::ssize(conditions) - 1));
  if (conditions.size() < count || may_conflict(conditions)) return {};
  return conditions;
}

}  // namespace gradgate
