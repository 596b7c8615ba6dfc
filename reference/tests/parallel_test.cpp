#include "reference/core/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <latch>
#include <stdexcept>

#include "reference/graph/product.hpp"

namespace gradgate {
namespace {

TEST(Ranges, RunOnEverySpareCoreAtOnceAndGiveThemBack) {
  const SpareCores cores(3);
  std::latch all_running(4);
  Ranges::one_each(4).for_each([&](auto, auto) { all_running.arrive_and_wait(); });
  EXPECT_EQ(SpareCores::available(), 3);
}

TEST(Ranges, CoverEachItemOnceAndThrowTheEarliestError) {
  const SpareCores cores(2);
  std::vector<std::atomic<int>> visits(1000);
  const auto visit = [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t item = first; item < end; ++item) ++visits[item];
    if (end > 500) throw std::runtime_error(first <= 500 ? "earliest" : "later");
  };
  try {
    Ranges(std::ssize(visits), 1e5).for_each(visit);
    ADD_FAILURE() << "nothing was thrown";
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "earliest");
  }
  for (const std::atomic<int>& count : visits) EXPECT_EQ(count.load(), 1);
}

// Rows that overlap are those of a convolution's gradient.
TEST(Products, GiveTheSameBitsOnSpareCoresEvenWhereSumsOverlap) {
  constexpr std::int64_t kRows = 400, kTerms = 300, kColumns = 900;
  const DoubleArray a(kRows * kTerms), b(kTerms * kColumns);
  for (const DoubleArray* factor : {&a, &b}) {
    for (std::int64_t index = 0; index < factor->size(); ++index)
      (*factor)[index] = std::sin(static_cast<double>(index));
  }
  for (const std::int64_t row_stride : {kColumns, kColumns / 2}) {
    const auto product_with = [&](int spare) {
      const SpareCores cores(spare);
      std::vector<double> sums(kRows * kColumns);
      multiply_add({{spaced_offsets(kRows, row_stride), spaced_offsets(kColumns, 1)}, sums.data()},
                   {Slab(0, kRows, kTerms).grid(), a.data()},
                   {Slab(0, kTerms, kColumns).grid(), b.data()});
      return sums;
    };
    EXPECT_TRUE(product_with(3) == product_with(0)) << row_stride;
  }
}

}  // namespace
}  // namespace gradgate
