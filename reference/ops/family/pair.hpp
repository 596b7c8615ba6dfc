// A forward op and its gradient. The backward's signature, shape rule and cases all follow from the
// forward's: it takes dy and then the forward's inputs, and gives dNAME for those that have one.
#pragma once

#include <string>
#include <vector>

#include "reference/catalogue.hpp"
#include "reference/errors.hpp"
#include "reference/ops/family/indexing.hpp"
#include "reference/ops/family/vocabulary.hpp"
#include "reference/ops/rules.hpp"

namespace gradgate {

struct Gradient {
  enum Receives : std::uint8_t {
    inputs,
    inputs_and_statistics,  // The forward's outputs after the first, which `derive` computes.
    output,                 // In place of the forward's only input.
    input_or_output,        // As the attribute saved_tensor says.
  };

  std::string formulas;
  std::vector<std::string> of;  // The forward's inputs that have a gradient.
  Mathematics mathematics;
  Receives receives = inputs;
};

// The four floating-point types, and nothing else yet.
Op real_op(std::string name, std::string summary);

// Adds the forward and then its backward, and gives the backward for the caller to complete.
// The forward's held_scalars must cover both. Generators then draw only attributes that the shape
// rule accepts.
Op& add_pair(Catalogue& catalogue, Op forward, const Gradient& gradient);

bool receives_output(const Attributes& attributes);

using Integers = std::vector<std::int64_t>;
AttributeRule integer_rule(std::string name, std::string description, const Integers& choices);
AttributeRule integers_rule(std::string name, std::string description,
                            const std::vector<Integers>& choices);
AttributeRule text_rule(std::string name, std::string description,
                        const std::vector<std::string>& choices);
AttributeRule real_rule(std::string name, std::string description,
                        const std::vector<double>& choices);
AttributeRule boolean_rule(std::string name, std::string description, bool usual = false);

// Gives the op the setting `rank`, the axes A, B, C and D up to that rank, and inputs of that
// shape. The axes that its attribute `axis` or `axes` names are the reduced ones.
void draw_any_rank(Op& op, const Integers& ranks = {2, 2, 1, 3, 3, 4});
Shape drawn_shape(const Attributes& attributes, const Extents& extents);

// Gives an op of one input the attributes axes and keep_axes, its output and its shape rule.
void make_reduction(Op& op);

// Likewise for one that keeps x's shape, with the attribute axis drawn from these.
void make_row_wise(Op& op, const Integers& axes);

// Ordinary data, and this input zero here and there, of one sign, whole, large and tiny.
std::vector<Scenario> usual_scenarios(DType dtype, const std::string& input);
void add_offset_scenarios(std::vector<Scenario>& scenarios, DType dtype, const std::string& input);

Violation extra_axis(const std::string& name, std::size_t input);
Violation longer_axis(const std::string& name, std::size_t input, std::int64_t axis);

void require_rank(const std::string& name, const TensorType& type, std::size_t least,
                  std::size_t most);
void require_optional(const std::string& name, const TensorType& actual, const TensorType& wanted);

// The attribute as a pair, each at least `least`.
std::array<std::int64_t, 2> pair_attribute(const Attributes& attributes, const std::string& name,
                                           std::int64_t least);

// Brings drawn whole numbers into [0, extent).
void wrap_indices(Tensor& indices, std::int64_t extent);
inline const Recipe kAnyIndices{Distribution::uniform, 1 << 24};

// Throws an InputError unless the value is in [0, extent).
std::int64_t checked_index(double value, std::int64_t extent, const char* name);

// For an op whose outputs are copies of its inputs' elements.
std::optional<double> copy_reach(const Attributes&, const Tensors&, std::size_t);

// For an op whose outputs are sums of at most this many products of one element of each input.
std::optional<double> reach_of_products(const Tensors& inputs, double terms);

}  // namespace gradgate
