// The formats of 8 bits or fewer, for kernels. It shares no code with the reference's.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gradgate::plugin {

class Codec {
 public:
  static const Codec& named(std::string_view format);  // Declines an unknown one.

  float decode(std::uint8_t code) const { return values_[code]; }

  // The gap between neighbours at this value. The gaps go on growing past the largest number.
  float spacing(float value) const;

  // Of a multiple of its own spacing, an infinity or NaN. Integers must be in range.
  std::uint8_t encode(float value) const;

  bool has_nan() const { return nan_ != 0; }

  int bits;
  int fraction_bits;  // Negative for an integer.
  float least = 0, largest = 0;

 private:
  enum Specials : std::uint8_t { none, ieee, last_code, negative_zero, no_sign };

  Codec(std::string_view name, int all_bits, int fraction, int bias, Specials specials);
  float value_of(int code) const;

  std::string_view name_;
  int bias_;
  Specials specials_;
  std::uint8_t nan_;
  std::array<float, 256> values_{};
};

}  // namespace gradgate::plugin
