// The product of a matrix and a vector, which would leave most of a tile idle. Eigen is compiled
// once, behind this.
#pragma once

#include "optimized/cpu/products/matrix.hpp"

namespace gradgate::cpu {

// Adds the product to the result. False, with nothing done, unless b is one column, nothing is
// listed and a is dense along one axis.
template <class T>
bool add_vector_product(const Product<T>& product);

}  // namespace gradgate::cpu
