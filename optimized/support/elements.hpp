// For kernels that move elements as bits, whatever their type.
#pragma once

#include <cmath>
#include <cstdint>

#include "gradgate/backend.h"

namespace gradgate::plugin {

// A real number, an integer or a bool.
inline bool is_plain_type(gradgate_dtype dtype) {
  return dtype.code != GRADGATE_TYPE_COMPLEX && dtype.code <= GRADGATE_TYPE_BOOL &&
         dtype.lanes == 1 &&
         (dtype.bits == 8 || dtype.bits == 16 || dtype.bits == 32 || dtype.bits == 64);
}

inline bool is_wide_float_type(gradgate_dtype dtype) {
  return is_plain_type(dtype) && dtype.code == GRADGATE_TYPE_FLOAT && dtype.bits >= 32;
}

// Calls body with a zero of the unsigned type that is as wide as the plain type.
template <class Body>
auto with_bits_type(gradgate_dtype dtype, const Body& body) {
  if (dtype.bits <= 8) return body(std::uint8_t{});
  if (dtype.bits == 16) return body(std::uint16_t{});
  if (dtype.bits == 32) return body(std::uint32_t{});
  return body(std::uint64_t{});
}

// Toward zero. What a cast would leave undefined is -2^63, as on x86.
inline std::int64_t whole_part(double value) {
  return std::fabs(value) < 0x1p63 ? static_cast<std::int64_t>(value) : INT64_MIN;
}

}  // namespace gradgate::plugin
