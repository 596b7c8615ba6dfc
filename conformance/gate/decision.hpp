// The last word on a run: what it left unchecked, and what the baseline makes of it.
#pragma once

#include "conformance/gate/baseline.hpp"
#include "conformance/scope.hpp"

namespace gradgate {

// Marks the findings that the baseline covers, and notes lost coverage and entries that now pass.
// An update first accepts what the run found: entries keep their reasons, and whatever the run did
// not check stays as it is. The baseline may be null. A shard leaves all of this to the merge.
void conclude(const Catalogue& catalogue, const Scope& scope, Baseline* baseline, bool updates,
              Results& results);

}  // namespace gradgate
