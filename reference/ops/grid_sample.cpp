// grid_sample2d.

#include <algorithm>

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

// A pixel along one axis that a coordinate may read.
template <class Scalar>
struct Neighbour {
  std::int64_t position;
  Scalar weight;
  Scalar slope;  // Of the weight, in the grid's coordinate.
};

// A place in pixels, and its slope in the grid's coordinate.
template <class Scalar>
struct Place {
  Scalar value, slope;

  void clamp(double low, double high) {
    const Scalar zero = 0.0;
    slope = if_greater(value, Scalar(low), if_greater(Scalar(high), value, slope, zero), zero);
    value = minimum(maximum(value, Scalar(low)), Scalar(high));
  }

  // Folds it into the interval, as two facing mirrors would.
  void reflect(double low, double high) {
    if (low == high) return clamp(low, high);
    const double period = 2 * (high - low);
    const Scalar offset = value - low - period * std::round((value_of(value) - low) / period);
    slope = if_greater(offset, Scalar(0.0), slope, -slope);
    slope = if_greater(Scalar(high - low), absolute(offset), slope, -slope);
    value = absolute(offset) + low;
  }
};

// A rounded coordinate may fall between other pixels, so each that it could touch is listed.
template <class Scalar>
std::vector<Neighbour<Scalar>> neighbours_of(const Attributes& attributes, const Scalar& coordinate,
                                             std::int64_t extent) {
  const bool aligns = attributes.boolean("align_corners");
  const std::string& padding = attributes.text("padding_mode");
  const auto last = static_cast<double>(extent - 1);
  const double half = aligns ? last / 2 : (last + 1) / 2, margin = aligns ? 0 : 0.5;
  Place<Scalar> place{(coordinate + 1.0) * half - margin, rounded(Scalar(half))};
  if (padding == "reflection") place.reflect(-margin, last + margin);
  if (padding != "zeros") place.clamp(0, last);

  std::vector<Neighbour<Scalar>> all;
  if (!is_finite(place.value)) throw InputError("grid holds a coordinate that is not finite");
  const double reach = 1 + error_of(place.value);
  const double low = std::clamp(std::ceil(value_of(place.value) - reach), 0.0, last + 1);
  const double high = std::clamp(std::floor(value_of(place.value) + reach), -1.0, last);
  const Scalar zero = 0.0, one = 1.0;
  for (auto position = static_cast<std::int64_t>(low); position <= static_cast<std::int64_t>(high);
       ++position) {
    const Scalar offset = place.value - static_cast<double>(position), distance = absolute(offset);
    if (attributes.text("mode") == "nearest") {
      all.push_back({position, if_greater(Scalar(0.5), distance, one, zero), zero});
    } else {
      const Scalar slope = if_greater(one, distance, if_greater(offset, zero, -one, one), zero);
      all.push_back({position, maximum(1.0 - distance, zero), slope * place.slope});
    }
  }
  return all;
}

// Calls visit(the point's first coordinate in grid, y's element, x's element, row, column) for each
// pixel that each element of y may read.
template <class Scalar, class Visit>
void for_each_read(const Attributes& attributes, const Shape& x, const Input<Scalar>& grid,
                   Visit visit) {
  const std::int64_t points = grid.shape()[1] * grid.shape()[2];
  for (std::int64_t point = 0; point < x[0] * points; ++point) {
    const auto columns = neighbours_of(attributes, grid[2 * point], x[3]);
    const auto rows = neighbours_of(attributes, grid[2 * point + 1], x[2]);
    for (std::int64_t channel = 0; channel < x[1]; ++channel) {
      const std::int64_t plane = point / points * x[1] + channel;
      for (const Neighbour<Scalar>& row : rows) {
        for (const Neighbour<Scalar>& column : columns) {
          visit(2 * point, plane * points + point % points,
                (plane * x[2] + row.position) * x[3] + column.position, row, column);
        }
      }
    }
  }
}

// A kernel may or may not multiply a NaN by a weight that is zero, or nearly.
template <class Scalar>
void add_weighted(const Scalar& value, const Scalar& weight, std::vector<Sum<Scalar>>& sums,
                  Output<Scalar>& output, std::int64_t index) {
  if (!is_finite(value)) output.allow_nan(index);
  sums[index].add(selected(value, weight));
}

template <class Scalar>
void sample_forward(Call<Scalar>& call) {
  const Input<Scalar>&x = call.inputs[0], &grid = call.inputs[1];
  std::vector<Sum<Scalar>> sums(grid.size() / 2 * x.shape()[1]);
  // Kernels read the pixel beyond a border and give it a weight of 0.
  allow_nan_in_runs(call.outputs[0], runs_not_finite(x, x.shape()[2] * x.shape()[3]),
                    grid.shape()[1] * grid.shape()[2]);
  for_each_read(call.attributes, x.shape(), grid,
                [&](auto, auto result, auto pixel, auto& row, auto& column) {
                  add_weighted(x[pixel], row.weight * column.weight, sums, call.outputs[0], result);
                });
  set_totals(call.outputs[0], sums);
}

template <class Scalar>
void sample_backward(Call<Scalar>& call) {
  const Input<Scalar>&dy = call.inputs[0], &x = call.inputs[1], &grid = call.inputs[2];
  std::vector<Sum<Scalar>> x_sums(x.size()), grid_sums(grid.size());
  if (dy.size() > 0) {
    const std::int64_t images = x.shape()[0];
    std::set<std::int64_t> spoilt = runs_not_finite(dy, dy.size() / images);
    allow_nan_in_runs(call.outputs[0], spoilt, x.size() / images);
    spoilt.merge(runs_not_finite(x, x.size() / images));
    allow_nan_in_runs(call.outputs[1], spoilt, grid.size() / images);
  }
  for_each_read(
      call.attributes, x.shape(), grid,
      [&](auto point, auto result, auto pixel, auto& row, auto& column) {
        add_weighted(dy[result], row.weight * column.weight, x_sums, call.outputs[0], pixel);
        const Scalar change = dy[result] * x[pixel];
        add_weighted(change, row.weight * column.slope, grid_sums, call.outputs[1], point);
        add_weighted(change, row.slope * column.weight, grid_sums, call.outputs[1], point + 1);
      });
  set_totals(call.outputs[0], x_sums);
  set_totals(call.outputs[1], grid_sums);
}

}  // namespace

void define_grid_sample(Catalogue& catalogue) {
  using enum Distribution;
  Op op("grid_sample2d");
  op.formulas =
      R"(y[n, c, i, j] interpolates x[n, c] at the column and the row that grid[n, i, j] gives
A coordinate g is the place ((g + 1) * W - 1) / 2, or (g + 1) * (W - 1) / 2 with align_corners.)";
  op.conventions =
      R"(The grid is finite. On a pixel's centre or a border, any slope between the two sides passes.
A NaN or an infinity must reach what depends on it, and may spread over its image.)";
  op.bound = "The coordinate is rounded too, so the bound grows with the image.";
  op.input("grid").plain_values = {uniform, 2.25, -1.125};
  op.computes_positions = true;
  op.mathematics = Mathematics::from([](auto& call) { sample_forward(call); });
  op.cases.axes = [](auto&) {
    return std::vector<Axis>{Axis::batch("N"),         {"C", false, 1}, {"H", false, 1, 1 << 10},
                             {"W", false, 1, 1 << 10}, {"P", true},     {"Q", true}};
  };
  op.axes.insert(op.axes.end(), {{"P", "H' in a generated case"}, {"Q", "W' in a generated case"}});
  op.cases.shapes = [](const Attributes&, const Extents& at) {
    return std::vector<Shape>{{at.at("N"), at.at("C"), at.at("H"), at.at("W")},
                              {at.at("N"), at.at("P"), at.at("Q"), 2}};
  };
  op.cases.further_work = [](const Attributes&, const Extents& at) {
    constexpr double kStepsForEachPoint = 12, kStepsForEachChannel = 6;
    return static_cast<double>(at.at("N")) * static_cast<double>(at.at("P")) *
           static_cast<double>(at.at("Q")) *
           (kStepsForEachPoint + kStepsForEachChannel * static_cast<double>(at.at("C")));
  };
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
    scenarios.insert(scenarios.end(), {{4, {{"grid", {normal, 2}}}},
                                       {2, {{"grid", {integers, 0.5}}}},
                                       {1, {{"grid", {normal, 0x1p-4}}}}});
    return scenarios;
  };
  op.cases.violations = {longer_axis("grid", 1, -1), longer_axis("grid", 1, 0)};
  op.cases.is_costly = true;
  add_pair(catalogue, std::move(op),
           {"Each pixel gets the sum of dy times its weight;  dgrid = the sum of dy times the "
            "image's slope",
            Mathematics::from([](auto& call) { sample_backward(call); })});
}

}  // namespace gradgate
