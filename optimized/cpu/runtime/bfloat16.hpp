// bf16 as a type that kernels load and store, and widen to float in their registers.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "gradgate/backend.h"

namespace gradgate::cpu {

struct Bf16 {
  std::uint16_t bits;

  operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

// The type in which a kernel computes with elements that are stored as S.
template <class S>
using Computed = std::conditional_t<std::is_same_v<S, Bf16>, float, S>;

inline bool is_bf16(gradgate_dtype dtype) { return dtype.code == GRADGATE_TYPE_BFLOAT; }

}  // namespace gradgate::cpu
