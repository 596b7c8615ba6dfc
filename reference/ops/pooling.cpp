// Pooling and resizing of [N, C, H, W], and pooling of [N, C, D, H, W].

#include <algorithm>

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// For each position of y along one axis, the positions of x that it reads.
template <class Scalar>
struct Taps {
  struct Tap {
    std::int64_t position;
    Scalar weight;
  };
  std::vector<Tap> taps;
  double divisor = 1;
};

template <class Scalar>
using AxisTaps = std::vector<Taps<Scalar>>;

enum class Method : std::uint8_t { window, adaptive, bilinear, nearest };

std::int64_t output_extent(Method method, const Attributes& attributes, std::size_t axis,
                           std::int64_t extent) {
  if (method != Method::window) return attributes.integers("output_size")[axis];
  return SlidingWindow(attributes, axis).count(extent, attributes.boolean("ceil_mode"));
}

template <class Scalar>
Taps<Scalar> window_taps(const Attributes& attributes, const SlidingWindow& window,
                         std::int64_t output, std::int64_t extent) {
  const bool counts_padding =
      attributes.find("count_include_pad") != nullptr && attributes.boolean("count_include_pad");
  Taps<Scalar> result{{}, 0};
  for (std::int64_t tap = 0; tap < window.size; ++tap) {
    const std::int64_t position = window.position(output, tap);
    const bool is_inside = position >= 0 && position < extent;
    if (is_inside) result.taps.push_back({position, 1.0});
    if (counts_padding ? position < extent + window.padding : is_inside) ++result.divisor;
  }
  return result;
}

// The rounded coordinate may fall between a different pair of pixels. So every pixel that it could
// touch gets a hat-function weight, which carries the coordinate's error.
template <class Scalar>
Taps<Scalar> bilinear_taps(bool aligns_corners, std::int64_t output, std::int64_t count,
                           std::int64_t extent) {
  const auto number = [](std::int64_t whole) { return Scalar(static_cast<double>(whole)); };
  Scalar place = 0.0;
  if (!aligns_corners) place = number(extent) / number(count) * (number(output) + 0.5) - 0.5;
  if (aligns_corners && count > 1) place = number(extent - 1) / number(count - 1) * number(output);
  place = minimum(maximum(place, Scalar(0.0)), number(extent - 1));
  const double doubt = std::min(error_of(place), 1.0);
  const auto first = static_cast<std::int64_t>(std::max(value_of(place) - doubt, 0.0));
  const auto last = std::min(static_cast<std::int64_t>(value_of(place) + doubt) + 1, extent - 1);
  Taps<Scalar> result;
  for (std::int64_t position = first; position <= last; ++position) {
    result.taps.push_back(
        {position, maximum(1.0 - absolute(place - number(position)), Scalar(0.0))});
  }
  return result;
}

// Kernels compute the position in f32 in every type. Where that may round across a whole number,
// either pixel is right.
template <class Scalar>
Taps<Scalar> nearest_taps(std::int64_t output, std::int64_t count, std::int64_t extent) {
  const double scale = static_cast<double>(extent) / static_cast<double>(count);
  const double place = static_cast<double>(output * extent) / static_cast<double>(count);
  const bool is_exact =
      round_to(DType::f32, scale) == scale && round_to(DType::f32, place) == place;
  const double doubt = is_exact ? 0 : 3 * unit_roundoff(DType::f32) * place;
  const auto first = static_cast<std::int64_t>(place - doubt);
  const auto last = std::min(static_cast<std::int64_t>(place + doubt), extent - 1);
  Taps<Scalar> result;
  for (std::int64_t position = first; position <= last; ++position) {
    result.taps.push_back(
        {position, share<Scalar>(position == output * extent / count, first < last)});
  }
  return result;
}

template <class Scalar>
AxisTaps<Scalar> taps_of(Method method, const Attributes& attributes, std::size_t axis,
                         std::int64_t extent) {
  const std::int64_t count = output_extent(method, attributes, axis, extent);
  AxisTaps<Scalar> all(count);
  for (std::int64_t output = 0; output < count; ++output) {
    if (method == Method::window) {
      all[output] =
          window_taps<Scalar>(attributes, SlidingWindow(attributes, axis), output, extent);
    } else if (method == Method::bilinear) {
      all[output] =
          bilinear_taps<Scalar>(attributes.boolean("align_corners"), output, count, extent);
    } else if (method == Method::nearest) {
      all[output] = nearest_taps<Scalar>(output, count, extent);
    } else {
      const std::int64_t end = ((output + 1) * extent + count - 1) / count;
      for (std::int64_t position = output * extent / count; position < end; ++position) {
        all[output].taps.push_back({position, 1.0});
      }
      all[output].divisor = static_cast<double>(all[output].taps.size());
    }
  }
  return all;
}

std::int64_t pixel_count(const Shape& images) {
  return element_count({images.begin() + 2, images.end()});
}

// Each window of `outer` with each of `inner`, whose axis has this extent.
template <class Scalar, class Visit>
void for_each_crossing(const AxisTaps<Scalar>& outer, const AxisTaps<Scalar>& inner,
                       std::int64_t first, std::int64_t extent, bool is_weighted, Visit visit) {
  Taps<Scalar> window;
  for (const Taps<Scalar>& row : outer) {
    for (const Taps<Scalar>& column : inner) {
      window.taps.clear();
      window.divisor = row.divisor * column.divisor;
      for (const auto& down : row.taps) {
        for (const auto& across : column.taps) {
          window.taps.push_back({first + down.position * extent + across.position,
                                 is_weighted ? down.weight * across.weight : down.weight});
        }
      }
      visit(window);
    }
  }
}

// Calls visit(y's element, the taps of x's elements) for every window.
template <class Scalar, class Visit>
void for_each_window(Method method, const Attributes& attributes, const Shape& x, Visit visit) {
  const auto along = [&](std::size_t axis) {
    return taps_of<Scalar>(method, attributes, axis, x[2 + axis]);
  };
  AxisTaps<Scalar> rows = along(0);
  if (x.size() == 5) {
    for_each_crossing(std::exchange(rows, {}), along(1), 0, x[3], false,
                      [&](const Taps<Scalar>& row) { rows.push_back(row); });
  }
  const AxisTaps<Scalar> columns = along(x.size() - 3);
  const AttributeValue* fixed = attributes.find("divisor_override");
  const auto divisor = static_cast<double>(fixed == nullptr ? 0 : std::get<std::int64_t>(*fixed));
  const bool is_weighted = method == Method::bilinear || method == Method::nearest;
  const std::int64_t pixels = pixel_count(x);
  std::int64_t output = 0;
  for (std::int64_t plane = 0; plane < x[0] * x[1]; ++plane) {
    for_each_crossing(rows, columns, plane * pixels, x.back(), is_weighted,
                      [&](Taps<Scalar>& window) {
                        if (divisor != 0) window.divisor = divisor;
                        visit(output++, window);
                      });
  }
}

// A kernel may or may not multiply a NaN by a weight that is zero, or nearly.
template <class Scalar>
Scalar weighted(const Scalar& value, const Scalar& weight, Output<Scalar>& output,
                std::int64_t index) {
  if (!is_finite(value)) output.allow_nan(index);
  return selected(value, weight);
}

// Accepts the range of the candidate pixels. A weight for each would also accept their sum, or 0.
template <class Scalar>
void set_any_one_of(const Taps<Scalar>& window, const Input<Scalar>& x, Output<Scalar>& output,
                    std::int64_t index) {
  Scalar least = HUGE_VAL, largest = -HUGE_VAL;
  for (const auto& tap : window.taps) {
    if (is_finite(x[tap.position])) {
      least = minimum(least, x[tap.position]);
      largest = maximum(largest, x[tap.position]);
    } else {
      output.allow_nan(index);
    }
  }
  output.set(index, is_finite(least) ? least + (largest - least) * share<Scalar>(true, true)
                                     : Scalar(std::nan("")));
}

template <class Scalar>
void average_forward(Method method, Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  Output<Scalar>& y = call.outputs[0];
  for_each_window<Scalar>(method, call.attributes, x.shape(), [&](auto output, const auto& window) {
    if (kCarriesBound<Scalar> && method == Method::nearest && window.taps.size() > 1) {
      return set_any_one_of(window, x, y, output);
    }
    Sum<Scalar> sum;
    for (const auto& tap : window.taps) sum.add(weighted(x[tap.position], tap.weight, y, output));
    y.set(output, sum.total() / window.divisor);
  });
}

template <class Scalar>
void average_backward(Method method, Call<Scalar>& call) {
  const Shape& x = call.inputs[1].shape();
  std::vector<Sum<Scalar>> sums(element_count(x));
  for_each_window<Scalar>(method, call.attributes, x, [&](auto output, const auto& window) {
    const Scalar upstream = call.inputs[0][output] / window.divisor;
    for (const auto& tap : window.taps) {
      sums[tap.position].add(weighted(upstream, tap.weight, call.outputs[0], tap.position));
    }
  });
  set_totals(call.outputs[0], sums);
}

template <class Scalar>
Scalar largest_in(const Taps<Scalar>& window, const Input<Scalar>& x) {
  Scalar largest = -HUGE_VAL;
  for (const auto& tap : window.taps) largest = maximum(largest, without_error(x[tap.position]));
  return largest;
}

template <class Scalar>
void maximum_forward(Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  for_each_window<Scalar>(Method::window, call.attributes, x.shape(),
                          [&](auto output, auto& window) {
                            call.outputs[0].set(output, rounded(largest_in(window, x)));
                          });
}

template <class Scalar>
void maximum_backward(Call<Scalar>& call) {
  const auto& x = call.inputs[1];
  std::vector<Sum<Scalar>> sums(x.size());
  for_each_window<Scalar>(
      Method::window, call.attributes, x.shape(), [&](auto output, auto& window) {
        const Scalar largest = largest_in(window, x);
        const Scalar dy = call.inputs[0][output];
        const auto is_largest = [&](auto& tap) { return x[tap.position].value == largest.value; };
        const bool is_tied = std::ranges::count_if(window.taps, is_largest) > 1;
        const bool has_no_maximum = !(value_of(largest) > -HUGE_VAL);
        for (const auto& tap : window.taps) {
          const bool is_in_doubt = has_no_maximum || (is_tied && is_largest(tap));
          if (has_no_maximum || !is_finite(dy)) call.outputs[0].allow_nan(tap.position);
          if (is_in_doubt || is_largest(tap)) {
            sums[tap.position].add(selected(dy, share<Scalar>(true, is_in_doubt)));
          }
        }
      });
  set_totals(call.outputs[0], sums);
}

// The place in its image of each window's first largest pixel, and the range of any others.
template <class Scalar>
void maximum_places(Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  const std::int64_t pixels = pixel_count(x.shape());
  for_each_window<Scalar>(
      Method::window, call.attributes, x.shape(), [&](auto output, auto& window) {
        const Scalar largest = largest_in(window, x);
        std::optional<Scalar> place;
        for (const auto& tap : window.taps) {
          if (!is_nan(x[tap.position]) && !(x[tap.position].value == largest.value)) continue;
          const Scalar own(static_cast<double>(tap.position % pixels));
          place = covering(place.value_or(own), own);
        }
        if (place) call.outputs[0].set(output, *place);
      });
}

// 0 for an index that names one of its window's largest pixels, and otherwise 1.
template <class Scalar>
void misplaced_maxima(Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  const std::int64_t pixels = pixel_count(x.shape());
  for_each_window<Scalar>(
      Method::window, call.attributes, x.shape(), [&](auto output, auto& window) {
        const Scalar largest = largest_in(window, x);
        const bool fits = std::ranges::any_of(window.taps, [&](const auto& tap) {
          return static_cast<double>(tap.position % pixels) == value_of(call.inputs[1][output]) &&
                 (is_nan(x[tap.position]) || x[tap.position].value == largest.value);
        });
        call.outputs[0].set(output, Scalar(fits || window.taps.empty() ? 0.0 : 1.0));
      });
}

// Each image's dx sums to its dy, however ties are shared.
template <class Scalar>
void window_shares_residual(Call<Scalar>& call) {
  const auto& x = call.inputs[1];
  const std::int64_t pixels = pixel_count(x.shape());
  const std::int64_t windows = pixel_count(call.inputs[0].shape());
  std::vector<Sum<Scalar>> sums(x.size() / pixels);
  for_each_window<Scalar>(
      Method::window, call.attributes, x.shape(), [&](auto output, auto& window) {
        const Scalar dy = rounded(rounded(call.inputs[0][output]));
        sums[output / windows].add(is_finite(largest_in(window, x)) ? -dy : unjudged(dy));
      });
  for (std::int64_t index = 0; index < x.size(); ++index)
    sums[index / pixels].add(call.inputs[2][index]);
  for (std::int64_t plane = 0; plane < std::ssize(sums); ++plane) {
    call.outputs[0].set(plane * pixels, sums[plane].total());
  }
}

Op image_op(Method method, const std::string& name, const char* formulas) {
  Op op(name);
  const std::size_t rank = op.attributes[0].length;
  op.formulas = formulas;
  op.bound = "Sums may be taken in any order.";
  op.mathematics = Mathematics::from([=](auto& call) { average_forward(method, call); });
  std::vector<Axis> axes = {Axis::batch("N"), {"C", false, 1, 1 << 12}};
  for (const ImageAxis& axis : image_axes(rank)) axes.push_back({axis.name, true, 1});
  op.cases.axes = [axes](auto&) { return axes; };
  op.cases.further_work = [=](const Attributes& attributes, const Extents& extents) {
    double terms = 1;
    for (const auto& axis : extents) terms *= static_cast<double>(axis.second);
    for (std::size_t axis = 0; method == Method::window && axis < rank; ++axis) {
      const SlidingWindow window(attributes, axis);
      terms *= static_cast<double>(window.size) / static_cast<double>(window.stride);
    }
    return terms / 2;
  };
  op.cases.shapes = [=](const Attributes& attributes, const Extents& extents) {
    Shape x;
    for (const Axis& axis : axes) x.push_back(extents.at(axis.name));
    for (std::size_t axis = 0; method == Method::window && axis < rank; ++axis) {
      // Wide enough that every window of a dilated kernel holds a pixel.
      const SlidingWindow window(attributes, axis);
      x[2 + axis] = std::max({x[2 + axis], window.least_extent(), window.dilation});
    }
    return std::vector<Shape>{x};
  };
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
    scenarios.push_back({3, {{"x", {positive, -1}}}});  // Negative, to expose zero padding.
    return scenarios;
  };
  op.cases.violations = {
      {"x has rank 6", [](TensorTypes& inputs) { inputs[0].shape.resize(6, 1); }}};
  op.cases.model_layers = {rank == 2
                               ? Extents{{"N", 1}, {"C", 64}, {"H", 112}, {"W", 112}}
                               : Extents{{"N", 1}, {"C", 32}, {"D", 8}, {"H", 56}, {"W", 56}}};
  op.cases.is_costly = true;
  return op;
}

void add_average(Catalogue& catalogue, Method method, Op op) {
  add_pair(catalogue, std::move(op),
           {"Each pixel gets the sum of dy times its weight; only x's shape is read",
            Mathematics::from([=](auto& call) { average_backward(method, call); })});
}

void add_max_pool(Catalogue& catalogue, const std::string& name) {
  Op op =
      image_op(Method::window, name, "y = the largest pixel in the window, or NaN if it holds one");
  op.conventions = R"(Padding is -inf. Tied pixels may share dy in any way.
Under a window with a NaN or only -inf, any pixel may take dy, or be NaN.)";
  op.mathematics = Mathematics::from([](auto& call) { maximum_forward(call); });
  op.largest_integer_sum = largest_copied_sum;
  op.dropped_nan = -HUGE_VAL;
  Op saved = saved_tensor_of(op,
                             operand(Role::index, "indices", join(op.outputs[0].axes, ", "),
                                     "of each window's largest pixel, counted through its image"),
                             Mathematics::from([](auto& call) { maximum_places(call); }));
  saved.identities = {{"an index names a largest pixel of its window", "indices",
                       Mathematics::from([](auto& call) { misplaced_maxima(call); })}};
  op.saved = std::make_shared<Op>(std::move(saved));
  add_pair(catalogue, std::move(op),
           {"Each window's dy goes to its largest pixel",
            Mathematics::from([](auto& call) { maximum_backward(call); })})
      .identities = {{"an image's shares sum to its dy", "dx",
                      Mathematics::from([](auto& call) { window_shares_residual(call); })}};
}

}  // namespace

void define_pooling(Catalogue& catalogue) {
  for (const std::string rank : {"2d", "3d"}) {
    add_max_pool(catalogue, "max_pool" + rank);

    Op average = image_op(Method::window, "avg_pool" + rank,
                          "y = the sum of the window's pixels, over their count");
    average.conventions = "What overhangs the padding in ceil_mode is never counted.";
    add_average(catalogue, Method::window, std::move(average));

    add_average(
        catalogue, Method::adaptive,
        image_op(Method::adaptive, "adaptive_avg_pool" + rank,
                 "y[i] = the mean of x from floor(i * H / H') to before ceil((i + 1) * H / H')"));
  }

  Op bilinear = image_op(Method::bilinear, "resize_bilinear",
                         R"(y[i] interpolates x at max((i + 1/2) * H / H' - 1/2, 0)
With align_corners, at i * (H - 1) / (H' - 1))");
  bilinear.conventions =
      "There is no antialiasing. A NaN under a weight of 0 may or may not spread.";
  bilinear.bound = "The coordinate is rounded too, so the bound grows with the image.";
  add_average(catalogue, Method::bilinear, std::move(bilinear));

  Op nearest = image_op(Method::nearest, "resize_nearest", "y[i] = x[floor(i * H / H')]");
  nearest.conventions = "Where that position could round either way in f32, either pixel passes.";
  add_average(catalogue, Method::nearest, std::move(nearest));
}

}  // namespace gradgate
