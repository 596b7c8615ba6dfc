// How long an op's reductions are, learnt from its mathematics so that no op has to say.
#pragma once

#include <cstdint>

namespace gradgate {

// The terms in the longest sum that this thread has bounded since it last asked.
std::int64_t take_longest_sum();

// For a sum whose bound is already known.
void note_sum(std::int64_t terms);

}  // namespace gradgate
