// Functions that compute in fewer digits than f32, or than their own arguments have.
#pragma once

#include "gradcheck/function_pair.hpp"

namespace gradgate::differences {

// Coarsens the functions to a type that an input is cast to: its gradient then has only that type's
// digits, and the forward ignores the input's others.
void detect_casts(FunctionPair& functions, const Gradients& scales, std::uint64_t key);

// In 16 bits, noise hides the slope of any one element. This moves all of an input at once, and
// throws a Misbehaviour if the backward is far from the change of all the outputs together.
void require_whole_slopes(FunctionPair& functions, const Gradients& scales, std::uint64_t key);

}  // namespace gradgate::differences
