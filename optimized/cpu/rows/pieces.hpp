// A tensor's elements in row-major order, as the type T that a kernel computes in. Where they are
// stored otherwise, a piece at a time passes through a buffer that stays in cache. T may also be
// Bf16, for a tensor of that type or of bools.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/context.hpp"
#include "optimized/cpu/runtime/conversions.hpp"
#include "optimized/cpu/runtime/scratch.hpp"
#include "optimized/cpu/runtime/stream_writer.hpp"
#include "optimized/support/view.hpp"

namespace gradgate::cpu {

// A few buffers of this many elements fit the first cache together.
inline constexpr std::int64_t kPiece = 1024;

// By copies of doubling length, which the C library makes with the widest vectors.
template <class Element>
void fill_with(Element* values, std::int64_t count, Element value) {
  constexpr std::int64_t kFew = 32;
  std::fill_n(values, std::min(count, kFew), value);
  for (std::int64_t done = kFew; done < count; done += std::min(done, kPiece))
    std::copy_n(values, std::min({done, kPiece, count - done}), values + done);
}

// The compiler vectorises a strided loop only if it knows the stride.
template <std::int64_t kValue>
inline constexpr std::integral_constant<std::int64_t, kValue> kStride;

template <class T>
class Pieces {
 public:
  Pieces(const Context& context, const plugin::View& view);

  // Whether the tensor is dense and of type T, and so needs no buffer.
  bool is_direct() const { return is_direct_; }

  // Gives the tensor's own memory where it can, or else fills the buffer. A bool becomes 0 or 1.
  const T* read(std::int64_t start, std::int64_t count, T* buffer) const;

  // Where a kernel should put the elements from `start` on, before they are given to write.
  T* place(std::int64_t start, T* buffer) const {
    return is_direct_ ? static_cast<T*>(data_) + start : buffer;
  }
  void write(std::int64_t start, std::int64_t count, const T* values) const;

  // Whether to write it past the cache, given the input that it may overwrite.
  bool streams(const Pieces& input) const {
    return is_direct_ && data_ != input.data_ &&
           size_ * std::int64_t{sizeof(T)} >= kLeastStreamedBytes;
  }

 private:
  struct Axis {
    std::int64_t extent, stride;
  };

  template <class Stored, class Visit>
  void for_each_run(std::int64_t start, std::int64_t count, const Visit& visit) const;
  template <class Stored>
  void gather(std::int64_t start, std::int64_t count, Stored* values) const;
  template <class Stored>
  void scatter(std::int64_t start, std::int64_t count, const Stored* values) const;

  void* data_;
  std::int64_t size_;
  int bits_;
  bool is_dense_, is_direct_;
  Conversions conversions_{};
  FlagKernels<T> flags_{};
  std::vector<Axis> axes_;  // The innermost first. Those that continue one another are joined.
};

// A range of an input, with a buffer of its own.
template <class T>
class InputPiece {
 public:
  InputPiece(const Pieces<T>& input, std::int64_t start, std::int64_t count)
      : buffer_(input.is_direct() ? 0 : count), data_(input.read(start, count, buffer_.data())) {}

  const T* data() const { return data_; }

 private:
  Scratch<T> buffer_;
  const T* data_;
};

// A range of an output, which is complete after commit.
template <class T>
class OutputPiece {
 public:
  OutputPiece(const Pieces<T>& output, std::int64_t start, std::int64_t count)
      : output_(output), start_(start), count_(count), buffer_(output.is_direct() ? 0 : count) {}

  T* data() const { return output_.place(start_, buffer_.data()); }
  void commit() const { output_.write(start_, count_, data()); }

 private:
  const Pieces<T>& output_;
  std::int64_t start_, count_;
  Scratch<T> buffer_;
};

// Calls body(start, count) for each piece of `size` elements, on several threads. Pieces that need
// no buffer may be longer.
template <class Body>
void for_each_piece(const Context& context, std::int64_t size, const Body& body,
                    std::int64_t longest = kPiece) {
  context.run(divide_up(size, kTaskElements), [&](std::int64_t task) {
    const std::int64_t end = std::min(size, (task + 1) * kTaskElements);
    for (std::int64_t start = task * kTaskElements; start < end; start += longest)
      body(start, std::min(longest, end - start));
    finish_streams();
  });
}

}  // namespace gradgate::cpu
