// Turns findings into entries of a baseline: wide enough that the fault stays known on other
// seeds, and narrow enough that another fault does not pass for it.
#pragma once

#include <vector>

#include "conformance/gate/baseline.hpp"

namespace gradgate {

// The part of its trigger that is no matter of luck, if any is.
std::vector<std::string> sure_conditions(const Op& op, const Finding& finding);

// The entries cover every sighting of every finding.
std::vector<KnownFailure> draft_entries(const Catalogue& catalogue,
                                        std::vector<const Finding*> findings);

}  // namespace gradgate
