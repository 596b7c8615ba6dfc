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

// A panel of b then stays in the first-level cache, a block of a in the second, and one of b in the
// third.
constexpr std::size_t kTermsInBlock = 192;
constexpr std::size_t kRowsInBlock = 96;
constexpr std::size_t kColumnsInBlock = 8 * kRowsInBlock;

// A tile of sums is two vectors wide. It fills 12 of AVX2's 16 registers, or 16 of AVX-512's.
template <class Vector>
struct Tile {
  static constexpr std::size_t kLanes = sizeof(Vector) / sizeof(double);
  static constexpr std::size_t kRows = kLanes == kVectorWidth ? 6 : 8, kColumns = 2 * kLanes;
};

bool is_consecutive(OffsetSpan offsets) {
  for (std::size_t place = 1; place < offsets.size(); ++place) {
    if (offsets[place] != offsets[place - 1] + 1) return false;
  }
  return true;
}

template <class Factor>
[[gnu::always_inline]] inline Doubles four_from(const Factor* source) {
  if constexpr (std::is_same_v<Factor, double>) {
    return load_doubles(source);
  } else {
    Floats floats;
    std::memcpy(&floats, source, sizeof floats);
    return Doubles{floats[0], floats[1], floats[2], floats[3]};
  }
}

// Four consecutive terms of each of four rows, turned into four rows of each term.
template <std::size_t kWidth, class Factor>
[[gnu::always_inline]] inline void pack_square(const Factor* const* rows, std::int64_t term,
                                               double* panel) {
  const Doubles a = four_from(rows[0] + term), b = four_from(rows[1] + term),
                c = four_from(rows[2] + term), d = four_from(rows[3] + term);
  const Doubles even_ab = __builtin_shufflevector(a, b, 0, 4, 2, 6),
                odd_ab = __builtin_shufflevector(a, b, 1, 5, 3, 7),
                even_cd = __builtin_shufflevector(c, d, 0, 4, 2, 6),
                odd_cd = __builtin_shufflevector(c, d, 1, 5, 3, 7);
  store_doubles(__builtin_shufflevector(even_ab, even_cd, 0, 1, 4, 5), panel);
  store_doubles(__builtin_shufflevector(odd_ab, odd_cd, 0, 1, 4, 5), panel + kWidth);
  store_doubles(__builtin_shufflevector(even_ab, even_cd, 2, 3, 6, 7), panel + 2 * kWidth);
  store_doubles(__builtin_shufflevector(odd_ab, odd_cd, 2, 3, 6, 7), panel + 3 * kWidth);
}

// One panel holds kWidth of the matrix's rows, term by term. Rows past the end repeat the last.
template <std::size_t kWidth, class Factor>
void pack_panel(const Matrix<const Factor>& matrix, double* panel) {
  constexpr bool kHasSquares = kWidth % kVectorWidth == 0;
  const OffsetSpan rows = matrix.rows, terms = matrix.columns;
  std::array<const Factor*, kWidth> sources;
  for (std::size_t row = 0; row < kWidth; ++row) {
    sources[row] = matrix.data + rows[std::min(row, rows.size() - 1)];
  }
  const bool is_run = rows.size() == kWidth && is_consecutive(rows);
  for (std::size_t step = 0; step < terms.size(); ++step, panel += kWidth) {
    const std::int64_t term = terms[step];
    if (is_run) {
      __builtin_prefetch(sources[0] + term + 2 * kWidth);
      std::array<Factor, kWidth> run;
      std::memcpy(run.data(), sources[0] + term, sizeof run);
      std::ranges::copy(run, panel);
    } else if (kHasSquares && step + kVectorWidth <= terms.size() &&
               is_consecutive(terms.subspan(step, kVectorWidth))) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row + kVectorWidth <= kWidth; row += kVectorWidth)
        pack_square<kWidth>(&sources[row], term, panel + row);
      step += kVectorWidth - 1;
      panel += (kVectorWidth - 1) * kWidth;
    } else {
#pragma GCC unroll 16
      for (std::size_t row = 0; row < kWidth; ++row) panel[row] = sources[row][term];
    }
  }
}

template <std::size_t kWidth, class Factor>
void pack_panels(const Matrix<const Factor>& matrix, bool takes_magnitudes, double* panels) {
  const std::size_t size = kWidth * matrix.columns.size();
  for (std::size_t first = 0; first < matrix.rows.size(); first += kWidth, panels += size) {
    pack_panel<kWidth, Factor>({{part_of(matrix.rows, first, kWidth), matrix.columns}, matrix.data},
                               panels);
    for (double* term = panels; takes_magnitudes && term != panels + size; term += kWidth) {
      for (std::size_t row = 0; row < kWidth; ++row) term[row] = std::fabs(term[row]);
    }
  }
}

template <class Vector>
[[gnu::always_inline]] inline void add_vector(const Vector& terms, double* sums) {
  Vector held;
  std::memcpy(&held, sums, sizeof held);
  held += terms;
  std::memcpy(sums, &held, sizeof held);
}

template <class Vector>
void add_tile(const Matrix<double>& c, bool is_run, const double* a, const double* b,
              std::size_t terms) {
  using Own = Tile<Vector>;
  for (const std::int64_t row : c.rows) {
    __builtin_prefetch(c.data + row + c.columns.front());
    __builtin_prefetch(c.data + row + c.columns.back());
  }
  std::array<Vector, Own::kRows> left{}, right{};
#pragma GCC unroll 2
  for (std::size_t term = 0; term < terms; ++term, a += Own::kRows, b += Own::kColumns) {
    Vector first, second;
    std::memcpy(&first, b, sizeof first);
    std::memcpy(&second, b + Own::kLanes, sizeof second);
#pragma GCC unroll 8
    for (std::size_t row = 0; row < Own::kRows; ++row) {
      left[row] += a[row] * first;
      right[row] += a[row] * second;
    }
  }
#pragma GCC unroll 8
  for (std::size_t row = 0; row < Own::kRows; ++row) {
    if (row >= c.rows.size()) break;
    if (is_run) {
      add_vector(left[row], &c(row, 0));
      add_vector(right[row], &c(row, 0) + Own::kLanes);
      continue;
    }
    const std::array<Vector, 2> sums = {left[row], right[row]};
    for (std::size_t column = 0; column < c.columns.size(); ++column)
      c(row, column) += load_as<double>(std::as_bytes(std::span(sums)).data(), column);
  }
}

template <class Vector>
void add_tiles(const Matrix<double>& c, const double* a, const double* b, std::size_t terms) {
  using Own = Tile<Vector>;
  for (std::size_t column = 0; column < c.columns.size(); column += Own::kColumns) {
    const OffsetSpan columns = part_of(c.columns, column, Own::kColumns);
    const bool is_run = columns.size() == Own::kColumns && is_consecutive(columns);
    for (std::size_t row = 0; row < c.rows.size(); row += Own::kRows) {
      add_tile<Vector>({{part_of(c.rows, row, Own::kRows), columns}, c.data}, is_run,
                       a + row * terms, b + column * terms, terms);
    }
  }
}

// b is transposed, so that both factors have their terms along their columns.
template <class Factor>
struct BlockedProduct {
  Matrix<double> c;
  Matrix<const Factor> a, b;
  bool takes_magnitudes;
  // With one block of rows, b's panels are read once, and so are best made just before.
  std::size_t width = c.rows.size() <= kRowsInBlock ? kRowsInBlock : kColumnsInBlock;

  template <class Vector>
  void add_blocks(double* a_panels, double* b_panels) const {
    for (std::size_t term = 0; term < a.columns.size(); term += kTermsInBlock) {
      const OffsetSpan a_terms = part_of(a.columns, term, kTermsInBlock);
      const OffsetSpan b_terms = part_of(b.columns, term, kTermsInBlock);
      for (std::size_t column = 0; column < c.columns.size(); column += width) {
        pack_panels<Tile<Vector>::kColumns, Factor>(
            {{part_of(b.rows, column, width), b_terms}, b.data}, takes_magnitudes, b_panels);
        for (std::size_t row = 0; row < c.rows.size(); row += kRowsInBlock) {
          if (column == 0 || c.rows.size() > kRowsInBlock) {
            pack_panels<Tile<Vector>::kRows, Factor>(
                {{part_of(a.rows, row, kRowsInBlock), a_terms}, a.data}, takes_magnitudes,
                a_panels);
          }
          add_tiles<Vector>(
              {{part_of(c.rows, row, kRowsInBlock), part_of(c.columns, column, width)}, c.data},
              a_panels, b_panels, a_terms.size());
        }
      }
    }
  }

  void add() const {
    struct alignas(sizeof(WideDoubles)) Panels {
      std::array<double, kRowsInBlock * kTermsInBlock> a;
      std::array<double, kColumnsInBlock * kTermsInBlock> b;
    };
    thread_local const auto panels = std::make_unique_for_overwrite<Panels>();
    widest([this, own = panels.get()]<class Vector>(std::type_identity<Vector>) {
      this->add_blocks<Vector>(own->a.data(), own->b.data());
    });
  }
};

// Parts of whole blocks add each element's terms in the same order as the whole does.
template <class Factor>
void add_oriented(const Matrix<double>& c, const Matrix<const Factor>& a,
                  const Matrix<const Factor>& b, bool takes_magnitudes) {
  if (c.rows.empty() || c.columns.empty()) return;
  // Vectors lie along whichever axis of c has its elements closer together.
  const auto spacing = [](OffsetSpan offsets) {
    return offsets.size() > 1 ? std::abs(offsets[1] - offsets[0]) : kMostElements;
  };
  const bool turns = spacing(c.rows) < spacing(c.columns);
  const BlockedProduct<Factor> whole{turns ? c.transposed() : c, turns ? b.transposed() : a,
                                     turns ? a : b.transposed(), takes_magnitudes};
  constexpr double kCostOfATerm = 0.04;
  for_each_part(whole.c, kRowsInBlock, whole.width,
                kCostOfATerm * static_cast<double>(a.columns.size()), [&](const GridPart& part) {
                  BlockedProduct<Factor> own = whole;
                  own.c = {part.of(whole.c), c.data};
                  own.a.rows = part.rows_of(whole.a.rows);
                  own.b.rows = part.columns_of(whole.b.rows);
                  own.add();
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
