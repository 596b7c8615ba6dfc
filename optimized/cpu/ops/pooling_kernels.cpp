// Plain loops, which the compiler vectorises for each target.
#include "optimized/cpu/ops/pooling_kernels.hpp"

#include <limits>

#include "optimized/cpu/rows/pieces.hpp"
#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/ops/pooling_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

// Of more precision and range, so that a plain loop neither drifts nor overflows.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;

// Calls visit(a column of y, the pixel that it reads, its weight, the tap) for every tap.
template <class Visit>
HWY_INLINE void for_each_tap(const PoolingWindows& windows, const Visit& visit) {
  const auto [first, count, stride] = windows.even;
  for (std::int64_t column = 0; column < std::ssize(windows.columns); ++column) {
    const Reach reach = windows.columns[column];
    if (column != first || count == 0) {
      for (std::int64_t tap = 0; tap < reach.count; ++tap)
        visit(column, reach.at(tap), reach.weight_at(tap), tap);
      continue;
    }
    const auto visit_even = [&, count = count](auto apart) GRADGATE_VECTOR_LAMBDA {
      for (std::int64_t tap = 0; tap < reach.count; ++tap) {
        const double weight = reach.weight_at(tap);
        GRADGATE_INDEPENDENT_STEPS
        for (std::int64_t place = 0; place < count; ++place)
          visit(column + place, reach.at(tap) + place * apart, weight, tap);
      }
    };
    stride == 1   ? visit_even(kStride<1>)
    : stride == 2 ? visit_even(kStride<2>)
                  : visit_even(stride);
    column += count - 1;
  }
}

template <class Term, class Sum>
HWY_INLINE void add_scaled(const Term* __restrict terms, double weight, std::int64_t count,
                           Sum* __restrict sums) {
  for (std::int64_t place = 0; place < count; ++place) sums[place] += weight * terms[place];
}

template <class T>
HWY_INLINE void narrow(const Wide<T>* sums, std::int64_t count, T* result) {
  for (std::int64_t place = 0; place < count; ++place) result[place] = static_cast<T>(sums[place]);
}

template <class T>
void weigh(const PoolingWindows& windows, const T* x, T* y) {
  const std::int64_t width = windows.width, outputs = std::ssize(windows.columns);
  const Scratch<Wide<T>> scratch(width + outputs);
  Wide<T>*down = scratch.data(), *across = down + width;
  for (const auto& read : windows.lines) {
    std::fill_n(down, width + outputs, 0);
    for (const auto& [start, weight] : read) add_scaled(x + start, weight, width, down);
    for_each_tap(windows, [=](auto column, auto pixel, double weight, auto)
                              GRADGATE_VECTOR_LAMBDA { across[column] += weight * down[pixel]; });
    narrow(across, outputs, y);
    y += outputs;
  }
}

template <class T>
void spread(const PoolingWindows& windows, const T* dy, T* dx) {
  const std::int64_t width = windows.width;
  const Scratch<Wide<T>> scratch(width + windows.pixels);
  Wide<T>*line = scratch.data(), *image = line + width;
  std::fill_n(image, windows.pixels, 0);
  for (const auto& read : windows.lines) {
    std::fill_n(line, width, 0);
    for_each_tap(windows, [=](auto column, auto pixel, double weight, auto)
                              GRADGATE_VECTOR_LAMBDA { line[pixel] += weight * dy[column]; });
    for (const auto& [start, weight] : read) add_scaled(line, weight, width, image + start);
    dy += windows.columns.size();
  }
  narrow(image, windows.pixels, dx);
}

// The largest values so far, and if kRemembers, the taps that gave them.
template <class T, bool kRemembers>
struct Search {
  using Tap = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  T* __restrict best;
  Tap* __restrict taps;

  HWY_INLINE void restart(std::int64_t count) const {
    for (std::int64_t place = 0; place < count; ++place) {
      best[place] = -std::numeric_limits<T>::infinity();
      if (kRemembers) taps[place] = 0;
    }
  }

  // With no branch, so that it is vectorised. A NaN takes the place, and keeps it.
  HWY_INLINE void meet(std::int64_t place, T value, std::int64_t tap) const {
    const T held = best[place];
    const bool wins = !(value <= held) & !std::isnan(held);
    best[place] = wins ? value : held;
    if (kRemembers) taps[place] ^= (taps[place] ^ static_cast<Tap>(tap)) & -static_cast<Tap>(wins);
  }
};

// Calls visit(the lines that are read, the search down them, the search across) for each line of y.
template <class T, bool kRemembers, class Visit>
HWY_INLINE void search_lines(const PoolingWindows& windows, const T* x, const Visit& visit) {
  using Own = Search<T, kRemembers>;
  const std::int64_t width = windows.width, size = width + std::ssize(windows.columns);
  const Scratch<T> values(size);
  const Scratch<typename Own::Tap> taps(size);
  const Own down{values.data(), taps.data()}, across{down.best + width, down.taps + width};
  for (const auto& read : windows.lines) {
    down.restart(size);
    for (std::int64_t tap = 0; tap < std::ssize(read); ++tap) {
      const T* line = x + read[tap].start;
      GRADGATE_INDEPENDENT_STEPS
      for (std::int64_t pixel = 0; pixel < width; ++pixel) down.meet(pixel, line[pixel], tap);
    }
    for_each_tap(windows, [=](auto column, auto pixel, double, auto tap) GRADGATE_VECTOR_LAMBDA {
      across.meet(column, down.best[pixel], tap);
    });
    visit(read, down, across);
  }
}

template <class T>
void maxima(const PoolingWindows& windows, const T* x, T* y) {
  search_lines<T, false>(windows, x, [&](auto&, auto&, const auto& across) GRADGATE_VECTOR_LAMBDA {
    y = std::copy_n(across.best, windows.columns.size(), y);
  });
}

template <class T>
void route(const PoolingWindows& windows, const T* x, const T* dy, T* dx) {
  using Tap = typename Search<T, true>::Tap;
  const std::int64_t width = windows.width;
  const Scratch<Wide<T>> scratch(width + windows.pixels);
  Wide<T>*line = scratch.data(), *image = line + width;
  std::fill_n(image, windows.pixels, 0);
  const auto add_line = [&](auto& read, auto& down, auto& across) GRADGATE_VECTOR_LAMBDA {
    std::fill_n(line, width, 0);
    for_each_tap(windows, [=, chosen = across.taps](auto column, auto pixel, double,
                                                    auto tap) GRADGATE_VECTOR_LAMBDA {
      const T upstream = dy[column];
      line[pixel] += chosen[column] == static_cast<Tap>(tap) ? upstream : T(0);
    });
    for (Tap tap = 0; tap < std::ssize(read); ++tap) {
      Wide<T>* sums = image + read[tap].start;
      GRADGATE_INDEPENDENT_STEPS
      for (std::int64_t pixel = 0; pixel < width; ++pixel) {
        const Wide<T> routed = line[pixel];
        sums[pixel] += down.taps[pixel] == tap ? routed : 0;
      }
    }
    dy += windows.columns.size();
  };
  search_lines<T, true>(windows, x, add_line);
  narrow(image, windows.pixels, dx);
}

template <class T>
constexpr PoolingKernels<T> kKernels = {weigh<T>, spread<T>, maxima<T>, route<T>};

}  // namespace

auto pooling_kernels() { return std::tuple(kKernels<float>, kKernels<double>); }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_KERNELS(PoolingKernels, pooling_kernels)

}  // namespace gradgate::cpu
#endif
