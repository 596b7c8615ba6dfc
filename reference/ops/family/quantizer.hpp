// The reference of quantize. Where f32 arithmetic can move a scale or a code across a boundary,
// either side is right, so it checks each of the kernel's choices and then follows it.
#pragma once

#include "reference/catalogue/exact.hpp"

namespace gradgate {

Expectation quantize_exactly(const ExactCall& call);

}  // namespace gradgate
