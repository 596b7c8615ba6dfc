// Vector helpers for every kernel. Included once for each dispatch target.
#if defined(GRADGATE_CPU_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADGATE_CPU_LANES_INL
#undef GRADGATE_CPU_LANES_INL
#else
#define GRADGATE_CPU_LANES_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "optimized/cpu/runtime/bfloat16.hpp"

// For a lambda that handles vectors, which must share its caller's target and registers.
#define GRADGATE_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))

// Before a loop in which no step touches what another writes.
#if HWY_COMPILER_CLANG
#define GRADGATE_INDEPENDENT_STEPS
#else
#define GRADGATE_INDEPENDENT_STEPS _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Every enabled target has vectors of a fixed size.
template <class Lane>
inline constexpr std::int64_t kLanes = hn::MaxLanes(hn::ScalableTag<Lane>());

// Calls body(tag, index) over [0, count), with ever narrower vectors at the end. Masks would be
// shorter, but most targets implement them by touching the memory past the last element.
template <class Lane, class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t index = 0;
  for (; index + kLanes<Lane> <= count; index += kLanes<Lane>) body(hn::ScalableTag<Lane>(), index);
  if constexpr (kLanes < Lane >> 4) {
    for (; index + 4 <= count; index += 4) body(hn::CappedTag<Lane, 4>(), index);
  }
  if constexpr (kLanes < Lane >> 1) {
    for (; index < count; ++index) body(hn::CappedTag<Lane, 1>(), index);
  }
}

// Loads from any alignment, widening if the lanes are wider than T.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const T* source) {
  if constexpr (std::is_same_v<hn::TFromD<Tag>, T>) {
    return hn::LoadU(tag, source);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), source));
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const Bf16* source) {
  const hn::Rebind<float, Tag> floats;
  const auto words = load(hn::Rebind<std::uint32_t, Tag>(), &source->bits);
  const auto values = hn::BitCast(floats, hn::ShiftLeft<16>(words));
  if constexpr (std::is_same_v<hn::TFromD<Tag>, float>) {
    return values;
  } else {
    return hn::PromoteTo(tag, values);
  }
}

// If it streams, the target must be aligned to the bytes that it stores. It then goes past the
// cache where a store of that size can.
template <class Tag>
HWY_INLINE void store(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* target, bool streams = false) {
  if constexpr (hn::MaxLanes(Tag()) * sizeof *target >= 16) {
    if (streams) return hn::Stream(values, tag, target);
  }
  hn::StoreU(values, tag, target);
}

// What to add to a float's bits, so that their upper half is the nearest bf16, with ties to even. A
// carry out of the significand raises the exponent, as it should.
template <class Words>
HWY_INLINE Words bias_to_round(Words bits) {
  const hn::DFromV<Words> tag;
  return (hn::ShiftRight<16>(bits) & hn::Set(tag, 1)) + hn::Set(tag, 0x7FFF);
}

// A NaN must show in its upper half, as every quiet one does. Half a vector is not worth streaming.
template <class Tag>
HWY_INLINE void store(hn::Vec<Tag> values, Tag, Bf16* target, bool /*streams*/ = false) {
  const hn::RebindToUnsigned<Tag> words;
  const hn::Rebind<std::uint16_t, Tag> shorts;
  const auto bits = hn::BitCast(words, values);
  const auto is_number = hn::RebindMask(words, hn::Eq(values, values));
  const auto rounded = bits + hn::IfThenElseZero(is_number, bias_to_round(bits));
  store(hn::TruncateTo(shorts, hn::ShiftRight<16>(rounded)), shorts, &target->bits);
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
