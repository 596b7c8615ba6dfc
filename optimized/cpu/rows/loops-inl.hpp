// Sums and maps over one row of any length, in one pass. Included once for each dispatch target.
//
// A body takes a place, and reads each of its rows there with place(row).
#if defined(GRADGATE_CPU_ROW_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADGATE_CPU_ROW_LOOPS_INL
#undef GRADGATE_CPU_ROW_LOOPS_INL
#else
#define GRADGATE_CPU_ROW_LOOPS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "optimized/cpu/runtime/compensated_sum.hpp"
#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {

template <class T>
using Whole = hn::ScalableTag<T>;

// Rows may be stored as T, or as a type S that is computed in T.
template <class T>
struct Place {
  std::int64_t index;

  template <class S>
  HWY_INLINE hn::Vec<Whole<T>> operator()(const S* row) const {
    return load(Whole<T>(), row + index);
  }
  template <class S>
  HWY_INLINE void store(hn::Vec<Whole<T>> values, S* row, bool streams = false) const {
    HWY_NAMESPACE::store(values, Whole<T>(), row + index, streams);
  }
  // The row need not exist.
  template <class S>
  HWY_INLINE void fetch(const S* row, std::int64_t later) const {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(row) +
                                                     (index + later) * sizeof(S)));
  }
};

template <class S>
HWY_NOINLINE void copy_few(const S* source, std::int64_t count, S* target) {
  for (std::int64_t lane = 0; lane < kLanes<Computed<S>>; ++lane) {
    if (lane < count) target[lane] = source[lane];
  }
}

// The last elements, which fill no vector. They lie in its highest lanes, below which come the
// elements before them, or zeros. A store leaves those as they are.
template <class T>
struct LastPlace {
  std::int64_t count;  // Of the whole row.

  HWY_INLINE auto is_earlier() const {
    return hn::FirstN(Whole<T>(), kLanes<T> - count % kLanes<T>);
  }

  template <class S>
  HWY_INLINE hn::Vec<Whole<T>> operator()(const S* row) const {
    if (count > kLanes<T>) return Place<T>{count - kLanes<T>}(row);
    S padded[2 * kLanes<T>] = {};
    copy_few(row, count, padded + kLanes<T> - count);
    return Place<T>{0}(padded);
  }
  template <class S>
  HWY_INLINE void store(hn::Vec<Whole<T>> values, S* row) const {
    if (count > kLanes<T>) {
      const Place<T> last{count - kLanes<T>};
      return last.store(hn::IfThenElse(is_earlier(), last(row), values), row);
    }
    S padded[2 * kLanes<T>];
    Place<T>{0}.store(values, padded);
    copy_few(padded + kLanes<T> - count, count, row);
  }
  HWY_INLINE void fetch(const void* /*row*/, std::int64_t /*later*/) const {}
};

// The body gives a vector for each of kRows results, which are `apart` elements apart, and may be
// among its own rows. If they stream, they go past the cache where they are aligned for that, and
// finish_streams must follow.
template <std::size_t kRows, class S, class Body>
HWY_INLINE void map_rows(std::int64_t count, S* results, std::int64_t apart, bool streams,
                         const Body& body) {
  using T = Computed<S>;
  const std::int64_t whole = count - count % kLanes<T>;
  // Before the rest, whose stores its loads would have to wait for.
  if (whole < count) {
    const auto values = body(LastPlace<T>{count});
    for (std::size_t row = 0; row < kRows; ++row) {
      LastPlace<T>{count}.store(values[row], results + row * apart);
    }
  }
  streams = streams && whole == count && apart % kLanes<T> == 0 &&
            reinterpret_cast<std::uintptr_t>(results) % (kLanes<T> * sizeof(S)) == 0;
  for (std::int64_t index = 0; index < whole; index += kLanes<T>) {
    const auto values = body(Place<T>{index});
    HWY_UNROLL(4)
    for (std::size_t row = 0; row < kRows; ++row) {
      Place<T>{index}.store(values[row], results + row * apart, streams);
    }
  }
}

template <class S, class Body>
HWY_INLINE void map_row(std::int64_t count, S* result, bool streams, const Body& body) {
  map_rows<1>(count, result, 0, streams,
              [&](auto at) GRADGATE_VECTOR_LAMBDA { return std::array{body(at)}; });
}

// The body gives an array of terms, one for each sum. A term meets at most 15 roundings in its own
// type, at any length.
template <std::size_t kSums, class T, class Body>
HWY_INLINE std::array<double, kSums> sum_row(std::int64_t count, const Body& body) {
  constexpr std::int64_t kStep = 2 * kLanes<T>, kBlock = 8 * kStep, kLongBlock = 4 * kBlock;
  const Whole<T> tag;
  const std::int64_t whole = count - count % kLanes<T>;
  hn::Vec<Whole<T>> totals[kSums], blocks[kSums];
  const auto each = [](const auto& visit) GRADGATE_VECTOR_LAMBDA {
    HWY_UNROLL(8)
    for (std::size_t sum = 0; sum < kSums; ++sum) visit(sum);
  };
  each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA { totals[sum] = hn::Zero(tag); });
  if (whole < count) {
    const LastPlace<T> last{count};
    const auto terms = body(last);
    each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA {
      totals[sum] = hn::IfThenZeroElse(last.is_earlier(), terms[sum]);
    });
  }
  const std::int64_t paired = whole - whole % kStep;
  if (paired < whole) {
    const auto terms = body(Place<T>{paired});
    each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA { totals[sum] = totals[sum] + terms[sum]; });
  }
  std::array<CompensatedSum, kSums> wide;
  for (std::int64_t index = 0; index < paired;) {
    if (index > 0 && index % kLongBlock == 0) {
      each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA {
        wide[sum].add(hn::GetLane(hn::SumOfLanes(tag, totals[sum])));
        totals[sum] = hn::Zero(tag);
      });
    }
    each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA { blocks[sum] = hn::Zero(tag); });
    for (const std::int64_t end = std::min(index + kBlock, paired); index < end; index += kStep) {
      const auto first = body(Place<T>{index}), second = body(Place<T>{index + kLanes<T>});
      each([&](std::size_t sum)
               GRADGATE_VECTOR_LAMBDA { blocks[sum] = blocks[sum] + (first[sum] + second[sum]); });
    }
    each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA { totals[sum] = totals[sum] + blocks[sum]; });
  }
  std::array<double, kSums> sums;
  each([&](std::size_t sum) GRADGATE_VECTOR_LAMBDA {
    sums[sum] = hn::GetLane(hn::SumOfLanes(tag, totals[sum]));
    if (paired > kLongBlock) sums[sum] += wide[sum].value();
  });
  return sums;
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
