// Draws the extents of a case, within a budget of work.
#pragma once

#include <array>
#include <vector>

#include "conformance/search/draw.hpp"
#include "conformance/search/generator.hpp"

namespace gradgate {

enum class Sizing : std::uint8_t {
  invalid,
  empty,
  small,
  medium,
  unit_axes,
  // One or two axes are long.
  one_axis,
  two_tails,
  long_sum,
  longer_sum,
  past_16_bits,
  millions,
  // All axes are long at once, which is the main path of a tiled kernel.
  tiled,
  large,
  largest,
  wide_rows,
  scaled_layer,
  model_layer
};

// Where a long axis ends, against the tiles and vectors of up to 128 that kernels use.
enum class Remainder : std::uint8_t { none, half, one_over, one_under, odd, even, mixed };
inline constexpr std::array kRemainderWeights = {3.0, 3.0, 2.0, 2.0, 3.0, 1.0, 2.0};

// Of the long axes of a tiled case.
enum class Proportions : std::uint8_t { free, equal, two_long, one_row };
inline constexpr std::array kProportionWeights = {5.0, 2.0, 2.0, 1.0};

inline constexpr int kOctaves = 10;  // A single long axis begins at 4, 8, ... or 2,048.

struct SizeChoice {
  Sizing sizing = Sizing::small;
  Remainder remainder = Remainder::none;
  Proportions proportions = Proportions::free;
  int octave = 0;
  bool lengthens_sums = true;  // Whether a single long axis is a reduced one.
  Extents layer;
};

// The sizing of each case in a block. Each gets its quota, spread evenly, and the first is small.
std::vector<Sizing> schedule_of_sizes(Draw& draw, const Op& op, Level level, std::int64_t cases);

// Sets the plan's extents. Those that it has already are pinned.
void draw_extents(Draw& draw, const SizeChoice& choice, Level level, Plan& plan);

// The axis's extent for a drawn one. Small ones are spread over the first few that it allows.
std::int64_t allowed_extent(const Axis& axis, std::int64_t drawn);

}  // namespace gradgate
