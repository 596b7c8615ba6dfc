// Pooling and resizing, one image at a time.

#include <cmath>
#include <limits>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/sums.hpp"

namespace gradgate::cpu {
namespace {

// What one position of y reads along one axis: `count` pixels, `step` apart.
struct Reach {
  std::int64_t first, count;
  std::int64_t step = 1;
  double weight = 1;
  double last_weight = weight;  // Only interpolation weighs its two pixels differently.

  std::int64_t at(std::int64_t tap) const { return first + tap * step; }
  double weight_at(std::int64_t tap) const { return tap == 0 ? weight : last_weight; }
};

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

// Each line of y is made in two steps: down the lines of x that it reads, and then across.
template <class T>
class Pooling {
 public:
  Pooling(const Context& context, const Arguments& given)
      : columns_(reaches(given, 1)),
        width_(given.inputs[0].shape.back()),
        larger_(context.target, "maximum") {
    const std::int64_t fixed =
        given.has("divisor_override") ? given.integer("divisor_override") : 0;
    const auto divisor = static_cast<double>(fixed == 0 ? 1 : fixed);
    const std::int64_t height = given.inputs[0].shape[given.inputs[0].rank() - 2];
    const std::vector<Reach> rows = reaches(given, 2);
    for (const Reach& slice : reaches(given, 3)) {
      for (const Reach& row : rows) {
        std::vector<Line>& read = lines_.emplace_back();
        for (std::int64_t deep = 0; deep < slice.count; ++deep) {
          for (std::int64_t down = 0; down < row.count; ++down) {
            read.push_back({(slice.at(deep) * height + row.at(down)) * width_,
                            slice.weight * row.weight_at(down) / divisor});
          }
        }
      }
    }
  }

  // Of more precision and range, so that a plain loop neither drifts nor overflows.
  using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;

  void weigh(const T* image, T* y) const {
    const Scratch<Wide> scratch(width_);
    Wide* sums = scratch.data();
    for (const std::vector<Line>& read : lines_) {
      std::fill_n(sums, width_, 0);
      for (const auto& [start, weight] : read) add_scaled(image + start, weight, sums);
      for (const Reach& column : columns_) {
        Wide total = 0;
        for (std::int64_t tap = 0; tap < column.count; ++tap)
          total += column.weight_at(tap) * sums[column.at(tap)];
        *y++ = static_cast<T>(total);
      }
    }
  }

  void spread(const T* dy, Wide* dx) const {
    const Scratch<Wide> scratch(width_);
    Wide* sums = scratch.data();
    for (const std::vector<Line>& read : lines_) {
      std::fill_n(sums, width_, 0);
      for (const Reach& column : columns_) {
        const Wide upstream = *dy++;
        for (std::int64_t tap = 0; tap < column.count; ++tap)
          sums[column.at(tap)] += column.weight_at(tap) * upstream;
      }
      for (const auto& [start, weight] : read) add_scaled(sums, weight, dx + start);
    }
  }

  void maxima(const T* image, T* y) const {
    for_each_window(image, [&](auto&, auto&, auto*, T best) { *y++ = best; });
  }

  // To a pixel that holds the maximum, or a NaN. The searches have no branch to mispredict.
  void route(const T* image, const T* dy, Wide* dx) const {
    for_each_window(image, [&](auto& read, const Reach& column, const T* largest, T best) {
      const T upstream = *dy++;
      if (read.empty() || column.count == 0) return;
      const auto last_holder = [best](std::int64_t count, const auto& value_at) {
        std::int64_t found = 0;
        for (std::int64_t tap = 1; tap < count; ++tap)
          found = std::max(found, tap * static_cast<std::int64_t>(value_at(tap) >= best));
        return found;
      };
      const auto first_nan = [](std::int64_t count, const auto& value_at) {
        std::int64_t tap = 0;
        while (tap + 1 < count && !std::isnan(value_at(tap))) ++tap;
        return tap;
      };
      const auto holder = [&](std::int64_t count, const auto& value_at) {
        return std::isnan(best) ? first_nan(count, value_at) : last_holder(count, value_at);
      };
      const std::int64_t across =
          column.at(holder(column.count, [&](auto tap) { return largest[column.at(tap)]; }));
      const std::int64_t down =
          holder(std::ssize(read), [&](auto tap) { return image[read[tap].start + across]; });
      dx[read[down].start + across] += upstream;
    });
  }

 private:
  struct Line {
    std::int64_t start;
    double weight;
  };

  template <class Term>
  void add_scaled(const Term* __restrict terms, double weight, Wide* __restrict sums) const {
    constexpr std::int64_t kAtOnce = 8;  // A fixed count, which the compiler vectorises.
    std::int64_t first = 0;
    for (; first + kAtOnce <= width_; first += kAtOnce) {
      for (std::int64_t step = 0; step < kAtOnce; ++step)
        sums[first + step] += weight * static_cast<Wide>(terms[first + step]);
    }
    for (; first < width_; ++first) sums[first] += weight * static_cast<Wide>(terms[first]);
  }

  // Calls visit(its lines, its columns, the maxima down those lines, its own maximum).
  template <class Visit>
  void for_each_window(const T* image, const Visit& visit) const {
    const Scratch<T> scratch(width_);
    T* largest = scratch.data();
    for (const std::vector<Line>& read : lines_) {
      read.empty() ? fill_with(largest, width_, -std::numeric_limits<T>::infinity())
                   : void(std::copy_n(image + read[0].start, width_, largest));
      for (std::size_t line = 1; line < read.size(); ++line)
        larger_.map({{largest, image + read[line].start}}, width_, largest);
      const bool has_nan = std::isnan(larger_.largest(largest, width_));
      for (const Reach& column : columns_) {
        T best = -std::numeric_limits<T>::infinity();
        for (std::int64_t tap = 0; tap < column.count; ++tap)
          best = std::max(best, largest[column.at(tap)]);
        for (std::int64_t tap = 0; has_nan && tap < column.count; ++tap) {
          if (std::isnan(largest[column.at(tap)])) best = largest[column.at(tap)];
        }
        visit(read, column, largest, best);
      }
    }
  }

  std::vector<Reach> columns_;
  std::vector<std::vector<Line>> lines_;  // For each line of y.
  std::int64_t width_;
  RowRule<T> larger_;
};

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
  const Pooling<T> op(context, given);
  const bool is_maximum = given.op.starts_with("max_pool");
  const Pieces<T> x(context, given.inputs[0]), dy(context, given.dy),
      output(context, given.outputs[0]);
  for_each_item(context, shape[0] * shape[1], pixels, [&](std::int64_t plane) {
    const InputPiece image(x, plane * pixels, is_maximum || !given.is_backward ? pixels : 0);
    if (!given.is_backward) {
      const OutputPiece y(output, plane * results, results);
      is_maximum ? op.maxima(image.data(), y.data()) : op.weigh(image.data(), y.data());
      return y.commit();
    }
    const InputPiece upstream(dy, plane * results, results);
    const Scratch<typename Pooling<T>::Wide> sums(pixels);
    std::fill_n(sums.data(), pixels, 0);
    is_maximum ? op.route(image.data(), upstream.data(), sums.data())
               : op.spread(upstream.data(), sums.data());
    const OutputPiece dx(output, plane * pixels, pixels);
    std::transform(sums.data(), sums.data() + pixels, dx.data(),
                   [](auto sum) { return static_cast<T>(sum); });
    dx.commit();
  });
}

}  // namespace

void pooling(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_pooling<float>, run_pooling<double>);
}

}  // namespace gradgate::cpu
