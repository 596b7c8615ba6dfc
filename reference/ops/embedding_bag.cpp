// embedding_bag.

#include <algorithm>
#include <map>

#include "reference/ops/family/copying.hpp"

namespace gradgate {
namespace {

// Equal terms lose equal remainders, so m of them drift as m, where others scatter as sqrt(m).
template <class Scalar>
Scalar total_with_repeats(const Sum<Scalar>& sum, double squared_repeats) {
  Scalar total = sum.total();
  if constexpr (kCarriesBound<Scalar>) {
    const double ratio = std::sqrt(squared_repeats / static_cast<double>(sum.count())) / 4;
    if (active_model.bound == Bound::expected && ratio > 1)
      return widened(total, (ratio - 1) * total.error);
  }
  return total;
}

// The bags of a call whose table is this input.
template <class Scalar>
struct Bags {
  Bags(const Call<Scalar>& call, std::size_t first)
      : table(call.inputs[first]),
        factors(call.inputs[first + 3]),
        mode(call.attributes.text("mode")),
        width(table.shape()[1]) {
    for (const double row : indices_of(call, first + 1).values)
      rows.push_back(checked_index(row, table.shape()[0], "index") * width);
    for (const double start : indices_of(call, first + 2).values)
      edges.push_back(checked_index(start, std::ssize(rows) + 1, "offsets"));
    if (edges[0] != 0 || !std::ranges::is_sorted(edges))
      throw InputError("offsets must begin at 0, and never fall");
    edges.push_back(std::ssize(rows));
    for (std::size_t bag = 0; bag + 1 < edges.size(); ++bag) {
      std::map<std::int64_t, double> counts;
      for (std::int64_t entry = edges[bag]; entry < edges[bag + 1]; ++entry)
        squared_repeats.push_back(has_factors() ? 1 : 2 * counts[rows[entry]]++ + 1);
    }
  }

  bool has_factors() const { return mode == "sum" && factors.size() > 0; }

  // Calls visit(y's element, its column, the first entry of its bag, the end).
  template <class Visit>
  void for_each_result(Visit visit) const {
    for (std::int64_t bag = 0; bag + 1 < std::ssize(edges); ++bag) {
      for (std::int64_t column = 0; column < width; ++column)
        visit(bag * width + column, column, edges[bag], edges[bag + 1]);
    }
  }

  Scalar largest(std::int64_t column, std::int64_t first, std::int64_t end) const {
    Scalar best = first == end ? 0.0 : -HUGE_VAL;
    for (; first < end; ++first) best = maximum(best, without_error(table[rows[first] + column]));
    return best;
  }

  Scalar averaged(const Scalar& total, std::int64_t count) const {
    return mode == "mean" && count > 0 ? total / kept(Scalar(static_cast<double>(count)), table)
                                       : total;
  }

  const Input<Scalar>&table, &factors;
  const std::string& mode;
  std::int64_t width;
  Offsets rows, edges;
  // For each entry. Those of one row in one bag add up to the square of their count.
  std::vector<double> squared_repeats;
};

template <class Scalar>
void bag_forward(Call<Scalar>& call) {
  const Bags<Scalar> bags(call, 0);
  bags.for_each_result([&](auto result, auto column, auto first, auto end) {
    if (bags.mode == "max") return call.outputs[0].set(result, bags.largest(column, first, end));
    Sum<Scalar> sum;
    double repeats = 0;
    for (std::int64_t entry = first; entry < end; ++entry) {
      repeats += bags.squared_repeats[entry];
      const Scalar value = bags.table[bags.rows[entry] + column];
      bags.has_factors() ? sum.add_product(bags.factors[entry], value) : sum.add(value);
    }
    call.outputs[0].set(result, bags.averaged(total_with_repeats(sum, repeats), end - first));
  });
}

// Entries that name one row are no tie.
template <class Scalar>
void share_among_largest(const Bags<Scalar>& bags, const Scalar& dy, std::int64_t column,
                         std::int64_t first, std::int64_t end, std::vector<Sum<Scalar>>& sums,
                         Output<Scalar>& output) {
  const Scalar best = bags.largest(column, first, end);
  std::set<std::int64_t> takers;
  for (; first < end; ++first) {
    const std::int64_t element = bags.rows[first] + column;
    if (is_nan(best) || bags.table[element].value == best.value) takers.insert(element);
  }
  for (const std::int64_t element : takers) {
    if (!is_finite(dy) && takers.size() > 1) output.allow_nan(element);
    sums[element].add(selected(dy, share<Scalar>(true, takers.size() > 1)));
  }
}

template <class Scalar>
void bag_backward(Call<Scalar>& call) {
  const Bags<Scalar> bags(call, 1);
  std::vector<Sum<Scalar>> table_sums(bags.table.size()), factor_sums(bags.factors.size());
  std::vector<double> repeats(bags.table.size());
  bags.for_each_result([&](auto result, auto column, auto first, auto end) {
    const Scalar dy = bags.averaged(call.inputs[0][result], end - first);
    if (bags.mode == "max")
      return share_among_largest(bags, dy, column, first, end, table_sums, call.outputs[0]);
    for (std::int64_t entry = first; entry < end; ++entry) {
      const std::int64_t element = bags.rows[entry] + column;
      repeats[element] += bags.squared_repeats[entry];
      table_sums[element].add(bags.has_factors() ? dy * bags.factors[entry] : dy);
      if (bags.has_factors()) factor_sums[entry].add_product(dy, bags.table[element]);
    }
  });
  for (std::int64_t element = 0; element < bags.table.size(); ++element)
    call.outputs[0].set(element, total_with_repeats(table_sums[element], repeats[element]));
  set_totals(call.outputs[1], factor_sums);
}

void confine_bags(const Attributes& /*attributes*/, Tensors& inputs) {
  wrap_indices(inputs[1], inputs[0].shape()[0]);
  wrap_indices(inputs[2], inputs[1].size() + 1);
  std::vector<double> starts = inputs[2].values();
  if (starts.empty()) return;
  std::ranges::sort(starts);
  starts[0] = 0;
  inputs[2].set(0, starts);
}

}  // namespace

void define_embedding_bag(Catalogue& catalogue) {
  Op op("embedding_bag");
  op.formulas =
      "y[n, :] = the mean, the sum or the maximum of weight[index[i], :], over the i of bag n";
  op.conventions =
      R"(Every index is in range. The last bag runs to the end of index, and an empty bag gives 0.
Rows that tie for a maximum may share dy in any way.)";
  op.bound =
      "A sum may be taken in any order, and the count of a mean may be held in the op's type.";
  op.input("weight").takes_special_values = true;
  op.mathematics = Mathematics::from([](auto& call) { bag_forward(call); });
  op.cases.axes = [](auto&) {
    return std::vector<Axis>{{"V", false, 1}, {"E"}, {"I", true}, {"N", false, 1}};
  };
  op.cases.further_work = [](const Attributes&, const Extents& extents) {
    return static_cast<double>(extents.at("I")) * static_cast<double>(extents.at("E"));
  };
  op.cases.shapes = [](const Attributes& attributes, const Extents& extents) {
    const std::int64_t entries = extents.at("I");
    return std::vector<Shape>{{extents.at("V"), extents.at("E")},
                              {entries},
                              {extents.at("N")},
                              {attributes.text("mode") == "sum" ? entries : 0}};
  };
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    std::vector<Scenario> scenarios = usual_scenarios(dtype, "weight");
    scenarios.insert(scenarios.end(), {{8, {{"per_sample_weights", {Distribution::empty}}}},
                                       {3, {{"index", {Distribution::constant, 1 << 24}}}}});
    return scenarios;
  };
  op.cases.confine = confine_bags;
  op.cases.violations = {extra_axis("weight", 0)};
  op.cases.is_costly = true;
  add_pair(catalogue, std::move(op),
           {"Each row gets its bags' dy, times its share in them;  dper_sample_weights[i] = dy[n, "
            ":] . weight[index[i], :]",
            Mathematics::from([](auto& call) { bag_backward(call); })});
}

}  // namespace gradgate
