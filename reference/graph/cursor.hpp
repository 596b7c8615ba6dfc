// Buffers, and the walk over a view's elements in row-major order.
#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "reference/core/parallel.hpp"
#include "reference/graph/graph.hpp"

namespace gradgate::graph {

inline constexpr std::int64_t kChunk = 256;  // Elements that are worked on at a time.

// Uninitialised, and shared by its copies.
template <class Real>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::int64_t size) : memory_(std::make_shared<Memory>(size * sizeof(Real))) {
    std::uninitialized_default_construct_n(data(), size);
  }
  Buffer(std::int64_t size, const Real& value) : Buffer(size) { std::fill_n(data(), size, value); }

  explicit operator bool() const { return memory_ != nullptr; }
  bool is_shared() const { return memory_.use_count() > 1; }
  Real* data() const { return reinterpret_cast<Real*>(memory_->data()); }
  std::int64_t size() const {
    return static_cast<std::int64_t>(memory_->span().size() / sizeof(Real));
  }
  Real& operator[](std::int64_t index) const { return data()[index]; }

 private:
  std::shared_ptr<Memory> memory_;
};

class Cursor {
 public:
  // From the element with this row-major index on.
  explicit Cursor(const View& view, std::int64_t first = 0) : offset_(view.offset) {
    for (std::size_t axis = view.shape.size(); axis-- > 0;) {
      Level& last = levels_[depth_ - 1];
      if (last.extent == 1) {
        last = {view.shape[axis], view.strides[axis]};
      } else if (view.shape[axis] == 1 || view.strides[axis] == last.extent * last.stride) {
        last.extent *= view.shape[axis];
      } else {
        levels_[depth_++] = {view.shape[axis], view.strides[axis]};
      }
    }
    for (std::size_t level = 0; first > 0; first /= levels_[level++].extent) {
      levels_[level].position = first % levels_[level].extent;
      if (level > 0) offset_ += levels_[level].position * levels_[level].stride;
    }
  }

  // The next evenly spaced elements, up to so many.
  Run next(std::int64_t most) {
    Level& inner = levels_[0];
    const Run run{offset_ + inner.position * inner.stride, inner.stride,
                  std::min(most, inner.extent - inner.position)};
    inner.position += run.count;
    if (inner.position < inner.extent) return run;
    inner.position = 0;
    for (std::size_t level = 1; level < depth_; ++level) {
      Level& outer = levels_[level];
      offset_ += outer.stride;
      if (++outer.position < outer.extent) break;
      offset_ -= outer.stride * std::exchange(outer.position, 0);
    }
    return run;
  }

  // The next values: in the buffer itself if they are consecutive there, and else in `scratch`.
  template <class Real>
  const Real* read(const Real* buffer, std::int64_t count, Real* scratch) {
    for (std::int64_t done = 0; done < count;) {
      const Run run = next(count - done);
      if (run.count == count && run.stride == 1) return buffer + run.first;
      if (run.stride == 0) {
        std::fill_n(scratch + done, run.count, buffer[run.first]);
      } else {
        for (std::int64_t place = 0; place < run.count; ++place)
          scratch[done + place] = buffer[run.index(place)];
      }
      done += run.count;
    }
    return scratch;
  }

  void read_offsets(std::int64_t count, std::int64_t* offsets) {
    for (const std::int64_t* end = offsets + count; offsets != end;) {
      const Run run = next(end - offsets);
      for (std::int64_t place = 0; place < run.count; ++place) *offsets++ = run.index(place);
    }
  }

 private:
  struct Level {
    std::int64_t extent = 1, stride = 0, position = 0;
  };

  std::array<Level, kLargestViewRank + 1> levels_;  // The innermost first.
  std::size_t depth_ = 1;
  std::int64_t offset_;
};

// Reads a view of one buffer, a chunk at a time.
template <class Real>
class Reader {
 public:
  Reader(const View& view, const Buffer<Real>& buffer, std::int64_t first = 0)
      : cursor_(view, first), data_(buffer.data()) {}

  const Real* read(std::int64_t count) { return cursor_.read(data_, count, scratch_.data()); }

 private:
  Cursor cursor_;
  const Real* data_;
  std::array<Real, kChunk> scratch_;
};

// Calls visit(first, count).
template <class Visit>
void for_each_chunk(std::int64_t size, const Visit& visit) {
  for (std::int64_t first = 0; first < size; first += kChunk)
    visit(first, std::min(kChunk, size - first));
}

// Calls body(first, end) on spare cores, over ranges of elements that begin with a whole chunk.
template <class Body>
void share_chunks(std::int64_t size, const Body& body) {
  constexpr double kCostOfAChunk = 2 * kChunk;
  Ranges((size + kChunk - 1) / kChunk, kCostOfAChunk).for_each([&](auto first, auto end) {
    body(first * kChunk, std::min(size, end * kChunk));
  });
}

// As for_each_chunk, where the chunks may be taken in any order and at once.
template <class Visit>
void for_all_chunks(std::int64_t size, const Visit& visit) {
  share_chunks(size, [&](std::int64_t start, std::int64_t end) {
    for_each_chunk(end - start, [&](auto done, auto count) { visit(start + done, count); });
  });
}

template <class Real>
Buffer<Real> dense_copy(const View& view, const Buffer<Real>& buffer) {
  if (view.is_dense() && view.size() == buffer.size()) return buffer;
  const Buffer<Real> copy(view.size());
  Reader reader(view, buffer);
  for_each_chunk(copy.size(), [&](auto first, auto count) {
    std::copy_n(reader.read(count), count, &copy[first]);
  });
  return copy;
}

}  // namespace gradgate::graph
