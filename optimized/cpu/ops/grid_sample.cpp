// grid_sample2d.

#include <array>
#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

struct GridTap {
  std::int64_t pixel = -1;  // -1 if it lies outside.
  double weight = 0, slope = 0;
};

// Turns the grid's coordinates along one axis into the two pixels that each reads.
class GridAxis {
 public:
  GridAxis(const Arguments& given, std::int64_t extent)
      : last_(static_cast<double>(extent - 1)),
        overhang_(given.flag("align_corners") ? 0 : 0.5),
        padding_(given.text("padding_mode")),
        is_nearest_(given.text("mode") == "nearest") {}

  std::array<GridTap, 2> taps(double coordinate) const {
    if (!std::isfinite(coordinate))
      plugin::throw_invalid("grid holds a coordinate that is not finite");
    const double span = last_ + 2 * overhang_;
    double from_edge = (coordinate + 1) * span / 2, slope = span / 2;
    if (padding_ == "reflection" && span > 0) {
      from_edge = std::remainder(from_edge, 2 * span);
      slope = std::copysign(slope, from_edge);
      from_edge = std::fabs(from_edge);
    }
    double place = from_edge - overhang_;
    if (padding_ != "zeros" && !(place > 0 && place < last_)) {
      place = std::clamp(place, 0.0, last_);
      slope = 0;
    }
    if (is_nearest_) return {tap(std::nearbyint(place), 1, 0), {}};
    const double before = std::floor(place);
    return {tap(before, before + 1 - place, -slope), tap(before + 1, place - before, slope)};
  }

 private:
  GridTap tap(double pixel, double weight, double slope) const {
    return pixel < 0 || pixel > last_ ? GridTap()
                                      : GridTap{static_cast<std::int64_t>(pixel), weight, slope};
  }

  double last_, overhang_;
  std::string_view padding_;
  bool is_nearest_;
};

template <class T>
void run_grid_sample(const Context& context, const Arguments& given) {
  const Shape& shape = given.inputs[0].shape;
  const std::int64_t points = given.y_shape[2] * given.y_shape[3];
  const GridAxis down(given, shape[2]), across(given, shape[3]);
  const Source<T> x(context, given.inputs[0]), grid(context, given.inputs[1]),
      dy(context, given.dy);
  Totals totals(given.outputs[0].size()),
      grid_totals(given.is_backward ? given.inputs[1].size() : 0);
  for (std::int64_t point = 0; point < shape[0] * points; ++point) {
    const std::array columns = across.taps(grid[2 * point]);
    for (const GridTap& row : down.taps(grid[2 * point + 1])) {
      for (const GridTap& column : columns) {
        for (std::int64_t channel = 0; channel < shape[1] && row.pixel >= 0 && column.pixel >= 0;
             ++channel) {
          const std::int64_t plane = point / points * shape[1] + channel,
                             result = plane * points + point % points;
          const std::int64_t pixel = (plane * shape[2] + row.pixel) * shape[3] + column.pixel;
          if (!given.is_backward) {
            totals[result].add(row.weight * column.weight * x[pixel]);
            continue;
          }
          totals[pixel].add(row.weight * column.weight * dy[result]);
          grid_totals[2 * point].add(row.weight * column.slope * dy[result] * x[pixel]);
          grid_totals[2 * point + 1].add(row.slope * column.weight * dy[result] * x[pixel]);
        }
      }
    }
  }
  store_totals<T>(context, totals, given.outputs[0]);
  if (given.is_backward) store_totals<T>(context, grid_totals, given.outputs[1]);
}

}  // namespace

void grid_sample(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_grid_sample<float>, run_grid_sample<double>);
}

}  // namespace gradgate::cpu
