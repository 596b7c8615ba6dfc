// The check of a kernel that adds its results to what its outputs already hold.
#pragma once

#include <set>

#include "conformance/checks/judge.hpp"

namespace gradgate {

// What the named outputs are to hold before the call. Each element is about as large as its right
// result, so that neither hides the other, and is well past that result's error.
RecordedOutputs starting_totals(const Trial& trial, const Standard& standard,
                                const std::set<std::string>& names);

// For each output that is not its start plus its right result.
std::vector<Evidence> wrong_totals(const Trial& trial, const Standard& standard,
                                   const RecordedOutputs& starts, const RecordedOutputs& totals);

}  // namespace gradgate
