#include "optimized/support/view.hpp"

#include <algorithm>
#include <numeric>

#include "optimized/support/elements.hpp"

namespace gradgate::plugin {

std::int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

View View::of(const gradgate_operand& operand) {
  const gradgate_tensor& tensor = operand.tensor;
  return {tensor.data, tensor.dtype, Shape(tensor.shape, tensor.shape + tensor.ndim),
          Shape(tensor.strides, tensor.strides + tensor.ndim), operand.name};
}

View View::dense(const void* data, gradgate_dtype dtype, const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return {const_cast<void*>(data), dtype, shape, strides};
}

bool View::is_dense() const {
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != stride) return false;
  }
  return true;
}

View View::broadcast_to(const Shape& wanted) const {
  View result{data, dtype, wanted, Shape(wanted.size()), name};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result.strides[wanted.size() - shape.size() + axis] = strides[axis];
  }
  return result;
}

View View::with_unit_axes(std::size_t place, std::size_t count) const {
  View result = *this;
  result.shape.insert(result.shape.begin() + place, count, 1);
  result.strides.insert(result.strides.begin() + place, count, 0);
  return result;
}

View View::permuted(const Shape& order) const {
  View result = *this;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const std::int64_t source = order[axis] < 0 ? order[axis] + rank() : order[axis];
    result.shape[axis] = shape[source];
    result.strides[axis] = strides[source];
  }
  return result;
}

View View::with_last(const std::vector<bool>& axes) const {
  Shape order;
  for (const bool is_last : {false, true}) {
    for (std::int64_t axis = 0; axis < rank(); ++axis) {
      if (axes[axis] == is_last) order.push_back(axis);
    }
  }
  return permuted(order);
}

View View::sliced(std::size_t axis, std::int64_t first, std::int64_t count,
                  std::int64_t step) const {
  View result = *this;
  result.shape[axis] = count;
  if (result.size() == 0) return result;
  result.data = static_cast<char*>(data) + first * strides[axis] * ((dtype.bits + 7) / 8);
  result.strides[axis] *= count > 1 ? step : 1;
  return result;
}

Runs::Runs(const View& first, const View& second) {
  if (first.size() == 0) return;
  for (std::size_t axis = first.shape.size(); axis-- > 0;) {
    const Run next{first.shape[axis], 0, first.strides[axis], 0, second.strides[axis]};
    Run& last = outer_.empty() ? inner_ : outer_.back();
    if (next.length == 1) continue;
    if (last.length == 1) {
      last = next;
    } else if (next.first_stride == last.length * last.first_stride &&
               next.second_stride == last.length * last.second_stride) {
      last.length *= next.length;
    } else {
      outer_.push_back(next);
    }
  }
  count_ = first.size() / inner_.length;
}

void copy(const View& from, const View& to) {
  with_bits_type(from.dtype, [&]<class Bits>(Bits) {
    Runs(from, to).for_each([&](const Run& run) {
      const Bits* source = static_cast<const Bits*>(from.data) + run.first;
      Bits* destination = static_cast<Bits*>(to.data) + run.second;
      if (run.first_stride == 1 && run.second_stride == 1) {
        std::copy_n(source, run.length, destination);
        return;
      }
      for (std::int64_t step = 0; step < run.length; ++step) {
        destination[step * run.second_stride] = source[step * run.first_stride];
      }
    });
  });
}

}  // namespace gradgate::plugin
