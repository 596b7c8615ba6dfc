// An op as autograd exposes it. Its backward starts from the forward's inputs, and may find again
// whatever the forward would have saved.
#pragma once

#include "reference/catalogue/catalogue.hpp"

namespace gradgate {

// The forward and then its backward, if it has one. Throws an InputError for a backward op, or one
// that takes files or lists.
Catalogue under_autograd(const Catalogue& catalogue, const Op& forward);

}  // namespace gradgate
