#include "reference/graph/matrix.hpp"

#include <algorithm>

#include "reference/core/vectors.hpp"

namespace gradgate {

Offsets spaced_offsets(std::int64_t count, std::int64_t stride, std::int64_t first) {
  Offsets offsets(count);
  for (std::int64_t step = 0; step < count; ++step) offsets[step] = first + step * stride;
  return offsets;
}

DoubleArray::DoubleArray(std::int64_t size) : memory_(size * sizeof(double)), size_(size) {
  std::fill_n(data(), size, 0);
}

DoubleArray::DoubleArray(const Tensor& tensor)
    : memory_(tensor.size() * sizeof(double)), size_(tensor.size()) {
  tensor.get({0, 1, size_}, data());
}

// Zero times a number is zero only if the number is finite.
bool DoubleArray::is_finite() const {
  return vectorised([this] {
    Doubles zeros{};
    std::int64_t index = 0;
    for (; index + kVectorWidth <= size_; index += kVectorWidth) {
      zeros += 0 * load_doubles(data() + index);
    }
    for (; index < size_; ++index) zeros += 0 * data()[index];
    return sum_of_lanes(zeros) == 0;
  });
}

}  // namespace gradgate
