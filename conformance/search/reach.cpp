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

}  // namespace

void add_reach(const Plan& plan, Reached& reached) {
  const Op& op = *plan.op;
  const Extents all = plan.all_extents();
  const Reached::Extents extents(all.begin(), all.end());
  for (const auto& [name, extent] : extents) {
    std::vector<std::int64_t>& range = reached.extents.try_emplace(name, 2, extent).first->second;
    range = {std::min(range[0], extent), std::max(range[1], extent)};
  }
  const std::vector<Axis> axes = op.cases.axes(plan.attributes);
  const auto rank = [&](const Reached::Extents& one) {
    std::vector<std::int64_t> lengths = sorted_lengths(axes, one);
    // One long axis alone is no tile, where the op has cases with more.
    return std::tuple(lengths.size() > 1, std::move(lengths), std::cref(one).get());
  };
  if (rank(reached.largest) < rank(extents)) reached.largest = extents;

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
