// Every rule that is applied to the elements of rows. NAME/0 is the gradient of the op NAME in its
// first input, and NAME/y the same from its saved output.
#include "optimized/cpu/rows/kernels.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/rows/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/rows/functions-inl.hpp"
#include "optimized/cpu/rows/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

// The elements that a rule takes in one step, as kParts vectors.
template <class S>
struct Step {
  static constexpr int kParts = 1;
  using Vector = hn::Vec<Whole<S>>;

  static HWY_INLINE Vector read(const S* first, int /*part*/) { return load(Whole<S>(), first); }
  static HWY_INLINE void write(const Vector* parts, S* first, bool streams) {
    store(parts[0], Whole<S>(), first, streams);
  }
};

// The even elements and the odd ones, which need no shuffle. Every NaN here comes from a bf16 or is
// the processor's own, so its lower half is zero, and rounding leaves it a NaN.
template <>
struct Step<Bf16> {
  static constexpr int kParts = 2;
  using Vector = hn::Vec<Whole<float>>;
  using Words = Whole<std::uint32_t>;

  static HWY_INLINE Vector read(const Bf16* first, int part) {
    const auto pairs = hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(first));
    return hn::BitCast(Whole<float>(),
                       part == 0 ? hn::ShiftLeft<16>(pairs) : pairs & upper_halves());
  }
  static HWY_INLINE void write(const Vector* parts, Bf16* first, bool streams) {
    const auto even = hn::BitCast(Words(), parts[0]), odd = hn::BitCast(Words(), parts[1]);
    store(hn::OrAnd(hn::ShiftRight<16>(even + bias_to_round(even)), odd + bias_to_round(odd),
                    upper_halves()),
          Words(), reinterpret_cast<std::uint32_t*>(first), streams);
  }
  static HWY_INLINE hn::Vec<Words> upper_halves() { return hn::Set(Words(), 0xFFFF0000); }
};

template <class S>
constexpr std::int64_t kStepLanes = Step<S>::kParts* kLanes<Computed<S>>;

// Rows that a rule does not name are never loaded.
#define RULE(rule_name, ...)                                                                    \
  if (name == (rule_name)) {                                                                    \
    struct Loop {                                                                               \
      static void map(const RowOperands<S>& operands, std::int64_t count, S* result,            \
                      bool streams) {                                                           \
        const auto rows = operands.rows;                                                        \
        [[maybe_unused]] const Vector p = of(operands.constants[0]),                            \
                                      q = of(operands.constants[1]),                            \
                                      r = of(operands.constants[2]),                            \
                                      s = of(operands.constants[3]), zero = of(0), one = of(1); \
        for (std::int64_t index = 0; index < count; index += kStepLanes<S>) {                   \
          Vector values[Step<S>::kParts];                                                       \
          HWY_UNROLL(2)                                                                         \
          for (int part = 0; part < Step<S>::kParts; ++part) {                                  \
            [[maybe_unused]] const Row a{rows[0], index, part}, b{rows[1], index, part},        \
                c{rows[2], index, part}, d{rows[3], index, part}, dy{rows[4], index, part};     \
            values[part] = __VA_ARGS__;                                                         \
          }                                                                                     \
          Step<S>::write(values, result + index, streams);                                      \
        }                                                                                       \
      }                                                                                         \
    };                                                                                          \
    return {Loop::map, #__VA_ARGS__};                                                           \
  }

template <class S, class T = Computed<S>>
struct Rules : Functions<T> {
  using Base = Functions<T>;
  using Base::cos, Base::erf, Base::expm1, Base::log1p, Base::sin;
  using Base::decay, Base::exp, Base::log, Base::normal_share, Base::pow, Base::sigmoid,
      Base::soft_positive, Base::tanh, Base::times_exp;
  using Base::if_above, Base::if_zero, Base::keeping_nan, Base::larger, Base::of, Base::or_wider;
  using typename Base::Tag, typename Base::Vector, typename Base::Wide;
  using Rule = typename RowKernels<S>::Rule;

  struct Row {
    const S* data;
    std::int64_t index;
    int part;

    HWY_INLINE Vector operator()() const { return Step<S>::read(data + index, part); }
  };

  static constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubicWeight = 0.044715;

  static HWY_INLINE Vector square(Vector x) { return x * x; }
  // In this order, no partial product overflows unless the last one does.
  static HWY_INLINE Vector times_cube(Vector factor, Vector x) { return factor * x * x * x; }
  static HWY_INLINE Vector logistic_slope(Vector y) { return y * (of(1) - y); }

  static HWY_INLINE Vector silu_slope(Vector x) {
    const Vector share = sigmoid(x);
    return share * hn::MulAdd(x, of(1) - share, of(1));
  }

  // (1 + tanh(z)) / 2 is sigmoid(2 z).
  static HWY_INLINE Vector gelu_tanh_share(Vector x) {
    return sigmoid(
        x * hn::MulAdd(of(2 * kRootOfTwoOverPi * kCubicWeight), x * x, of(2 * kRootOfTwoOverPi)));
  }

  static HWY_INLINE Vector gelu_tanh_slope(Vector x) {
    const Vector share = gelu_tanh_share(x);
    const Vector inner =
        hn::MulAdd(of(6 * kRootOfTwoOverPi * kCubicWeight), x * x, of(2 * kRootOfTwoOverPi));
    // Where x * x overflows the logistic slope is 0, and 0 times infinity would be NaN.
    const Vector finite = hn::Min(inner, of(std::numeric_limits<T>::max()));
    return hn::MulAdd(x * hn::NegMulAdd(share, share, share), finite, share);
  }

  static HWY_INLINE Vector gelu_slope(Vector x) {
    return hn::MulAdd(x * of(kRootOfTwoOverPi / 2), decay(of(-0.5) * x * x), normal_share(x));
  }

  static HWY_INLINE Vector mish_slope(Vector x) {
    const Vector curve = tanh(soft_positive(x));
    return hn::MulAdd(x * sigmoid(x), of(1) - curve * curve, curve);
  }

  // The slow forms of gradients whose slope can overflow where its product with dy does not.
  static Wide wide_divisor(Wide dy, Wide a, Wide b) { return -dy * (a / b / b); }
  static Wide wide_base(Wide dy, Wide a, Wide b) { return dy * (b * std::pow(a, b - 1)); }
  static Wide wide_exponent(Wide dy, Wide a, Wide b) {
    return dy * (std::pow(a, b) * (a == 0 ? 0 : std::log(a)));
  }

  static Rule activation(std::string_view name) {
    RULE("relu", larger(a(), zero))
    RULE("relu/0", if_above(a(), zero, dy(), zero))
    RULE("relu/y", if_above(a(), zero, dy(), zero))
    RULE("leaky_relu", if_above(a(), zero, a(), p * a()))
    RULE("leaky_relu/0", if_above(a(), zero, dy(), p * dy()))
    RULE("elu", if_above(a(), zero, a(), p * (exp(a()) - one)))
    RULE("elu/0", if_above(a(), zero, dy(), dy() * p * exp(a())))
    RULE("elu/y", if_above(a(), zero, dy(), dy() * (a() + p)))
    RULE("softplus", if_above(p * a(), q, a(), soft_positive(p * a()) / p))
    RULE("softplus/0", if_above(p * a(), q, dy(), dy() * sigmoid(p * a())))
    RULE("hardswish", a() * (hn::Min(hn::Max(a() + of(3), zero), of(6)) / of(6)))
    RULE("hardswish/0", if_above(hn::Abs(a()), of(3), if_above(a(), zero, dy(), zero),
                                 dy() * (a() / of(3) + of(0.5))))
    RULE("sigmoid", sigmoid(a()))
    RULE("sigmoid/0", dy() * logistic_slope(sigmoid(a())))
    RULE("sigmoid/y", dy() * logistic_slope(a()))
    RULE("tanh", tanh(a()))
    RULE("tanh/0", dy() * (one - square(tanh(a()))))
    RULE("tanh/y", dy() * (one - square(a())))
    RULE("silu", a() * sigmoid(a()))
    RULE("silu/0", dy() * silu_slope(a()))
    RULE("swiglu", a() * sigmoid(a()) * b())
    RULE("swiglu/0", dy() * (silu_slope(a()) * b()))
    RULE("swiglu/1", dy() * (a() * sigmoid(a())))
    RULE("gelu", a() * normal_share(a()))
    RULE("gelu/0", dy() * gelu_slope(a()))
    RULE("gelu_tanh", a() * gelu_tanh_share(a()))
    RULE("gelu_tanh/0", dy() * gelu_tanh_slope(a()))
    RULE("geglu", a() * normal_share(a()) * b())
    RULE("geglu/0", dy() * (gelu_slope(a()) * b()))
    RULE("geglu/1", dy() * (a() * normal_share(a())))
    RULE("geglu_tanh", a() * gelu_tanh_share(a()) * b())
    RULE("geglu_tanh/0", dy() * (gelu_tanh_slope(a()) * b()))
    RULE("geglu_tanh/1", dy() * (a() * gelu_tanh_share(a())))
    RULE("mish", a() * tanh(soft_positive(a())))
    RULE("mish/0", dy() * mish_slope(a()))
    return elementary(name);
  }

  static Rule elementary(std::string_view name) {
    RULE("exp", exp(a()))
    RULE("exp/0", times_exp(dy(), a()))
    RULE("exp/y", dy() * a())
    RULE("log", log(a()))
    RULE("log/0", dy() / a())
    RULE("sqrt", hn::Sqrt(a()))
    RULE("sqrt/0", of(0.5) * dy() / hn::Sqrt(a()))
    RULE("sqrt/y", of(0.5) * dy() / a())
    RULE("rsqrt", one / hn::Sqrt(a()))
    RULE("rsqrt/0", times_cube(of(-0.5) * dy(), one / hn::Sqrt(a())))
    RULE("rsqrt/y", times_cube(of(-0.5) * dy(), a()))
    RULE("expm1", expm1(a()))
    RULE("expm1/0", times_exp(dy(), a()))
    RULE("log1p", log1p(a()))
    RULE("log1p/0", dy() / (one + a()))
    RULE("sin", sin(a()))
    RULE("sin/0", dy() * cos(a()))
    RULE("cos", cos(a()))
    RULE("cos/0", hn::Neg(dy() * sin(a())))
    RULE("erf", erf(a()))
    RULE("erf/0", dy() * (of(2 * std::numbers::inv_sqrtpi) * decay(hn::Neg(square(a())))))
    RULE("reciprocal", one / a())
    RULE("reciprocal/0", hn::Neg(dy() / a() / a()))
    RULE("abs", hn::Abs(a()))
    RULE("abs/0", if_zero(a(), zero, if_above(a(), zero, dy(), hn::Neg(dy()))))
    RULE("clamp", if_above(larger(a(), p), q, q, larger(a(), p)))
    RULE("clamp/0", if_above(p, a(), zero, if_above(a(), q, zero, dy())))
    return arithmetic(name);
  }

  static Rule arithmetic(std::string_view name) {
    RULE("add", hn::MulAdd(p, b(), a()))
    RULE("add/0", dy())
    RULE("add/1", p * dy())
    RULE("sub", hn::NegMulAdd(p, b(), a()))
    RULE("sub/0", dy())
    RULE("sub/1", hn::Neg(p * dy()))
    RULE("mul", a() * b())
    RULE("mul/0", dy() * b())
    RULE("mul/1", dy() * a())
    RULE("div", a() / b())
    RULE("div/0", dy() / b())
    RULE("div/1", or_wider(hn::Neg(dy() * (a() / b() / b())), wide_divisor, dy(), a(), b()))
    RULE("pow", pow(a(), b()))
    RULE("pow/0", or_wider(if_zero(b(), zero, dy() * (b() * pow(a(), b() - one))), wide_base, dy(),
                           a(), b()))
    RULE("pow/1", or_wider(dy() * (pow(a(), b()) * if_zero(a(), zero, log(a()))), wide_exponent,
                           dy(), a(), b()))
    RULE("maximum", larger(a(), b()))
    RULE("maximum/0", if_above(a(), b(), dy(), if_above(b(), a(), zero, of(0.5) * dy())))
    RULE("maximum/1", if_above(b(), a(), dy(), if_above(a(), b(), zero, of(0.5) * dy())))
    RULE("minimum", hn::Neg(larger(hn::Neg(a()), hn::Neg(b()))))
    RULE("minimum/0", if_above(b(), a(), dy(), if_above(a(), b(), zero, of(0.5) * dy())))
    RULE("minimum/1", if_above(a(), b(), dy(), if_above(b(), a(), zero, of(0.5) * dy())))
    RULE("where", if_zero(c(), b(), a()))
    RULE("where/0", if_zero(c(), zero, dy()))
    RULE("where/1", if_zero(c(), dy(), zero))
    RULE("dropout", if_zero(b(), zero, a() / (one - p)))
    RULE("dropout/0", if_zero(b(), zero, dy() / (one - p)))
    RULE("mse_loss", square(a() - b()))
    RULE("mse_loss/0", of(2) * (a() - b()) * dy())
    RULE("mse_loss/1", of(2) * (b() - a()) * dy())
    RULE("kl_div", if_zero(b(), zero, b() * (log(b()) - a())))
    RULE("kl_div/0", hn::Neg(dy() * b()))
    RULE("kl_div_log", times_exp(b() - a(), b()))
    RULE("kl_div_log/0", times_exp(hn::Neg(dy()), b()))
    RULE("bce_with_logits",
         c() * ((one - b()) * a() + hn::MulAdd(d() - one, b(), one) * soft_positive(hn::Neg(a()))))
    RULE("bce_with_logits/0",
         dy() * c() * (hn::MulAdd(d() - one, b(), one) * sigmoid(a()) - d() * b()))
    return step(name);
  }

  // The steps of ops that work on whole rows.
  static Rule step(std::string_view name) {
    RULE("a", a())
    RULE("a * p", a() * p)
    RULE("(a - p)^2", square(a() - p))
    RULE("(a - p) * q", (a() - p) * q)
    RULE("(a - p - q) * b", (a() - p - q) * b())
    RULE("a - p - q", a() - p - q)
    RULE("a * p - b * q", a() * p - b() * q)
    RULE("b - exp(a) * p", b() - exp(a()) * p)
    RULE("a * b + c * d * p", a() * b() + c() * d() * p)
    RULE("tanh(a * p)", tanh(a() * p))
    RULE("a * (1 - b^2)", a() * (one - square(b())))
    RULE("a == p", hn::IfThenElseZero(hn::Eq(a(), p), q))
    return {};
  }

  static double sum(const S* row, std::int64_t count) {
    return sum_row<1, T>(count,
                         [=](auto at) GRADGATE_VECTOR_LAMBDA { return std::array{at(row)}; })[0];
  }

  static T largest(const S* row, std::int64_t count) {
    Vector best = of(-HUGE_VAL);
    std::int64_t index = 0;
    for (; index + 4 * kLanes<T> <= count; index += 4 * kLanes<T>) {
      const auto at = [&](int vector) GRADGATE_VECTOR_LAMBDA {
        return Place<T>{index + vector * kLanes<T>}(row);
      };
      best = larger(best, larger(larger(at(0), at(1)), larger(at(2), at(3))));
    }
    for (; index < count; index += kLanes<T>) best = larger(best, Place<T>{index}(row));
    if (!hn::AllTrue(Tag(), hn::Eq(best, best))) return std::numeric_limits<T>::quiet_NaN();
    return hn::GetLane(hn::MaxOfLanes(Tag(), best));
  }
};

template <class S>
constexpr RowKernels<S> kKernels = {kStepLanes<S>, Rules<S>::activation, Rules<S>::sum,
                                    Rules<S>::largest};

#undef RULE

}  // namespace

auto row_kernels() { return std::tuple(kKernels<float>, kKernels<double>, kKernels<Bf16>); }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_STORED_KERNELS(RowKernels, row_kernels)

}  // namespace gradgate::cpu
#endif
