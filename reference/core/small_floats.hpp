// The codes of FP8, FP6, FP4 and E8M0.
#pragma once

#include "reference/core/dtype.hpp"

namespace gradgate {

bool has_nan(DType dtype);

// Only the format's own low bits of the code are read.
double decode_small_float(DType dtype, std::uint8_t code);

// Rounds to nearest with ties to even, as ml_dtypes does. What then overflows becomes an infinity
// if the format has one, else NaN if it has that, and else its largest value. E8M0 gives NaN for
// anything but a positive number, and a format with no NaN gives a zero for one.
std::uint8_t encode_small_float(DType dtype, double value);

}  // namespace gradgate
