// The layout of a quantised matrix: its codes, their packing, and the blocks that share a scale.
#pragma once

#include <string>

#include "reference/signatures/signature.hpp"

namespace gradgate {

// Asymmetric formats, whose blocks each have a zero point.
inline bool has_zero_points(DType format) { return format == DType::u8 || format == DType::u4; }

struct QuantizedLayout {
  enum Packing : std::uint8_t { none, low_first, high_first };

  DType format;  // The op's own type, for a factor that is not quantised.
  Packing packing = none;
  std::int64_t block_rows, block_columns;  // 0 for the whole axis.

  // The suffix is "_a" or "_b" for a factor of scaled_matmul.
  QuantizedLayout(DType op_type, const Attributes& attributes, const std::string& suffix = "");

  DType stored_type() const { return packing == none ? format : DType::u8; }
  std::int64_t codes_in_each() const { return packing == none ? 1 : 2; }

  Shape scale_shape(std::int64_t rows, std::int64_t columns) const;
  // The place of an element's scale, among scales of that shape.
  std::int64_t block_of(std::int64_t row, std::int64_t column, const Shape& scales) const {
    return (block_rows == 0 ? 0 : row / block_rows) * scales[1] +
           (block_columns == 0 ? 0 : column / block_columns);
  }
};

DType scale_type(const Attributes& attributes);

}  // namespace gradgate
