// The random roundings that stand for a kernel's.
#pragma once

#include <bit>
#include <cstdint>

namespace gradgate::graph {

// For one node in one run.
class Noise {
 public:
  Noise(std::uint64_t key, int run)
      : own_(static_cast<std::uint32_t>(key)), shared_(key >> 32), run_(run) {}

  // Of mean 0 and variance 1/3, as a rounding error over its largest size is. Half of that variance
  // is shared by near-equal values, since a kernel rounds equal values alike.
  [[gnu::always_inline]] double at(std::int64_t index, double value) const {
    constexpr int kIgnoredBits = 42;  // All but the sign, the exponent and 10 digits.
    constexpr double kScale = 0x1p-30 * 0.7071067811865476;
    const auto kind =
        static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value) >> kIgnoredBits);
    return kScale * (bits(static_cast<std::uint32_t>(index) + own_) / 2 + bits(kind + shared_) / 2);
  }

  bool coin(std::int64_t index) const { return rank(index) < 0; }

  // Breaks ties. A kernel may break all of them one way, so half of the runs do.
  std::int32_t rank(std::int64_t index) const {
    const auto place = static_cast<std::int32_t>(index & 0x7fffffff);
    return run_ % 4 == 0   ? place
           : run_ % 4 == 1 ? ~place
                           : bits(static_cast<std::uint32_t>(index) + own_);
  }

 private:
  [[gnu::always_inline]] static std::int32_t bits(std::uint32_t counter) {
    counter *= 0x9e3779b1;
    counter = (counter ^ counter >> 15) * 0x85ebca77;
    return static_cast<std::int32_t>((counter ^ counter >> 13) * 0xc2b2ae3d);
  }

  std::uint32_t own_, shared_;
  int run_;
};

}  // namespace gradgate::graph
