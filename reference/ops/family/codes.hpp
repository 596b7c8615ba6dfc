// Reading quantised tensors, and the numbers that a format can hold.
#pragma once

#include <cmath>

#include "reference/signatures/quantization.hpp"

namespace gradgate {

// A format's numbers, continued without end past its range.
class CodeValues {
 public:
  explicit CodeValues(DType format) : format_(format) {}

  double largest() const {
    const DTypeFacts& type = facts(format_);
    return is_real(format_) ? type.largest
                            : std::ldexp(1.0, type.bits - (has_zero_points(format_) ? 0 : 1)) - 1;
  }
  double least() const {
    return is_real(format_) ? -largest() : has_zero_points(format_) ? 0 : -largest() - 1;
  }
  double spacing(double value) const {
    return is_real(format_) ? spacing_at(format_, std::fabs(value)) : 1;
  }

  // Of a finite value.
  double below(double value) const { return std::floor(value / spacing(value)) * spacing(value); }
  double above(double value) const { return -below(-value); }

 private:
  DType format_;
};

// The value of the code at this place in row-major order, from the value of the element it is in.
inline double code_in(const QuantizedLayout& layout, double element, std::int64_t index) {
  if (layout.packing == QuantizedLayout::none) return element;
  const bool is_low = (index % 2 == 0) == (layout.packing == QuantizedLayout::low_first);
  const auto nibble = static_cast<std::byte>(static_cast<unsigned>(element) >> (is_low ? 0 : 4));
  return load(layout.format, &nibble, 0);
}

}  // namespace gradgate
