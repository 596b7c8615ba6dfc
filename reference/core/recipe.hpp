// Recipes for an input's values. A case id names them, so none may ever change its results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "reference/core/tensor.hpp"

namespace gradgate {

enum class Distribution : std::uint8_t {
  normal,    // Bell-shaped, with mean 0 and variance 1.
  positive,  // Uniform in [0.5, 1.5).
  sparse,    // As normal, but half are exactly 0.
  integers,  // 1, 2 or 3, with either sign.
  powers,    // 1/4, 1/2, 1, 2 or 4.
  constant,  // One draw of positive, everywhere.
  ramp,      // Rises from -2 to 2 over the elements, with a little noise.
  derived,   // Computed by the op from its other inputs, as a saved statistic is.
  empty,     // No elements: an input that the op does not read.
  uniform,   // Uniform in [0, 1). Integer types truncate, after scaling.
  bits,      // Any bit pattern of the type, whatever the scale and the shift.
  example,   // A user's own tensor, or at another shape its elements drawn at random.
};

// One element that is overwritten afterwards.
struct Plant {
  double value;
  std::int64_t position;  // Row-major; taken modulo the number of elements.
};

struct Recipe {
  Distribution distribution = Distribution::normal;
  double scale = 1;  // Each element is draw * scale + shift, rounded to its type.
  double shift = 0;
  std::optional<Plant> plant;

  std::string text() const;  // "normal,shift=1000,plant=nan@7"
  static Recipe parse(std::string_view text);

  bool operator==(const Recipe& other) const { return text() == other.text(); }

  // Whether the order of the elements says nothing of their values.
  bool is_exchangeable() const { return distribution != Distribution::ramp; }
};

// SplitMix64 (Steele, Lea and Flood, 2014) as a counter-based generator.
inline constexpr std::uint64_t kRandomStep = 0x9e3779b97f4a7c15;

template <class Bits>
[[gnu::always_inline]] inline Bits mixed_bits(Bits bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  return mixed_bits(key + (counter + 1) * kRandomStep);
}

// A key for the stream of this name under a seed.
std::uint64_t stream_key(std::uint64_t seed, std::string_view name);

// Uses only exactly rounded arithmetic, so every machine gives the same bits. A derived or example
// recipe gives zeros, for the op to replace.
Tensor make_values(const TensorType& type, const Recipe& recipe, std::uint64_t key);

}  // namespace gradgate
