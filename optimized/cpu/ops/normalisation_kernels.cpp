// Later passes find the row in cache, so most last passes fetch the next row meanwhile.
#include "optimized/cpu/ops/normalisation_kernels.hpp"

#include <cmath>
#include <utility>

#include "optimized/cpu/runtime/dispatch.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"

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

template <class Function, std::size_t... kRow>
HWY_INLINE auto array_of(const Function& function, std::index_sequence<kRow...>) {
  return std::array{function(kRow)...};
}

// Some rows, `apart` rows apart, so that each belongs to a run that is read in the order of memory.
template <std::size_t kCount>
struct Together {
  std::int64_t first, apart, length;

  HWY_INLINE std::int64_t row(std::size_t which) const { return first + which * apart; }
  HWY_INLINE std::int64_t start(std::size_t which) const { return row(which) * length; }

  template <class Function>
  static HWY_INLINE auto map(const Function& function) {
    return array_of(function, std::make_index_sequence<kCount>());
  }
};

template <class Visit>
HWY_INLINE void visit_rows(const RowShape& shape, std::int64_t count, const Visit& visit) {
  const std::int64_t run = count / kRowsAtOnce;
  for (std::int64_t row = 0; row < run; ++row)
    visit(Together<kRowsAtOnce>{row, run, shape.length()});
  for (auto row = run * kRowsAtOnce; row < count; ++row) visit(Together<1>{row, 0, shape.length()});
}

template <class T>
struct Statistics {
  hn::Vec<Whole<T>> mean, r;
};

// Replaces the saved statistics of a row whose sums overflowed.
template <class S, class T>
[[gnu::cold]] HWY_NOINLINE void measure_rescaled(const S* x, std::int64_t length, double epsilon,
                                                 T* optional_mean, T& inverse) {
  const auto moments = rescaled_moments<T>(length, optional_mean != nullptr,
                                           [x](std::int64_t index) -> T { return x[index]; });
  if (!moments) return;
  if (optional_mean != nullptr) *optional_mean = static_cast<T>(moments->mean);
  inverse = static_cast<T>(moments->inverse_deviation(static_cast<double>(length), epsilon));
}

template <class S, std::size_t kCount, class T = Computed<S>>
HWY_INLINE auto measure(const RowShape& shape, double epsilon, const ForwardRows<S>& rows,
                        Together<kCount> some) {
  const std::int64_t length = some.length;
  const auto count = static_cast<double>(length);
  const auto x =
      some.map([&](auto row) GRADGATE_VECTOR_LAMBDA { return rows.x + some.start(row); });
  std::array<double, kCount> sums{};
  if (shape.centres) {
    sums = sum_row<kCount, T>(length, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      return some.map([&](auto row) GRADGATE_VECTOR_LAMBDA { return at(x[row]); });
    });
  }
  const auto means = some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
    if (!shape.centres) return each(T(0));
    return each(rows.means[some.row(row)] = static_cast<T>(sums[row] / count));
  });
  const S* awaited = shape.streams ? rows.x + length : rows.y;
  sums = sum_row<kCount, T>(length, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    return some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
      at.fetch(awaited, some.start(row));
      const auto deviation = at(x[row]) - means[row];
      return deviation * deviation;
    });
  });
  return some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
    T& inverse = rows.inverses[some.row(row)];
    inverse = static_cast<T>(1 / std::sqrt(sums[row] / count + epsilon));
    if (HWY_LIKELY(std::isfinite(sums[row]))) return Statistics<T>{means[row], each(inverse)};
    T* mean = shape.centres ? rows.means + some.row(row) : nullptr;
    measure_rescaled(x[row], length, epsilon, mean, inverse);
    return Statistics<T>{each(shape.centres ? *mean : T(0)), each(inverse)};
  });
}

template <class S, class T = Computed<S>>
HWY_INLINE void forward_by_channel(const RowShape& shape, double epsilon,
                                   const ForwardRows<S>& rows, std::int64_t row) {
  const std::int64_t length = shape.length(), positions = shape.positions;
  const Statistics<T> own = measure(shape, epsilon, rows, Together<1>{row, 0, length})[0];
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const std::int64_t start = row * length + channel * positions;
    const S* x = rows.x + start;
    const auto gain = each(rows.weight[channel]), offset = each(rows.bias[channel]);
    map_row(positions, rows.y + start, shape.streams, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      at.fetch(x, length);
      return hn::MulAdd((at(x) - own.mean) * own.r, gain, offset);
    });
  }
}

template <class S, std::size_t kCount, class T = Computed<S>>
HWY_INLINE void forward_by_element(const RowShape& shape, double epsilon, ForwardRows<S> rows,
                                   Together<kCount> some) {
  const auto own = measure(shape, epsilon, rows, some);
  map_rows<kCount>(some.length, rows.y + some.start(0), some.apart * some.length, shape.streams,
                   [=](auto at) GRADGATE_VECTOR_LAMBDA {
                     return some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
                       const S* x = rows.x + some.start(row);
                       at.fetch(x, some.length);
                       return hn::MulAdd((at(x) - own[row].mean) * own[row].r, at(rows.weight),
                                         at(rows.bias));
                     });
                   });
}

template <class S, class T = Computed<S>>
void forward(const RowShape& shape, double epsilon, const ForwardRows<S>& rows) {
  if (shape.positions != 1) {
    for (std::int64_t row = 0; row < rows.count; ++row)
      forward_by_channel(shape, epsilon, rows, row);
    return;
  }
  visit_rows(shape, rows.count, [&](auto some) GRADGATE_VECTOR_LAMBDA {
    forward_by_element(shape, epsilon, rows, some);
  });
}

// dx = r * (dy * weight - offset - slope * (x - mean))
// With r inside it, the slope would underflow in a row whose squares overflow.
template <class T>
struct Gradient {
  hn::Vec<Whole<T>> mean, r, offset, slope;

  // From the sums of dy * weight, and of that times x - mean.
  HWY_INLINE Gradient(const RowShape& shape, Statistics<T> saved, std::array<double, 2> sums)
      : mean(saved.mean), r(saved.r) {
    const auto count = static_cast<double>(shape.length());
    const double inverse = hn::GetLane(r);
    offset = each(static_cast<T>(shape.centres ? sums[0] / count : 0));
    slope = each(static_cast<T>(sums[1] * inverse * inverse / count));
  }

  HWY_INLINE hn::Vec<Whole<T>> at(hn::Vec<Whole<T>> scaled, hn::Vec<Whole<T>> x) const {
    return r * hn::NegMulAdd(slope, x - mean, scaled - offset);
  }
};

template <class S, class T = Computed<S>>
HWY_INLINE Statistics<T> saved_of(const RowShape& shape, const BackwardRows<S>& rows,
                                  std::int64_t row) {
  return {each(shape.centres ? rows.means[row] : T(0)), each(rows.inverses[row])};
}

template <class S, std::size_t kCount, class T = Computed<S>>
HWY_INLINE void backward_by_element(const RowShape& shape, BackwardRows<S> rows,
                                    Together<kCount> some) {
  const bool centres = shape.centres;
  const auto saved = some.map(
      [&](auto row) GRADGATE_VECTOR_LAMBDA { return saved_of(shape, rows, some.row(row)); });
  const auto sums = sum_row<2 * kCount, T>(some.length, [=](auto at) GRADGATE_VECTOR_LAMBDA {
    std::array<hn::Vec<Whole<T>>, 2 * kCount> terms;
    auto dweight = at(rows.dweight), dbias = at(rows.dbias);
    HWY_UNROLL(4)
    for (std::size_t row = 0; row < kCount; ++row) {
      const auto upstream = at(rows.dy + some.start(row));
      const auto centred = at(rows.x + some.start(row)) - saved[row].mean;
      dweight = hn::MulAdd(upstream, centred * saved[row].r, dweight);
      dbias = dbias + upstream;
      terms[2 * row] = upstream * at(rows.weight);
      terms[2 * row + 1] = terms[2 * row] * centred;
    }
    at.store(dweight, rows.dweight);
    if (centres) at.store(dbias, rows.dbias);
    return terms;
  });
  const auto gradients = some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
    return Gradient<T>(shape, saved[row], {sums[2 * row], sums[2 * row + 1]});
  });
  map_rows<kCount>(some.length, rows.dx + some.start(0), some.apart * some.length, shape.streams,
                   [=](auto at) GRADGATE_VECTOR_LAMBDA {
                     return some.map([&](auto row) GRADGATE_VECTOR_LAMBDA {
                       const S *dy = rows.dy + some.start(row), *x = rows.x + some.start(row);
                       return gradients[row].at(at(dy) * at(rows.weight), at(x));
                     });
                   });
}

template <class S, class T = Computed<S>>
HWY_INLINE void backward_by_channel(const RowShape& shape, const BackwardRows<S>& rows,
                                    std::int64_t row) {
  const std::int64_t length = shape.length(), positions = shape.positions;
  const S *dy = rows.dy + row * length, *x = rows.x + row * length;
  const Statistics<T> saved = saved_of(shape, rows, row);
  CompensatedSum plain, centred;
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const S* upstream = dy + channel * positions;
    const S* own = x + channel * positions;
    const auto sums = sum_row<2, T>(positions, [=](auto at) GRADGATE_VECTOR_LAMBDA {
      return std::array{at(upstream), at(upstream) * (at(own) - saved.mean)};
    });
    rows.dbias[channel] += static_cast<T>(sums[0]);
    rows.dweight[channel] += static_cast<T>(sums[1] * rows.inverses[row]);
    plain.add(sums[0] * rows.weight[channel]);
    centred.add(sums[1] * rows.weight[channel]);
  }
  const Gradient<T> gradient(shape, saved, {plain.value(), centred.value()});
  for (std::int64_t channel = 0; channel < shape.channels; ++channel) {
    const std::int64_t start = channel * positions;
    const auto gain = each(rows.weight[channel]);
    map_row(positions, rows.dx + row * length + start, shape.streams,
            [=](auto at) GRADGATE_VECTOR_LAMBDA {
              at.fetch(dy + start, length);
              at.fetch(x + start, length);
              return gradient.at(at(dy + start) * gain, at(x + start));
            });
  }
}

template <class S, class T = Computed<S>>
void backward(const RowShape& shape, const BackwardRows<S>& rows) {
  if (shape.positions != 1) {
    for (std::int64_t row = 0; row < rows.count; ++row) backward_by_channel(shape, rows, row);
    return;
  }
  visit_rows(shape, rows.count,
             [&](auto some) GRADGATE_VECTOR_LAMBDA { backward_by_element(shape, rows, some); });
}

template <class S>
constexpr NormalisationKernels<S> kKernels = {forward<S>, backward<S>};

}  // namespace

auto normalisation_kernels() {
  return std::tuple(kKernels<float>, kKernels<double>, kKernels<Bf16>);
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

GRADGATE_EXPORT_STORED_KERNELS(NormalisationKernels, normalisation_kernels)

}  // namespace gradgate::cpu
#endif
