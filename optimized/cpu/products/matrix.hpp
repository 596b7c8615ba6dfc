// Matrix products, whose rows and columns may lie anywhere, as those of an unfolded image do.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/context.hpp"

namespace gradgate::cpu {

// The offsets of a matrix's rows, or of its columns: evenly spaced, or listed.
struct Lines {
  std::int64_t count;
  std::int64_t stride = 1;
  const std::int64_t* offsets = nullptr;

  static Lines listed(const std::vector<std::int64_t>& all) {
    return {std::ssize(all), 0, all.data()};
  }

  std::int64_t operator[](std::int64_t line) const {
    return offsets == nullptr ? line * stride : offsets[line];
  }
};

// Whether so many lines from the first on exist, and follow one another.
inline bool are_adjacent(const Lines& lines, std::int64_t first, std::int64_t count) {
  if (first + count > lines.count) return false;
  if (lines.offsets == nullptr) return lines.stride == 1;
  std::int64_t differences = 0;
  for (std::int64_t line = 1; line < count; ++line) {
    differences |= lines.offsets[first + line] - lines.offsets[first] - line;
  }
  return differences == 0;
}

// Up to 32 lines as the lanes of vectors, in runs that follow one another in memory. A masked load
// from a run's start gives its lanes.
struct LaneRuns {
  int count;
  std::array<std::uint32_t, 32> masks;
  std::array<std::int64_t, 32> starts;  // Where lane 0 would lie.

  LaneRuns() = default;
  LaneRuns(const Lines& lines, std::int64_t first, std::int64_t most) : count(0) {
    const std::int64_t lanes = std::min(most, lines.count - first);
    const bool is_one_run = lines.offsets == nullptr && lines.stride == 1;
    for (std::int64_t lane = 0; lane < (is_one_run ? 1 : lanes); ++lane) {
      const std::int64_t start = lines[first + lane] - lane;
      if (count == 0 || start != starts[count - 1]) {
        starts[count] = start;
        masks[count++] = 0;
      }
      masks[count - 1] |= is_one_run ? ~0U >> (32 - lanes) : 1U << lane;
    }
  }

  bool fills(std::int64_t lanes) const { return count == 1 && masks[0] == ~0U >> (32 - lanes); }
};

template <class T>
struct Matrix {
  T* data;
  Lines rows, columns;

  static Matrix dense(T* data, std::int64_t rows, std::int64_t columns) {
    return {data, {rows, columns}, {columns}};
  }

  operator Matrix<const T>() const { return {data, rows, columns}; }

  Matrix transposed() const { return {data, columns, rows}; }

  // At most so many rows, from the first on.
  Matrix some_rows(std::int64_t first, std::int64_t most) const {
    const std::int64_t count = std::min(most, rows.count - first);
    if (rows.offsets != nullptr) return {data, {count, 0, rows.offsets + first}, columns};
    return {data + first * rows.stride, {count, rows.stride}, columns};
  }

  Matrix some_columns(std::int64_t first, std::int64_t most) const {
    return transposed().some_rows(first, most).transposed();
  }
};

enum class Writing : std::uint8_t { overwrite, add };

template <class T>
struct Product {
  Matrix<const T> a, b;
  // Elements that share a place are added up in it, on one thread only.
  Matrix<T> result;
  Writing writing;
};

struct Span {
  std::int64_t first, count;
};

// A product's result, cut into tasks of whole tiles. Threads share out columns, which each packs
// for itself, and rows only if those are too few.
class Partition {
 public:
  struct Tiling {
    std::int64_t size, most;  // Of a tile along this axis, and the tiles in a task.
  };

  Partition(int threads, std::int64_t rows, std::int64_t depth, std::int64_t columns, Tiling down,
            Tiling across);

  // Spans may reach past the last row or column.
  void run(const Context& context, FunctionRef<Span, Span> rows_and_columns) const;

 private:
  struct Axis {
    std::int64_t size, tiles, parts;

    Span part(std::int64_t index) const {
      const std::int64_t first = index * tiles / parts, end = (index + 1) * tiles / parts;
      return {first * size, (end - first) * size};
    }
  };

  int threads_;
  Axis rows_, columns_;
};

template <class T>
void multiply(const Context& context, const Product<T>& product);

// Adds the product to the result. False, with nothing done, unless b is one column, nothing is
// listed and a is dense along one axis.
template <class T>
bool add_vector_product(const Product<T>& product);

}  // namespace gradgate::cpu
