// A kernel that rounds every step to 16 bits has bounds of some percent, which hide a small bias.
// But its roundings change with the values, and a bias does not. So a case that leans one way is
// repeated on other draws of its values.
#pragma once

#include "conformance/checks/gradient.hpp"
#include "conformance/checks/outcome.hpp"

namespace gradgate {

// Makes the outcome a failure if an output leans the same way on nearly all of them. It takes only
// small cases of plain values, since on others a rounding can lean too, as it does in a variance.
void add_bias_check(const Trial& trial, Outcome& outcome, const Kernel& kernel);

bool may_hide_a_bias(const Case& description, const Outcome& outcome, const Liberties& liberties);

}  // namespace gradgate
