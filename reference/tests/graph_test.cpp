// The primitives on whole tensors, against plain loops.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>

#include "reference/core/recipe.hpp"
#include "reference/graph/exponential.hpp"
#include "reference/graph/product.hpp"

namespace gradgate {
namespace {

// Small whole numbers, whose sums are exact in any order.
DoubleArray whole_numbers(std::int64_t size, std::uint64_t seed) {
  return DoubleArray(make_values({DType::f64, {size}}, {Distribution::integers}, seed));
}

struct StoredMatrix {
  Offsets rows, columns;
  DoubleArray values;

  StoredMatrix(std::int64_t height, std::int64_t width, std::uint64_t seed)
      : rows(spaced_offsets(height, seed % 2 == 0 ? width : 1)),
        columns(spaced_offsets(width, seed % 2 == 0 ? 1 : height)),
        values(whole_numbers(height * width, seed)) {}

  template <class Element = const double>
  Matrix<Element> matrix() const {
    return {{rows, columns}, values.data()};
  }
};

TEST(BlockedProduct, EqualsThePlainOneAcrossTilesBlocksAndLayouts) {
  const std::vector<std::array<std::int64_t, 3>> sizes = {
      {1, 1, 1}, {6, 3, 8}, {7, 5, 9}, {97, 257, 13}, {5, 513, 100}, {100, 3, 777}, {3, 0, 4}};
  for (const auto& [height, depth, width] : sizes) {
    for (std::uint64_t layouts = 0; layouts < 8; ++layouts) {
      const StoredMatrix a(height, depth, layouts), b(depth, width, 10 + layouts / 2);
      const StoredMatrix before(height, width, 20 + layouts / 4);
      const StoredMatrix sums(height, width, 20 + layouts / 4),
          magnitudes(height, width, 20 + layouts / 4);
      const Offsets sample = sample_of_terms(depth, 4);
      multiply_add(sums.matrix<double>(), a.matrix(), b.matrix());
      add_magnitudes(magnitudes.matrix<double>(), a.matrix(), b.matrix(), sample);
      for (std::int64_t place = 0; place < height * width; ++place) {
        const std::int64_t row = place / width, column = place % width;
        const auto term = [&](std::int64_t at) {
          return a.matrix()(row, at) * b.matrix()(at, column);
        };
        double sum = before.matrix()(row, column), magnitude = sum;
        for (std::int64_t at = 0; at < depth; ++at) sum += term(at);
        for (const std::int64_t at : sample) magnitude += std::fabs(term(at));
        ASSERT_EQ(sums.matrix()(row, column), sum) << height << "x" << depth << "x" << width;
        ASSERT_EQ(magnitudes.matrix()(row, column), magnitude);
      }
    }
  }
}

TEST(BlockedProduct, AddsUpTheElementsThatShareAnOffset) {
  const Offsets repeated(20, 0), across = spaced_offsets(9, 1), along = spaced_offsets(20, 1);
  const DoubleArray sums(9), a = whole_numbers(20, 1), b = whole_numbers(9, 2);
  const Offsets one = {0};
  multiply_add({{repeated, across}, sums.data()}, {{along, one}, a.data()},
               {{one, across}, b.data()});
  const double total = std::reduce(a.data(), a.data() + a.size());
  for (std::int64_t column = 0; column < 9; ++column) EXPECT_EQ(sums[column], total * b[column]);
}

TEST(Exponentials, HaveTwelveDigitsAndEndInZero) {
  for (int step = 0; step < 70000; ++step) {
    const double x = -0.00999 * step;
    ASSERT_NEAR(exponentials(all_lanes(x))[step % 4] / std::exp(x), 1, 1e-12) << x;
  }
  EXPECT_EQ(sum_of_lanes(exponentials(Doubles{-701, -1e300, -HUGE_VAL, 0})), 1);
}

}  // namespace
}  // namespace gradgate
