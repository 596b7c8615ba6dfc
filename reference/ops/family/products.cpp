// A product's error is (1 + u) * carried + u * |a * b| + underflow, where
//
//   carried = (|a| + error(a)) * error(b) + error(a) * |b|
//
// and nothing overflows. That is linear in the terms, so a block of them needs only four sums.
//
// For f64 kernels the values need more than a double's digits. Each factor is split into a head of
// 26 bits and a tail. Products of heads are exact, and are added with their rounding errors.

#include "reference/ops/family/products.hpp"

#include <array>
#include <bit>

#include "reference/core/vectors.hpp"

namespace gradgate {
namespace {

template <class Scalar>
constexpr bool kIsSplit = std::is_same_v<Scalar, Bounded<Extended>>;

struct Split {
  double head, tail;

  explicit Split(Extended value)
      : head(std::bit_cast<double>(std::bit_cast<std::uint64_t>(static_cast<double>(value)) >>
                                   27 << 27)),
        tail(static_cast<double>(value - head)) {}
};

// A panel of b then stays in the first-level cache, and a block of a in the second or third.
constexpr std::size_t kBlockDepth = 192;
constexpr std::size_t kBlockRows = 128;
constexpr std::size_t kPanelVectors = 2;
constexpr std::size_t kPanelColumns = kPanelVectors * kVectorWidth;

constexpr std::size_t kFewestTerms = 64;  // Packing fewer costs more than it saves.

// The largest magnitude plus error among some factors. Infinite if any is NaN.
struct Reach {
  double largest = 0;

  template <class Scalar>
  void meet(const Scalar& factor) {
    const double reach = factor.magnitude() + factor.error;
    if (!(reach <= largest)) largest = is_bounded(reach) ? reach : kUnbounded;
  }
};

template <class Scalar>
struct PackedRows {
  struct Factor {
    double value, error, reach;
  };

  std::vector<Factor> factors;  // Zeros where a term is left out.
  std::vector<Split> splits;
  std::vector<std::int64_t> counts;
  Reach reach;

  explicit PackedRows(const Product<Scalar>& product) {
    factors.reserve(product.a.rows.size() * product.a.columns.size());
    for (std::size_t row = 0; row < product.a.rows.size(); ++row) {
      std::int64_t& count = counts.emplace_back();
      for (std::size_t step = 0; step < product.a.columns.size(); ++step) {
        const bool takes = product.takes(row, step);
        const Scalar factor = takes ? product.a(row, step) : Scalar();
        factors.push_back({value_of(factor), factor.error, factor.magnitude() + factor.error});
        if constexpr (kIsSplit<Scalar>) splits.emplace_back(factor.value);
        reach.meet(factor);
        count += takes ? 1 : 0;
      }
    }
  }
};

template <class Scalar>
struct Panel {
  std::array<std::array<double, kPanelColumns>, kBlockDepth> values, errors;
  std::array<std::array<double, kPanelColumns>, kIsSplit<Scalar> ? kBlockDepth : 0> heads, tails;
  Reach reach;

  explicit Panel(const Matrix<const Scalar>& b) {
    for (std::size_t step = 0; step < b.rows.size(); ++step) {
      for (std::size_t column = 0; column < kPanelColumns; ++column) {
        const Scalar factor = column < b.columns.size() ? b(step, column) : Scalar();
        values[step][column] = value_of(factor);
        if constexpr (kIsSplit<Scalar>) {
          const Split split(factor.value);
          heads[step][column] = split.head;
          tails[step][column] = split.tail;
        }
        errors[step][column] = factor.error;
        reach.meet(factor);
      }
    }
  }
};

template <class Scalar>
void add_row(const PackedRows<Scalar>& a, std::size_t row, std::size_t depth,
             const Panel<Scalar>& b, const Matrix<Sum<Scalar>>& sums) {
  for (std::size_t column = 0; column < sums.columns.size(); ++column) {
    __builtin_prefetch(&sums(row, column));
  }
  std::array<Doubles, kPanelVectors> totals{}, remainders{}, carried{}, magnitudes{}, squares{};
  for (std::size_t step = 0; step < depth; ++step) {
    const auto& left = a.factors[row * depth + step];
#pragma GCC unroll 2
    for (std::size_t vector = 0; vector < kPanelVectors; ++vector) {
      const Doubles right = load_doubles(&b.values[step][vector * kVectorWidth]);
      const Doubles term = left.value * right;
      if constexpr (kIsSplit<Scalar>) {
        const Split& split = a.splits[row * depth + step];
        const Doubles exact = split.head * load_doubles(&b.heads[step][vector * kVectorWidth]);
        const Doubles sum = totals[vector] + exact, added = sum - totals[vector];
        remainders[vector] +=
            ((totals[vector] - (sum - added)) + (exact - added)) +
            (split.head * load_doubles(&b.tails[step][vector * kVectorWidth]) + split.tail * right);
        totals[vector] = sum;
      } else {
        totals[vector] += term;
      }
      magnitudes[vector] += magnitudes_of(term);
      squares[vector] += term * term;
      carried[vector] += left.reach * load_doubles(&b.errors[step][vector * kVectorWidth]) +
                         left.error * magnitudes_of(right);
    }
  }
  const ErrorModel& model = active_model;
  const std::int64_t count = a.counts[row];
  const double underflows =
      model.underflow * static_cast<double>(model.product_roundoff > 0 ? 2 * count : count);
  std::array<std::array<double, kPanelColumns>, 5> parts;
#pragma GCC unroll 2
  for (std::size_t vector = 0; vector < kPanelVectors; ++vector) {
    const Doubles errors = (1 + model.roundoff) * carried[vector] +
                           (model.roundoff + model.product_roundoff) * magnitudes[vector] +
                           underflows;
    store_doubles(totals[vector], &parts[0][vector * kVectorWidth]);
    store_doubles(errors, &parts[1][vector * kVectorWidth]);
    store_doubles(magnitudes[vector], &parts[2][vector * kVectorWidth]);
    store_doubles(squares[vector], &parts[3][vector * kVectorWidth]);
    store_doubles(remainders[vector], &parts[4][vector * kVectorWidth]);
  }
  for (std::size_t column = 0; column < sums.columns.size(); ++column) {
    sums(row, column)
        .add_many(decltype(Scalar::value){parts[0][column]} + parts[4][column],
                  {count, parts[1][column], parts[2][column], parts[3][column]});
  }
}

template <class Scalar>
void add_block(const Product<Scalar>& block) {
  const PackedRows<Scalar> rows(block);
  Product<Scalar> part = block;
  for (std::size_t column = 0; column < block.b.columns.size(); column += kPanelColumns) {
    part.b.columns = part_of(block.b.columns, column, kPanelColumns);
    part.sums.columns = part_of(block.sums.columns, column, kPanelColumns);
    const Panel<Scalar> panel(part.b);
    // Sums of split factors must fit a double too.
    const double room = kIsSplit<Scalar> ? 2 * kBlockDepth : 2;
    if (!(room * rows.reach.largest * panel.reach.largest <= active_model.largest)) {
      add_term_by_term(part);
      continue;
    }
    vectorised([&] {
      for (std::size_t row = 0; row < rows.counts.size(); ++row) {
        if (rows.counts[row] > 0) add_row(rows, row, part.a.columns.size(), panel, part.sums);
      }
    });
  }
}

// Also true if a sum is already unbounded, since add_term_by_term skips those and is then faster.
template <class Scalar>
bool has_long_sum(const Product<Scalar>& product) {
  const std::int64_t room = kShortSum - std::ssize(product.a.columns);
  for (std::size_t row = 0; row < product.sums.rows.size(); ++row) {
    for (std::size_t column = 0; column < product.sums.columns.size(); ++column) {
      const Sum<Scalar>& sum = product.sums(row, column);
      if (sum.is_unbounded() || sum.count() > room) return true;
    }
  }
  return false;
}

template <class Scalar>
void add_in_blocks(const Product<Scalar>& product) {
  const std::size_t rows = product.a.rows.size(), depth = product.a.columns.size();
  if (rows * depth * product.b.columns.size() < kFewestTerms ||
      (needs_partial_sums() && has_long_sum(product))) {
    return add_term_by_term(product);
  }
  const auto add_part = [&](const GridPart& part) {
    Product<Scalar> block = product;
    block.b.columns = part.columns_of(product.b.columns);
    block.sums.columns = part.columns_of(product.sums.columns);
    for (std::size_t row = part.top; row < part.top + part.height; row += kBlockRows) {
      block.a.rows = part_of(product.a.rows, row, kBlockRows);
      block.sums.rows = part_of(product.sums.rows, row, kBlockRows);
      for (std::size_t step = 0; step < depth; step += kBlockDepth) {
        block.a.columns = part_of(product.a.columns, step, kBlockDepth);
        block.b.rows = part_of(product.b.rows, step, kBlockDepth);
        add_block(block);
      }
    }
  };
  for_each_part(product.sums, kBlockRows, kPanelColumns, static_cast<double>(depth),
                std::cref(add_part));
}

}  // namespace

template <>
void add_product(const Product<Bounded<double>>& product) {
  add_in_blocks(product);
}

template <>
void add_product(const Product<Bounded<Extended>>& product) {
  add_in_blocks(product);
}

}  // namespace gradgate
