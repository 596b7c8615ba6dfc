#include "reference/core/tensor.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "reference/core/element_reader.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/parallel.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

template <std::size_t kSize>
void copy_elements(std::byte* to, std::int64_t to_stride, const std::byte* from,
                   std::int64_t from_stride, std::int64_t length) {
  for (std::int64_t step = 0; step < length; ++step) {
    std::memcpy(to + step * to_stride * kSize, from + step * from_stride * kSize, kSize);
  }
}

void copy_run(std::size_t size, std::byte* to, std::int64_t to_stride, const std::byte* from,
              std::int64_t from_stride, std::int64_t length) {
  if (to_stride == 1 && from_stride == 1) {
    return Ranges(length * static_cast<std::int64_t>(size), kCostOfAByte)
        .for_each([=](std::int64_t first, std::int64_t end) {
          std::memcpy(to + first, from + first, end - first);
        });
  }
  const auto copy = size == 8   ? copy_elements<8>
                    : size == 4 ? copy_elements<4>
                    : size == 2 ? copy_elements<2>
                                : copy_elements<1>;
  copy(to, to_stride, from, from_stride, length);
}

template <std::size_t kSize>
bool are_same(const std::byte* dense, const std::byte* spaced, std::int64_t stride,
              std::int64_t length) {
  for (std::int64_t step = 0; step < length; ++step) {
    if (std::memcmp(dense + step * kSize, spaced + step * stride * kSize, kSize) != 0) return false;
  }
  return true;
}

bool are_same_bytes(const std::byte* one, const std::byte* other, std::int64_t count) {
  std::atomic<bool> is_same = true;
  Ranges(count, kCostOfAByte).for_each([&](std::int64_t first, std::int64_t end) {
    if (std::memcmp(one + first, other + first, end - first) != 0) is_same = false;
  });
  return is_same;
}

[[noreturn, gnu::cold]] void refuse_shape(const Shape& shape) {
  if (shape.size() > kLargestRank) {
    throw InputError("rank " + std::to_string(shape.size()) + " is past the limit of " +
                     std::to_string(kLargestRank));
  }
  const bool is_negative = std::ranges::min(shape) < 0;
  throw InputError(
      "shape " + shape_text(shape) +
      (is_negative ? " has a negative extent" : " is past the limit of 2^40 elements"));
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > kLargestRank) refuse_shape(shape);
  std::int64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t extent : shape) {
    is_empty = is_empty || extent == 0;
    if (extent < 0 || __builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) ||
        count > kMostElements) {
      refuse_shape(shape);
    }
  }
  return is_empty ? 0 : count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape coordinates_of(std::int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinates;
}

std::string shape_text(const Shape& shape) { return "[" + integers_text(shape, ", ") + "]"; }

Tensor::Tensor(TensorType type, Unfilled /*tag*/)
    : type_(std::move(type)),
      size_(element_count(type_.shape)),
      bytes_(size_ * facts(type_.dtype).size) {}

Tensor Tensor::unfilled(TensorType type) { return {std::move(type), Unfilled()}; }

Tensor::Tensor(TensorType type) : Tensor(std::move(type), Unfilled()) {
  std::ranges::fill(bytes(), std::byte{0});
}

Tensor::Tensor(TensorType type, const std::vector<double>& values) : Tensor(std::move(type)) {
  if (std::ssize(values) != size_) {
    throw InputError(std::to_string(values.size()) + " values do not fill shape " +
                     shape_text(shape()));
  }
  set(0, values);
}

std::vector<double> Tensor::values() const {
  std::vector<double> all(size_);
  get({0, 1, size_}, all.data());
  return all;
}

void Tensor::get(Run run, double* values) const {
  with_reader(*this, [&](const auto& read) {
    vectorised([read, run, values] {
      std::int64_t place = 0;
      for (; run.stride == 1 && place + kVectorWidth <= run.count; place += kVectorWidth) {
        store_doubles(read.four(run.first + place), values + place);
      }
      for (; place < run.count; ++place) values[place] = read(run.index(place));
    });
  });
}

void Tensor::set(std::int64_t first, std::span<const double> values) {
  if (dtype() == DType::f64 && !values.empty()) {
    std::memcpy(bytes_.data() + first * sizeof(double), values.data(), values.size_bytes());
    return;
  }
  std::int64_t done = 0;
  if (dtype() == DType::f32) {
    done = std::ssize(values) / kVectorWidth * kVectorWidth;
    vectorised([values, done, target = bytes_.data() + first * sizeof(float)] {
      for (std::int64_t place = 0; place < done; place += kVectorWidth) {
        const Floats floats = __builtin_convertvector(load_doubles(&values[place]), Floats);
        std::memcpy(target + place * sizeof(float), &floats, sizeof floats);
      }
    });
  }
  for (; done < std::ssize(values); ++done) set(first + done, values[done]);
}

std::span<const std::byte> Tensor::element_bytes(std::int64_t index) const {
  const std::size_t size = facts(dtype()).size;
  return bytes().subspan(index * size, size);
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ &&
         (bytes().empty() || std::memcmp(bytes_.data(), other.bytes_.data(), bytes().size()) == 0);
}

std::vector<TensorType> types_of(const Tensors& tensors) {
  std::vector<TensorType> types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

void scatter(const Tensor& tensor, const Shape& strides, std::byte* memory) {
  const std::size_t size = facts(tensor.dtype()).size;
  for_each_run(tensor.shape(), strides, [&](auto index, auto offset, auto length, auto stride) {
    copy_run(size, memory + offset * size, stride, tensor.bytes().data() + index * size, 1, length);
  });
}

Tensor gather(const TensorType& type, const Shape& strides, const std::byte* memory) {
  Tensor tensor = Tensor::unfilled(type);
  const std::size_t size = facts(type.dtype).size;
  for_each_run(type.shape, strides, [&](auto index, auto offset, auto length, auto stride) {
    copy_run(size, tensor.bytes().data() + index * size, 1, memory + offset * size, stride, length);
  });
  return tensor;
}

bool is_held(const Tensor& tensor, const Shape& strides, const std::byte* memory) {
  const std::size_t size = facts(tensor.dtype()).size;
  const auto compare = size == 8   ? are_same<8>
                       : size == 4 ? are_same<4>
                       : size == 2 ? are_same<2>
                                   : are_same<1>;
  bool is_same = true;
  for_each_run(tensor.shape(), strides, [&](auto index, auto offset, auto length, auto stride) {
    const std::byte* own = tensor.bytes().data() + index * size;
    is_same = is_same && (stride == 1 ? are_same_bytes(own, memory + offset * size, length * size)
                                      : compare(own, memory + offset * size, stride, length));
  });
  return is_same;
}

}  // namespace gradgate
