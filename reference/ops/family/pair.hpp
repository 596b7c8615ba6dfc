// A forward op and its gradient. The backward's signature and cases follow from the forward's.
#pragma once

#include <string>
#include <vector>

#include "reference/catalogue/catalogue.hpp"
#include "reference/ops/family/indexing.hpp"
#include "reference/ops/family/values.hpp"
#include "reference/ops/family/vocabulary.hpp"
#include "reference/signatures/builders.hpp"

namespace gradgate {

struct Gradient {
  std::string formulas;
  Mathematics mathematics;
};

// Adds the forward and then its backward, and gives the backward for the caller to complete.
// The forward's held_scalars must cover both. Generators then draw only attributes that the shape
// rule accepts.
Op& add_pair(Catalogue& catalogue, Op forward, const Gradient& gradient);

// For Op::saved. The output's axes are named as in the forward's signature.
Op saved_tensor_of(const Op& forward, OperandRule output, Mathematics mathematics);

bool receives_output(const Attributes& attributes);

// Gives the op the setting `rank`, the axes A, B, C and D up to that rank, and inputs of that
// shape. The axes that its attribute `axis` or `axes` names are the reduced ones.
void draw_any_rank(Op& op, const Integers& ranks = {2, 2, 1, 3, 3, 4});
Shape drawn_shape(const Attributes& attributes, const Extents& extents);

// Appends `count` axes named P, Q and so on, for ranks that only `--shape` reaches. Not drawn.
void add_spare_axes(std::vector<Axis>& axes, std::int64_t count);
AxisNames with_spare_axes(std::int64_t count, AxisNames names);  // Prepends their names.

// For the attribute axis or axes, whichever the op has.
void add_axis_violations(Op& op);

// Plain data, and this input sparse, positive, integer, large or tiny.
std::vector<Scenario> usual_scenarios(DType dtype, const std::string& input);
void add_offset_scenarios(std::vector<Scenario>& scenarios, DType dtype, const std::string& input);

Violation extra_axis(const std::string& name, std::size_t input);
Violation longer_axis(const std::string& name, std::size_t input, std::int64_t axis);

// Brings drawn whole numbers into [0, extent).
void wrap_indices(Tensor& indices, std::int64_t extent);

// Brings drawn whole numbers among the classes. A negative one becomes the attribute ignore_index.
void confine_targets(const Attributes& attributes, std::int64_t classes, Tensor& targets);

// Throws an InputError unless the value is in [0, extent).
std::int64_t checked_index(double value, std::int64_t extent, const char* name);

// Op::largest_integer_sum for an op whose outputs are copies of its inputs' elements.
std::optional<double> largest_copied_sum(const Attributes&, const Tensors&, std::size_t);

// Op::largest_integer_sum for sums of at most `terms` products of one element of each input.
std::optional<double> reach_of_products(
    const std::vector<std::reference_wrapper<const Tensor>>& inputs, double terms);

}  // namespace gradgate
