#include "optimized/cpu/ops/batch_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

namespace gradgate::cpu::batch_norm {
namespace {

constexpr int kSampleSize = 32;
constexpr std::int64_t kFewestSampledPositions = 1024;

// From the sums of x - center and of its square.
MeanAndSquares statistics_about(double center, const std::array<double, kSumCount>& sums,
                                double count) {
  const auto [deviations, squares] = sums;
  const double shift = deviations / count;
  const double corrected = squares - deviations * shift;
  return {center + shift, corrected < 0 ? 0 : corrected};  // NaN stays NaN.
}

}  // namespace

template <class T>
BatchStatistics<T>::BatchStatistics(Target target, const ChannelLayout& layout,
                                    const gradgate_operand* x)
    : layout_(layout),
      tensor_(x->tensor),
      pass_(target, layout, {x}),
      x_(target, x->tensor),
      kernels_(Kernels<T>::of(target)) {}

template <class T>
void BatchStatistics<T>::measure(const ChannelGroup& group, Coefficients<T>& coefficients,
                                 GroupStatistics& statistics) const {
  // Within one channel, a sample would touch about as many cache lines as the pass saves.
  const bool tries_float = std::is_same_v<T, float> && layout_.is_interleaved &&
                           layout_.positions >= kFewestSampledPositions;
  if (tries_float && measure_in_float(group, coefficients, statistics)) return;
  measure_in_double(group, coefficients, statistics);
}

template <class T>
void BatchStatistics<T>::measure_in_double(const ChannelGroup& group, Coefficients<T>& coefficients,
                                           GroupStatistics& statistics) const {
  const std::int64_t width = group.channels.size();
  const auto count = static_cast<double>(layout_.positions);
  auto& centers = coefficients[kMean];
  GroupSums sums;
  if constexpr (std::is_same_v<T, double>) {
    // With no wider type to hide cancellation in, a first pass must find the mean.
    std::fill_n(centers.begin(), width, 0);
    pass_.sum(group, kernels_.moments, coefficients, sums);
    for (std::int64_t index = 0; index < width; ++index) centers[index] = sums[index][0] / count;
  } else {
    // Any element lies within sqrt(count) deviations of the mean. Centering on it therefore
    // cancels at most log2(count) bits, and double has 29 to spare.
    StagingBuffer<T> buffer;
    const T* first = read(group.channels, 0, buffer);
    for (std::int64_t index = 0; index < width; ++index) {
      centers[index] = std::isfinite(first[index]) ? first[index] : 0;
    }
  }

  pass_.sum(group, kernels_.moments, coefficients, sums);
  for (std::int64_t index = 0; index < width; ++index) {
    const double center = centers[index];
    statistics[index] = statistics_about(center, sums[index], count);
    // The second pass improves on the first one's mean only if its terms are the smaller ones.
    const bool is_clustered = sums[index][1] <= count * center * center;
    if (std::is_same_v<T, double> && !is_clustered) statistics[index].mean = center;
    if (!std::isfinite(sums[index][1])) {
      statistics[index] =
          measure_rescaled(group.channels.begin + index).value_or(statistics[index]);
    }
  }
}

template <class T>
std::optional<MeanAndSquares> BatchStatistics<T>::measure_rescaled(std::int64_t channel) const {
  StagingBuffer<T> buffer;
  return rescaled_moments<T>(layout_.positions, true, [&](std::int64_t position) {
    return *read({channel, channel + 1}, position, buffer);
  });
}

template <class T>
bool BatchStatistics<T>::measure_in_float(const ChannelGroup& group, Coefficients<T>& coefficients,
                                          GroupStatistics& statistics) const {
  const auto count = static_cast<double>(layout_.positions);
  center_on_sample(group.channels, coefficients);
  GroupSums sums;
  pass_.sum(group, kernels_.narrow_moments, coefficients, sums);
  for (std::int64_t index = 0; index < group.channels.size(); ++index) {
    statistics[index] = statistics_about(coefficients[kMean][index], sums[index], count);
    const double squares = sums[index][1];
    // No square overflowed, those that underflowed do not matter, and at most two bits cancel.
    const bool is_accurate = std::isfinite(squares) && squares > 0x1p-90 * count &&
                             squares <= 4 * statistics[index].squares;
    if (!is_accurate) return false;
  }
  return true;
}

template <class T>
void BatchStatistics<T>::center_on_sample(Range channels, Coefficients<T>& coefficients) const {
  const std::int64_t width = channels.size();
  auto& centers = coefficients[kMean];
  std::fill_n(centers.begin(), width, 0);
  ChannelValues<double> sums{}, squares{}, lost{};
  StagingBuffer<T> buffer;
  for (int draw = 0; draw < kSampleSize; ++draw) {
    // Even steps would meet the same pixel of every image.
    const double share = std::fmod(draw * std::numbers::phi, 1);
    const auto position = static_cast<std::int64_t>(share * static_cast<double>(layout_.positions));
    kernels_.moments({.rows = 1,
                      .columns = width,
                      .is_interleaved = true,
                      .coefficients = &coefficients,
                      .inputs = {{{read(channels, position, buffer), 0}}}},
                     {{{sums.data(), lost.data()}, {squares.data(), lost.data()}}});
  }
  for (std::int64_t index = 0; index < width; ++index) {
    // A mean within half a deviation of zero may be one outlier's, and would swamp the others.
    const double mean = sums[index] / kSampleSize;
    if (5 * mean * mean > squares[index] / kSampleSize) centers[index] = static_cast<T>(mean);
  }
}

template <class T>
const T* BatchStatistics<T>::read(Range channels, std::int64_t position,
                                  StagingBuffer<T>& buffer) const {
  const std::int64_t stride = tensor_.strides[layout_.channel_axis];
  std::int64_t offset = channels.begin * stride;
  for (int place = 0; place < layout_.position_axis_count; ++place) {
    const int axis = layout_.position_axes[place];
    offset += position % tensor_.shape[axis] * tensor_.strides[axis];
    position /= tensor_.shape[axis];
  }
  return static_cast<const T*>(x_.read({offset, 1, 0, channels.size(), stride}, buffer).data);
}

template class BatchStatistics<float>;
template class BatchStatistics<double>;

}  // namespace gradgate::cpu::batch_norm
