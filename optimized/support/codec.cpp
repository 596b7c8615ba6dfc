#include "optimized/support/codec.hpp"

#include "optimized/support/call.hpp"

namespace gradgate::plugin {

NumberFormat::NumberFormat(int all_bits, int fraction, int bias, Specials specials)
    : bits(all_bits),
      fraction_bits(fraction),
      bias_(bias),
      specials_(specials),
      nan_(fraction < 0 || specials == none ? 0
           : specials == negative_zero      ? 0x80
           : specials == no_sign            ? 0xff
                                            : 0x7f),
      overflow_(specials == ieee ? (2 * bias + 1) << fraction : nan_),
      overflow_sign_(specials == ieee ? 1 << (bits - 1) : 0),
      least_signed_code_(specials == negative_zero ? 1 : 0) {}

std::uint8_t NumberFormat::encode(float value) const {
  if (is_integer()) return encode_integer(value);
  if (specials_ != no_sign) return encode_float(value);
  return std::fabs(value) <= largest ? exponent_of(value) + bias_ : nan_;
}

const Codec& Codec::named(std::string_view format) {
  static const auto all = std::to_array<Codec>({{"e4m3fn", 8, 3, 7, last_code},
                                                {"e5m2", 8, 2, 15, ieee},
                                                {"e4m3fnuz", 8, 3, 8, negative_zero},
                                                {"e5m2fnuz", 8, 2, 16, negative_zero},
                                                {"e8m0", 8, 0, 127, no_sign},
                                                {"e2m3", 6, 3, 1, none},
                                                {"e3m2", 6, 2, 3, none},
                                                {"e2m1", 4, 1, 1, none},
                                                {"i8", 8, -1, 0, none},
                                                {"i4", 4, -1, 0, none},
                                                {"u8", 8, -1, 0, no_sign},
                                                {"u4", 4, -1, 0, no_sign}});
  const auto found = std::ranges::find(all, format, &Codec::name_);
  if (found == all.end())
    throw_unsupported("the format " + std::string(format) + " is not implemented");
  return *found;
}

Codec::Codec(std::string_view name, int all_bits, int fraction, int bias, Specials specials)
    : NumberFormat(all_bits, fraction, bias, specials), name_(name) {
  for (int code = 0; code < std::ssize(values_); ++code) {
    const float value = values_[code] = value_of(code % (1 << bits));
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    largest = std::max(largest, value);
  }
}

float Codec::value_of(int code) const {
  const int sign = specials_ == no_sign ? 0 : code & 1 << (bits - 1), rest = code - sign;
  if (fraction_bits < 0) return static_cast<float>(rest - sign);
  if (has_nan() && (specials_ == negative_zero ? code : rest) == nan_) return NAN;
  const int field = rest >> fraction_bits, fraction = rest - (field << fraction_bits);
  const bool is_subnormal = field == 0 && specials_ != no_sign;
  float magnitude =
      std::ldexp(static_cast<float>(fraction + (is_subnormal ? 0 : 1 << fraction_bits)),
                 (is_subnormal ? 1 : field) - bias_ - fraction_bits);
  if (specials_ == ieee && field == 2 * bias_ + 1) magnitude = fraction == 0 ? INFINITY : NAN;
  return sign == 0 ? magnitude : -magnitude;
}

}  // namespace gradgate::plugin
