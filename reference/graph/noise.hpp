// The random roundings that stand for a kernel's.
#pragma once

#include <cmath>
#include <cstdint>

#include "reference/core/recipe.hpp"

namespace gradgate::graph {

// The sizes of the errors in one step, each as its largest.
struct Roundings {
  double relative = 0, absolute = 0;
  double of_all = 0;   // A relative error that every element has alike.
  double of_sums = 0;  // Times each element's entry in `sums`, if there are any.
  const double* sums = nullptr;
  double largest = HUGE_VAL;  // A finite value past this becomes NaN.
};

// For one node in one run.
class Noise {
 public:
  Noise(std::uint64_t key, int run) : key_(key), run_(run) {}

  // Sets up to kChunk elements of `moved`, from `first` on, to those of `values` with errors. An
  // error has mean 0 and a third of its largest size's square as variance, as a rounding's has.
  // Half of that is shared by near-equal values, since a kernel rounds equal values alike.
  void add(const Roundings& sizes, const double* values, std::int64_t first, std::int64_t count,
           double* moved) const;

  std::int64_t bits(std::int64_t index) const {
    return static_cast<std::int64_t>(random_bits(key_, index));
  }

  // These break ties. A kernel may break all of them one way, so half of the runs do.
  std::int64_t rank(std::int64_t index) const {
    return run_ % 4 == 0 ? index : run_ % 4 == 1 ? ~index : bits(index);
  }
  bool coin(std::int64_t index) const { return rank(index) < 0; }

  // Of a tie's gradient. Random ones take any value, and overshoot: two coins often fall alike, and
  // would then hide ties whose gradients cancel.
  double share(std::int64_t index, double exact) const {
    return run_ % 4 < 2 ? static_cast<double>(coin(index))
                        : exact + static_cast<double>(bits(index)) * 0x1p-62;
  }

 private:
  std::uint64_t key_;
  int run_;
};

}  // namespace gradgate::graph
