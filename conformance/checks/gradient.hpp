// The gradient check: a backend's backward against central differences of its own forward.
#pragma once

#include <functional>

#include "conformance/checks/judge.hpp"
#include "reference/catalogue.hpp"

namespace gradgate {

// Differences gain nothing from size: the forward's rounding grows faster than their signal.
inline constexpr std::int64_t kLargestGradientCase = 1024;

// A backend's outputs for a dense case, or nothing if it gave none. The calls of one op differ only
// in their values.
using Kernel = std::function<std::optional<RecordedOutputs>(const Trial&)>;

struct GradientResult {
  bool is_resolved = false;  // The differences were sharp enough to reject a 25% error.
  std::optional<Evidence> failure;
};

// Whether the case is one of a backward op, small, and in a type that can resolve differences.
bool has_gradient_check(const Case& description);

GradientResult check_gradient(const Catalogue& catalogue, const Trial& trial,
                              const Standard& standard, const Kernel& kernel);

}  // namespace gradgate
