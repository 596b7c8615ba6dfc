// Pooling and resizing, one image at a time.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/pooling_kernels.hpp"
#include "optimized/cpu/rows/sums.hpp"

namespace gradgate::cpu {
namespace {

Reach window_reach(const Arguments& given, const plugin::Window& window, std::int64_t output,
                   std::int64_t extent) {
  std::int64_t first = window.position(output, 0);
  const std::int64_t end = std::min(first + window.span(), extent + window.padding);
  const std::int64_t padded_count = end - first;
  while (first < 0) first += window.dilation;
  const std::int64_t count =
      std::max<std::int64_t>(std::min(end, extent) - first + window.dilation - 1, 0) /
      window.dilation;
  if (given.op.starts_with("max_pool") || given.integer("divisor_override") != 0)
    return {first, count, window.dilation};
  return {first, count, 1,
          1 / static_cast<double>(given.flag("count_include_pad") ? padded_count : count)};
}

Reach interpolation(bool aligns_corners, std::int64_t output, std::int64_t outputs,
                    std::int64_t extent) {
  // As a fraction of whole numbers, so that only the weight rounds.
  const std::int64_t denominator =
      aligns_corners ? std::max<std::int64_t>(outputs - 1, 1) : 2 * outputs;
  const std::int64_t numerator =
      aligns_corners ? output * (extent - 1)
                     : std::max<std::int64_t>((2 * output + 1) * extent - outputs, 0);
  const std::int64_t first = numerator / denominator;
  const double share =
      static_cast<double>(numerator % denominator) / static_cast<double>(denominator);
  return first + 1 < extent && share > 0 ? Reach{first, 2, 1, 1 - share, share} : Reach{first, 1};
}

// Counted from the last axis, which is 1. An image has one slice.
std::vector<Reach> reaches(const Arguments& given, std::int64_t from_end) {
  const std::int64_t axis = given.inputs[0].rank() - 2 - from_end;
  if (axis < 0) return {{0, 1}};
  const std::int64_t extent = given.inputs[0].shape[2 + axis];
  const std::int64_t outputs = given.y_shape[2 + axis];
  const bool slides = given.has("kernel_size");
  const plugin::Window window = slides ? given.window(axis) : plugin::Window();
  std::vector<Reach> all;
  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::int64_t first = output * extent / outputs;
    const std::int64_t count = ((output + 1) * extent - 1) / outputs + 1 - first;
    all.push_back(slides ? window_reach(given, window, output, extent)
                  : given.op == "resize_bilinear"
                      ? interpolation(given.flag("align_corners"), output, outputs, extent)
                  : given.op == "resize_nearest"
                      ? Reach{first, 1}
                      : Reach{first, count, 1, 1 / static_cast<double>(count)});
  }
  return all;
}

// The even columns around the middle one, if they are enough to fill a vector.
PoolingWindows::EvenColumns even_columns(const std::vector<Reach>& columns) {
  constexpr std::int64_t kFewest = 4;
  const std::int64_t count = std::ssize(columns), middle = count / 2;
  if (count < kFewest) return {};
  const Reach& usual = columns[middle];
  const std::int64_t stride = usual.first - columns[middle - 1].first;
  const auto is_even = [&](std::int64_t column) {
    const Reach& own = columns[column];
    return own.first == usual.first + (column - middle) * stride && own.count == usual.count &&
           own.step == usual.step && own.weight == usual.weight &&
           own.last_weight == usual.last_weight;
  };
  std::int64_t first = middle, end = middle;
  while (first > 0 && is_even(first - 1)) --first;
  while (end < count && is_even(end)) ++end;
  if (stride < 1 || end - first < kFewest) return {};
  return {first, end - first, stride};
}

PoolingWindows windows_of(const Arguments& given, std::int64_t pixels) {
  const Shape& shape = given.inputs[0].shape;
  PoolingWindows windows{shape.back(), pixels, {}, reaches(given, 1)};
  windows.even = even_columns(windows.columns);
  const std::int64_t fixed = given.has("divisor_override") ? given.integer("divisor_override") : 0;
  const auto divisor = static_cast<double>(fixed == 0 ? 1 : fixed);
  const std::int64_t height = shape[shape.size() - 2];
  const std::vector<Reach> rows = reaches(given, 2);
  for (const Reach& slice : reaches(given, 3)) {
    for (const Reach& row : rows) {
      auto& read = windows.lines.emplace_back();
      for (std::int64_t deep = 0; deep < slice.count; ++deep) {
        for (std::int64_t down = 0; down < row.count; ++down) {
          read.push_back({(slice.at(deep) * height + row.at(down)) * windows.width,
                          slice.weight * row.weight_at(down) / divisor});
        }
      }
    }
  }
  return windows;
}

template <class T>
void run_pooling(const Context& context, const Arguments& given) {
  const Shape& shape = given.inputs[0].shape;
  const std::int64_t pixels = plugin::product({shape.begin() + 2, shape.end()});
  const std::int64_t results = plugin::product({given.y_shape.begin() + 2, given.y_shape.end()});
  if (given.op.starts_with("adaptive") && results == 1) {
    std::vector<bool> summed(shape.size(), true);
    summed[0] = summed[1] = false;
    const auto count = static_cast<double>(pixels);
    if (given.is_backward)
      return spread_evenly<T>(context, given.dy, summed, given.outputs[0], count);
    if (store_sums<T>(context, given.inputs[0], summed, given.outputs[0], count)) return;
  }
  const PoolingWindows windows = windows_of(given, pixels);
  const auto kernels = PoolingKernels<T>::of(context.target);
  const bool is_maximum = given.op.starts_with("max_pool");
  const Pieces<T> x(context, given.inputs[0]), dy(context, given.dy),
      output(context, given.outputs[0]);
  for_each_item(context, shape[0] * shape[1], pixels, [&](std::int64_t plane) {
    const InputPiece image(x, plane * pixels, is_maximum || !given.is_backward ? pixels : 0);
    if (!given.is_backward) {
      const OutputPiece y(output, plane * results, results);
      (is_maximum ? kernels.maxima : kernels.weigh)(windows, image.data(), y.data());
      return y.commit();
    }
    const InputPiece upstream(dy, plane * results, results);
    const OutputPiece dx(output, plane * pixels, pixels);
    is_maximum ? kernels.route(windows, image.data(), upstream.data(), dx.data())
               : kernels.spread(windows, upstream.data(), dx.data());
    dx.commit();
  });
}

}  // namespace

void pooling(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_pooling<float>, run_pooling<double>);
}

}  // namespace gradgate::cpu
