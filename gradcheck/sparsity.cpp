#include "gradcheck/sparsity.hpp"

#include <array>

namespace gradgate::differences {

// The components are halved by each bit of their index. The half that moves an output spells out
// that bit of its source.
std::optional<std::vector<std::int64_t>> sources_of_outputs(Perturber& perturber,
                                                            const Vector& outputs,
                                                            const Direction& direction,
                                                            double step) {
  const std::int64_t count = std::ssize(direction.components);
  std::vector<std::int64_t> sources(outputs.size(), kNoSource);
  std::vector<Component> half;
  for (std::int64_t bit = 1; bit < count; bit *= 2) {
    std::array<std::optional<Vector>, 2> after;
    for (const bool is_set : {false, true}) {
      half.clear();
      for (std::int64_t index = 0; index < count; ++index) {
        if (((index & bit) != 0) == is_set) half.push_back(direction.components[index]);
      }
      after[is_set ? 1 : 0] = perturber.evaluate({direction.input, half}, step);
    }
    const auto& [without, with] = after;
    if (!without || !with) return std::nullopt;
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      const bool is_set = (*with)[output] != outputs[output];
      const int movers = (is_set ? 1 : 0) + ((*without)[output] != outputs[output] ? 1 : 0);
      if (bit == 1 && movers == 1) sources[output] = 0;
      if (movers != (sources[output] == kNoSource ? 0 : 1)) return std::nullopt;
      if (is_set) sources[output] |= bit;
      if (sources[output] >= count) return std::nullopt;
    }
  }
  return sources;
}

}  // namespace gradgate::differences
