// Works out what a kernel takes from what it declines, so that it still gets its share of cases.
#pragma once

#include <functional>
#include <optional>

#include "conformance/search/plan.hpp"

namespace gradgate {

// Whether the backend runs this case. Empty if it could not be asked.
using IsTaken = std::function<std::optional<bool>(const Plan&)>;

// Finds one case that is taken, among these or like them, and varies one thing in it at a time. The
// answer only steers some of the draws, so it may be narrower or wider than the truth.
std::optional<Constraints> learn_constraints(const std::vector<Plan>& taken,
                                             const std::vector<Plan>& declined,
                                             const IsTaken& is_taken);

}  // namespace gradgate
