// The calls that a kernel takes. Unlike pins, these hold for shrinking too.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "conformance/workers/backend.hpp"
#include "reference/catalogue/op.hpp"

namespace gradgate {

using AttributeChoices = std::map<std::string, std::vector<AttributeValue>>;

// Each pair is an axis and the one whose extent it has.
using AxisTies = std::vector<std::pair<std::string, std::string>>;

struct Constraints {
  // For the forward's leading inputs, a label for each axis. Axes with one label are equal. "_" is
  // any extent, and "..." any number of axes. A scalar is written "()".
  std::vector<AxisNames> shapes;
  std::vector<Axis> sizes;  // Each names a label, or else one of the op's axes.
  AxisTies ties;
  AttributeChoices attributes;
  std::set<std::string> dense_operands;
  std::set<std::string> absent_inputs;     // Optional ones. In shapes, each is written "0".
  std::set<std::string> named_attributes;  // Also those that may have any value.

  // Throws an OptionError. Attributes that the op lacks are left out, as a backward lacks some.
  static Constraints parse(const Op& op, const ConstraintText& text);

  std::string text() const;  // Of all but the shapes.

  bool has_label(const std::string& name) const;
  bool restricts_extents() const { return !shapes.empty() || !sizes.empty() || !ties.empty(); }

  // Leaves the axes that are still free, with the extents that they may have.
  void narrow(const Op& op, DType dtype, const Attributes& drawn, std::vector<Axis>& axes,
              AxisTies& all_ties) const;

  bool takes(const Op& op, const Attributes& drawn, const Extents& extents,
             const TensorTypes& inputs) const;
};

// Throws an OptionError for a size or an attribute that none of these ops has.
void require_known_names(const std::vector<const Op*>& ops, const ConstraintText& text);

// Of the axes and measures that the op has under any one choice of an attribute.
std::set<std::string> axis_names(const Op& op);

}  // namespace gradgate
