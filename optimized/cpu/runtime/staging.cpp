#include "optimized/cpu/runtime/staging.hpp"

#include <type_traits>

namespace gradgate::cpu {
namespace {

template <class Element>
void gather(const Element* first, Window window, Element* packed) {
  for (std::int64_t row = 0; row < window.rows; ++row) {
    const Element* source = first + row * window.row_stride;
    for (std::int64_t column = 0; column < window.columns; ++column) {
      *packed++ = source[column * window.column_stride];
    }
  }
}

template <class Element>
void scatter(const Element* packed, Window window, Element* first) {
  for (std::int64_t row = 0; row < window.rows; ++row) {
    Element* destination = first + row * window.row_stride;
    for (std::int64_t column = 0; column < window.columns; ++column) {
      destination[column * window.column_stride] = *packed++;
    }
  }
}

// Rows that follow one another convert faster as one.
Window join_rows(Window window) {
  if (window.column_stride == 1 && window.row_stride == window.columns) {
    window.columns *= window.rows;
    window.rows = 1;
  }
  return window;
}

void read_shorts(Conversions conversions, const std::uint16_t* first, Window window,
                 float* packed) {
  if (window.column_stride != 1) {
    StagingBuffer<std::uint16_t> shorts;
    gather(first, window, shorts.data());
    conversions.widen(shorts.data(), window.rows * window.columns, packed);
    return;
  }
  for (std::int64_t row = 0; row < window.rows; ++row) {
    conversions.widen(first + row * window.row_stride, window.columns,
                      packed + row * window.columns);
  }
}

void write_shorts(Conversions conversions, const float* packed, Window window,
                  std::uint16_t* first) {
  if (window.column_stride != 1) {
    StagingBuffer<std::uint16_t> shorts;
    conversions.narrow(packed, window.rows * window.columns, shorts.data());
    scatter(shorts.data(), window, first);
    return;
  }
  for (std::int64_t row = 0; row < window.rows; ++row) {
    conversions.narrow(packed + row * window.columns, window.columns,
                       first + row * window.row_stride);
  }
}

}  // namespace

template <class T>
StagedTensor<T>::StagedTensor(Target target, const gradgate_tensor& tensor, bool stays_bf16)
    : data_(tensor.data), element_size_(tensor.dtype.bits / 8) {
  if (!stays_bf16) conversions_ = conversions_for(target, plugin::float_type(tensor.dtype));
}

template <class T>
Rows<const void> StagedTensor<T>::read(const Window& window, StagingBuffer<T>& buffer) const {
  if constexpr (std::is_same_v<T, float>) {
    if (conversions_.widen != nullptr) {
      read_shorts(conversions_, static_cast<const std::uint16_t*>(data_) + window.offset,
                  join_rows(window), buffer.data());
      return {buffer.data(), window.columns};
    }
  }
  if (!needs_buffer(window.column_stride)) return {direct(window), window.row_stride};
  gather(static_cast<const T*>(direct(window)), window, buffer.data());
  return {buffer.data(), window.columns};
}

template <class T>
Rows<void> StagedTensor<T>::begin_write(const Window& window, StagingBuffer<T>& buffer) const {
  if (needs_buffer(window.column_stride)) return {buffer.data(), window.columns};
  return {direct(window), window.row_stride};
}

template <class T>
void StagedTensor<T>::finish_write(const Window& window, const StagingBuffer<T>& buffer) const {
  if (!needs_buffer(window.column_stride)) return;
  if constexpr (std::is_same_v<T, float>) {
    if (conversions_.narrow != nullptr) {
      write_shorts(conversions_, buffer.data(), join_rows(window),
                   static_cast<std::uint16_t*>(data_) + window.offset);
      return;
    }
  }
  scatter(buffer.data(), window, static_cast<T*>(data_) + window.offset);
}

template class StagedTensor<float>;
template class StagedTensor<double>;

}  // namespace gradgate::cpu
