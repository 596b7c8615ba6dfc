// The conditions under which a generic mutant goes wrong: those that real kernels dispatch on.
#pragma once

#include "conformance/workers/backend.hpp"
#include "tools/studies/mutants/witness.hpp"

namespace gradgate {

struct CallCondition {
  std::string kind;
  std::string text;
  std::function<bool(const Frame&, const std::byte* arena)> holds;  // Asked before the call.
};

// Each is of another kind, and holds in the witness once it is given the right layout, values and
// threads. Empty if the witness does not offer that many.
std::vector<CallCondition> draw_conditions(Random& random, const Witness& witness,
                                           const Declaration& declaration, std::size_t count);

}  // namespace gradgate
