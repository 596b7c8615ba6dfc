// The matrix product in double, blocked and vectorised. It shares no code with any backend.
#pragma once

#include "reference/graph/matrix.hpp"

namespace gradgate {

// c += a * b. Several elements of c may lie at one offset, which then gets the sum of them all.
// The factors are doubles or floats.
template <class Factor = double>
void multiply_add(const Matrix<double>& c, const Matrix<const Factor>& a,
                  const Matrix<const Factor>& b);

// c += |a| * |b|, over these terms only.
template <class Factor = double>
void add_magnitudes(const Matrix<double>& c, const Matrix<const Factor>& a,
                    const Matrix<const Factor>& b, const Offsets& terms);

// Of `count` terms, all that lie within `ends` of either end, and one in each run of `spacing`.
Offsets sample_of_terms(std::int64_t count, std::int64_t spacing, std::int64_t ends = 0);

}  // namespace gradgate
