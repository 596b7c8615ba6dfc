#include "reference/core/small_floats.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gradgate {
namespace {

constexpr std::uint8_t kNanOfScale = 0xff;
constexpr int kScaleBias = 127;
constexpr std::uint8_t kInfinityOfE5m2 = 0x7c;

// In these, the code of a negative zero is the only NaN.
bool has_unsigned_zero(DType dtype) { return dtype == DType::e4m3fnuz || dtype == DType::e5m2fnuz; }

double value_of_code(DType dtype, int code) {
  if (dtype == DType::e8m0) return code == kNanOfScale ? NAN : std::ldexp(1.0, code - kScaleBias);
  const DTypeFacts& type = facts(dtype);
  const int sign_bit = 1 << (type.bits - 1), leading_bit = 1 << (type.digits - 1);
  if (has_unsigned_zero(dtype) && code == sign_bit) return NAN;
  const int field = code % sign_bit / leading_bit, fraction = code % leading_bit;
  double magnitude = spacing_at(dtype, 0) *
                     (field == 0 ? fraction : std::ldexp(leading_bit + fraction, field - 1));
  if (magnitude > type.largest) {
    magnitude = dtype == DType::e5m2 && fraction == 0 ? HUGE_VAL : std::nan("");
  }
  return (code & sign_bit) == 0 ? magnitude : -magnitude;
}

// Of a finite magnitude. It is past the largest number's code if that overflows.
int code_of_magnitude(DType dtype, double magnitude) {
  magnitude = std::min(magnitude, 4 * facts(dtype).largest);
  const double spacing = spacing_at(dtype, magnitude);
  const int binades = std::ilogb(spacing) - std::ilogb(spacing_at(dtype, 0));
  return (binades << (facts(dtype).digits - 1)) + static_cast<int>(std::rint(magnitude / spacing));
}

}  // namespace

bool has_nan(DType dtype) { return is_real(dtype) && facts(dtype).bits >= 8; }

double decode_small_float(DType dtype, std::uint8_t code) {
  constexpr auto kFirst = static_cast<std::size_t>(DType::e4m3fn);
  static const auto values = [] {
    std::array<std::array<double, 256>, static_cast<std::size_t>(DType::e2m1) + 1 - kFirst> all;
    for (std::size_t format = 0; format < all.size(); ++format) {
      for (int each = 0; each < 256; ++each)
        all[format][each] = value_of_code(static_cast<DType>(kFirst + format), each);
    }
    return all;
  }();
  return values[static_cast<std::size_t>(dtype) - kFirst][code];
}

std::uint8_t encode_small_float(DType dtype, double value) {
  if (dtype == DType::e8m0) {
    return value > 0 ? std::clamp<int>(code_of_magnitude(dtype, value) - 1, 0, kNanOfScale)
                     : kNanOfScale;
  }
  const int sign_bit = 1 << (facts(dtype).bits - 1), sign = std::signbit(value) ? sign_bit : 0;
  const int nan = has_unsigned_zero(dtype) ? sign_bit : sign | (sign_bit - 1);
  if (std::isnan(value)) return has_nan(dtype) ? nan : sign ^ sign_bit;
  const int code = code_of_magnitude(dtype, std::fabs(value));
  if (code == 0 && has_unsigned_zero(dtype)) return 0;
  if (code < sign_bit && decode_small_float(dtype, code) <= facts(dtype).largest)
    return sign | code;
  if (dtype == DType::e5m2) return sign | kInfinityOfE5m2;
  return has_nan(dtype) ? nan : sign | (sign_bit - 1);
}

}  // namespace gradgate
