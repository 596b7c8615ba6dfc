// Findings are made for each op, type and symptom, so one fault in a kernel can cause several.
#pragma once

#include <vector>

#include "conformance/results/results.hpp"

namespace gradgate {

// The findings that the baseline does not cover, in groups that look like one fault each. Failures
// come first, and a group begins with the finding that has the most cases.
std::vector<std::vector<const Finding*>> faults_of(const std::vector<Finding>& findings);

}  // namespace gradgate
