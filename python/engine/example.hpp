// The cases that are drawn around a user's example, for a reference of their own.
#pragma once

#include "reference/catalogue/graph_op.hpp"

namespace gradgate::python {

struct ExampleInput {
  Tensor values;
  Shape strides;
  AxisNames axes;             // A name for each, or "" for one whose extent stays.
  bool is_state = false;      // A module's parameter or buffer, which is always dense.
  bool keeps_values = false;  // They have a structure that drawn ones would lack.
};

using ExampleInputs = std::vector<ExampleInput>;

// Finds the extents that the reference takes, and how its cost grows, by recording it at a few.
class ExampleAxes {
 public:
  // The user has stated the extents of some axes, so those vary in any case.
  ExampleAxes(const ExampleInputs& inputs, const AxisNames& stated, const GraphSource& source,
              bool varies);

  const std::vector<Axis>& axes() const { return axes_; }
  const Extents& example_extents() const { return example_; }
  Extents least_extents() const;
  std::vector<Shape> shapes(const Extents& extents) const;
  double work(const Extents& extents) const;  // Of the forward. See Op::work.

 private:
  struct Term {
    double work;                    // In the example.
    std::vector<double> exponents;  // For each of `axes_`.
  };

  TensorTypes types_;
  std::vector<AxisNames> names_;
  std::vector<Axis> axes_;
  Extents example_;
  std::vector<Term> terms_;
};

// Sets the inputs' plain values and the scenarios, and keeps integers in their range. The example's
// inputs are the op's last, and `forward` gives the graphs that take just those.
void draw_values_around(Op& op, const ExampleInputs& inputs, const GraphSource& forward);

}  // namespace gradgate::python
