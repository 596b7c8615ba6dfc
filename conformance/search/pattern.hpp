// Describes the pattern of a numeric error: where the wrong elements are, and how they differ.
#pragma once

#include <string>
#include <vector>

#include "conformance/checks/comparison.hpp"
#include "conformance/checks/judge.hpp"
#include "conformance/results/error_map.hpp"

namespace gradgate {

using WrongElement = Comparison::Element;
using WrongElements = std::vector<WrongElement>;

// The elements past the expected bound, or with any error if the check was for exactness. Empty for
// cases larger than kLargestStudiedCase.
WrongElements wrong_elements(const Trial& trial, const Outcome& outcome, const Standard& standard,
                             std::size_t output);

// Where the wrong elements of the outcome's first output lie, and how they are wrong.
std::vector<std::string> error_pattern(const Trial& trial, const Outcome& outcome,
                                       const Standard& standard);

// Names the tightest looser arithmetic under which the outputs pass conclusively, if any, and
// the option that accepts it.
std::vector<std::string> looser_explanation(const Trial& trial, const Outcome& outcome,
                                            const Standard& standard, const Gate& gate);

// For a class looser than wide: "narrow arithmetic, with a bf16 accumulator", and its option.
std::string class_phrase(Arithmetic arithmetic, DType dtype, const Gate& gate);

// Rows and columns are the two axes along which the wrong elements are most concentrated.
ErrorMap map_of(const TensorType& type, WrongElements wrongs);

// Adds the map of one failing output, unless it has no wrong elements.
void add_error_map(const Trial& trial, const Outcome& outcome, const Standard& standard,
                   bool before_shrinking, std::vector<ErrorMap>& maps);

}  // namespace gradgate
