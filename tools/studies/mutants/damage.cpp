#include "tools/studies/mutants/damage.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace gradgate {
namespace {

// 0 along an axis that the shape lacks.
std::int64_t position_along(const Shape& shape, int axis, std::int64_t index) {
  if (extent_at(shape, axis) == 0) return 0;
  for (int inner = -1; inner > axis; --inner) index /= extent_at(shape, inner);
  return index % extent_at(shape, axis);
}

bool is_in_full_tile(const Shape& shape, int axis, std::int64_t width, std::int64_t index) {
  return position_along(shape, axis, index) < extent_at(shape, axis) / width * width;
}

Region any_region(Random& random, const Shape& witness) {
  const int axis = draw_axis(random, witness);
  switch (random.between(0, 7)) {
    case 0:
      return {"the first element", [](const Shape&, std::int64_t index) { return index == 0; }};
    case 1:
      return {"the last element", [](const Shape& shape, std::int64_t index) {
                return index + 1 == element_count(shape);
              }};
    case 2: {
      const std::int64_t width = random.power_of_two(2, 7);
      return {fmt::format("the tail after whole blocks of {} on axis {}", width, axis),
              [=](const Shape& shape, std::int64_t index) {
                return extent_at(shape, axis) > width &&
                       !is_in_full_tile(shape, axis, width, index);
              }};
    }
    case 3: {
      const std::int64_t width = random.power_of_two(4, 7);
      const int other = draw_axis(random, witness);
      return {fmt::format("full tiles of {} on axes {} and {}", width, axis, other),
              [=](const Shape& shape, std::int64_t index) {
                return axis != other && is_in_full_tile(shape, axis, width, index) &&
                       is_in_full_tile(shape, other, width, index);
              }};
    }
    case 4: {
      const std::int64_t row = random.between(0, random.power_of_two(0, 6) - 1);
      return {fmt::format("row {}", row), [=](const Shape& shape, std::int64_t index) {
                return !shape.empty() && index / shape.back() == row;
              }};
    }
    case 5: {
      const std::int64_t first = random.power_of_two(0, 8);
      return {fmt::format("axis {} from {} on", axis, first),
              [=](const Shape& shape, std::int64_t index) {
                return position_along(shape, axis, index) >= first;
              }};
    }
    case 6:
      return {"odd rows", [](const Shape& shape, std::int64_t index) {
                return !shape.empty() && index / shape.back() % 2 == 1;
              }};
    default:
      return {"everything", [](const Shape&, std::int64_t) { return true; }};
  }
}

constexpr std::array<Damage, 5> kDamages = {{
    {"zeroed", [](double, double) { return 0.0; }},
    {"negated", [](double value, double) { return -value; }},
    {"scaled by 1.05", [](double value, double) { return value * 1.05; }},
    {"given a neighbour's value", [](double, double neighbour) { return neighbour; }},
    {"made NaN", [](double, double) { return std::nan(""); }},
}};

}  // namespace

Region draw_region(Random& random, const Shape& shape) {
  const std::int64_t size = element_count(shape);
  while (true) {
    Region region = any_region(random, shape);
    for (std::int64_t index = 0; index < size; ++index) {
      if (region.contains(shape, index)) return region;
    }
  }
}

Damage draw_damage(Random& random) { return random.one_of(kDamages); }

bool spoil(Tensor& tensor, const Region& region, const Damage& damage) {
  const std::vector<double> right = tensor.values();
  bool is_changed = false;
  for (std::int64_t index = 0; index < tensor.size(); ++index) {
    if (!region.contains(tensor.shape(), index)) continue;
    const double neighbour = right[(index + 1) % tensor.size()];
    const double wrong = round_to(tensor.dtype(), damage.of(right[index], neighbour));
    if (wrong == right[index] || (std::isnan(wrong) && std::isnan(right[index]))) continue;
    tensor.set(index, wrong);
    is_changed = true;
  }
  return is_changed;
}

}  // namespace gradgate
