#include "optimized/cpu/ops/softmax_kernels.hpp"

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/ops/softmax_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/rows/functions-inl.hpp"
#include "optimized/cpu/rows/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

template <class S, class T = Computed<S>>
T largest(const S* x, std::int64_t count) {
  const Whole<T> tag;
  const auto larger = [](auto value, auto best) GRADGATE_VECTOR_LAMBDA {
    return Functions<T>::larger_number(value, best);
  };
  auto first = Functions<T>::of(-HUGE_VAL), second = first, third = first, fourth = first;
  std::int64_t index = 0;
  for (; index + 4 * kLanes<T> <= count; index += 4 * kLanes<T>) {
    first = larger(Place<T>{index}(x), first);
    second = larger(Place<T>{index + kLanes<T>}(x), second);
    third = larger(Place<T>{index + 2 * kLanes<T>}(x), third);
    fourth = larger(Place<T>{index + 3 * kLanes<T>}(x), fourth);
  }
  for (; index + kLanes<T> <= count; index += kLanes<T>) first = larger(Place<T>{index}(x), first);
  T best = hn::GetLane(hn::MaxOfLanes(tag, larger(larger(first, second), larger(third, fourth))));
  for (; index < count; ++index) best = std::max<T>(best, x[index]);
  return best;
}

template <class S, class T = Computed<S>>
double exponentials(const S* x, std::int64_t count, T shift, T scale, T* powers) {
  const auto shifts = hn::Set(Whole<T>(), shift), scales = hn::Set(Whole<T>(), scale);
  return sum_row<1, T>(count, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    at.fetch(x, count);
    const auto power = Functions<T>::decay((at(x) - shifts) * scales);
    if (powers != nullptr) at.store(power, powers);
    return std::array{power};
  })[0];
}

template <class S, class T = Computed<S>>
void scale(const T* x, std::int64_t count, T factor, S* result, bool streams) {
  const auto factors = hn::Set(Whole<T>(), factor);
  map_row(count, result, streams, [=](auto at) GRADGATE_VECTOR_LAMBDA { return at(x) * factors; });
}

template <class S, class T = Computed<S>>
void gradient(const S* y, const S* dy, std::int64_t count, T factor, S* dx, bool streams) {
  const S* awaited = streams ? y + count : dx;
  const double total = sum_row<1, T>(count, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    at.fetch(awaited, 0);
    return std::array{at(y) * at(dy)};
  })[0];
  const auto totals = Functions<T>::of(total), factors = hn::Set(Whole<T>(), factor);
  map_row(count, dx, streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    at.fetch(y, count);
    at.fetch(dy, count);
    return (at(dy) - totals) * at(y) * factors;
  });
}

template <class S>
constexpr SoftmaxKernels<S> kKernels = {largest<S>, exponentials<S>, scale<S>, gradient<S>};

}  // namespace

auto softmax_kernels() { return std::tuple(kKernels<float>, kKernels<double>, kKernels<Bf16>); }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_STORED_KERNELS(SoftmaxKernels, softmax_kernels)

}  // namespace gradgate::cpu
#endif
