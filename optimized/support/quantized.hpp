// The operands and the scale rules of the quantisation ops, in f32.
#pragma once

#include <string>

#include "optimized/support/arguments.hpp"
#include "optimized/support/codec.hpp"

namespace gradgate::plugin {

// How one matrix is quantised. The suffix is "_a" or "_b" for a factor of scaled_matmul.
struct Quantization {
  const Codec* codec = nullptr;  // Null for a factor in the op's own type.
  bool is_packed = false, is_high_first = false;
  std::int64_t block_rows, block_columns;

  explicit Quantization(const Arguments& given, const std::string& suffix = "");

  std::int64_t block_of(std::int64_t row, std::int64_t column, const View& scales) const {
    return row / block_rows * scales.shape[1] + column / block_columns;
  }

  // One value for each code, in row-major order.
  std::vector<float> read_codes(const View& codes) const;
  void write_codes(std::vector<std::uint8_t> codes, const View& output) const;
};

// Of f32, E8M0 or E4M3FN. An absent one gives no values.
std::vector<float> read_scales(const View& scales);
void write_scales(const std::vector<float>& values, const View& scales);

struct Extremes {
  float least = 0, most = 0;  // Both NaN if any element is.

  void meet(float value) {
    least = value < least || value != value ? value : least;
    most = value > most || value != value ? value : most;
  }
};

// By quantize's scale_rule, as a number of the scale's own type.
float scale_for(const Arguments& given, const Codec& codec, Extremes extremes, float tensor_scale);

}  // namespace gradgate::plugin
