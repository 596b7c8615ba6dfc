// Kernels see only contiguous rows of the compute type T, float or double, or of Bf16. Other data
// passes through a buffer that stays in cache, so that no kernel is compiled for every layout.
#pragma once

#include <array>
#include <cstdint>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/conversions.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

inline constexpr std::int64_t kStagingCapacity = 4096;

template <class T>
struct alignas(64) StagingBuffer : std::array<T, kStagingCapacity> {};

// A rectangle of a tensor's elements. Offset and strides count elements.
struct Window {
  std::int64_t offset;
  std::int64_t rows, row_stride;
  std::int64_t columns, column_stride;
};

template <class T>
struct Rows {
  T* data;
  std::int64_t stride;
};

template <class T>
class StagedTensor {
 public:
  StagedTensor() = default;
  // If it stays in bf16, its windows must have no gaps within a row.
  StagedTensor(Target target, const gradgate_tensor& tensor, bool stays_bf16 = false);

  // If so, a window may hold at most kStagingCapacity elements.
  bool needs_buffer(std::int64_t column_stride) const {
    return conversions_.widen != nullptr || column_stride != 1;
  }

  Rows<const void> read(const Window& window, StagingBuffer<T>& buffer) const;

  // Says where a kernel should write the window. finish_write then puts it in the tensor.
  Rows<void> begin_write(const Window& window, StagingBuffer<T>& buffer) const;
  void finish_write(const Window& window, const StagingBuffer<T>& buffer) const;

 private:
  void* direct(const Window& window) const {
    return static_cast<char*>(data_) + window.offset * element_size_;
  }

  void* data_ = nullptr;
  std::int64_t element_size_ = 0;
  Conversions conversions_{};
};

}  // namespace gradgate::cpu
