// Facts about each number type, and exact conversions between it and double.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "gradgate/dtype.hpp"

namespace gradgate {

inline constexpr std::size_t kDTypeCount = 23;

enum class NumberKind : std::uint8_t { real, signed_integer, unsigned_integer, boolean };

struct DTypeFacts {
  std::string_view name;       // "f32"
  std::string_view long_name;  // "float32"
  NumberKind kind;
  std::size_t size;
  int bits;
  // The rest is for floating-point types only.
  int digits;  // Of the significand, its leading bit included.
  double smallest_normal;
  double largest;
};

extern const std::array<DTypeFacts, kDTypeCount> kDTypeFacts;  // In the order of DType.

inline const DTypeFacts& facts(DType dtype) { return kDTypeFacts[static_cast<std::size_t>(dtype)]; }
inline std::string name_of(DType dtype) { return std::string(facts(dtype).name); }
inline bool is_real(DType dtype) { return facts(dtype).kind == NumberKind::real; }
// FP8, FP6 and FP4. Tensors are stored in these, and no kernel computes in them.
inline bool is_small_float(DType dtype) { return dtype >= DType::e4m3fn && dtype <= DType::e2m1; }
// f64, f32, f16 and bf16.
inline bool is_working_type(DType dtype) { return dtype <= DType::bf16; }
inline bool is_in_numpy(DType dtype) { return dtype <= DType::boolean && dtype != DType::bf16; }
DType parse_dtype(std::string_view name);

// The largest relative error of rounding to nearest: 2^-digits.
double unit_roundoff(DType dtype);

// The distance between neighbouring values of a floating-point type, at this magnitude.
double spacing_at(DType dtype, double magnitude);

// The type in which a correct kernel computes: f32 for the 16-bit types.
inline DType compute_type(DType dtype) { return dtype == DType::f64 ? DType::f64 : DType::f32; }

// Moved into a double's fields, the exponent of a normal number lacks only the larger bias.
inline double decode_f16(std::uint16_t bits) {
  const std::uint64_t magnitude = bits & 0x7fff, sign = std::uint64_t{bits} >> 15 << 63;
  const std::uint64_t wide =
      magnitude < 0x400     ? std::bit_cast<std::uint64_t>(static_cast<int>(magnitude) * 0x1p-24)
      : magnitude < 0x7c00  ? (magnitude << 42) + (std::uint64_t{1023 - 15} << 52)
      : magnitude == 0x7c00 ? 0x7ff0000000000000
                            : 0x7ff8000000000000;
  return std::bit_cast<double>(wide | sign);
}

double load_other(DType dtype, const std::byte* element);

template <class Stored>
Stored load_as(const std::byte* data, std::int64_t index) {
  Stored value;
  std::memcpy(&value, data + index * sizeof(Stored), sizeof(Stored));
  return value;
}

// Exact, but for 64-bit integers past 2^53.
inline double load(DType dtype, const std::byte* data, std::int64_t index) {
  switch (dtype) {
    case DType::f64:
      return load_as<double>(data, index);
    case DType::f32:
      return load_as<float>(data, index);
    case DType::f16:
      return decode_f16(load_as<std::uint16_t>(data, index));
    case DType::bf16:
      return std::bit_cast<float>(std::uint32_t{load_as<std::uint16_t>(data, index)} << 16);
    default:
      return load_other(dtype, data + index * facts(dtype).size);
  }
}

// Floating-point types round once, to nearest with ties to even. Integers truncate and then wrap;
// a value past the range of i64 stores 0. small_floats.hpp says how its formats overflow.
void store(DType dtype, std::byte* data, std::int64_t index, double value);

// The value that store followed by load gives.
double round_to(DType dtype, double value);

}  // namespace gradgate
