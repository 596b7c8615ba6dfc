// What a generic mutant does to an output, and where.
#pragma once

#include "tools/studies/mutants/witness.hpp"

namespace gradgate {

struct Region {
  std::string text;
  std::function<bool(const Shape&, std::int64_t index)> contains;  // By row-major index.
};

struct Damage {
  const char* text;
  double (*of)(double value, double neighbour);
};

// It holds some element of a tensor of this shape, which must have one.
Region draw_region(Random& random, const Shape& shape);
Damage draw_damage(Random& random);

// Whether any number changed. A NaN for a NaN, or one zero for the other, is no change.
bool spoil(Tensor& tensor, const Region& region, const Damage& damage);

}  // namespace gradgate
