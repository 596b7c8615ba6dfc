#include "optimized/cpu/products/tiles.hpp"

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/products/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

// Two vectors in each of six rows: twelve sums, which with the factors fill AVX2's registers.
// AVX-512 has room for more, and then reads fewer panels from the second-level cache.
constexpr std::int64_t kTileRows = HWY_TARGET == HWY_AVX3 ? kMostTileRows : 6;
template <class T>
constexpr std::int64_t kWidth = 2 * kLanes<T>;

// Only these targets leave alone the memory of the lanes that a mask omits.
template <class T>
HWY_INLINE bool suits_masks(const LaneRuns& runs) {
  return (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && 4 * runs.count <= kWidth<T>;
}

// For the first or the second vector of a panel.
template <class T>
HWY_INLINE auto mask_of(const LaneRuns& runs, int run, int vector) {
  const std::uint64_t bits = runs.masks[run] >> (vector * kLanes<T>);
  return hn::LoadMaskBits(hn::ScalableTag<T>(), reinterpret_cast<const std::uint8_t*>(&bits));
}

template <class T>
void pack_runs(const Matrix<const T>& b, const LaneRuns& runs, T* panel) {
  const hn::ScalableTag<T> tag;
  for (int run = 0; run < runs.count; ++run) {
    const auto left = mask_of<T>(runs, run, 0), right = mask_of<T>(runs, run, 1);
    T* target = panel;
    for (std::int64_t row = 0; row < b.rows.count; ++row, target += kWidth<T>) {
      const T* source = b.data + b.rows[row] + runs.starts[run];
      auto first = hn::MaskedLoad(left, tag, source);
      auto second = hn::MaskedLoad(right, tag, source + kLanes<T>);
      if (run > 0) {
        first = hn::Or(first, hn::Load(tag, target));
        second = hn::Or(second, hn::Load(tag, target + kLanes<T>));
      }
      hn::Store(first, tag, target);
      hn::Store(second, tag, target + kLanes<T>);
    }
  }
}

// Four rows of b that follow one another in memory, into a panel. False where that has no vector
// form.
template <class T>
HWY_INLINE bool pack_transposed([[maybe_unused]] const T* source,
                                [[maybe_unused]] const std::int64_t* columns,
                                [[maybe_unused]] T* rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const hn::Full128<T> tag;
    for (std::int64_t column = 0; column < kWidth<T>; column += 4) {
      const auto first = hn::LoadU(tag, source + columns[column]);
      const auto second = hn::LoadU(tag, source + columns[column + 1]);
      const auto third = hn::LoadU(tag, source + columns[column + 2]);
      const auto fourth = hn::LoadU(tag, source + columns[column + 3]);
      const auto low_even = hn::InterleaveLower(tag, first, third);
      const auto low_odd = hn::InterleaveLower(tag, second, fourth);
      const auto high_even = hn::InterleaveUpper(tag, first, third);
      const auto high_odd = hn::InterleaveUpper(tag, second, fourth);
      T* target = rows + column;
      hn::Store(hn::InterleaveLower(tag, low_even, low_odd), tag, target);
      hn::Store(hn::InterleaveUpper(tag, low_even, low_odd), tag, target + kWidth<T>);
      hn::Store(hn::InterleaveLower(tag, high_even, high_odd), tag, target + 2 * kWidth<T>);
      hn::Store(hn::InterleaveUpper(tag, high_even, high_odd), tag, target + 3 * kWidth<T>);
    }
    return true;
  }
#endif
  return false;
}

template <class T>
void pack_scattered(const Matrix<const T>& b, T* panel) {
  std::int64_t columns[kWidth<T>];
  for (std::int64_t column = 0; column < kWidth<T>; ++column) {
    columns[column] = b.columns[std::min(column, b.columns.count - 1)];
  }
  for (std::int64_t row = 0; row < b.rows.count; ++row) {
    const T* source = b.data + b.rows[row];
    T* target = panel + row * kWidth<T>;
    if (are_adjacent(b.rows, row, 4) && pack_transposed(source, columns, target)) {
      row += 3;
      continue;
    }
    HWY_UNROLL(8)
    for (std::int64_t column = 0; column < kWidth<T>; ++column)
      target[column] = source[columns[column]];
  }
}

// Some rows at a time across all panels, since the processor fetches ahead only along a row.
template <class T>
void pack(const Matrix<const T>& b, T* panels) {
  constexpr std::int64_t kRowsAtOnce = 8;
  const hn::ScalableTag<T> tag;
  const std::int64_t depth = b.rows.count;
  bool is_dense[kMostPanels];
  for (std::int64_t first = 0; first < b.columns.count; first += kWidth<T>) {
    const LaneRuns runs(b.columns, first, kWidth<T>);
    is_dense[first / kWidth<T>] = runs.fills(kWidth<T>);
    if (is_dense[first / kWidth<T>]) continue;
    suits_masks<T>(runs) ? pack_runs(b, runs, panels + first * depth)
                         : pack_scattered(b.some_columns(first, kWidth<T>), panels + first * depth);
  }
  for (std::int64_t top = 0; top < depth; top += kRowsAtOnce) {
    for (std::int64_t first = 0; first < b.columns.count; first += kWidth<T>) {
      if (!is_dense[first / kWidth<T>]) continue;
      const T* source = b.data + b.columns[first];
      T* target = panels + first * depth + top * kWidth<T>;
      for (std::int64_t row = top; row < std::min(top + kRowsAtOnce, depth); ++row) {
        hn::Store(hn::LoadU(tag, source + b.rows[row]), tag, target);
        hn::Store(hn::LoadU(tag, source + b.rows[row] + kLanes<T>), tag, target + kLanes<T>);
        target += kWidth<T>;
      }
    }
  }
}

template <class T>
HWY_NOINLINE void write_scattered(const T* tile, const Matrix<T>& result, Writing writing) {
  T* rows[kTileRows];
  for (std::int64_t row = 0; row < result.rows.count; ++row)
    rows[row] = result.data + result.rows[row];
  for (std::int64_t column = 0; column < result.columns.count; ++column) {
    const std::int64_t offset = result.columns[column];
    for (std::int64_t row = 0; row < result.rows.count; ++row) {
      T& element = rows[row][offset];
      element = tile[row * kWidth<T> + column] + (writing == Writing::add ? element : T(0));
    }
  }
}

template <class T>
HWY_NOINLINE void write_runs(const T* tile, const Matrix<T>& result, const LaneRuns& runs,
                             Writing writing) {
  const hn::ScalableTag<T> tag;
  for (int part = 0; part < 2 * runs.count; ++part) {
    const auto mask = mask_of<T>(runs, part / 2, part % 2);
    if (hn::AllFalse(tag, mask)) continue;
    const std::int64_t first = part % 2 * kLanes<T>;
    for (std::int64_t row = 0; row < result.rows.count; ++row) {
      T* target = result.data + result.rows[row] + runs.starts[part / 2] + first;
      auto sums = hn::Load(tag, tile + row * kWidth<T> + first);
      if (writing == Writing::add) sums = sums + hn::MaskedLoad(mask, tag, target);
      hn::BlendedStore(sums, mask, tag, target);
    }
  }
}

template <class T>
void multiply_strip(const Strip<T>& strip) {
  using Tag = hn::ScalableTag<T>;
  const Tag tag;
  const Matrix<T> result = strip.result;
  const std::int64_t step = strip.step;
  const T* a_rows[kTileRows];
  T* rows[kTileRows];
  HWY_UNROLL(8)
  for (std::int64_t row = 0; row < kTileRows; ++row) {
    a_rows[row] = strip.a_rows[row];
    rows[row] = result.data + result.rows[std::min(row, result.rows.count - 1)];
  }
  const T* panel = strip.panels;
  for (std::int64_t first = 0; first < result.columns.count; first += kWidth<T>) {
    const std::int64_t offset = result.columns[first];
    hn::Vec<Tag> left[kTileRows], right[kTileRows];
    HWY_ALIGN T tile[kTileRows * kWidth<T>];
    HWY_UNROLL(8)
    for (std::int64_t row = 0; row < kTileRows; ++row)
      __builtin_prefetch(rows[row] + offset + kWidth<T> - 1, 1);
    std::int64_t place = 0;
    for (std::int64_t done = 0;;) {
      const std::int64_t terms = std::min(strip.serial_terms, strip.depth - done);
      HWY_UNROLL(8)
      for (std::int64_t row = 0; row < kTileRows; ++row) left[row] = right[row] = hn::Zero(tag);
      HWY_UNROLL(2)
      for (const T* end = panel + terms * kWidth<T>; panel < end; panel += kWidth<T>) {
        const auto b_left = hn::Load(tag, panel), b_right = hn::Load(tag, panel + kLanes<T>);
        HWY_UNROLL(8)
        for (std::int64_t row = 0; row < kTileRows; ++row) {
          const auto factor = hn::Set(tag, a_rows[row][place]);
          left[row] = hn::MulAdd(factor, b_left, left[row]);
          right[row] = hn::MulAdd(factor, b_right, right[row]);
        }
        place += step;
      }
      HWY_UNROLL(8)
      for (std::int64_t row = 0; row < kTileRows; ++row) {
        T* sums = tile + row * kWidth<T>;
        if (done > 0) left[row] = left[row] + hn::Load(tag, sums);
        if (done > 0) right[row] = right[row] + hn::Load(tag, sums + kLanes<T>);
        hn::Store(left[row], tag, sums);
        hn::Store(right[row], tag, sums + kLanes<T>);
      }
      done += terms;
      if (done == strip.depth) break;
    }

    const LaneRuns& runs = strip.result_columns[first / kWidth<T>];
    if (!runs.fills(kWidth<T>)) {
      suits_masks<T>(runs)
          ? write_runs(tile, result, runs, strip.writing)
          : write_scattered(tile, result.some_columns(first, kWidth<T>), strip.writing);
      continue;
    }
    const bool adds = strip.writing == Writing::add;
    HWY_UNROLL(8)
    for (std::int64_t row = 0; row < kTileRows; ++row) {
      if (row >= result.rows.count) break;
      T* target = rows[row] + offset;
      hn::StoreU(adds ? left[row] + hn::LoadU(tag, target) : left[row], tag, target);
      target += kLanes<T>;
      hn::StoreU(adds ? right[row] + hn::LoadU(tag, target) : right[row], tag, target);
    }
  }
}

template <class T>
constexpr TileKernels<T> kKernels = {kTileRows, kWidth<T>, pack<T>, multiply_strip<T>};

}  // namespace

auto tile_kernels() { return std::tuple(kKernels<float>, kKernels<double>); }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_KERNELS(TileKernels, tile_kernels)

}  // namespace gradgate::cpu
#endif
