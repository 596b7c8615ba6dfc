// Highway 1.0.3 truncates to bf16 everywhere. Without F16C it also truncates to f16 and treats
// infinity and NaN as numbers. So only its hardware conversions are used.
#include "optimized/cpu/runtime/conversions.hpp"

#include <limits>

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/runtime/conversions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int32_t kFloatInfinity = 0x7F800000;
constexpr std::int32_t kFloatMagnitude = 0x7FFFFFFF;
constexpr std::int32_t kShortSign = 0x8000;

// Drops the low bits of lanes that are unsigned or not negative, to nearest with ties to even. A
// carry out of a significand raises the exponent, which is what rounding should do.
template <int kDropped, class Integers>
HWY_INLINE hn::Vec<Integers> round_off(Integers integers, hn::Vec<Integers> bits) {
  const auto odd = hn::ShiftRight<kDropped>(bits) & hn::Set(integers, 1);
  return hn::ShiftRight<kDropped>(bits + hn::Set(integers, (1 << (kDropped - 1)) - 1) + odd);
}

template <class Integers>
HWY_INLINE void store_signed(Integers integers, hn::Vec<Integers> float_bits,
                             hn::Vec<Integers> magnitude, std::uint16_t* destination) {
  const hn::Rebind<std::uint16_t, Integers> shorts;
  const auto sign = hn::ShiftRight<16>(float_bits) & hn::Set(integers, kShortSign);
  hn::StoreU(hn::DemoteTo(shorts, sign | magnitude), shorts, destination);
}

struct Bfloat16 {
  template <class Floats>
  static HWY_INLINE hn::Vec<Floats> read(Floats floats, const std::uint16_t* source) {
    return load(floats, reinterpret_cast<const Bf16*>(source));
  }

  template <class Floats>
  static HWY_INLINE void write(Floats floats, hn::Vec<Floats> value, std::uint16_t* destination) {
    const auto quiet = hn::Or(value, hn::Set(floats, std::numeric_limits<float>::quiet_NaN()));
    store(hn::IfThenElse(hn::Eq(value, value), value, quiet), floats,
          reinterpret_cast<Bf16*>(destination));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)

struct Half {
  template <class Floats>
  static HWY_INLINE hn::Vec<Floats> read(Floats floats, const std::uint16_t* source) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), source);
    return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
  }

  template <class Floats>
  static HWY_INLINE void write(Floats, hn::Vec<Floats> value, std::uint16_t* destination) {
    const hn::Rebind<std::uint16_t, Floats> shorts;
    const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), value);
    hn::StoreU(hn::BitCast(shorts, halves), shorts, destination);
  }
};

#else

struct Half {
  static constexpr int kMissingBits = 13;
  static constexpr std::int32_t kBiasDifference = (127 - 15) << 23;
  static constexpr std::int32_t kSmallestNormal = 0x0400;
  static constexpr std::int32_t kInfinity = 0x7C00;
  static constexpr std::int32_t kQuietNan = 0x7E00;

  template <class Floats>
  static HWY_INLINE hn::Vec<Floats> read(Floats floats, const std::uint16_t* source) {
    const hn::RebindToSigned<Floats> integers;
    const auto bits = hn::BitCast(integers, load(hn::RebindToUnsigned<Floats>(), source));
    const auto magnitude = bits & hn::Set(integers, kShortSign - 1);
    const auto aligned = hn::ShiftLeft<kMissingBits>(magnitude);
    const auto subnormal = hn::ConvertTo(floats, magnitude) * hn::Set(floats, 0x1p-24F);
    auto result = hn::IfThenElse(magnitude < hn::Set(integers, kInfinity),
                                 aligned + hn::Set(integers, kBiasDifference),
                                 aligned | hn::Set(integers, kFloatInfinity));
    result = hn::IfThenElse(magnitude < hn::Set(integers, kSmallestNormal),
                            hn::BitCast(integers, subnormal), result);
    return hn::BitCast(floats, result | hn::ShiftLeft<16>(bits ^ magnitude));
  }

  template <class Floats>
  static HWY_INLINE void write(Floats floats, hn::Vec<Floats> value, std::uint16_t* destination) {
    const hn::RebindToSigned<Floats> integers;
    const auto bits = hn::BitCast(integers, value);
    const auto magnitude = bits & hn::Set(integers, kFloatMagnitude);
    const auto rebiased = magnitude - hn::Set(integers, kBiasDifference);
    const auto normal =
        hn::Min(round_off<kMissingBits>(integers, rebiased), hn::Set(integers, kInfinity));
    // Floats just above 0.5 are 2^-24 apart, like f16's subnormals, so this addition rounds.
    const auto anchor = hn::Set(floats, 0.5F);
    const auto subnormal =
        hn::BitCast(integers, hn::Abs(value) + anchor) - hn::BitCast(integers, anchor);
    auto result = hn::IfThenElse(rebiased < hn::Set(integers, kSmallestNormal << kMissingBits),
                                 subnormal, normal);
    result = hn::IfThenElse(magnitude > hn::Set(integers, kFloatInfinity),
                            hn::Set(integers, kQuietNan), result);
    store_signed(integers, bits, result, destination);
  }
};

#endif

// A caller works on one piece before it converts the next, which meanwhile comes from memory. The
// address need not exist.
HWY_INLINE void fetch_later(const std::uint16_t* element) {
  constexpr std::uintptr_t kBytesAhead = 4096;
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(element) + kBytesAhead));
}

template <class Format>
void widen(const std::uint16_t* source, std::int64_t count, float* destination) {
  for_each_vector<float>(count, [=](auto floats, std::int64_t index) GRADGATE_VECTOR_LAMBDA {
    fetch_later(source + index);
    hn::StoreU(Format::read(floats, source + index), floats, destination + index);
  });
}

template <class Format>
void narrow(const float* source, std::int64_t count, std::uint16_t* destination) {
  for_each_vector<float>(count, [=](auto floats, std::int64_t index) GRADGATE_VECTOR_LAMBDA {
    fetch_later(destination + index);
    Format::write(floats, load(floats, source + index), destination + index);
  });
}

template <class S>
void widen_flags(const std::uint8_t* source, std::int64_t count, S* destination) {
  for_each_vector<Computed<S>>(count, [=](auto tag, std::int64_t index) GRADGATE_VECTOR_LAMBDA {
    const hn::Rebind<std::int32_t, decltype(tag)> integers;
    const auto flags = hn::Min(load(integers, source + index), hn::Set(integers, 1));
    if constexpr (sizeof(S) == 8) {
      store(hn::PromoteTo(tag, flags), tag, destination + index);
    } else if constexpr (sizeof(S) == 4) {
      store(hn::ConvertTo(tag, flags), tag, destination + index);
    } else {
      const hn::Rebind<std::uint16_t, decltype(tag)> shorts;
      const auto ones = hn::Neg(flags) & hn::Set(integers, 0x3F80);
      store(hn::DemoteTo(shorts, ones), shorts, &destination[index].bits);
    }
  });
}

}  // namespace

auto flag_kernels() {
  return std::tuple(FlagKernels<float>{widen_flags}, FlagKernels<double>{widen_flags},
                    FlagKernels<Bf16>{widen_flags});
}

Conversions target_conversions(plugin::FloatType type) {
  if (type == plugin::FloatType::f16) return {widen<Half>, narrow<Half>};
  if (type == plugin::FloatType::bf16) return {widen<Bfloat16>, narrow<Bfloat16>};
  return {};
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

HWY_EXPORT(target_conversions);
GRADGATE_EXPORT_STORED_KERNELS(FlagKernels, flag_kernels)

Conversions conversions_for(Target target, plugin::FloatType type) {
  return GRADGATE_DISPATCH(target, target_conversions)(type);
}

}  // namespace gradgate::cpu
#endif
