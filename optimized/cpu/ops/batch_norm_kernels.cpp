// The formulas keep the textbook's intermediates. Folding their coefficients would save an
// operation that memory hides anyway, and would cancel, overflow or underflow where these do not.
#include "optimized/cpu/ops/batch_norm_kernels.hpp"

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/ops/batch_norm_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/channels/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

using namespace batch_norm;

template <class Point>
HWY_INLINE auto standardized(const Point& point, std::size_t input) {
  return (point.input(input) - point.coefficient(kMean)) * point.coefficient(kInverseDeviation);
}

struct Moments {
  template <class Point, class Sums>
  static HWY_INLINE Sums at(const Point& point, Sums sums) {
    auto deviation = point.input(0) - point.coefficient(kMean);
    // Conversions keep the adders busy, so the multipliers take the plain sum too.
    const auto one = hn::Set(hn::DFromV<decltype(deviation)>(), 1);
    return {hn::MulAdd(deviation, one, sums.first), hn::MulAdd(deviation, deviation, sums.second)};
  }
};

struct Normalize {
  template <class Point>
  static HWY_INLINE auto at(const Point& point) {
    return hn::MulAdd(standardized(point, 0), point.coefficient(kGain), point.coefficient(kOffset));
  }
};

struct GradientSums {
  template <class Point, class Sums>
  static HWY_INLINE Sums at(const Point& point, Sums sums) {
    auto upstream = point.input(0);
    return {sums.first + upstream, hn::MulAdd(upstream, standardized(point, 1), sums.second)};
  }
};

struct TrainingGradient {
  template <class Point>
  static HWY_INLINE auto at(const Point& point) {
    const auto centered = point.input(0) - point.coefficient(kOffset);
    return point.coefficient(kGain) *
           hn::NegMulAdd(standardized(point, 1), point.coefficient(kSlope), centered);
  }
};

struct InferenceGradient {
  template <class Point>
  static HWY_INLINE auto at(const Point& point) {
    return point.coefficient(kGain) * point.input(0);
  }
};

template <class T>
constexpr Kernels<T> kKernels = {.moments = sum_tile<Moments, double, T>,
                                 .narrow_moments = sum_tile<Moments, T, T>,
                                 .normalize = map_tile<Normalize, T>,
                                 .gradient_sums = sum_tile<GradientSums, T, T>,
                                 .training_gradient = map_tile<TrainingGradient, T>,
                                 .inference_gradient = map_tile<InferenceGradient, T>};

}  // namespace

auto batch_norm_kernels() { return std::tuple(kKernels<float>, kKernels<double>); }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_KERNELS(batch_norm::Kernels, batch_norm_kernels)

}  // namespace gradgate::cpu
#endif
