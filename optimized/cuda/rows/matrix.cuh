// Operands as matrices on the device, and the few values of a row that a thread holds at a time.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "optimized/cuda/common/elements.cuh"
#include "optimized/cuda/rows/plan.hpp"

namespace gradgate::cuda {

template <class Real, int Width>
struct Values {
  Values() = default;
  __device__ Values(Real each) {
#pragma unroll
    for (Real& element : elements) element = each;
  }

  // Of function(place) for each place.
  template <class Function>
  __device__ static Values from(Function function) {
    Values result;
#pragma unroll
    for (int place = 0; place < Width; ++place) result.elements[place] = function(place);
    return result;
  }

  __device__ Real operator[](int place) const { return elements[place]; }

  __device__ Values exp() const {
    return from([&](int place) { return std::exp(elements[place]); });
  }
  __device__ friend Values operator+(const Values& a, const Values& b) {
    return from([&](int place) { return a[place] + b[place]; });
  }
  __device__ friend Values operator-(const Values& a, const Values& b) {
    return from([&](int place) { return a[place] - b[place]; });
  }
  __device__ friend Values operator*(const Values& a, const Values& b) {
    return from([&](int place) { return a[place] * b[place]; });
  }

  Real elements[Width];
};

// The columns of one step. The last places may lie past the row's end.
template <int Width>
struct Places {
  __device__ std::int64_t column(int place) const { return first + place * distance; }
  __device__ bool has(int place) const { return place < count; }

  std::int64_t first;
  int distance;
  int count;
  bool is_vector;  // Whether they are all there, and are neighbours from a multiple of Width on.
};

// What is not a plain vector is out of line. Inlined at each access, it would be most of every
// kernel's code, and of the time to compile it.
#define GRADGATE_OUT_OF_LINE __device__ __attribute__((noinline))

GRADGATE_OUT_OF_LINE inline std::int64_t offset_by_division(const JoinedAxes& axes,
                                                            std::int64_t index) {
  std::int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < axes.rank - 1; ++axis) {
    offset += index % axes.extents[axis] * axes.strides[axis];
    index /= axes.extents[axis];
  }
  return offset + index * axes.strides[axes.rank - 1];
}

__device__ inline std::int64_t offset_of(const JoinedAxes& axes, std::int64_t index) {
  return axes.rank == 1 ? index * axes.strides[0] : offset_by_division(axes, index);
}

// The offsets come first, so that all the loads are in flight together.
template <class T, int Width>
GRADGATE_OUT_OF_LINE Pack<T, Width> gather(const T* row, const JoinedAxes& columns,
                                           Places<Width> places, T otherwise) {
  probe_path(columns.rank > 1 ? "rows: elements of several axes" : "rows: elements", sizeof(T));
  const auto offsets = Values<std::int64_t, Width>::from(
      [&](int place) { return offset_of(columns, places.column(place)); });
  Pack<T, Width> pack;
#pragma unroll
  for (int place = 0; place < Width; ++place) {
    pack.elements[place] =
        places.has(place) ? load<1>(row + offsets[place]).elements[0] : otherwise;
  }
  return pack;
}

template <class T, int Width>
GRADGATE_OUT_OF_LINE void scatter(T* row, const JoinedAxes& columns, Places<Width> places,
                                  Pack<T, Width> pack) {
#pragma unroll
  for (int place = 0; place < Width; ++place) {
    if (!places.has(place)) break;
    store<1>(row + offset_of(columns, places.column(place)), {{pack.elements[place]}});
  }
}

// An absent operand reads as `otherwise`, as places past the end do, and ignores what is written.
template <class T>
struct Row {
  using Real = Compute<T>;
  static constexpr int kWidth = kVectorWidth<T>;

  __device__ Real get(std::int64_t column = 0, Real otherwise = 0) const {
    return data == nullptr ? otherwise : widen(load<1>(address(column)).elements[0]);
  }

  __device__ void set(std::int64_t column, Real value) const {
    if (data != nullptr) store<1>(address(column), {{narrow<T>(value)}});
  }

  template <int Width>
  __device__ Values<Real, Width> get(const Places<Width>& places, Real otherwise = 0) const {
    if (data == nullptr) return otherwise;
    const Pack<T, Width> pack = read(places, narrow<T>(otherwise));
    return Values<Real, Width>::from([&](int place) { return widen(pack.elements[place]); });
  }

  __device__ void set(const Places<kWidth>& places, const Values<Real, kWidth>& values) const {
    if (data == nullptr) return;
    Pack<T, kWidth> pack;
#pragma unroll
    for (int place = 0; place < kWidth; ++place) pack.elements[place] = narrow<T>(values[place]);
    if (places.is_vector && layout.has_vectors) return store(address(places.first), pack);
    scatter(data, layout.columns, places, pack);
  }

  template <int Width>
  __device__ Pack<T, Width> read(const Places<Width>& places, T otherwise) const {
    if constexpr (Width == kWidth) {
      if (places.is_vector && layout.has_vectors) {
        probe_path(layout.columns.rank > 1 ? "rows: vectors of several axes" : "rows: vectors",
                   sizeof(T));
        return load<Width>(address(places.first));
      }
    }
    return gather(data, layout.columns, places, otherwise);
  }

  __device__ T* address(std::int64_t column) const {
    return data + offset_of(layout.columns, column);
  }

  T* data;
  const MatrixLayout& layout;
};

// A kernel takes these in a __grid_constant__ parameter, since its rows point into them.
template <class T>
struct Matrix {
  Matrix() = default;  // Absent.
  Matrix(const Matrices& matrices, const plugin::View& view) {
    if (view.size() == 0) return;
    data = static_cast<T*>(view.data);
    layout = matrices.layout_of(view);
  }

  __device__ Row<T> operator[](std::int64_t row) const {
    return {data == nullptr ? data : data + offset_of(layout.rows, row), layout};
  }

  T* data = nullptr;
  MatrixLayout layout{};
};

}  // namespace gradgate::cuda
