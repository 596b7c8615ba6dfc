#include "optimized/cpu/products/matrix.hpp"

#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>

#include "optimized/cpu/products/amx.hpp"
#include "optimized/cpu/products/tiles.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kDeepestBlock = 384;
constexpr std::int64_t kLeastSharedTerms = 1 << 20;
// With fewer panels, gathering a strip of a costs more than its strides do.
constexpr std::int64_t kPanelsWorthPacking = 8;

// Equal terms drift in a serial sum of k by up to k / 2 roundings, where the expected bound of the
// whole sum allows twice the root of its length. So a serial sum has at most four times that root.
std::int64_t serial_terms(std::int64_t depth) {
  const auto longest = std::clamp<std::int64_t>(std::llround(4 * std::sqrt(depth)), 64, 256);
  return divide_up(depth, divide_up(depth, longest));
}

// The terms that are packed at once, which are whole serial sums.
std::int64_t block_depth(std::int64_t depth) {
  const std::int64_t serial = serial_terms(depth), sums = divide_up(depth, serial);
  return std::min(depth, serial * divide_up(sums, divide_up(sums, kDeepestBlock / serial)));
}

// Of b, to stay in the second-level cache.
std::int64_t packed_bytes() {
  static const std::int64_t bytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) * 3 / 8, 192 << 10, 1 << 20);
  return bytes;
}

// 0 unless they are evenly spaced.
std::int64_t spacing_of(const Lines& lines) {
  if (lines.offsets == nullptr) return lines.stride;
  return are_adjacent(lines, 0, lines.count) ? 1 : 0;
}

template <class T>
void multiply_block(const TileKernels<T>& kernels, const Product<T>& block, std::int64_t serial,
                    const LaneRuns* result_columns, T* panels) {
  const auto& [a, b, result, writing] = block;
  kernels.pack(b, panels);
  const std::int64_t depth = a.columns.count, height = kernels.tile_rows;
  const std::int64_t spacing = spacing_of(a.columns);
  const bool packs_a = spacing == 0 || (spacing != 1 && b.columns.count >= kPanelsWorthPacking *
                                                                               kernels.panel_width);
  std::array<T, kMostTileRows * kDeepestBlock> packed;
  std::array<const T*, kMostTileRows> a_rows;
  for (std::int64_t top = 0; top < a.rows.count; top += height) {
    for (std::int64_t row = 0; row < kMostTileRows; ++row) {
      a_rows[row] = a.data + a.rows[std::min(top + row, a.rows.count - 1)];
    }
    const bool is_run = packs_a && are_adjacent(a.rows, top, kMostTileRows);
    for (std::int64_t step = 0; packs_a && step < depth; ++step) {
      const std::int64_t offset = a.columns[step];
      T* target = &packed[step * kMostTileRows];
      if (is_run) {
        __builtin_prefetch(a_rows[0] + offset + 2 * kMostTileRows);
        std::memcpy(target, a_rows[0] + offset, kMostTileRows * sizeof(T));
        continue;
      }
#pragma GCC unroll 8
      for (std::int64_t row = 0; row < kMostTileRows; ++row) target[row] = a_rows[row][offset];
    }
    for (std::int64_t row = 0; row < height; ++row) {
      a_rows[row] = packs_a ? &packed[row] : a_rows[row] + a.columns[0];
    }
    kernels.multiply({a_rows.data(), packs_a ? kMostTileRows : spacing, depth, serial, panels,
                      result.some_rows(top, height), result_columns, writing});
  }
}

template <class T>
void fill_with_zeros(const Matrix<T>& matrix) {
  for (std::int64_t row = 0; row < matrix.rows.count; ++row) {
    for (std::int64_t column = 0; column < matrix.columns.count; ++column) {
      matrix.data[matrix.rows[row] + matrix.columns[column]] = 0;
    }
  }
}

template <class T>
void multiply_alone(const TileKernels<T>& kernels, const Product<T>& product) {
  const auto& [a, b, result, writing] = product;
  const bool has_vector = a.rows.count == 1 || b.columns.count == 1;
  const std::int64_t serial = serial_terms(a.columns.count),
                     depth = has_vector ? serial : block_depth(a.columns.count);
  const Scratch<T> panels(depth * divide_up(b.columns.count, kernels.panel_width) *
                          kernels.panel_width);
  std::array<LaneRuns, kMostPanels> columns;
  for (std::int64_t first = 0; first < b.columns.count; first += kernels.panel_width)
    columns[first / kernels.panel_width] = LaneRuns(result.columns, first, kernels.panel_width);
  if (has_vector && writing == Writing::overwrite) fill_with_zeros(result);
  for (std::int64_t first = 0; first < a.columns.count; first += depth) {
    const Product<T> block{a.some_columns(first, depth), b.some_rows(first, depth), result,
                           first == 0 && !has_vector ? writing : Writing::add};
    if (has_vector && (add_vector_product(block) ||
                       add_vector_product<T>({block.b.transposed(), block.a.transposed(),
                                              result.transposed(), Writing::add}))) {
      continue;
    }
    multiply_block(kernels, block, serial, columns.data(), panels.data());
  }
}

}  // namespace

Partition::Partition(int threads, std::int64_t rows, std::int64_t depth, std::int64_t columns,
                     Tiling down, Tiling across)
    : threads_(rows * columns < kLeastSharedTerms / depth ? 1 : threads),
      rows_{down.size, divide_up(rows, down.size), 1},
      columns_{across.size, divide_up(columns, across.size), 1} {
  columns_.parts = std::min(columns_.tiles,
                            divide_up(divide_up(columns_.tiles, across.most), threads_) * threads_);
  rows_.parts = std::min(rows_.tiles, std::max(divide_up(threads_, columns_.parts),
                                               divide_up(rows_.tiles, down.most)));
}

void Partition::run(const Context& context, FunctionRef<Span, Span> rows_and_columns) const {
  context.pool.run(threads_, rows_.parts * columns_.parts, [&](std::int64_t task) {
    rows_and_columns(rows_.part(task % rows_.parts), columns_.part(task / rows_.parts));
  });
}

template <class T>
void multiply(const Context& context, const Product<T>& product) {
  const std::int64_t rows = product.a.rows.count, depth = product.a.columns.count,
                     columns = product.b.columns.count;
  if (rows == 0 || columns == 0) return;
  if (depth == 0) {
    if (product.writing == Writing::overwrite) fill_with_zeros(product.result);
    return;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (context.rounds_factors && suits_amx(context.target, rows, depth, columns))
      return multiply_with_amx(context, product.a, product.b, product.result, product.writing);
  }
  const auto kernels = TileKernels<T>::of(context.target);
  const std::int64_t most_panels = std::min<std::int64_t>(
      kMostPanels, packed_bytes() / (block_depth(depth) * kernels.panel_width * sizeof(T)));
  const Partition parts(context.threads, rows, depth, columns, {kernels.tile_rows, rows},
                        {kernels.panel_width, most_panels});
  parts.run(context, [&](Span down, Span across) {
    multiply_alone<T>(
        kernels,
        {product.a.some_rows(down.first, down.count),
         product.b.some_columns(across.first, across.count),
         product.result.some_rows(down.first, down.count).some_columns(across.first, across.count),
         product.writing});
  });
}

template void multiply(const Context&, const Product<float>&);
template void multiply(const Context&, const Product<double>&);

}  // namespace gradgate::cpu
