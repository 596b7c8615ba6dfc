// Pooling and resizing, one image at a time.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

// What one position of y reads along one axis: `count` pixels, `step` apart.
struct Reach {
  std::int64_t first, count;
  std::int64_t step = 1;
  double weight = 1;
  double last_weight = weight;  // Only interpolation weighs its two pixels differently.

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

// What one element of y reads.
struct Box {
  const Reach &slice, &row, &column;
  std::int64_t height, width;

  // Calls visit(pixel, weight).
  template <class Visit>
  void for_each_pixel(const Visit& visit) const {
    for (std::int64_t deep = 0; deep < slice.count; ++deep) {
      for (std::int64_t down = 0; down < row.count; ++down) {
        const std::int64_t line =
            (slice.first + deep * slice.step) * height + row.first + down * row.step;
        const double weight = slice.weight * row.weight_at(down);
        for (std::int64_t across = 0; across < column.count; ++across) {
          visit(line * width + column.first + across * column.step,
                weight * column.weight_at(across));
        }
      }
    }
  }

  // The first of the largest pixels, or a NaN; -1 if there is none.
  template <class T>
  std::int64_t largest_in(const T* image) const {
    std::int64_t best = -1;
    for_each_pixel([&](std::int64_t pixel, double) {
      if (best < 0 || image[pixel] > image[best] || std::isnan(image[pixel])) best = pixel;
    });
    return best;
  }
};

template <class T>
void run_pooling(const Context& context, const Arguments& given) {
  const Shape& shape = given.inputs[0].shape;
  const std::vector<Reach> slices = reaches(given, 3), rows = reaches(given, 2),
                           columns = reaches(given, 1);
  const bool is_maximum = given.op.starts_with("max_pool");
  const std::int64_t fixed = given.has("divisor_override") ? given.integer("divisor_override") : 0;
  const auto divisor = static_cast<double>(fixed == 0 ? 1 : fixed);
  const std::int64_t pixels = plugin::product({shape.begin() + 2, shape.end()});
  const Source<T> x(context, given.inputs[0]);
  const Source<T> dy(context, given.dy);
  Totals totals(given.outputs[0].size());
  for_each_item(context, shape[0] * shape[1], pixels, [&](std::int64_t plane) {
    const T* image = x.data() + plane * pixels;
    std::int64_t output = plane * std::ssize(slices) * std::ssize(rows) * std::ssize(columns);
    const auto add = [&](std::int64_t pixel, double weight) {
      given.is_backward ? totals[plane * pixels + pixel].add(dy[output] * weight / divisor)
                        : totals[output].add(image[pixel] * weight / divisor);
    };
    for (const Reach& slice : slices) {
      for (const Reach& row : rows) {
        for (const Reach& column : columns) {
          const Box box{slice, row, column, shape[shape.size() - 2], shape.back()};
          if (!is_maximum) {
            box.for_each_pixel(add);
          } else if (const std::int64_t best = box.largest_in(image); best >= 0) {
            add(best, 1);
          } else if (!given.is_backward) {
            totals[output].add(-HUGE_VAL);
          }
          ++output;
        }
      }
    }
  });
  store_totals<T>(context, totals, given.outputs[0]);
}

}  // namespace

void pooling(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_pooling<float>, run_pooling<double>);
}

}  // namespace gradgate::cpu
