// Turns a formula into a SumKernel or a MapKernel. Included once for each dispatch target.
//
// A formula is a struct whose static function reads point.input(i) and point.coefficient(i). For a
// map, `at(point)` returns a vector. For a sum, `at(point, sums)` adds its terms to a Pair.
#if defined(GRADGATE_CPU_CHANNEL_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADGATE_CPU_CHANNEL_LOOPS_INL
#undef GRADGATE_CPU_CHANNEL_LOOPS_INL
#else
#define GRADGATE_CPU_CHANNEL_LOOPS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "optimized/cpu/channels/tile.hpp"
#include "optimized/cpu/runtime/compensated_sum.hpp"
#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {

// A sum is taken in blocks of 64 terms to a lane, and each block's total moves into a wider sum. So
// a term meets at most 20 roundings in its own type, at any length.
inline constexpr std::int64_t kBlockSteps = 16;

template <class Vector>
struct Pair {
  Vector first, second;
};

template <class Vector>
HWY_INLINE Pair<Vector> add(Pair<Vector> left, Pair<Vector> right) {
  return {left.first + right.first, left.second + right.second};
}

template <class Tag>
HWY_INLINE Pair<hn::Vec<Tag>> zeros(Tag tag) {
  return {hn::Zero(tag), hn::Zero(tag)};
}

enum class Access { interleaved, one_channel };

// What a formula sees of a tile: one vector's worth.
template <class Tag, class S, Access kAccess, bool kPrefetches>
struct Point {
  const Tile<Computed<S>>& tile;
  std::int64_t row, column;

  HWY_INLINE hn::Vec<Tag> input(std::size_t index) const {
    const S* first =
        static_cast<const S*>(tile.inputs[index].data) + row * tile.inputs[index].stride + column;
    if (kPrefetches && tile.lookahead[index] != 0) {
      // A prefetch never faults, so the address may lie past the tensor. The next group is far
      // off in time, and would only crowd the first-level cache.
      const auto ahead = reinterpret_cast<std::uintptr_t>(first) + tile.lookahead[index];
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    }
    return load(Tag(), first);
  }

  HWY_INLINE hn::Vec<Tag> coefficient(std::size_t index) const {
    const auto* first = (*tile.coefficients)[index].data() + tile.channel;
    return kAccess == Access::interleaved ? load(Tag(), first + column) : hn::Set(Tag(), *first);
  }
};

// Interleaved rows are taken four at a time, to share their coefficients and their sums' loads. The
// four come from the quarters of the tile, so that each quarter is read in the order of memory:
// hopping between adjacent rows defeats the processor's prefetching, and halves the speed.
template <class S, int kCount>
struct Runs {
  std::int64_t first_row, length;

  template <class Tag, class T>
  HWY_INLINE auto point(Tag, const Tile<T>& tile, int run, std::int64_t step,
                        std::int64_t column) const {
    return Point<Tag, S, Access::interleaved, false>{tile, row(run, step), column};
  }

  HWY_INLINE std::int64_t row(int run, std::int64_t step) const {
    return first_row + run * length + step;
  }
};

template <class S>
HWY_INLINE Runs<S, 4> quarters(std::int64_t rows) {
  return {0, rows / 4};
}
template <class S>
HWY_INLINE Runs<S, 1> rest(std::int64_t rows) {
  return {rows - rows % 4, rows % 4};
}

// Doubles are wide enough for blocks of floats; blocks of doubles need compensation.
template <class Lane>
HWY_INLINE void accumulate(CompensatedSum& sum, double block) {
  if constexpr (std::is_same_v<Lane, double>) {
    sum.add(block);
  } else {
    sum.rounded += block;
  }
}

// The same for many sums at once.
template <class Lane>
HWY_INLINE void accumulate(SumArrays sums, const Lane* blocks, std::int64_t count) {
  for_each_vector<double>(count, [=](auto doubles, std::int64_t index) GRADGATE_VECTOR_LAMBDA {
    const auto rounded = load(doubles, sums.rounded + index);
    const auto block = load(doubles, blocks + index);
    const auto sum = rounded + block;
    hn::StoreU(sum, doubles, sums.rounded + index);
    if constexpr (std::is_same_v<Lane, double>) {
      const auto kept = sum - rounded;
      const auto lost = (rounded - (sum - kept)) + (block - kept);
      hn::StoreU(load(doubles, sums.lost + index) + lost, doubles, sums.lost + index);
    }
  });
}

template <class Formula, class Lane, class S, int kCount, class T>
HWY_INLINE void sum_runs(const Tile<T>& tile, Runs<S, kCount> runs,
                         const std::array<SumArrays, kSumCount>& sums) {
  HWY_ALIGN std::array<ChannelValues<Lane>, kSumCount> blocks;
  for (std::int64_t begin = 0; begin < runs.length; begin += kBlockSteps) {
    for (std::int64_t step = begin; step < std::min(begin + kBlockSteps, runs.length); ++step) {
      for_each_vector<Lane>(
          tile.columns, [&](auto tag, std::int64_t column) GRADGATE_VECTOR_LAMBDA {
            auto terms = zeros(tag);
            HWY_UNROLL(4)
            for (int run = 0; run < kCount; ++run) {
              terms = Formula::at(runs.point(tag, tile, run, step, column), terms);
            }
            Lane *first = blocks[0].data() + column, *second = blocks[1].data() + column;
            if (step > begin) terms = add(terms, {hn::Load(tag, first), hn::Load(tag, second)});
            hn::Store(terms.first, tag, first);
            hn::Store(terms.second, tag, second);
          });
    }
    for (std::size_t which = 0; which < kSumCount; ++which) {
      accumulate({sums[which].rounded + tile.channel, sums[which].lost + tile.channel},
                 blocks[which].data(), tile.columns);
    }
  }
}

template <class Formula, class Lane, class S, class T>
HWY_INLINE void sum_one_channel(const Tile<T>& tile, const std::array<SumArrays, kSumCount>& sums) {
  constexpr std::int64_t kWidth = kLanes<Lane>;
  const hn::ScalableTag<Lane> tag;
  const std::int64_t columns = tile.columns;

  HWY_ALIGN double rounded[kSumCount][kWidth] = {};
  HWY_ALIGN double lost[kSumCount][kWidth] = {};
  auto block = zeros(tag);
  std::int64_t steps = 0;
  const auto flush = [&]() GRADGATE_VECTOR_LAMBDA {
    HWY_ALIGN Lane lanes[kSumCount][kWidth];
    hn::Store(block.first, tag, lanes[0]);
    hn::Store(block.second, tag, lanes[1]);
    accumulate({rounded[0], lost[0]}, lanes[0], kWidth);
    accumulate({rounded[1], lost[1]}, lanes[1], kWidth);
    block = zeros(tag);
    steps = 0;
  };

  std::array<CompensatedSum, kSumCount> totals;
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    std::int64_t column = 0;
    const auto with = [&](auto lanes, std::int64_t vector, auto terms) GRADGATE_VECTOR_LAMBDA {
      using Here = Point<decltype(lanes), S, Access::one_channel, false>;
      return Formula::at(Here{tile, row, column + vector * kWidth}, terms);
    };
    for (; column + 4 * kWidth <= columns; column += 4 * kWidth) {
      block = add(block, with(tag, 3, with(tag, 2, with(tag, 1, with(tag, 0, zeros(tag))))));
      if (++steps == kBlockSteps) flush();
    }
    for (; column + kWidth <= columns; column += kWidth) {
      block = with(tag, 0, block);
      if (++steps == kBlockSteps) flush();
    }
    for (const hn::CappedTag<Lane, 1> one; column < columns; ++column) {
      const auto single = with(one, 0, zeros(one));
      accumulate<Lane>(totals[0], hn::GetLane(single.first));
      accumulate<Lane>(totals[1], hn::GetLane(single.second));
    }
  }
  flush();

  HWY_UNROLL(2)
  for (std::size_t which = 0; which < kSumCount; ++which) {
    CompensatedSum& total = totals[which];
    for (std::int64_t lane = 0; lane < kWidth; ++lane) {
      accumulate<Lane>(total, rounded[which][lane]);
      if constexpr (std::is_same_v<Lane, double>) total.lost += lost[which][lane];
    }
    total.add(sums[which].rounded[tile.channel]);
    sums[which].rounded[tile.channel] = total.rounded;
    sums[which].lost[tile.channel] += total.lost;
  }
}

template <class Formula, class Lane, class S>
HWY_NOINLINE void sum_stored(Tile<Computed<S>> tile, const std::array<SumArrays, kSumCount>& sums) {
  if (tile.is_interleaved) {
    sum_runs<Formula, Lane>(tile, quarters<S>(tile.rows), sums);
    sum_runs<Formula, Lane>(tile, rest<S>(tile.rows), sums);
  } else {
    sum_one_channel<Formula, Lane, S>(tile, sums);
  }
}

// The terms are computed in Lane, which may be wider than T.
template <class Formula, class Lane, class T>
void sum_tile(Tile<T> tile, const std::array<SumArrays, kSumCount>& sums) {
  if constexpr (std::is_same_v<T, float>) {
    if (tile.holds_bf16) return sum_stored<Formula, Lane, Bf16>(tile, sums);
  }
  sum_stored<Formula, Lane, T>(tile, sums);
}

// A store past the cache pays only if it fills its cache line.
template <class T>
HWY_INLINE bool fills_cache_lines(Rows<T> output, std::int64_t columns) {
  constexpr std::size_t kLineBytes = 64;
  const std::size_t boundaries =
      reinterpret_cast<std::uintptr_t>(output.data) | (output.stride | columns) * sizeof(T);
  return boundaries % kLineBytes == 0;
}

template <class Formula, class S, int kCount, class T>
HWY_INLINE void map_runs(const Tile<T>& tile, Runs<S, kCount> runs, Rows<S> output, bool streams) {
  for (std::int64_t step = 0; step < runs.length; ++step) {
    for_each_vector<T>(tile.columns, [&](auto tag, std::int64_t column) GRADGATE_VECTOR_LAMBDA {
      // All before the first store, after which the compiler would load the coefficients again.
      hn::Vec<decltype(tag)> values[kCount];
      HWY_UNROLL(4)
      for (int run = 0; run < kCount; ++run) {
        values[run] = Formula::at(runs.point(tag, tile, run, step, column));
      }
      HWY_UNROLL(4)
      for (int run = 0; run < kCount; ++run) {
        store(values[run], tag, output.data + runs.row(run, step) * output.stride + column,
              streams);
      }
    });
  }
}

template <class Formula, class S, class T>
HWY_INLINE void map_one_channel(const Tile<T>& tile, Rows<S> output, bool streams) {
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    for_each_vector<T>(tile.columns, [&](auto tag, std::int64_t column) GRADGATE_VECTOR_LAMBDA {
      using Here = Point<decltype(tag), S, Access::one_channel, true>;
      store(Formula::at(Here{tile, row, column}), tag, output.data + row * output.stride + column,
            streams);
    });
  }
}

template <class Formula, class S>
HWY_NOINLINE void map_stored(Tile<Computed<S>> tile, Rows<void> target, bool bypass_cache) {
  const Rows<S> output{static_cast<S*>(target.data), target.stride};
  const bool streams = bypass_cache && fills_cache_lines(output, tile.columns);
  if (tile.is_interleaved) {
    map_runs<Formula>(tile, quarters<S>(tile.rows), output, streams);
    map_runs<Formula>(tile, rest<S>(tile.rows), output, streams);
  } else {
    map_one_channel<Formula>(tile, output, streams);
  }
  if (streams) hwy::FlushStream();
}

template <class Formula, class T>
void map_tile(Tile<T> tile, Rows<void> output, bool bypass_cache) {
  if constexpr (std::is_same_v<T, float>) {
    if (tile.holds_bf16) return map_stored<Formula, Bf16>(tile, output, bypass_cache);
  }
  map_stored<Formula, T>(tile, output, bypass_cache);
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
