// sum, mean, var, amax, amin, prod, cumsum and cumprod.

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
Scalar extreme_of(const Row<Scalar>& row, bool is_least) {
  Scalar extreme = row.at(0);
  for (const Scalar& x : row) extreme = is_least ? minimum(extreme, x) : maximum(extreme, x);
  return extreme;
}

template <class Scalar>
bool extreme_gradient(Row<Scalar>& row, const Scalar& dy, bool is_least) {
  const Scalar extreme = extreme_of(row, is_least);
  const auto is_extreme = [&](const Scalar& x) { return x.value == extreme.value; };
  const bool is_tied = std::ranges::count_if(row, is_extreme) > 1;
  for (Scalar& x : row) {
    const bool is_in_doubt = is_nan(extreme) || (is_tied && is_extreme(x));
    x = selected(dy, share<Scalar>(is_extreme(x), is_in_doubt));
  }
  return is_nan(extreme) || !is_finite(dy);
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

template <class Scalar>
Row<Scalar> row_at(const Input<Scalar>& input, std::int64_t start, const Offsets& steps) {
  Row<Scalar> row;
  row.reserve(steps.size());
  for (const std::int64_t step : steps) row.push_back(input[start + step]);
  return row;
}

// The products of a row's first 0, 1, 2 and so on elements.
template <class Scalar>
Row<Scalar> leading_products(const Row<Scalar>& row) {
  Row<Scalar> products = {1.0};
  for (const Scalar& x : row) products.push_back(products.back() * x);
  return products;
}

template <class Scalar>
void running_products(Call<Scalar>& call) {
  const Rows rows(call.inputs[0].shape(), call.attributes);
  for (const std::int64_t start : rows.starts) {
    const Row<Scalar> x = row_at(call.inputs[0], start, rows.steps), y = leading_products(x);
    double reach = 1;
    for (std::size_t place = 0; place < x.size(); ++place) {
      reach *= reach_of(x[place]);
      call.outputs[0].set(start + rows.steps[place], in_any_order(y[place + 1], reach));
    }
  }
}

template <class Scalar>
void running_product_gradient(Call<Scalar>& call) {
  const Rows rows(call.inputs[1].shape(), call.attributes);
  for (const std::int64_t start : rows.starts) {
    const Row<Scalar> dy = row_at(call.inputs[0], start, rows.steps),
                      x = row_at(call.inputs[1], start, rows.steps), y = leading_products(x);
    const bool is_all_finite =
        std::ranges::all_of(x, is_finite<Scalar>) && std::ranges::all_of(dy, is_finite<Scalar>);
    const auto first_zero = static_cast<std::size_t>(
        std::ranges::find_if(x, [](auto& one) { return value_of(one) == 0; }) - x.begin());
    double reach = 0;
    for (const Scalar& one : dy) reach += reach_of(one);
    reach *= reach_of_row(x);
    Scalar later = 0.0;  // The sum of dy[j] times the factors after this one, up to j.
    Sum<Scalar> stored;
    for (std::size_t place = x.size(); place-- > 0;) {
      later = place + 1 == x.size() ? dy[place] : dy[place] + x[place + 1] * later;
      Scalar dx = in_any_order(y[place] * later, reach);
      if (kCarriesBound<Scalar> && is_all_finite && place < first_zero) {
        stored.add_product(dy[place], kept(y[place + 1], call.inputs[0]));
        dx = covering(dx, stored.total() / x[place]);
      }
      if (!is_all_finite) {
        call.outputs[0].allow_nan(start + rows.steps[place]);
        // Past a 0, kernels select 0 where the formula gives NaN * 0.
        if (first_zero < x.size() && !is_finite(dx)) dx = unjudged(Scalar(0.0));
      }
      call.outputs[0].set(start + rows.steps[place], dx);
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

void add_extreme(Catalogue& catalogue, bool is_least) {
  Op op = row_op(
      is_least ? "amin" : "amax",
      is_least ? "y = min(x), which is NaN if any x is" : "y = max(x), which is NaN if any x is",
      reducing([=](auto& row, auto&) { return extreme_of(row, is_least); }));
  op.dropped_nan = is_least ? HUGE_VAL : -HUGE_VAL;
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
  add_pair(
      catalogue, std::move(op),
      {"dx = dy where x is y, and 0 elsewhere", spreading([=](auto& row, const auto& dy, auto&) {
         return extreme_gradient(row, dy, is_least);
       })})
      .identities = {{"a row's shares sum to dy", "dx",
                      Mathematics::from([](auto& call) { shares_less_upstream(call); })}};
}

void draw_factors(Op& op) {
  op.inputs[0].plain_values = {normal, 0x1p-5, 1};  // So that long rows stay in range.
  op.cases.scenarios = [](DType, const Attributes&) {
    return std::vector<Scenario>{{12, {}},
                                 {3, {{"x", {normal, 0x1p-5, -1}}}},
                                 {3, {{"x", {normal, 0x1p-5, 1, Plant{0, 1}}}}},
                                 {2, {{"x", {sparse}}}},
                                 {2, {{"x", {normal}}}}};
  };
}

void add_running_product(Catalogue& catalogue) {
  Op op = row_op("cumprod", "y[i] = x[0] * ... * x[i]",
                 Mathematics::from([](auto& call) { running_products(call); }));
  op.conventions = "The gradient may be NaN in a row where x or dy is not all finite.";
  op.bound =
      R"(The factors may be taken in any order, so a row may lose range if some order overflows.
Before a row's first 0, the gradient may be a sum of dy times y, as it was stored, over x.)";
  draw_factors(op);
  op.held_scalars = [](const Attributes&, const TensorTypes& inputs) {
    return 7 * static_cast<double>(element_count(inputs[0].shape));
  };
  add_pair(catalogue, std::move(op),
           {"dx[i] = the sum over j from i on of dy[j] * y[j] without its factor x[i]",
            Mathematics::from([](auto& call) { running_product_gradient(call); })});
}

void add_product(Catalogue& catalogue) {
  Op op = row_op("prod", "y = prod(x)", reducing([](auto& row, auto&) { return product_of(row); }));
  op.conventions =
      R"(The gradient may be NaN in a row that is not all finite, or that holds a 0 and whose
dy is not finite.)";
  op.bound =
      R"(The factors may be taken in any order, so a row may lose range if some order overflows.
Where no factor is 0, the gradient may be y, as it was stored, over x.)";
  draw_factors(op);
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
  add_extreme(catalogue, false);
  add_extreme(catalogue, true);
  add_product(catalogue);
  add_running_sum(catalogue);
  add_running_product(catalogue);
}

}  // namespace gradgate
