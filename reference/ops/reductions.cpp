// sum, mean, var, amax, prod and cumsum.

#include <algorithm>

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

template <class Scalar>
using Row = std::vector<Scalar>;

// Builds an op's mathematics from reduce(row, call), which returns one row's result.
template <class Reduce>
Mathematics reducing(Reduce reduce) {
  return Mathematics::from([=]<class Scalar>(Call<Scalar>& call) {
    const Rows rows(call.inputs[0].shape(), call.attributes);
    Row<Scalar> row(rows.steps.size());
    for (std::size_t place = 0; place < rows.starts.size(); ++place) {
      for (std::size_t step = 0; step < row.size(); ++step) {
        row[step] = call.inputs[0][rows.starts[place] + rows.steps[step]];
      }
      call.outputs[0].set(place, reduce(row, call));
    }
  });
}

// spread(row, dy, call) overwrites the row with its gradient, and returns whether NaN is allowed.
template <class Spread>
Mathematics spreading(Spread spread) {
  return Mathematics::from([=]<class Scalar>(Call<Scalar>& call) {
    const Rows rows(call.inputs[1].shape(), call.attributes);
    Row<Scalar> row(rows.steps.size());
    for (std::size_t place = 0; place < rows.starts.size() && !row.empty(); ++place) {
      for (std::size_t step = 0; step < row.size(); ++step) {
        row[step] = call.inputs[1][rows.starts[place] + rows.steps[step]];
      }
      const bool may_be_nan = spread(row, call.inputs[0][place], call);
      for (std::size_t step = 0; step < row.size(); ++step) {
        if (may_be_nan) call.outputs[0].allow_nan(rows.starts[place] + rows.steps[step]);
        call.outputs[0].set(rows.starts[place] + rows.steps[step], row[step]);
      }
    }
  });
}

template <class Scalar>
Scalar sum_of(const Row<Scalar>& row) {
  Sum<Scalar> sum;
  for (const Scalar& term : row) sum.add(term);
  return sum.total();
}

template <class Scalar>
Scalar over(const Scalar& total, double count) {
  return count > 0 ? total / rounded(Scalar(count)) : Scalar(std::nan(""));
}

template <class Scalar>
double count_of(const Row<Scalar>& row) {
  return static_cast<double>(row.size());
}

template <class Scalar>
Scalar variance_of(const Row<Scalar>& row, const Call<Scalar>& call) {
  const double freedom = count_of(row) - call.attributes.real("correction");
  if (row.empty()) return Scalar(std::nan(""));
  const Variance<Scalar> variance(over(sum_of(row), count_of(row)));
  Sum<Scalar> squares;
  for (const Scalar& x : row) squares.add(variance.square_at(x));
  return over(variance.total(squares, std::ssize(row)) * count_of(row), freedom);
}

template <class Scalar>
bool variance_gradient(Row<Scalar>& row, const Scalar& dy, const Call<Scalar>& call) {
  const Scalar mean = kept(over(sum_of(row), count_of(row)), call.inputs[0]);
  const double freedom = count_of(row) - call.attributes.real("correction");
  const Scalar gain = over(2.0 * dy, freedom);
  for (Scalar& x : row) {
    x = freedom > 0 ? in_any_order(gain * (x - mean), reach_of(dy, x - mean)) : Scalar(0.0);
  }
  return freedom <= 0;  // The variance is undefined, and so is its gradient.
}

template <class Scalar>
Scalar largest_of(const Row<Scalar>& row) {
  Scalar largest = row.at(0);
  for (const Scalar& x : row) largest = maximum(largest, x);
  return largest;
}

template <class Scalar>
bool maximum_gradient(Row<Scalar>& row, const Scalar& dy) {
  const Scalar largest = largest_of(row);
  const auto is_largest = [&](const Scalar& x) { return x.value == largest.value; };
  const bool is_tied = std::ranges::count_if(row, is_largest) > 1;
  for (Scalar& x : row) {
    const bool is_in_doubt = is_nan(largest) || (is_tied && is_largest(x));
    x = selected(dy, share<Scalar>(is_largest(x), is_in_doubt));
  }
  return is_nan(largest) || !is_finite(dy);
}

template <class Scalar>
void shares_less_upstream(Call<Scalar>& call) {
  const Rows rows(call.inputs[1].shape(), call.attributes);
  for (std::size_t place = 0; place < rows.starts.size(); ++place) {
    Sum<Scalar> shares;
    bool has_nan = false;
    for (const std::int64_t step : rows.steps) {
      const std::int64_t index = rows.starts[place] + step;
      has_nan = has_nan || is_nan(call.inputs[1][index]);
      if (value_of(call.inputs[2][index]) != 0) shares.add(rounded(call.inputs[2][index]));
    }
    // A share that underflowed to 0 is up to half the smallest spacing.
    const Scalar lost = kept(Scalar(0.0), call.inputs[2]) * static_cast<double>(rows.steps.size());
    if (!has_nan)
      call.outputs[0].set(rows.starts[place], shares.total() + lost - call.inputs[0][place]);
  }
}

template <class Scalar>
double reach_of_row(const Row<Scalar>& row) {
  double reach = 1;
  for (const Scalar& x : row) reach *= reach_of(x);
  return reach;
}

template <class Scalar>
Scalar product_of(const Row<Scalar>& row) {
  Scalar product = 1.0;
  for (const Scalar& x : row) product = product * x;
  return in_any_order(product, reach_of_row(row));
}

template <class Scalar>
bool product_gradient(Row<Scalar>& row, const Scalar& dy, const Call<Scalar>& call) {
  const double reach = reach_of_row(row) * reach_of(dy);
  const bool is_all_finite = std::ranges::all_of(row, is_finite<Scalar>);
  const auto zeros = std::ranges::count_if(row, [](auto& x) { return value_of(x) == 0; });
  const double stored_error = error_of(kept(without_error(product_of(row)), call.inputs[0]));
  Row<Scalar> after(row.size() + 1, 1.0);
  for (std::size_t place = row.size(); place-- > 0;) after[place] = after[place + 1] * row[place];
  Scalar before = dy;
  for (std::size_t place = 0; place < row.size(); ++place) {
    const Scalar x = row[place];
    row[place] = in_any_order(before * after[place + 1], reach);
    // Where no factor is 0, kernels divide y, as it was stored, by x.
    if (zeros == 0 && is_all_finite && is_finite(dy)) {
      row[place] = widened(rounded(rounded(row[place])),
                           stored_error * std::fabs(value_of(dy) / value_of(x)));
    }
    // If another factor is 0, kernels select 0 even where the formula gives NaN * 0.
    const bool has_other_zero = zeros > (value_of(x) == 0 ? 1 : 0);
    if (has_other_zero && is_nan(row[place])) row[place] = 0.0;
    before = before * x;
  }
  return !is_all_finite || (zeros > 0 && !is_finite(dy));
}

template <class Scalar>
void running_sums(Call<Scalar>& call, bool is_reversed) {
  Rows rows(call.inputs[0].shape(), call.attributes);
  if (is_reversed) std::ranges::reverse(rows.steps);
  for (const std::int64_t start : rows.starts) {
    Sum<Scalar> sum;
    for (const std::int64_t step : rows.steps) {
      sum.add(call.inputs[0][start + step]);
      call.outputs[0].set(start + step, sum.total());
    }
  }
}

std::optional<double> sum_reach(const Attributes& attributes, const Tensors& inputs,
                                std::size_t /*output*/) {
  const auto terms = Rows(inputs[0].shape(), attributes).steps.size();
  return reach_of_products({inputs[0]}, static_cast<double>(terms));
}

Op row_op(const char* name, const char* formulas, Mathematics mathematics) {
  Op op(name);
  op.mathematics = std::move(mathematics);
  op.formulas = formulas;
  op.bound = "A sum may be taken in any order.";
  add_axis_violations(op);
  draw_any_rank(op);
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "x");
    scenarios.insert(scenarios.end(), {{1, {{"x", {constant}}}}, {1, {{"x", {ramp}}}}});
    add_offset_scenarios(scenarios, dtype, "x");
    return scenarios;
  };
  return op;
}

void add_sums(Catalogue& catalogue) {
  Op sum = row_op("sum", "y = sum(x)", reducing([](auto& row, auto&) { return sum_of(row); }));
  sum.largest_integer_sum = sum_reach;
  add_pair(catalogue, std::move(sum),
           {"dx = dy; only x's shape is read", spreading([](auto& row, const auto& dy, auto&) {
              std::ranges::fill(row, dy);
              return false;
            })})
      .largest_integer_sum = largest_copied_sum;

  Op mean = row_op("mean", "y = sum(x) / n",
                   reducing([](auto& row, auto&) { return over(sum_of(row), count_of(row)); }));
  mean.conventions = "The mean of nothing is NaN.";
  add_pair(catalogue, std::move(mean),
           {"dx = dy / n; only x's shape is read", spreading([](auto& row, const auto& dy, auto&) {
              std::ranges::fill(row, over(dy, count_of(row)));
              return false;
            })});

  Op variance = row_op("var", "y = sum((x - mean(x))^2) / (n - correction)",
                       reducing([](auto& row, auto& call) { return variance_of(row, call); }));
  variance.conventions =
      "Where n is at most the correction, y is NaN or infinite, and so is the gradient, or 0.";
  variance.bound =
      R"(The mean's error enters squared, so E[x^2] - m^2 fails on offset data. The gradient
may hold the mean in the op's type.)";
  add_pair(catalogue, std::move(variance),
           {"dx = 2 * dy * (x - mean(x)) / (n - correction)",
            spreading([](auto& row, const auto& dy, auto& call) {
              return variance_gradient(row, dy, call);
            })});
}

void add_maximum(Catalogue& catalogue) {
  Op op = row_op("amax", "y = max(x), which is NaN if any x is",
                 reducing([](auto& row, auto&) { return largest_of(row); }));
  op.conventions = R"(A reduced axis cannot be empty. Tied elements may share dy in any way.
In a row with a NaN, any element may take dy. There, and where dy is not finite, any may be NaN.)";
  op.bound = "Nothing rounds but the shares of a tie.";
  op.cases.axes = [any = op.cases.axes](const Attributes& attributes) {
    std::vector<Axis> axes = any(attributes);
    for (Axis& axis : axes) axis.least = axis.is_reduced ? 1 : 0;
    return axes;
  };
  op.cases.scenarios = [usual = op.cases.scenarios](DType dtype, const Attributes& attributes) {
    std::vector<Scenario> scenarios = usual(dtype, attributes);
    scenarios.push_back({3, {{"x", {positive, -1}}}});
    return scenarios;
  };
  op.largest_integer_sum = largest_copied_sum;
  add_pair(catalogue, std::move(op),
           {"dx = dy at the maximum, and 0 elsewhere",
            spreading([](auto& row, const auto& dy, auto&) { return maximum_gradient(row, dy); })})
      .identities = {{"a row's shares sum to dy", "dx",
                      Mathematics::from([](auto& call) { shares_less_upstream(call); })}};
}

void add_product(Catalogue& catalogue) {
  Op op = row_op("prod", "y = prod(x)", reducing([](auto& row, auto&) { return product_of(row); }));
  op.conventions =
      R"(The gradient may be NaN in a row that is not all finite, or that holds a 0 and whose
dy is not finite.)";
  op.bound =
      R"(The factors may be taken in any order, so a row may lose range if some order overflows.
Where no factor is 0, the gradient may be y, as it was stored, over x.)";
  op.inputs[0].plain_values = {normal, 0x1p-5, 1};  // So that long rows stay in range.
  op.cases.scenarios = [](DType, const Attributes&) {
    return std::vector<Scenario>{{12, {}},
                                 {3, {{"x", {normal, 0x1p-5, -1}}}},
                                 {3, {{"x", {normal, 0x1p-5, 1, Plant{0, 1}}}}},
                                 {2, {{"x", {sparse}}}},
                                 {2, {{"x", {normal}}}}};
  };
  add_pair(catalogue, std::move(op),
           {"dx = dy * the product of the row's other elements",
            spreading([](auto& row, const auto& dy, auto& call) {
              return product_gradient(row, dy, call);
            })});
}

void add_running_sum(Catalogue& catalogue) {
  Op op = row_op("cumsum", "y[i] = x[0] + ... + x[i]",
                 Mathematics::from([](auto& call) { running_sums(call, false); }));
  op.largest_integer_sum = sum_reach;
  add_pair(catalogue, std::move(op),
           {"dx[i] = dy[i] + ... + dy[n - 1]; only x's shape is read",
            Mathematics::from([](auto& call) { running_sums(call, true); })})
      .largest_integer_sum = sum_reach;
}

}  // namespace

void define_reductions(Catalogue& catalogue) {
  add_sums(catalogue);
  add_maximum(catalogue);
  add_product(catalogue);
  add_running_sum(catalogue);
}

}  // namespace gradgate
