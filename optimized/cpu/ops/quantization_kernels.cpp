// A plain loop, which the compiler vectorises for each target.
#include "optimized/cpu/ops/quantization_kernels.hpp"

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/ops/quantization_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

template <bool kIsInteger, class Round>
HWY_INLINE void encode_with(Encoding encoding, const float* __restrict x, std::int64_t count,
                            std::uint8_t* __restrict codes, const Round& round) {
  const plugin::NumberFormat format = encoding.format;
  const float least = encoding.saturates ? format.least : -HUGE_VALF,
              largest = encoding.saturates ? format.largest : HUGE_VALF;
  for (std::int64_t place = 0; place < count; ++place) {
    const float value = x[place] / encoding.tensor_scale / encoding.scale;
    const float spacing = kIsInteger ? 1 : format.float_spacing(value);
    float code = std::copysign(round(std::fabs(value) / spacing, place) * spacing, value);
    if (kIsInteger) code += encoding.zero_point;
    code = code < least ? least : code;
    code = code > largest ? largest : code;
    codes[place] = kIsInteger ? format.encode_integer(code) : format.encode_float(code);
  }
}

template <bool kIsInteger>
HWY_INLINE void encode_as(Encoding encoding, const float* x, const float* thresholds,
                          std::int64_t count, std::uint8_t* codes) {
  const auto to_even = [](float steps, std::int64_t)
                           GRADGATE_VECTOR_LAMBDA { return std::rint(steps); };
  const auto by_threshold = [thresholds](float steps, std::int64_t place) GRADGATE_VECTOR_LAMBDA {
    const float whole = std::floor(steps);
    return steps - whole > thresholds[place] ? whole + 1 : whole;
  };
  thresholds == nullptr ? encode_with<kIsInteger>(encoding, x, count, codes, to_even)
                        : encode_with<kIsInteger>(encoding, x, count, codes, by_threshold);
}

void encode(Encoding encoding, const float* x, const float* thresholds, std::int64_t count,
            std::uint8_t* codes) {
  encoding.format.is_integer() ? encode_as<true>(encoding, x, thresholds, count, codes)
                               : encode_as<false>(encoding, x, thresholds, count, codes);
}

}  // namespace

EncodeKernel target_encode_kernel() { return encode; }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

HWY_EXPORT(target_encode_kernel);

EncodeKernel encode_kernel(Target target) {
  return GRADGATE_DISPATCH(target, target_encode_kernel)();
}

}  // namespace gradgate::cpu
#endif
