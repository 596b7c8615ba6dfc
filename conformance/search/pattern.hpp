// What a numeric error looks like.
#pragma once

#include <string>
#include <vector>

#include "conformance/checks/comparison.hpp"
#include "conformance/checks/judge.hpp"

namespace gradgate {

using WrongElement = Comparison::Element;
using WrongElements = std::vector<WrongElement>;

// Those past the expected bound, or with any error where the check was for exactness. Empty past
// kLargestStudiedCase.
WrongElements wrong_elements(const Trial& trial, const Outcome& outcome, const Standard& standard,
                             std::size_t output);

// Where the wrong elements of the outcome's first output lie, and how they are wrong.
std::vector<std::string> error_pattern(const Trial& trial, const Outcome& outcome,
                                       const Standard& standard);

// The tightest looser arithmetic under which the same outputs would not fail, if any has power.
std::vector<std::string> looser_explanation(const Trial& trial, const Outcome& outcome,
                                            const Standard& standard);

// For a class looser than wide: "narrow arithmetic, with a bf16 accumulator".
std::string class_phrase(Arithmetic arithmetic, DType dtype);

}  // namespace gradgate
