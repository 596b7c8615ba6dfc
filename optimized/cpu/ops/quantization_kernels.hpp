// The vector kernel of quantize, over elements that share a scale.
#pragma once

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/support/codec.hpp"

namespace gradgate::cpu {

struct Encoding {
  plugin::NumberFormat format;
  float tensor_scale, scale, zero_point;
  bool saturates;
};

// A magnitude rounds up where its fraction of a spacing is above its threshold. With no thresholds
// it rounds to nearest, and ties go to even.
using EncodeKernel = void (*)(Encoding encoding, const float* x, const float* thresholds,
                              std::int64_t count, std::uint8_t* codes);

EncodeKernel encode_kernel(Target target);

}  // namespace gradgate::cpu
