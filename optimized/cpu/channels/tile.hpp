// What the passes over channels hand to their vector kernels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "optimized/cpu/runtime/staging.hpp"

namespace gradgate::cpu {

inline constexpr std::int64_t kMaximumGroupWidth = 1024;  // Channels that are handled together.
inline constexpr std::size_t kMaximumInputs = 2;
inline constexpr std::size_t kMaximumCoefficients = 5;
inline constexpr std::size_t kSumCount = 2;  // Sums that one pass takes in each channel.

// A value for each channel of a group. Arrays of whole pages would compete for the same cache sets.
template <class T>
using ChannelValues = std::array<T, kMaximumGroupWidth + 192 / sizeof(T)>;

// The constants of a formula, as [coefficient][channel of the group].
template <class T>
struct alignas(64) Coefficients : std::array<ChannelValues<T>, kMaximumCoefficients> {};

template <class T>
struct Tile {
  std::int64_t rows, columns;
  // If interleaved, column i belongs to channel + i. Otherwise the tile lies in one channel.
  bool is_interleaved;
  std::int64_t channel;  // Counted within the group.
  const Coefficients<T>* coefficients;
  bool holds_bf16;  // The inputs and the output are then Bf16, and otherwise T.
  std::array<Rows<const void>, kMaximumInputs> inputs;
  // For each input, the bytes to the next group's elements, or 0 if they are not worth prefetching.
  std::array<std::int64_t, kMaximumInputs> lookahead;
};

// The two parts of a CompensatedSum for each channel of the group, apart so that vectors load them.
struct SumArrays {
  double* rounded;
  double* lost;
};

// Kernels take the tile by value, so that the compiler knows that their stores leave it alone.

// Adds the tile's terms to the sums.
template <class T>
using SumKernel = void (*)(Tile<T> tile, const std::array<SumArrays, kSumCount>& sums);

// Computes one element from the inputs at the same place, so the output may be one of them.
template <class T>
using MapKernel = void (*)(Tile<T> tile, Rows<void> output, bool bypass_cache);

}  // namespace gradgate::cpu
