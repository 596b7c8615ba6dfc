// Finds out whether each output depends on one element alone, as in an elementwise function. All
// the columns of such a Jacobian can be measured along one direction.
#pragma once

#include <optional>

#include "gradcheck/derivative.hpp"

namespace gradgate::differences {

inline constexpr std::int64_t kNoSource = -1;

// For each output, the index of the one component that moves it, or kNoSource. Empty if several
// move some output. It takes two calls for each bit of an index, and most often two in all if not.
std::optional<std::vector<std::int64_t>> sources_of_outputs(Perturber& perturber,
                                                            const Vector& outputs,
                                                            const Direction& direction,
                                                            double step);

}  // namespace gradgate::differences
