// sort and topk.

#include <cmath>
#include <numeric>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

// The places of a row's first `count` elements in order. Equal ones keep theirs.
template <class T>
Shape places_in_order(const T* row, std::int64_t length, std::int64_t count, bool descends) {
  const auto is_below = [](T a, T b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  const auto comes_first = [&](std::int64_t a, std::int64_t b) {
    const T low = row[descends ? b : a], high = row[descends ? a : b];
    return is_below(low, high) || (a < b && !is_below(high, low));
  };
  Shape places(length);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::nth_element(places, places.begin() + count, comes_first);
  places.resize(count);
  std::ranges::sort(places, comes_first);
  return places;
}

template <class T>
void run_ordering(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const std::int64_t count = given.y_shape[given.axis()];
  const bool descends = given.flag(given.op == "sort" ? "descending" : "largest");
  const Source<T> x(context, given.inputs[0].with_last(rows.axes));
  const Source<T> dy(context, given.is_backward ? given.dy.with_last(rows.axes) : given.dy);
  const Result<T> result(context, given.outputs[0].with_last(rows.axes));
  Shape indices(given.is_backward ? 0 : rows.count * count);
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    if (given.is_backward) std::fill_n(result.data() + start, rows.length, T(0));
    std::int64_t slot = row * count;
    for (const std::int64_t place :
         places_in_order(x.data() + start, rows.length, count, descends)) {
      if (given.is_backward) {
        result[start + place] = dy[slot++];
      } else {
        result[slot] = x[start + place];
        indices[slot++] = place;
      }
    }
  });
  result.commit();
  if (given.is_backward) return;
  const View output = given.outputs[1].with_last(rows.axes);
  plugin::copy(view_of(indices.data(), output.shape), output);
}

}  // namespace

void ordering(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_ordering<float>, run_ordering<double>);
}

}  // namespace gradgate::cpu
