// Number types as the plugin interface spells them.
#pragma once

#include <array>
#include <optional>

#include "gradgate/backend.h"
#include "reference/core/dtype.hpp"

namespace gradgate {

inline gradgate_dtype to_interface(DType dtype) {
  constexpr std::array<std::uint8_t, 4> kCodes = {GRADGATE_TYPE_FLOAT, GRADGATE_TYPE_INT,
                                                  GRADGATE_TYPE_UINT, GRADGATE_TYPE_BOOL};
  constexpr std::array<std::uint8_t, 8> kSmallFloatCodes = {
      GRADGATE_TYPE_E4M3FN, GRADGATE_TYPE_E5M2, GRADGATE_TYPE_E4M3FNUZ, GRADGATE_TYPE_E5M2FNUZ,
      GRADGATE_TYPE_E8M0,   GRADGATE_TYPE_E2M3, GRADGATE_TYPE_E3M2,     GRADGATE_TYPE_E2M1};
  const DTypeFacts& type = facts(dtype);
  std::uint8_t code = kCodes[static_cast<std::size_t>(type.kind)];
  if (dtype == DType::bf16) code = GRADGATE_TYPE_BFLOAT;
  if (is_small_float(dtype)) {
    code = kSmallFloatCodes[static_cast<int>(dtype) - static_cast<int>(DType::e4m3fn)];
  }
  return {code, static_cast<std::uint8_t>(type.bits), 1};
}

inline std::optional<DType> from_interface(gradgate_dtype dtype) {
  for (std::size_t index = 0; index < kDTypeCount; ++index) {
    const gradgate_dtype known = to_interface(static_cast<DType>(index));
    if (std::memcmp(&known, &dtype, sizeof dtype) == 0) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace gradgate
