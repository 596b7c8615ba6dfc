// embedding_bag.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
void run_embedding_bag(const Context& context, const Arguments& given) {
  const std::int64_t width = given.y_shape[1];
  const Shape rows = read_indices(given.inputs[1], given.inputs[0].shape[0]);
  Shape edges = read_indices(given.inputs[2], std::ssize(rows) + 1);
  if (edges[0] != 0 || !std::ranges::is_sorted(edges))
    plugin::throw_invalid("offsets must begin at 0, and never fall");
  edges.push_back(std::ssize(rows));
  const std::string_view mode = given.text("mode");
  const Source<T> table(context, given.inputs[0]), factors(context, given.inputs[3]),
      dy(context, given.dy);
  const bool has_factors = mode == "sum" && !given.inputs[3].is_absent();
  Totals totals(given.outputs[0].size()), factor_totals(given.inputs[3].size());

  const auto take = [&](std::int64_t entry, std::int64_t bag, std::int64_t column, double share) {
    const std::int64_t element = rows[entry] * width + column, result = bag * width + column;
    if (!given.is_backward) return totals[result].add(share * table[element]);
    totals[element].add(share * dy[result]);
    if (has_factors) factor_totals[entry].add(double{dy[result]} * table[element]);
  };
  for (std::int64_t bag = 0; bag < given.y_shape[0]; ++bag) {
    const std::int64_t first = edges[bag], end = edges[bag + 1];
    for (std::int64_t entry = first; mode != "max" && entry < end; ++entry) {
      const double share = has_factors      ? factors[entry]
                           : mode == "mean" ? 1 / static_cast<double>(end - first)
                                            : 1;
      for (std::int64_t column = 0; column < width; ++column) take(entry, bag, column, share);
    }
    for (std::int64_t column = 0; mode == "max" && first < end && column < width; ++column) {
      std::int64_t best = first;
      for (std::int64_t entry = first; entry < end; ++entry) {
        const T value = table[rows[entry] * width + column];
        if (value > table[rows[best] * width + column] || std::isnan(value)) best = entry;
      }
      take(best, bag, column, 1);
    }
  }
  store_totals<T>(context, totals, given.outputs[0]);
  if (given.is_backward) store_totals<T>(context, factor_totals, given.outputs[1]);
}

}  // namespace

void embedding_bag(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_embedding_bag<float>, run_embedding_bag<double>);
}

}  // namespace gradgate::cpu
