// Runs the suite on a mutant, and judges only the cases in which the mutant changed something.
#pragma once

#include <string>

#include "conformance/session/run.hpp"

namespace gradgate {

class Mutant {
 public:
  virtual ~Mutant() = default;

  virtual std::optional<Declaration> declare(const std::string& op, DType dtype) = 0;

  // Sets is_changed if the result may differ from the right kernel's. It is already set if an
  // earlier call of the same case did.
  virtual Answer run(const Frame& frame, std::byte* arena, double timeout_seconds,
                     bool& is_changed) = 0;
};

// The check that the first failing case failed, if any did. `imprecise` is no failure. The options
// give the seed, the level, the count of cases and the gate.
std::optional<Check> first_failure(Mutant& mutant, const Op& op, DType dtype, RunOptions options);

}  // namespace gradgate
