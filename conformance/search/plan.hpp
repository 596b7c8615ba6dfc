// A case, described by the choices that generate it. Shrinking and diagnosis change one choice at a
// time, so a layout plan must stay meaningful when the shape changes.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "conformance/cases/case.hpp"
#include "conformance/search/constraints.hpp"

namespace gradgate {

// Every field at its default gives the dense row-major layout.
struct LayoutPlan {
  static constexpr std::uint32_t kChannelsLast = 1;  // Axis 1 is innermost.
  static constexpr std::uint32_t kTransposed = 2;    // The last two axes change places.

  // 0 is row-major, 3 is column-major, 4 moves the last axis to axis 1, and any higher number seeds
  // a shuffle.
  std::uint32_t order = 0;
  std::int64_t step = 1;        // The innermost stride.
  std::int64_t padding = 0;     // Unused elements after each run of the padded axis.
  std::size_t padded_axis = 0;  // Counted from the innermost, modulo the rank.
  std::int64_t offset = 0;
  std::uint32_t broadcast = 0;              // A bit for each axis that has stride 0. Inputs only.
  std::optional<std::int64_t> unit_stride;  // Given to the axes of extent 1.
  int far_bits = 0;  // Stretches the outermost axis until the last offset passes 2^far_bits.
  Shape given_shape, given_strides;  // A user's own, which replace the rest at that shape.

  Layout apply(const Shape& shape, bool may_broadcast) const;
  bool operator==(const LayoutPlan&) const = default;
};

struct Plan {
  const Op* op = nullptr;
  DType dtype = DType::f32;
  Attributes attributes;            // Includes the op's case settings, such as `rank`.
  Extents extents;                  // An axis that is left out has extent 1.
  std::vector<Recipe> recipes;      // One for each input.
  std::vector<LayoutPlan> layouts;  // The inputs', then the outputs'.
  bool in_place = false;
  int threads = 1;
  std::optional<std::size_t> violation;
  std::uint64_t seed = 0;
  std::shared_ptr<const std::vector<Constraints>> constraints;  // Null if there are none.

  // Plain values, dense layouts and the first choice of each attribute.
  static Plan simplest(const Op& op, DType dtype);
  static Plan simplest_like(const Plan& other);  // With its op and its operands' types.

  static Plan of_example(const Op& op, DType dtype);

  Plan constrained(const Constraints& further) const;
  std::span<const Constraints> all_constraints() const;
  bool fits(const Constraints& some) const;

  std::vector<Axis> axes() const;  // Those that are free to vary.
  std::int64_t extent(const std::string& axis) const;
  Extents all_extents() const;  // Of every axis of the op.

  // About how long the reference takes, in steps of one element. Infinite if there is no such case.
  double work() const;

  const std::string& operand_name(std::size_t layout) const;

  // Throws an InputError if choices conflict, as when the attributes need an input that is empty.
  Case to_case() const;
  bool makes_a_case() const;

  bool operator==(const Plan&) const = default;
};

// An attribute or a setting as cases vary it. The height and the width of a pair vary apart.
struct Option {
  std::string attribute;
  std::optional<std::size_t> component;
  bool masks = false;
  std::vector<AttributeValue> values;  // The simplest first.
  std::vector<double> weights;

  std::string name() const;  // Such as "groups" or "stride[1]".
  AttributeValue get(const Attributes& attributes) const;
  void set(Attributes& attributes, const AttributeValue& value) const;
};

// A pinned attribute has only the pinned values, and is not split.
std::vector<Option> options_of(const std::vector<AttributeRule>& rules,
                               const AttributeChoices& pinned);

// Returns a local minimum. To end the search early, `fails` returns false from then on.
Plan shrink(const Plan& failing, const std::function<bool(const Plan&)>& fails);

}  // namespace gradgate
