#include "reference/core/recipe.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "reference/core/errors.hpp"
#include "reference/core/parallel.hpp"
#include "reference/core/text.hpp"
#include "reference/core/vectors.hpp"

namespace gradgate {
namespace {

// In the order of Distribution.
const std::vector<std::string>& distribution_names() {
  static const std::vector<std::string> names = {"normal", "positive", "sparse", "integers",
                                                 "powers", "constant", "ramp",   "derived",
                                                 "empty",  "uniform",  "bits",   "example"};
  return names;
}

double unit_interval(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
}

constexpr double kBellScale = 1.7320508075688772 / 0x10000;  // The root of 3 gives variance 1.

// The sum of four uniform 16-bit numbers. A fraction from the same bits fills the low digits, so
// that sums of these values do round, in f64 too.
double bell(std::uint64_t bits) {
  const auto sum = static_cast<std::int64_t>((bits & 0xffff) + (bits >> 16 & 0xffff) +
                                             (bits >> 32 & 0xffff) + (bits >> 48));
  const double centred = static_cast<double>(sum - 2 * 0xffff) + (unit_interval(bits << 11) - 0.5);
  return centred * kBellScale;
}

// Normal and positive draws, a vector at a time, with the bits that `draw` gives. AVX2 cannot
// convert 64-bit integers, so this assembles the bits of a double directly.
template <class Vector>
struct VectorDraws {
  using Bits = std::conditional_t<sizeof(Vector) == sizeof(Words), Words, WideWords>;
  static constexpr std::int64_t kLanes = sizeof(Vector) / sizeof(double);

  [[gnu::always_inline]] static Bits bits_of(double value) {
    return Bits{} + std::bit_cast<std::uint64_t>(value);
  }

  // The low 53 bits as a fraction, minus 1/2, exactly.
  [[gnu::always_inline]] static Vector centred_fractions(Bits bits) {
    constexpr std::uint64_t kTopBit = std::uint64_t{1} << 52;
    return Vector((bits & (kTopBit - 1)) | bits_of(0.5)) - Vector(bits_of(1) - (bits & kTopBit));
  }

  [[gnu::always_inline]] static Vector bells(Bits bits) {
    constexpr std::uint64_t kAlternate = 0x0000ffff0000ffff;
    const Bits pairs = (bits & kAlternate) + (bits >> 16 & kAlternate);
    const Bits sum = (pairs & 0xffffffff) + (pairs >> 32);
    const Vector whole = Vector(sum | bits_of(0x1p52)) - (0x1p52 + 2 * 0xffff);
    return (whole + centred_fractions(bits)) * kBellScale;
  }

  // It writes whole vectors.
  static void fill(const Recipe& recipe, std::uint64_t key, Run run, double* values) {
    const bool is_normal = recipe.distribution == Distribution::normal;
    const double scale = recipe.scale, shift = recipe.shift;
    Bits states{};
    for (std::int64_t lane = 0; lane < kLanes; ++lane)
      states[lane] = key + (run.first + lane + 1) * kRandomStep;
    for (std::int64_t place = 0; place < run.count; place += kLanes) {
      const Bits bits = mixed_bits(states);
      const Vector drawn =
          (is_normal ? bells(bits) : 1 + centred_fractions(bits >> 11)) * scale + shift;
      std::memcpy(values + place, &drawn, sizeof drawn);
      states += kLanes * kRandomStep;
    }
  }
};

double draw(Distribution distribution, std::uint64_t key, std::int64_t index, std::int64_t count) {
  const std::uint64_t bits = random_bits(key, index);
  switch (distribution) {
    case Distribution::normal:
      return bell(bits);
    case Distribution::positive:
      return 0.5 + unit_interval(bits);
    case Distribution::sparse:
      return (bits & 1) == 0 ? 0 : bell(bits);
    case Distribution::integers:
      return static_cast<double>(1 + (bits >> 1) % 3) * ((bits & 1) == 0 ? 1 : -1);
    case Distribution::powers:
      return static_cast<double>(1 << bits % 5) / 4;
    case Distribution::constant:
      return 0.5 + unit_interval(random_bits(key, 0));
    case Distribution::ramp:
      return (4 * static_cast<double>(index) + 2) / static_cast<double>(count) - 2 + bell(bits) / 8;
    case Distribution::uniform:
      return unit_interval(bits);
    case Distribution::bits:
    case Distribution::derived:
    case Distribution::empty:
    case Distribution::example:
      break;
  }
  return 0;
}

void fill_with_draws(Tensor& tensor, const Recipe& recipe, std::uint64_t key, std::int64_t start,
                     std::int64_t end) {
  std::array<double, 256> values;
  for (std::int64_t first = start; first < end; first += std::ssize(values)) {
    const std::int64_t count = std::min(std::ssize(values), end - first);
    if (recipe.distribution == Distribution::normal ||
        recipe.distribution == Distribution::positive) {
      widest([&]<class Vector>(std::type_identity<Vector>) {
        VectorDraws<Vector>::fill(recipe, key, {first, 1, count}, values.data());
      });
    } else {
      for (std::int64_t place = 0; place < count; ++place) {
        values[place] =
            draw(recipe.distribution, key, first + place, tensor.size()) * recipe.scale +
            recipe.shift;
      }
    }
    if (is_small_float(tensor.dtype())) {
      const double largest = facts(tensor.dtype()).largest;
      for (double& value : std::span(values).first(count))
        value = std::clamp(value, -largest, largest);
    }
    tensor.set(first, std::span(values).first(count));
  }
}

// Random bits alone would hardly ever make a negative zero, or the ends of an integer's range.
void fill_with_bits(Tensor& tensor, std::uint64_t key) {
  const std::size_t size = facts(tensor.dtype()).size;
  const std::uint64_t sign = std::uint64_t{1} << (facts(tensor.dtype()).bits - 1);
  const std::array<std::uint64_t, 5> rare = {0, 1, sign, sign - 1, ~std::uint64_t{0}};
  for (std::int64_t index = 0; index < tensor.size(); ++index) {
    const std::uint64_t choice = random_bits(~key, index) % 40;
    std::uint64_t bits = choice < rare.size() ? rare[choice] : random_bits(key, index);
    bits &= tensor.dtype() == DType::boolean ? 1 : 2 * sign - 1;
    std::memcpy(tensor.bytes().data() + index * size, &bits, size);
  }
}

}  // namespace

std::string Recipe::text() const {
  std::string result = distribution_names()[static_cast<std::size_t>(distribution)];
  if (scale != 1) result += ",scale=" + real_text(scale);
  if (shift != 0) result += ",shift=" + real_text(shift);
  if (plant) result += ",plant=" + real_text(plant->value) + "@" + std::to_string(plant->position);
  return result;
}

Recipe Recipe::parse(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ',');
  const auto& names = distribution_names();
  const auto found = std::find(names.begin(), names.end(), parts[0]);
  if (found == names.end()) throw_unknown("recipe", parts[0], names);

  Recipe recipe{static_cast<Distribution>(found - names.begin())};
  for (std::size_t index = 1; index < parts.size(); ++index) {
    const std::vector<std::string_view> setting = split(parts[index], '=');
    const std::vector<std::string_view> values = split(setting.back(), '@');
    const std::string_view name = setting.size() == 2 ? setting[0] : "";
    if (name == "scale") {
      recipe.scale = parse_real(setting[1]);
    } else if (name == "shift") {
      recipe.shift = parse_real(setting[1]);
    } else if (name == "plant" && values.size() == 2) {
      recipe.plant = {parse_real(values[0]), parse_integer(values[1])};
      if (recipe.plant->position < 0) throw InputError("a planted position cannot be negative");
    } else {
      throw InputError(quote(parts[index]) + " is none of scale=X, shift=X and plant=X@POSITION");
    }
  }
  return recipe;
}

std::uint64_t stream_key(std::uint64_t seed, std::string_view name) {
  std::uint64_t key = random_bits(seed, 0);
  for (const char letter : name) key = random_bits(key, static_cast<unsigned char>(letter));
  return key;
}

Tensor make_values(const TensorType& type, const Recipe& recipe, std::uint64_t key) {
  Tensor tensor = Tensor::unfilled(type);
  const std::int64_t count = tensor.size();
  if (recipe.distribution == Distribution::bits) {
    fill_with_bits(tensor, key);
  } else {
    Ranges(count, 2).for_each([&](std::int64_t first, std::int64_t end) {
      fill_with_draws(tensor, recipe, key, first, end);
    });
  }
  if (recipe.plant && count > 0) tensor.set(recipe.plant->position % count, recipe.plant->value);
  return tensor;
}

}  // namespace gradgate
