// Sums up what a group's cases were like.
#pragma once

#include "conformance/results/results.hpp"
#include "conformance/search/plan.hpp"

namespace gradgate {

// The result does not depend on the order in which plans are added.
void add_reach(const Plan& plan, Reached& reached);
void add_reach(const Op& op, const Reached& other, Reached& reached);

}  // namespace gradgate
