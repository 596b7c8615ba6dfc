// Draws the ErrorMap of a finding.
#pragma once

#include <vector>

#include "conformance/error_map.hpp"
#include "conformance/search/pattern.hpp"

namespace gradgate {

// Its sides are the two axes along which the wrong elements keep most to a few positions.
ErrorMap map_of(const TensorType& type, WrongElements wrongs);

// Adds the map of one output at fault, if that has wrong elements to show.
void add_error_map(const Trial& trial, const Outcome& outcome, const Standard& standard,
                   bool before_shrinking, std::vector<ErrorMap>& maps);

}  // namespace gradgate
