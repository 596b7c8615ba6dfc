// A valid call of moderate size. A generic mutant's conditions and region are drawn to hold in one,
// so some call meets them all, whatever the generator draws.
#pragma once

#include "reference/catalogue/op.hpp"
#include "tools/studies/mutants/random.hpp"

namespace gradgate {

struct Witness {
  const Op& op;
  Attributes attributes;
  TensorTypes inputs;
  std::vector<OutputType> outputs;
};

// Empty if the op does not take what was drawn.
std::optional<Witness> draw_witness(Random& random, const Op& op, DType dtype);

// Axes count from the end, as -1, so that they mean the same in calls of another rank.
inline std::int64_t extent_at(const Shape& shape, int axis) {
  return -axis <= std::ssize(shape) ? shape[shape.size() + axis] : 0;
}

inline int draw_axis(Random& random, const Shape& shape) {
  return -static_cast<int>(random.between(1, std::max<std::int64_t>(std::ssize(shape), 1)));
}

}  // namespace gradgate
