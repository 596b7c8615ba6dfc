// Both factors are copied into panels that the innermost loop reads in order, from the cache.
// Multiplications may be fused with additions here. That changes no product of two f32 numbers,
// which a double holds exactly.

#include "reference/graph/product.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/core/recipe.hpp"
#include "reference/core/vectors.hpp"

namespace gradgate {
namespace {

using OffsetSpan = std::span<const std::int64_t>;

// A tile of sums fills 12 of the 16 vector registers.
constexpr std::size_t kTileRows = 6;
constexpr std::size_t kTileColumns = 2 * kVectorWidth;
// A panel of b then stays in the first-level cache, a block of a in the second, and one of b in the
// third.
constexpr std::size_t kTermsInBlock = 256;
constexpr std::size_t kRowsInBlock = 16 * kTileRows;
constexpr std::size_t kColumnsInBlock = 96 * kTileColumns;

bool is_consecutive(OffsetSpan offsets) {
  for (std::size_t place = 1; place < offsets.size(); ++place) {
    if (offsets[place] != offsets[place - 1] + 1) return false;
  }
  return true;
}

// Each panel holds kWidth of the matrix's rows, term by term. Rows past the end repeat the last.
template <std::size_t kWidth, class Factor>
void pack_panels(const Matrix<const Factor>& matrix, bool takes_magnitudes, double* panels) {
  for (std::size_t first = 0; first < matrix.rows.size(); first += kWidth) {
    const OffsetSpan rows = part_of(matrix.rows, first, kWidth);
    std::array<const Factor*, kWidth> sources;
    for (std::size_t row = 0; row < kWidth; ++row) {
      sources[row] = matrix.data + rows[std::min(row, rows.size() - 1)];
    }
    const bool is_run = rows.size() == kWidth && is_consecutive(rows);
    double* const start = panels;
    for (const std::int64_t term : matrix.columns) {
      if (is_run) {
        __builtin_prefetch(sources[0] + term + 2 * kWidth);
        std::array<Factor, kWidth> run;
        std::memcpy(run.data(), sources[0] + term, sizeof run);
        std::ranges::copy(run, panels);
      } else {
#pragma GCC unroll 8
        for (std::size_t row = 0; row < kWidth; ++row) panels[row] = sources[row][term];
      }
      panels += kWidth;
    }
    for (double* one = start; takes_magnitudes && one != panels; ++one) *one = std::fabs(*one);
  }
}

void add_tile(const Matrix<double>& c, bool is_run, const double* a, const double* b,
              std::size_t terms) {
  for (const std::int64_t row : c.rows) {
    __builtin_prefetch(c.data + row + c.columns.front());
    __builtin_prefetch(c.data + row + c.columns.back());
  }
  std::array<Doubles, kTileRows> left{}, right{};
#pragma GCC unroll 2
  for (std::size_t term = 0; term < terms; ++term, a += kTileRows, b += kTileColumns) {
    const Doubles first = load_doubles(b), second = load_doubles(b + kVectorWidth);
#pragma GCC unroll 6
    for (std::size_t row = 0; row < kTileRows; ++row) {
      left[row] += a[row] * first;
      right[row] += a[row] * second;
    }
  }
#pragma GCC unroll 6
  for (std::size_t row = 0; row < kTileRows; ++row) {
    if (row >= c.rows.size()) break;
    if (is_run) {
      double* sums = &c(row, 0);
      store_doubles(load_doubles(sums) + left[row], sums);
      store_doubles(load_doubles(sums + kVectorWidth) + right[row], sums + kVectorWidth);
      continue;
    }
    std::array<double, kTileColumns> sums;
    store_doubles(left[row], sums.data());
    store_doubles(right[row], sums.data() + kVectorWidth);
    for (std::size_t column = 0; column < c.columns.size(); ++column)
      c(row, column) += sums[column];
  }
}

void add_tiles(const Matrix<double>& c, const double* a, const double* b, std::size_t terms) {
  for (std::size_t column = 0; column < c.columns.size(); column += kTileColumns) {
    const OffsetSpan columns = part_of(c.columns, column, kTileColumns);
    const bool is_run = columns.size() == kTileColumns && is_consecutive(columns);
    for (std::size_t row = 0; row < c.rows.size(); row += kTileRows) {
      add_tile({{part_of(c.rows, row, kTileRows), columns}, c.data}, is_run, a + row * terms,
               b + column * terms, terms);
    }
  }
}

// b is given transposed, so that both factors have their terms along their columns.
template <class Factor>
void add_blocks(const Matrix<double>& c, const Matrix<const Factor>& a,
                const Matrix<const Factor>& b, bool takes_magnitudes, double* a_panels,
                double* b_panels) {
  // With one block of rows, b's panels are read once, and so are best made just before.
  const std::size_t width = c.rows.size() <= kRowsInBlock ? kRowsInBlock : kColumnsInBlock;
  for (std::size_t term = 0; term < a.columns.size(); term += kTermsInBlock) {
    const OffsetSpan a_terms = part_of(a.columns, term, kTermsInBlock);
    const OffsetSpan b_terms = part_of(b.columns, term, kTermsInBlock);
    for (std::size_t column = 0; column < c.columns.size(); column += width) {
      pack_panels<kTileColumns, Factor>({{part_of(b.rows, column, width), b_terms}, b.data},
                                        takes_magnitudes, b_panels);
      for (std::size_t row = 0; row < c.rows.size(); row += kRowsInBlock) {
        if (column == 0 || c.rows.size() > kRowsInBlock) {
          pack_panels<kTileRows, Factor>({{part_of(a.rows, row, kRowsInBlock), a_terms}, a.data},
                                         takes_magnitudes, a_panels);
        }
        add_tiles({{part_of(c.rows, row, kRowsInBlock), part_of(c.columns, column, width)}, c.data},
                  a_panels, b_panels, a_terms.size());
      }
    }
  }
}

template <class Factor>
void add_oriented(const Matrix<double>& c, const Matrix<const Factor>& a,
                  const Matrix<const Factor>& b, bool takes_magnitudes) {
  if (c.rows.empty() || c.columns.empty()) return;
  thread_local const DoubleArray a_panels(kRowsInBlock * kTermsInBlock);
  thread_local const DoubleArray b_panels(kColumnsInBlock * kTermsInBlock);
  // Vectors lie along whichever axis of c has its elements closer together.
  const auto spacing = [](OffsetSpan offsets) {
    return offsets.size() > 1 ? std::abs(offsets[1] - offsets[0]) : kMostElements;
  };
  const bool turns = spacing(c.rows) < spacing(c.columns);
  fused([&, left = a_panels.data(), right = b_panels.data()] {
    add_blocks(turns ? c.transposed() : c, turns ? b.transposed() : a, turns ? a : b.transposed(),
               takes_magnitudes, left, right);
  });
}

}  // namespace

template <class Factor>
void multiply_add(const Matrix<double>& c, const Matrix<const Factor>& a,
                  const Matrix<const Factor>& b) {
  add_oriented(c, a, b, false);
}

template <class Factor>
void add_magnitudes(const Matrix<double>& c, const Matrix<const Factor>& a,
                    const Matrix<const Factor>& b, const Offsets& terms) {
  Offsets a_terms, b_terms;
  for (const std::int64_t term : terms) {
    a_terms.push_back(a.columns[term]);
    b_terms.push_back(b.rows[term]);
  }
  add_oriented<Factor>(c, {{a.rows, a_terms}, a.data}, {{b_terms, b.columns}, b.data}, true);
}

template void multiply_add(const Matrix<double>&, const Matrix<const double>&,
                           const Matrix<const double>&);
template void multiply_add(const Matrix<double>&, const Matrix<const float>&,
                           const Matrix<const float>&);
template void add_magnitudes(const Matrix<double>&, const Matrix<const double>&,
                             const Matrix<const double>&, const Offsets&);
template void add_magnitudes(const Matrix<double>&, const Matrix<const float>&,
                             const Matrix<const float>&, const Offsets&);

Offsets sample_of_terms(std::int64_t count, std::int64_t spacing, std::int64_t ends) {
  Offsets terms;
  for (std::int64_t term = 0; term < count; ++term) {
    // The place in each run varies, so that no periodic pattern of zeros can match the sample.
    const auto place = static_cast<std::int64_t>(random_bits(0, term / spacing) % spacing);
    if (term % spacing == place || term < ends || term >= count - ends) terms.push_back(term);
  }
  return terms;
}

}  // namespace gradgate
