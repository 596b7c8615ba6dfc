// The number types that tensors hold.
#pragma once

#include <cstdint>

namespace gradgate {

enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean,
  // The formats of quantised tensors. An element takes a byte, and lies in its low bits.
  e4m3fn,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e8m0,
  e2m3,
  e3m2,
  e2m1,
  i4,
  u4
};

}  // namespace gradgate
