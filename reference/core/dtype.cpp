#include "reference/core/dtype.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "reference/core/errors.hpp"
#include "reference/core/small_floats.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored little-endian");

using NumberKind::real, NumberKind::signed_integer, NumberKind::unsigned_integer;

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + kDoubleBias)
                               << kDoubleFractionBits);
}

// Rounds straight from double: going through float would round twice.
template <int kFractionBits>
std::uint16_t encode_16_bits(double value) {
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  constexpr std::uint64_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | kInfinity | 1 << (kFractionBits - 1);

  const auto bits = std::bit_cast<std::uint64_t>(std::fabs(value));
  const int exponent = static_cast<int>(bits >> kDoubleFractionBits) - kDoubleBias + kBias;
  const int dropped = kDoubleFractionBits - kFractionBits + std::max(0, 1 - exponent);
  if (dropped > kDoubleFractionBits + 1) return sign;

  constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << kDoubleFractionBits;
  const std::uint64_t significand = (bits & (kLeadingBit - 1)) | kLeadingBit;
  const std::uint64_t below_half = (std::uint64_t{1} << (dropped - 1)) - 1;
  const std::uint64_t kept = (significand + below_half + (significand >> dropped & 1)) >> dropped;
  // The leading bit, and any carry out of the fraction, add into the exponent field.
  const auto exponent_field = static_cast<std::uint64_t>(std::max(0, exponent - 1));
  return sign | std::min((exponent_field << kFractionBits) + kept, kInfinity);
}

template <class Stored>
void store_as(std::byte* data, std::int64_t index, Stored value) {
  std::memcpy(data + index * sizeof(Stored), &value, sizeof(Stored));
}

// "float32" or "f32" for what a framework calls it: "torch.float32", "<class 'numpy.float32'>".
std::string plain_name(std::string_view name) {
  // In NumPy, float and int have 64 bits, so accept them only bare or with the torch prefix.
  constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
      {"fp64", "f64"},      {"double", "f64"},  {"fp32", "f32"},        {"single", "f32"},
      {"fp16", "f16"},      {"half", "f16"},    {"float", "f32"},       {"torch.float", "f32"},
      {"torch.int", "i32"}, {"int", "i32"},     {"torch.short", "i16"}, {"long", "i64"},
      {"bool_", "bool"},    {"boolean", "bool"}};
  constexpr std::string_view kModules[] = {"torch",     "np", "numpy",      "jnp",    "jax.numpy",
                                           "ml_dtypes", "tf", "tensorflow", "oneflow"};
  if (const auto parts = split(name, '\''); parts.size() == 3) name = parts[1];
  const std::string whole = lower_case(name);
  const std::size_t dot = whole.rfind('.');
  const bool has_module =
      dot != std::string::npos && std::ranges::count(kModules, whole.substr(0, dot)) > 0;
  std::string last = has_module ? whole.substr(dot + 1) : whole;
  const bool depends_on_module = last == "float" || last == "int";
  for (const auto& [other, own] : kOtherNames) {
    if (other == whole || (other == last && !depends_on_module)) return std::string(own);
  }
  return last;
}

}  // namespace

constinit const std::array<DTypeFacts, kDTypeCount> kDTypeFacts = {{
    {"f64", "float64", real, 8, 64, 53, 0x1p-1022, std::numeric_limits<double>::max()},
    {"f32", "float32", real, 4, 32, 24, 0x1p-126, std::numeric_limits<float>::max()},
    {"f16", "float16", real, 2, 16, 11, 0x1p-14, 65504},
    {"bf16", "bfloat16", real, 2, 16, 8, 0x1p-126, 0x1.fep127},
    {"i8", "int8", signed_integer, 1, 8},
    {"i16", "int16", signed_integer, 2, 16},
    {"i32", "int32", signed_integer, 4, 32},
    {"i64", "int64", signed_integer, 8, 64},
    {"u8", "uint8", unsigned_integer, 1, 8},
    {"u16", "uint16", unsigned_integer, 2, 16},
    {"u32", "uint32", unsigned_integer, 4, 32},
    {"u64", "uint64", unsigned_integer, 8, 64},
    {"bool", "bool", NumberKind::boolean, 1, 8},
    {"e4m3fn", "float8_e4m3fn", real, 1, 8, 4, 0x1p-6, 448},
    {"e5m2", "float8_e5m2", real, 1, 8, 3, 0x1p-14, 57344},
    {"e4m3fnuz", "float8_e4m3fnuz", real, 1, 8, 4, 0x1p-7, 240},
    {"e5m2fnuz", "float8_e5m2fnuz", real, 1, 8, 3, 0x1p-15, 57344},
    {"e8m0", "float8_e8m0fnu", real, 1, 8, 1, 0x1p-127, 0x1p127},
    {"e2m3", "float6_e2m3fn", real, 1, 6, 4, 1, 7.5},
    {"e3m2", "float6_e3m2fn", real, 1, 6, 3, 0x1p-2, 28},
    {"e2m1", "float4_e2m1fn", real, 1, 4, 2, 1, 6},
    {"i4", "int4", signed_integer, 1, 4},
    {"u4", "uint4", unsigned_integer, 1, 4},
}};

DType parse_dtype(std::string_view name) {
  const std::string plain = plain_name(name);
  std::vector<std::string> known;
  for (std::size_t index = 0; index < kDTypeFacts.size(); ++index) {
    if (plain == kDTypeFacts[index].name || plain == kDTypeFacts[index].long_name) {
      return static_cast<DType>(index);
    }
    known.emplace_back(kDTypeFacts[index].name);
  }
  // No suggestion: the names are so short that the nearest one means nothing.
  throw InputError("unknown type " + quote(name) + "; the choices are " + join(known, ", "));
}

double unit_roundoff(DType dtype) { return power_of_two(-facts(dtype).digits); }

double spacing_at(DType dtype, double magnitude) {
  const DTypeFacts& type = facts(dtype);
  constexpr std::uint64_t kExponentField = std::uint64_t{0x7ff} << kDoubleFractionBits;
  const auto bits = std::bit_cast<std::uint64_t>(std::max(magnitude, type.smallest_normal));
  return std::bit_cast<double>(bits & kExponentField) * power_of_two(1 - type.digits);
}

double load_other(DType dtype, const std::byte* element) {
  if (is_small_float(dtype)) return decode_small_float(dtype, static_cast<std::uint8_t>(*element));
  const DTypeFacts& type = facts(dtype);
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, type.size);
  const int unused = 64 - type.bits;
  if (type.kind != signed_integer) return static_cast<double>(bits << unused >> unused);
  return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
}

void store(DType dtype, std::byte* data, std::int64_t index, double value) {
  switch (dtype) {
    case DType::f64:
      return store_as(data, index, value);
    case DType::f32:
      return store_as(data, index, static_cast<float>(value));
    case DType::f16:
      return store_as(data, index, encode_16_bits<10>(value));
    case DType::bf16:
      return store_as(data, index, encode_16_bits<7>(value));
    case DType::boolean:
      return store_as<std::uint8_t>(data, index, value == 0 ? 0 : 1);
    default:
      if (is_small_float(dtype)) return store_as(data, index, encode_small_float(dtype, value));
      std::int64_t whole = std::fabs(value) < 0x1p63 ? static_cast<std::int64_t>(value) : 0;
      if (facts(dtype).bits == 4) whole &= 0xf;
      std::memcpy(data + index * facts(dtype).size, &whole, facts(dtype).size);
  }
}

double round_to(DType dtype, double value) {
  std::array<std::byte, sizeof(double)> element{};
  store(dtype, element.data(), 0, value);
  return load(dtype, element.data(), 0);
}

}  // namespace gradgate
