// Products of bf16 factors in the tile registers of Intel's AMX, which sum in f32 and flush
// subnormal numbers.
#pragma once

#include "optimized/cpu/products/matrix.hpp"

namespace gradgate::cpu {

// Whether the machine and the target allow it, and the product is large enough to gain from it.
bool suits_amx(Target target, std::int64_t rows, std::int64_t depth, std::int64_t columns);

// Factors are Bf16, or floats that it rounds to bf16. Each sum is rounded once, to float or Bf16.
// `start`, if not null, holds a first term for each column.
template <class Factor, class Sum>
void multiply_with_amx(const Context& context, const Matrix<const Factor>& a,
                       const Matrix<const Factor>& b, const Matrix<Sum>& result, Writing writing,
                       const float* start = nullptr);

}  // namespace gradgate::cpu
