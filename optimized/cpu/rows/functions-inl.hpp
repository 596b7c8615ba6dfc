// Elementary functions of vectors, on every input. Highway's own hold only within a finite range.
#if defined(GRADGATE_CPU_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADGATE_CPU_FUNCTIONS_INL
#undef GRADGATE_CPU_FUNCTIONS_INL
#else
#define GRADGATE_CPU_FUNCTIONS_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>
#include <type_traits>

#include "optimized/cpu/runtime/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {

template <class T>
struct Functions {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;

  static HWY_INLINE Vector of(double value) { return hn::Set(Tag(), static_cast<T>(value)); }

  static HWY_INLINE Vector if_above(Vector a, Vector b, Vector then, Vector otherwise) {
    return hn::IfThenElse(hn::Gt(a, b), then, otherwise);
  }

  static HWY_INLINE Vector if_zero(Vector a, Vector then, Vector otherwise) {
    return hn::IfThenElse(hn::Eq(a, of(0)), then, otherwise);
  }

  static HWY_INLINE Vector keeping_nan(Vector x, Vector result) {
    return hn::IfThenElse(hn::Eq(x, x), result, x);
  }

  static HWY_INLINE Vector larger(Vector a, Vector b) {
    return keeping_nan(a, if_above(a, b, a, b));
  }

  // The second, where the first is NaN.
  static HWY_INLINE Vector larger_number(Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    return hn::Max(a, b);
#else
    return if_above(a, b, a, b);
#endif
  }

  template <std::size_t kCount>
  static HWY_INLINE Vector polynomial(Vector x, const float (&highest_first)[kCount]) {
    Vector result = of(highest_first[0]);
    HWY_UNROLL(8)
    for (std::size_t place = 1; place < kCount; ++place) {
      result = hn::MulAdd(result, x, of(highest_first[place]));
    }
    return result;
  }

  // Adding this to a small float rounds it to a whole number n, and leaves the exponent field of
  // 2^n in its lowest bits.
  static constexpr double kRounder = 0x1.8p23 + 127;

  static HWY_INLINE Vector power_of_two(Vector rounded) {
    return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
  }

  // exp(x) for x <= 0. In float it is within 2 ULPs, from a minimax fit, and flushes subnormals.
  static HWY_INLINE Vector decay(Vector x) {
    if constexpr (sizeof(T) == 8) {
      return any_exp(x);
    } else {
      constexpr float kFit[] = {0.00829028338F, 0.0418980978F, 0.166676372F,
                                0.499991477F,   0.999999702F,  1};
      const Vector rounded = hn::MulAdd(x, of(std::numbers::log2e), of(kRounder));
      const Vector whole = rounded - of(kRounder);
      // ln 2 in two parts, of which the first has so few bits that its product is exact.
      constexpr double kShortLogarithm = 0x1.63p-1;
      const Vector rest = hn::NegMulAdd(whole, of(std::numbers::ln2 - kShortLogarithm),
                                        hn::NegMulAdd(whole, of(kShortLogarithm), x));
      return hn::IfThenZeroElse(hn::Lt(x, of(-87.3366)),
                                polynomial(rest, kFit) * power_of_two(rounded));
    }
  }

  // (1 + erf(x / sqrt(2))) / 2. In float it is 2 to the power of a fit in |x| up to 6, which is
  // weighted for absolute error, and falls on from there.
  static HWY_INLINE Vector normal_share(Vector x) {
    if constexpr (sizeof(T) == 8) {
      return each_lane(x, x,
                       [](T value, T) { return std::erfc(value / -std::numbers::sqrt2) / 2; });
    } else {
      constexpr float kExponent[] = {-2.83485974e-06F, 3.93771588e-05F, -0.000186178135F,
                                     -0.000136940507F, 0.00706342421F,  -0.0524961799F,
                                     -0.45920819F,     -1.15110517F,    -1};
      constexpr float kPower[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                  0.240222424F,   0.693147004F,   1};
      const Vector exponent = larger_number(polynomial(hn::Abs(x), kExponent), of(-127));
      const Vector rounded = exponent + of(kRounder);
      const Vector tail =
          polynomial(exponent - (rounded - of(kRounder)), kPower) * power_of_two(rounded);
      return if_above(x, of(0), of(1) - tail, tail);
    }
  }

  // Highway's exponential holds between these.
  static constexpr double kLeastExponent = -800, kMostExponent = sizeof(T) == 4 ? 88 : 706;

  static HWY_INLINE bool is_within(Vector x, double size) {
    return hn::AllTrue(Tag(), hn::Lt(hn::Abs(x), of(size)));
  }

  // The fit of decay also holds for positive x, as long as the result is far from overflow.
  static HWY_INLINE Vector exp(Vector x) {
    if constexpr (sizeof(T) == 4) {
      if (HWY_LIKELY(is_within(x, 87))) return decay(x);
    }
    return any_exp(x);
  }

  static HWY_NOINLINE Vector any_exp(Vector x) {
    const Vector top = of(kMostExponent);
    Vector result = hn::Exp(Tag(), hn::Max(hn::Min(x, top), of(kLeastExponent)));
    if (!hn::AllFalse(Tag(), hn::Gt(x, top))) {
      result = result * hn::Exp(Tag(), hn::Max(hn::Min(x - top, of(8)), of(0)));
    }
    return keeping_nan(x, result);
  }

  static HWY_NOINLINE Vector log(Vector x) {
    const Vector finite = if_above(of(HUGE_VAL), x, hn::Log(Tag(), x), x);
    return if_above(x, of(0), finite, if_zero(x, of(-HUGE_VAL), of(std::nan(""))));
  }

  // In float, Taylor's series serves where the quotient would cancel.
  static HWY_INLINE Vector tanh(Vector x) {
    if constexpr (sizeof(T) == 8) {
      return wide_tanh(x);
    } else {
      constexpr float kSeries[] = {0.000590027441F, -0.00145583439F, 0.00359212804F,
                                   -0.00886323553F, 0.0218694885F,   -0.053968254F,
                                   0.133333333F,    -0.333333333F,   1};
      const Vector size = hn::Abs(x), small = decay(of(-2) * size);
      return if_above(of(0.55), size, x * polynomial(x * x, kSeries),
                      hn::CopySignToAbs((of(1) - small) / (of(1) + small), x));
    }
  }

  static HWY_NOINLINE Vector wide_tanh(Vector x) {
    return keeping_nan(x, hn::Tanh(Tag(), hn::Max(hn::Min(x, of(20)), of(-20))));
  }

  // Likewise.
  static HWY_INLINE Vector erf(Vector x) {
    if constexpr (sizeof(T) == 8) {
      return from_library(std::erf, x);
    } else {
      constexpr float kSeries[] = {1.48071928e-08F,  -1.63658447e-07F, 1.64621144e-06F,
                                   -1.49256504e-05F, 0.00012055333F,   -0.000854832702F,
                                   0.00522397763F,   -0.0268661706F,   0.112837917F,
                                   -0.376126389F,    1.12837917F};
      const Vector size = hn::Abs(x), tail = normal_share(of(-std::numbers::sqrt2) * size);
      return keeping_nan(x, if_above(of(1), size, x * polynomial(x * x, kSeries),
                                     hn::CopySignToAbs(hn::NegMulAdd(of(2), tail, of(1)), x)));
    }
  }

  // Highway's forms hold only for moderate arguments.
  static HWY_NOINLINE Vector sin(Vector x) {
    return is_within(x, 256) ? hn::Sin(Tag(), x) : from_library(std::sin, x);
  }
  static HWY_NOINLINE Vector cos(Vector x) {
    return is_within(x, 256) ? hn::Cos(Tag(), x) : from_library(std::cos, x);
  }
  static HWY_NOINLINE Vector expm1(Vector x) {
    return is_within(x, 80) ? hn::Expm1(Tag(), x) : from_library(std::expm1, x);
  }
  static HWY_NOINLINE Vector log1p(Vector x) {
    const bool is_ordinary = is_within(x, 1e30) && hn::AllTrue(Tag(), hn::Gt(x, of(-1)));
    return is_ordinary ? hn::Log1p(Tag(), x) : from_library(std::log1p, x);
  }

  static HWY_INLINE Vector sigmoid(Vector x) {
    const Vector small = decay(hn::Or(x, hn::SignBit(Tag())));
    return if_above(x, of(0), of(1), small) / (of(1) + small);
  }

  // log(1 + e^x)
  static HWY_NOINLINE Vector soft_positive(Vector x) {
    return keeping_nan(x, hn::Max(x, of(0)) + hn::Log1p(Tag(), exp(hn::Neg(hn::Abs(x)))));
  }

  // For what has no vector form that is accurate enough.
  template <class Function>
  static HWY_INLINE Vector each_lane(Vector a, Vector b, Function function) {
    T first[kLanes<T>], second[kLanes<T>];
    hn::StoreU(a, Tag(), first);
    hn::StoreU(b, Tag(), second);
    for (std::int64_t lane = 0; lane < kLanes<T>; ++lane)
      first[lane] = function(first[lane], second[lane]);
    return hn::LoadU(Tag(), first);
  }

  // More exponent bits than T, on x86-64 and on 64-bit Arm under Linux.
  using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;
  using WideFormula = Wide (*)(Wide, Wide, Wide);

  // The fast result where it is finite, and formula(a, b, c) in the other lanes. So an intermediate
  // that overflowed does no harm, and NaN and infinity in the inputs still propagate.
  static HWY_INLINE Vector or_wider(Vector fast, WideFormula formula, Vector a, Vector b,
                                    Vector c) {
    if (HWY_LIKELY(hn::AllTrue(Tag(), hn::Lt(hn::Abs(fast), of(HUGE_VAL))))) return fast;
    return redo_lanes(fast, formula, a, b, c);
  }

  [[gnu::cold]] static HWY_NOINLINE Vector redo_lanes(Vector fast, WideFormula formula, Vector a,
                                                      Vector b, Vector c) {
    T result[kLanes<T>], first[kLanes<T>], second[kLanes<T>], third[kLanes<T>];
    hn::StoreU(fast, Tag(), result);
    hn::StoreU(a, Tag(), first);
    hn::StoreU(b, Tag(), second);
    hn::StoreU(c, Tag(), third);
    for (std::int64_t lane = 0; lane < kLanes<T>; ++lane) {
      if (std::isfinite(result[lane])) continue;
      result[lane] = static_cast<T>(formula(first[lane], second[lane], third[lane]));
    }
    return hn::LoadU(Tag(), result);
  }

  // factor * exp(x), even where exp(x) overflows.
  static HWY_NOINLINE Vector times_exp(Vector factor, Vector x) {
    if (HWY_LIKELY(hn::AllTrue(Tag(), hn::Lt(x, of(kMostExponent))))) {
      return factor * hn::Exp(Tag(), hn::Max(x, of(kLeastExponent)));
    }
    return or_wider(factor * exp(x), wide_times_exp, factor, x, x);
  }

  static Wide wide_times_exp(Wide factor, Wide x, Wide /*unused*/) { return factor * std::exp(x); }

  static HWY_NOINLINE Vector from_library(T (*function)(T), Vector x) {
    return each_lane(x, x, [function](T value, T) { return function(value); });
  }

  // Of floats, as exp(b log(a)) in double, whose own errors then do not show.
  static HWY_INLINE Vector positive_pow(Vector a, Vector b) {
    T bases[kLanes<T>], powers[kLanes<T>];
    hn::StoreU(a, Tag(), bases);
    hn::StoreU(b, Tag(), powers);
    const hn::ScalableTag<double> wide;
    const hn::Rebind<T, decltype(wide)> narrow;
    HWY_UNROLL(2)
    for (std::int64_t lane = 0; lane < kLanes<T>; lane += kLanes<double>) {
      const auto exponent = load(wide, powers + lane) * hn::Log(wide, load(wide, bases + lane));
      const auto bounded = hn::Min(hn::Max(exponent, hn::Set(wide, -200)), hn::Set(wide, 200));
      hn::StoreU(hn::DemoteTo(narrow, hn::Exp(wide, bounded)), narrow, powers + lane);
    }
    return hn::LoadU(Tag(), powers);
  }

  static HWY_NOINLINE Vector pow(Vector a, Vector b) {
    if constexpr (sizeof(T) == 4 && kLanes < T >> 1) {
      if (hn::AllTrue(Tag(), hn::Gt(a, of(0))) && is_within(a, HUGE_VAL) && is_within(b, HUGE_VAL))
        return positive_pow(a, b);
    }
    return each_lane(a, b, [](T base, T exponent) { return std::pow(base, exponent); });
  }
};

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
