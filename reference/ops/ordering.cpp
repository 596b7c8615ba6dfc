// sort and topk.

#include <algorithm>
#include <numeric>

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

bool is_set(const Attributes& attributes, const char* name) {
  return attributes.find(name) != nullptr && attributes.boolean(name);
}

// The rows of x, and the matching ones of y.
struct OrderedRows {
  Rows x, y;

  OrderedRows(Shape shape, const Attributes& attributes) : x(shape, attributes), y(x) {
    if (attributes.find("k") == nullptr) return;
    shape[resolve_axis(attributes.integer("axis"), shape.size())] = attributes.integer("k");
    y = Rows(shape, attributes);
  }
};

// Calls visit(x's start, y's start, the first slot, places) for each run of a row's elements whose
// order is open: those that are equal, unless the sort is stable.
template <class Scalar, class Visit>
void for_each_tie(const OrderedRows& rows, const Input<Scalar>& x, const Attributes& attributes,
                  Visit visit) {
  const bool descends = is_set(attributes, "descending") || is_set(attributes, "largest");
  const bool is_stable = is_set(attributes, "stable");
  std::vector<double> keys(rows.x.steps.size());
  Offsets order(keys.size());
  const auto precedes = [&](std::int64_t first, std::int64_t second) {
    const double low = keys[descends ? second : first], high = keys[descends ? first : second];
    return low < high || (std::isnan(high) && !std::isnan(low));
  };
  for (std::size_t row = 0; row < rows.x.starts.size(); ++row) {
    const std::int64_t start = rows.x.starts[row];
    for (std::size_t place = 0; place < keys.size(); ++place)
      keys[place] = value_of(x[start + rows.x.steps[place]]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, precedes);
    for (std::size_t slot = 0, end = 1; slot < order.size(); slot = end++) {
      while (!is_stable && end < order.size() && !precedes(order[slot], order[end])) ++end;
      visit(start, rows.y.starts[row], slot, std::span(order).subspan(slot, end - slot));
    }
  }
}

template <class Scalar>
void order_forward(Call<Scalar>& call) {
  const Input<Scalar>& x = call.inputs[0];
  const OrderedRows rows(x.shape(), call.attributes);
  for_each_tie(rows, x, call.attributes, [&](auto from, auto to, auto slot, auto places) {
    for (const std::int64_t place : places) {
      if (slot >= rows.y.steps.size()) return;
      const std::int64_t index = to + rows.y.steps[slot++];
      const auto doubt =
          static_cast<double>(std::max(place - places.front(), places.back() - place));
      call.outputs[0].set(index, x[from + rows.x.steps[place]]);
      call.outputs[1].set(index, widened(Scalar(static_cast<double>(place)), doubt));
    }
  });
}

template <class Scalar>
void order_backward(Call<Scalar>& call) {
  const OrderedRows rows(call.inputs[1].shape(), call.attributes);
  for_each_tie(
      rows, call.inputs[1], call.attributes, [&](auto from, auto to, auto slot, auto places) {
        const auto upstream = [&](std::size_t at) {
          return at < rows.y.steps.size() ? call.inputs[0][to + rows.y.steps[at]] : Scalar(0.0);
        };
        Scalar dx = upstream(slot);
        for (std::size_t other = slot + 1; other < slot + places.size(); ++other)
          dx = covering(dx, upstream(other));
        for (const std::int64_t place : places) call.outputs[0].set(from + rows.x.steps[place], dx);
      });
}

// 0 for an index that leads to its element of y and is new in its row, and otherwise 1.
template <class Scalar>
void misplaced_indices(Call<Scalar>& call) {
  const OrderedRows rows(call.inputs[0].shape(), call.attributes);
  std::vector<bool> is_used;
  for (std::size_t row = 0; row < rows.y.starts.size(); ++row) {
    is_used.assign(rows.x.steps.size(), false);
    for (const std::int64_t step : rows.y.steps) {
      const std::int64_t index = rows.y.starts[row] + step;
      const double place = value_of(call.inputs[2][index]);
      bool fits = place >= 0 && place < static_cast<double>(is_used.size()) &&
                  !is_used[static_cast<std::size_t>(place)];
      if (fits) {
        is_used[static_cast<std::size_t>(place)] = true;
        const Scalar x =
            call.inputs[0][rows.x.starts[row] + rows.x.steps[static_cast<std::size_t>(place)]];
        const double y = value_of(call.inputs[1][index]);
        // y may have a narrower type, and so differ from x by a rounding.
        fits = !(std::fabs(value_of(x) - y) >
                 (mixes_types(call.attributes) ? error_of(call.inputs[1][index]) : 0)) &&
               is_nan(x) == std::isnan(y);
      }
      call.outputs[0].set(index, Scalar(fits ? 0.0 : 1.0));
    }
  }
}

// However a tie is broken, its elements' gradients add up to those of its slots.
template <class Scalar>
void tie_gradients_less_upstream(Call<Scalar>& call) {
  const OrderedRows rows(call.inputs[1].shape(), call.attributes);
  for_each_tie(rows, call.inputs[1], call.attributes,
               [&](auto from, auto to, auto slot, auto places) {
                 if (places.size() == 1) return;
                 Sum<Scalar> sum;
                 for (const std::int64_t place : places) {
                   sum.add(call.inputs[2][from + rows.x.steps[place]]);
                   if (slot < rows.y.steps.size())
                     sum.add(-call.inputs[0][to + rows.y.steps[slot++]]);
                 }
                 if (is_finite(sum.total()))
                   call.outputs[0].set(from + rows.x.steps[places[0]], sum.total());
               });
}

void add_ordering(Catalogue& catalogue, const char* name) {
  Op op(name);
  op.formulas = "y[i] = x[indices[i]] along axis, in order";
  op.conventions =
      "NaN is larger than any number. Equal elements may come in any order, unless the sort is "
      "stable.";
  op.bound = "Nothing rounds.";
  op.mathematics = Mathematics::from([](auto& call) { order_forward(call); });
  op.identities = {{"a row's indices differ, and lead to y", "indices",
                    Mathematics::from([](auto& call) { misplaced_indices(call); })}};
  op.largest_integer_sum = [](auto&, auto&, std::size_t output) {
    return output == 0 ? std::optional(0.0) : std::nullopt;
  };
  add_axis_violations(op);
  draw_any_rank(op);
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    Shape x = drawn_shape(attributes, extents);
    std::int64_t& length = x[resolve_axis(attributes.integer("axis"), x.size())];
    if (attributes.find("k") != nullptr) length = std::max(length, attributes.integer("k"));
    return std::vector<Shape>{x};
  };
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
    scenarios.insert(scenarios.end(), {{1, {{"x", {Distribution::ramp}}}},
                                       {2, {{"x", {Distribution::positive, -1}}}}});
    return scenarios;
  };
  add_pair(catalogue, std::move(op),
           {"dx[indices[i]] = dy[i], and 0 elsewhere",
            Mathematics::from([](auto& call) { order_backward(call); })})
      .identities = {{"equal elements share their slots' dy", "dx",
                      Mathematics::from([](auto& call) { tie_gradients_less_upstream(call); })}};
}

}  // namespace

void define_ordering(Catalogue& catalogue) {
  add_ordering(catalogue, "sort");
  add_ordering(catalogue, "topk");
}

}  // namespace gradgate
