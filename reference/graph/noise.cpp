#include "reference/graph/noise.hpp"

#include "reference/core/vectors.hpp"
#include "reference/graph/cursor.hpp"

namespace gradgate::graph {
namespace {

using HalfWords = std::uint32_t __attribute__((vector_size(32)));

constexpr std::size_t kWindows = 2048;

// Uniform from -1/2 to 1/2. Each chunk takes a window at random, with a random sign.
const double* uniform_draws() {
  static const auto draws = [] {
    std::array<double, kWindows + kChunk> all;
    for (std::size_t index = 0; index < all.size(); ++index) {
      all[index] = static_cast<double>(static_cast<std::int64_t>(random_bits(0, index))) * 0x1p-64;
    }
    return all;
  }();
  return draws.data();
}

// Likewise, from a value's sign, its exponent and 10 of its digits.
[[gnu::always_inline]] inline Doubles shared_draws(Doubles values, std::uint64_t key) {
  HalfWords hash = (HalfWords(Words(values) >> 42) + static_cast<std::uint32_t>(key)) * 0x9e3779b1;
  hash = (hash ^ hash >> 15) * 0x85ebca77;
  return Doubles(Words(hash) << 32 >> 12 | Words(all_lanes(1))) - 1.5;
}

}  // namespace

void Noise::add(const Roundings& sizes, const double* values, std::int64_t first,
                std::int64_t count, double* moved) const {
  constexpr double kScale = 1.4142135623730951;
  const std::uint64_t choice = random_bits(~key_, first);
  const double* draws = uniform_draws() + choice % kWindows;
  const double sign = choice >> 63 == 0 ? 1 : -1;
  const double scale = 1 + sizes.of_all * static_cast<double>(bits(-2)) * 0x1p-63;
  vectorised([=, key = key_] {
    const auto move = [sizes, sign, key, scale](Doubles value, Doubles sums, Doubles own) {
      const Doubles magnitude = magnitudes_of(value);
      const Doubles error = sizes.relative * magnitude +
                            kept_where(value != 0, all_lanes(sizes.absolute)) +
                            sizes.of_sums * sums;
      const Doubles result =
          value * scale + error * (kScale * (sign * own + shared_draws(value, key)));
      return magnitude < HUGE_VAL ? Doubles(Flags(result) | (magnitude > sizes.largest)) : value;
    };
    const double* sums = (sizes.sums == nullptr ? values : sizes.sums) + first;
    const Flags has_sums = Flags{} - (sizes.sums == nullptr ? 0 : 1);
    std::int64_t place = 0;
    for (; place + kVectorWidth <= count; place += kVectorWidth) {
      store_doubles(
          move(load_doubles(values + first + place),
               kept_where(has_sums, load_doubles(sums + place)), load_doubles(draws + place)),
          moved + first + place);
    }
    for (; place < count; ++place) {
      moved[first + place] =
          move(all_lanes(values[first + place]), kept_where(has_sums, all_lanes(sums[place])),
               all_lanes(draws[place]))[0];
    }
  });
}

}  // namespace gradgate::graph
