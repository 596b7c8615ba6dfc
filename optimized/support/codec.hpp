// The formats of 8 bits or fewer, for kernels. It shares no code with the reference's.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace gradgate::plugin {

// Its functions for one kind of format have no branch, so that a loop over them is vectorised.
class NumberFormat {
 public:
  bool is_integer() const { return fraction_bits < 0; }
  bool has_nan() const { return nan_ != 0; }

  // The gap between neighbours at this value. The gaps go on growing past the largest number.
  float spacing(float value) const { return is_integer() ? 1 : float_spacing(value); }
  float float_spacing(float value) const {
    return std::bit_cast<float>((exponent_at(value) - fraction_bits + kFloatBias)
                                << kFloatFraction);
  }

  // Of a multiple of its own spacing, an infinity or NaN. Integers must be in range.
  std::uint8_t encode(float value) const;
  std::uint8_t encode_integer(float value) const {
    return static_cast<int>(std::isnan(value) ? 0 : value) & ((1 << bits) - 1);
  }
  // For a format with a sign.
  std::uint8_t encode_float(float value) const {
    const float magnitude = std::fabs(value), held = magnitude <= largest ? magnitude : 0;
    const int code = ((exponent_at(held) + bias_ - 1) << fraction_bits) +
                     static_cast<int>(held / float_spacing(held));
    const int sign = static_cast<int>(std::bit_cast<std::uint32_t>(value) >> 31) << (bits - 1);
    const int finite = code | (code >= least_signed_code_ ? sign : 0);
    const int not_finite = std::isnan(value) ? nan_ : overflow_ | (sign & overflow_sign_);
    return magnitude <= largest ? finite : not_finite;
  }

  int bits;
  int fraction_bits;  // Negative for an integer.
  float least = 0, largest = 0;

 protected:
  enum Specials : std::uint8_t { none, ieee, last_code, negative_zero, no_sign };

  static constexpr int kFloatFraction = 23, kFloatBias = 127;

  NumberFormat(int all_bits, int fraction, int bias, Specials specials);

  static int exponent_of(float value) {
    return static_cast<int>(std::bit_cast<std::uint32_t>(value) << 1 >> (kFloatFraction + 1)) -
           kFloatBias;
  }
  int exponent_at(float value) const { return std::max(exponent_of(value), 1 - bias_); }

  int bias_;
  Specials specials_;
  int nan_;
  int overflow_,
      overflow_sign_;      // The code past the largest number, and the sign bit if it has one.
  int least_signed_code_;  // 1 where there is no negative zero.
};

class Codec : public NumberFormat {
 public:
  static const Codec& named(std::string_view format);  // Declines an unknown one.

  float decode(std::uint8_t code) const { return values_[code]; }

 private:
  Codec(std::string_view name, int all_bits, int fraction, int bias, Specials specials);
  float value_of(int code) const;

  std::string_view name_;
  std::array<float, 256> values_{};
};

}  // namespace gradgate::plugin
