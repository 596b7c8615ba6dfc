#include "conformance/search/reach.hpp"

#include <algorithm>

#include "conformance/search/facts.hpp"

namespace gradgate {
namespace {

// Ranks cases by their shortest long axis, then the next, and so on. Batches are not long axes.
std::vector<std::int64_t> sorted_lengths(const std::vector<Axis>& axes,
                                         const Reached::Extents& extents) {
  std::vector<std::int64_t> lengths;
  for (const auto& [name, extent] : extents) {
    const auto axis = std::ranges::find(axes, name, &Axis::name);
    if (axis == axes.end() || !axis->is_batch()) lengths.push_back(extent);
  }
  std::ranges::sort(lengths);
  return lengths;
}

void include_extent(const std::string& axis, std::int64_t extent, Reached& reached) {
  std::vector<std::int64_t>& range = reached.extents.try_emplace(axis, 2, extent).first->second;
  range = {std::min(range[0], extent), std::max(range[1], extent)};
}

void keep_larger(const std::vector<Axis>& axes, const Reached::Extents& extents, Reached& reached) {
  const auto rank = [&](const Reached::Extents& one) {
    std::vector<std::int64_t> lengths = sorted_lengths(axes, one);
    // One long axis alone is no tile, where the op has cases with more.
    return std::tuple(lengths.size() > 1, std::move(lengths), std::cref(one).get());
  };
  if (rank(reached.largest) < rank(extents)) reached.largest = extents;
}

}  // namespace

void add_reach(const Op& op, const Reached& other, Reached& reached) {
  for (const auto& [name, range] : other.extents) {
    for (const std::int64_t extent : range) include_extent(name, extent, reached);
  }
  keep_larger(op.cases.axes(Plan::simplest(op, op.dtypes.front()).attributes), other.largest,
              reached);
  for (const auto kinds : {&Reached::layouts, &Reached::values, &Reached::options}) {
    for (const auto& [name, texts] : other.*kinds)
      (reached.*kinds)[name].insert(texts.begin(), texts.end());
  }
}

void add_reach(const Plan& plan, Reached& reached) {
  const Extents extents = plan.all_extents();
  for (const auto& [name, extent] : extents) include_extent(name, extent, reached);
  keep_larger(plan.op->cases.axes(plan.attributes), {extents.begin(), extents.end()}, reached);
  for (const auto& [name, value] : plan.attributes)
    reached.options[name].insert(shown_value(value));
  if (plan.in_place) reached.options["in_place"].insert("true");
  reached.options["threads"].insert(std::to_string(plan.threads));
  for (const Fact& fact : facts_of_operands(plan)) {
    if (fact.trait == Trait::any_layout || fact.trait >= Trait::extreme_values) continue;
    (is_of_layout(fact.trait) ? reached.layouts : reached.values)[fact.operand].insert(
        text_of(Fact{fact.trait, "", fact.detail}).substr(1));
  }
}

}  // namespace gradgate
