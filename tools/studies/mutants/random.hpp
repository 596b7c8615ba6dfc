// Seeded choices that are the same on every machine, which the standard distributions are not.
#pragma once

#include <iterator>

#include "reference/core/recipe.hpp"

namespace gradgate {

class Random {
 public:
  explicit Random(std::uint64_t key) : key_(key) {}

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_bits(key_, counter_++) % (most - least + 1));
  }

  std::int64_t power_of_two(int least_exponent, int most_exponent) {
    return std::int64_t{1} << between(least_exponent, most_exponent);
  }

  std::size_t index_in(const auto& items) { return between(0, std::ssize(items) - 1); }
  const auto& one_of(const auto& items) { return items[index_in(items)]; }

 private:
  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

}  // namespace gradgate
