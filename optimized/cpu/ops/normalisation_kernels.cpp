// Later passes find the row in cache, so the last one fetches the next row meanwhile.
#include "optimized/cpu/ops/normalisation_kernels.hpp"

#include <cmath>

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/ops/normalisation_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "optimized/cpu/rows/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE hn::Vec<Whole<T>> each(T value) {
  return hn::Set(Whole<T>(), value);
}

template <class T>
HWY_INLINE RowStatistics<T> measure(const RowShape& shape, double epsilon, const T* x, const T* y) {
  const std::int64_t length = shape.length();
  const auto count = static_cast<double>(length);
  T mean = 0;
  if (shape.centres) {
    const auto plain = [=](auto at) GRADGATE_VECTOR_LAMBDA { return std::array{at(x)}; };
    mean = static_cast<T>(sum_row<1, T>(length, plain)[0] / count);
  }
  const auto centre = each(mean);
  const T* awaited = shape.streams ? x + length : y;
  const double squares = sum_row<1, T>(length, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    at.fetch(awaited, 0);
    const auto deviation = at(x) - centre;
    return std::array{deviation * deviation};
  })[0];
  return {mean, static_cast<T>(1 / std::sqrt(squares / count + epsilon))};
}

template <class T>
RowStatistics<T> forward(const RowShape& shape, double epsilon, const T* x, const T* weight,
                         const T* bias, T* y) {
  const RowStatistics<T> statistics = measure(shape, epsilon, x, y);
  const auto mean = each(statistics.mean), r = each(statistics.inverse_deviation);
  const std::int64_t length = shape.length(), positions = shape.positions;
  if (positions == 1) {
    map_row(length, y, shape.streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      at.fetch(x, length);
      return hn::MulAdd((at(x) - mean) * r, at(weight), at(bias));
    });
    return statistics;
  }
  for (std::int64_t channel = 0; channel < shape.channels;
       ++channel, x += positions, y += positions) {
    const auto gain = each(weight[channel]), offset = each(bias[channel]);
    map_row(positions, y, shape.streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      at.fetch(x, length);
      return hn::MulAdd((at(x) - mean) * r, gain, offset);
    });
  }
  return statistics;
}

// dx = r * (dy * weight - offset) - slope * (x - mean)
template <class T>
struct Gradient {
  hn::Vec<Whole<T>> mean, r, offset, slope;

  // From the sums of dy * weight, and of that times x - mean.
  HWY_INLINE Gradient(const RowShape& shape, RowStatistics<T> saved, std::array<double, 2> sums)
      : mean(each(saved.mean)), r(each(saved.inverse_deviation)) {
    const auto count = static_cast<double>(shape.length());
    const double inverse = saved.inverse_deviation;
    offset = each(static_cast<T>(shape.centres ? sums[0] / count : 0));
    slope = each(static_cast<T>(sums[1] * inverse * inverse * inverse / count));
  }

  HWY_INLINE hn::Vec<Whole<T>> at(hn::Vec<Whole<T>> scaled, hn::Vec<Whole<T>> x) const {
    return hn::NegMulAdd(slope, x - mean, r * (scaled - offset));
  }
};

template <class T>
HWY_INLINE void backward_by_element(const RowShape& shape, RowStatistics<T> saved, const T* dy,
                                    const T* x, const T* weight, T* dx, T* dweight, T* dbias) {
  const std::int64_t length = shape.channels;
  const auto mean = each(saved.mean), r = each(saved.inverse_deviation);
  const bool centres = shape.centres;
  const Gradient<T> gradient(
      shape, saved, sum_row<2, T>(length, [=](auto at) GRADGATE_VECTOR_LAMBDA {
        const auto upstream = at(dy), centred = at(x) - mean, scaled = upstream * at(weight);
        at.store(hn::MulAdd(upstream, centred * r, at(dweight)), dweight);
        if (centres) at.store(upstream + at(dbias), dbias);
        return std::array{scaled, scaled * centred};
      }));
  map_row(length, dx, shape.streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    at.fetch(dy, length);
    at.fetch(x, length);
    return gradient.at(at(dy) * at(weight), at(x));
  });
}

template <class T>
void backward(const RowShape& shape, RowStatistics<T> saved, const T* dy, const T* x,
              const T* weight, T* dx, T* dweight, T* dbias) {
  const std::int64_t length = shape.length(), positions = shape.positions;
  if (positions == 1) return backward_by_element(shape, saved, dy, x, weight, dx, dweight, dbias);
  const auto mean = each(saved.mean);
  CompensatedSum plain, centred;
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const T* upstream = dy + channel * positions;
    const T* own = x + channel * positions;
    const auto sums = sum_row<2, T>(positions, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      return std::array{at(upstream), at(upstream) * (at(own) - mean)};
    });
    dbias[channel] += static_cast<T>(sums[0]);
    dweight[channel] += static_cast<T>(sums[1] * saved.inverse_deviation);
    plain.add(sums[0] * weight[channel]);
    centred.add(sums[1] * weight[channel]);
  }
  const Gradient<T> gradient(shape, saved, {plain.value(), centred.value()});
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const std::int64_t start = channel * positions;
    const auto gain = each(weight[channel]);
    map_row(positions, dx + start, shape.streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      at.fetch(dy + start, length);
      at.fetch(x + start, length);
      return gradient.at(at(dy + start) * gain, at(x + start));
    });
  }
}

template <class T>
constexpr NormalisationKernels<T> kKernels = {forward<T>, backward<T>};

}  // namespace

NormalisationKernels<float> float_normalisation_kernels() { return kKernels<float>; }
NormalisationKernels<double> double_normalisation_kernels() { return kKernels<double>; }

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_KERNELS(NormalisationKernels, float_normalisation_kernels,
                        double_normalisation_kernels)

}  // namespace gradgate::cpu
#endif
