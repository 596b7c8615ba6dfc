// The expected values come from the definition of each format, with no bit tricks.
#include "optimized/cpu/runtime/conversions.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace gradgate::cpu {
namespace {

constexpr int kSign = 0x8000;
constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

struct Format {
  const char* name;
  plugin::FloatType type;
  int fraction_bits;
  int bias;

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  // For infinity's pattern this is the power of two at which the finite numbers end.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};

void PrintTo(const Format& format, std::ostream* stream) { *stream << format.name; }

class ShortFloats : public testing::TestWithParam<Format> {};

// Lengths that reach the full vectors, the four-lane ones and the single lanes of every target.
template <class From, class To>
std::vector<To> convert(void (*function)(const From*, std::int64_t, To*),
                        const std::vector<From>& source, std::int64_t piece) {
  std::vector<To> result(source.size());
  for (std::int64_t first = 0; first < std::ssize(source); first += piece) {
    function(&source[first], std::min(piece, std::ssize(source) - first), &result[first]);
  }
  return result;
}

TEST_P(ShortFloats, EveryPatternWidensExactly) {
  const Format format = GetParam();
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const Target target : available_targets()) {
    for (const std::int64_t piece : {1, 4, 64}) {
      SCOPED_TRACE(name_of(target) + ", pieces of " + std::to_string(piece));
      const auto wide = convert(conversions_for(target, format.type).widen, patterns, piece);
      for (const int pattern : patterns) {
        const int bits = pattern % kSign;
        if (bits > format.infinity()) {
          ASSERT_TRUE(std::isnan(wide[pattern])) << pattern;
          continue;
        }
        ASSERT_EQ(std::abs(wide[pattern]),
                  bits == format.infinity() ? kFloatInfinity : format.magnitude(bits))
            << pattern;
        ASSERT_EQ(std::signbit(wide[pattern]), pattern >= kSign) << pattern;
      }
    }
  }
}

TEST_P(ShortFloats, EveryValueAndEveryTieNarrowsToNearestEven) {
  const Format format = GetParam();
  std::vector<float> values;
  std::vector<std::uint16_t> expected;
  const auto expect = [&](float value, int bits) {
    values.insert(values.end(), {value, -value});
    expected.push_back(bits);
    expected.push_back(bits + kSign);
  };
  for (int bits = 0; bits < format.infinity(); ++bits) {
    const auto value = static_cast<float>(format.magnitude(bits));
    const auto tie = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
    expect(std::nextafter(value, 0.0F), bits);
    expect(value, bits);
    expect(std::nextafter(value, kFloatInfinity), bits);
    expect(std::nextafter(tie, 0.0F), bits);
    expect(tie, bits + bits % 2);
    expect(std::nextafter(tie, kFloatInfinity), bits + 1);
  }
  for (int exponent = format.bias + 1; exponent <= 128; ++exponent) {
    expect(std::ldexp(1.0F, exponent), format.infinity());
  }
  expect(std::numeric_limits<float>::max(), format.infinity());

  for (const Target target : available_targets()) {
    for (const std::int64_t piece : {1, 4, 64}) {
      const auto narrow = convert(conversions_for(target, format.type).narrow, values, piece);
      for (std::size_t index = 0; index < values.size(); ++index) {
        ASSERT_EQ(narrow[index], expected[index])
            << std::hexfloat << values[index] << " on " << name_of(target);
      }
    }
  }
}

TEST_P(ShortFloats, NanStaysNanWhateverItsPayload) {
  std::vector<float> values;
  for (int bit = 0; bit < 23; ++bit) {
    for (const std::uint32_t payload : {1U << bit, (2U << bit) - 1}) {
      values.push_back(std::bit_cast<float>(0x7F800000U | payload));
      values.push_back(std::bit_cast<float>(0xFF800000U | payload));
    }
  }
  for (const Target target : available_targets()) {
    for (const int bits : convert(conversions_for(target, GetParam().type).narrow, values, 64)) {
      ASSERT_GT(bits % kSign, GetParam().infinity()) << name_of(target);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, ShortFloats,
                         testing::Values(Format{"f16", plugin::FloatType::f16, 10, 15},
                                         Format{"bf16", plugin::FloatType::bf16, 7, 127}));

}  // namespace
}  // namespace gradgate::cpu
