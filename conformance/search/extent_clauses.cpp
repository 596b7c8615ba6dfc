// Finds which extents a failure needs, by trying a fixed series of extents along each axis.
#include <algorithm>
#include <set>

#include "conformance/search/clause.hpp"

namespace gradgate {
namespace {

// One axis, a measure of the op, or the product of some axes.
struct Quantity {
  AxisNames factors;  // What conditions call it.
  bool is_measure = false;

  AxisNames axes(const Plan& plan) const {
    if (!is_measure) return factors;
    const std::vector<Measure> all = plan.op->measures(plan.attributes);
    const auto found = std::ranges::find(all, factors[0], &Measure::name);
    return found == all.end() ? AxisNames() : found->axes;
  }

  std::int64_t of(const Plan& plan) const {
    std::int64_t product = 1;
    for (const std::string& axis : axes(plan)) product *= plan.extent(axis);
    return product;
  }

  // Puts all of it on the axis that is longest now, or else on the last.
  void set(Plan& plan, std::int64_t value) const {
    AxisNames all = axes(plan);
    if (all.empty()) return;
    std::ranges::reverse(all);
    const std::string longest =
        std::ranges::max(all, {}, [&](auto& one) { return plan.extent(one); });
    for (const std::string& axis : all) plan.extents.erase(axis);
    plan.extents[longest] = value;
  }
};

// Several axes count as one if the case still fails with their whole length on any one of them.
bool is_one_length(const Plan& failing, const Quantity& quantity, Prober& prober) {
  const AxisNames axes = quantity.axes(failing);
  const auto is_set = [&](const std::string& axis) { return failing.extent(axis) != 1; };
  return std::ranges::count_if(axes, is_set) <= 1 && std::ranges::all_of(axes, [&](auto& axis) {
           Plan moved = failing;
           for (const std::string& other : axes) moved.extents.erase(other);
           moved.extents[axis] = quantity.of(failing);
           return is_set(axis) || prober.probe_thoroughly(moved) == Probe::fails;
         });
}

std::vector<Quantity> quantities(const Plan& failing, Prober& prober) {
  std::vector<Axis> rest = failing.axes();
  std::vector<Quantity> all;
  const auto add_joint = [&](const Quantity& joint) {
    const AxisNames axes = joint.axes(failing);
    const auto is_in = [&](const Axis& axis) { return std::ranges::count(axes, axis.name) > 0; };
    if (axes.empty() || std::ranges::count_if(rest, is_in) < std::ssize(axes) ||
        !is_one_length(failing, joint, prober)) {
      return;
    }
    std::erase_if(rest, is_in);
    all.push_back(joint);
  };
  for (const Measure& measure : failing.op->measures(failing.attributes))
    add_joint({{measure.name}, true});
  Quantity reduced;
  for (const Axis& axis : rest) {
    if (axis.is_reduced) reduced.factors.push_back(axis.name);
  }
  if (reduced.factors.size() > 1) add_joint(reduced);
  for (const Axis& axis : rest) all.push_back({{axis.name}});
  return all;
}

struct Sweep {
  std::vector<std::int64_t> failing;  // Ascending.
  std::vector<std::int64_t> passing;
};

Sweep sweep_over(const Plan& failing, const Quantity& quantity, Prober& prober) {
  constexpr double kMostWork = 1 << 18;
  const std::int64_t current = quantity.of(failing);
  std::set<std::int64_t> values = {1,  2,  3,  4,  5,  6,  7,  8,   9,   12,  15,  16,  17,  24, 31,
                                   32, 33, 48, 63, 64, 65, 96, 127, 128, 129, 192, 256, 320, 384};
  if (current > 1) {
    values.insert({current / 2, current - 1, current + 1, current + 2, current + 3, current + 4,
                   2 * current});
  }
  values.insert(current);

  Sweep sweep;
  for (const std::int64_t value : values) {
    Plan neighbour = failing;
    quantity.set(neighbour, value);
    if (value > 2 * std::max<std::int64_t>(current, 2) && neighbour.work() > kMostWork) break;
    const Probe probe = value == current ? Probe::fails : prober.probe(neighbour);
    if (probe == Probe::fails) sweep.failing.push_back(value);
    if (probe == Probe::passes) sweep.passing.push_back(value);
  }
  return sweep;
}

// Each rule must hold for every failure, and explain some passes that those before it do not.
std::vector<ValueTest> rules_for(const Quantity& quantity, Sweep sweep) {
  std::vector<ValueTest> rules;
  const auto state = [&](ValueTest::Relation relation, std::int64_t number, bool is_negated,
                         std::int64_t least_explained) {
    const auto breaks = [&](std::int64_t value) {
      return is_related(relation, static_cast<double>(value), static_cast<double>(number)) ==
             is_negated;
    };
    if (std::ranges::any_of(sweep.failing, breaks) ||
        std::ranges::count_if(sweep.passing, breaks) < least_explained) {
      return false;
    }
    std::erase_if(sweep.passing, breaks);
    rules.push_back({quantity.factors, relation, {std::to_string(number)}, is_negated});
    return true;
  };
  const std::int64_t least = sweep.failing.front(), most = sweep.failing.back();
  if (least == most && least <= 2 && state(ValueTest::equal, least, false, 4)) return rules;
  for (std::int64_t width = 128; width >= 2; width /= 2) {
    if (state(ValueTest::multiple, width, false, 4)) break;
  }
  // A least extent of 2 says only that the axis is there.
  if (least <= 2 || !state(ValueTest::at_least, least, false, 1)) {
    std::erase_if(sweep.passing, [&](std::int64_t value) { return value < least; });
  }
  for (std::int64_t width = 2; width <= 128; width *= 2) {
    if (state(ValueTest::multiple, width, true, 2)) break;
  }
  state(ValueTest::at_most, most, false, 4);
  // Rules that leave many passes unexplained have met the failures by chance.
  if (3 * sweep.passing.size() > sweep.failing.size()) {
    std::erase_if(rules,
                  [](const ValueTest& rule) { return rule.relation != ValueTest::at_least; });
  }
  return rules;
}

// Those that passed, and others that the sweep has not tried.
std::vector<std::int64_t> extents_to_test(const Sweep& sweep, std::uint64_t seed) {
  constexpr std::size_t kMostRepeated = 12;
  constexpr std::uint64_t kFresh = 8;
  std::vector<std::int64_t> values = sweep.passing;
  const std::int64_t least = sweep.failing.front(), most = sweep.failing.back();
  std::ranges::stable_sort(values, {}, [&](std::int64_t value) { return std::abs(value - least); });
  for (std::size_t place = values.size(); place-- > kMostRepeated / 2;) {
    if (values.size() > kMostRepeated && place % 2 == 0)
      values.erase(values.begin() + static_cast<std::ptrdiff_t>(place));
  }
  for (std::uint64_t turn = 0; turn < kFresh; ++turn) {
    const std::int64_t end = turn % 2 == 0 ? least : 2 * most;
    values.push_back(
        1 + static_cast<std::int64_t>(random_bits(seed, turn) % std::max<std::int64_t>(end, 1)));
  }
  values.insert(values.end(), {most + 1, most + 2, most + 8, 3 * least});
  return values;
}

}  // namespace

std::vector<Clause> extent_clauses(const Plan& failing, Prober& prober) {
  std::vector<Clause> all;
  for (const Quantity& quantity : quantities(failing, prober)) {
    const Sweep sweep = sweep_over(failing, quantity, prober);
    if (prober.is_exhausted()) break;  // An incomplete sweep could fit a wrong rule.
    const auto change_to = [&](std::int64_t value) -> Variation {
      return [quantity, value](Plan& plan) { quantity.set(plan, value); };
    };
    std::vector<Variation> variations;
    std::ranges::transform(extents_to_test(sweep, failing.seed), std::back_inserter(variations),
                           change_to);
    for (const ValueTest& rule : rules_for(quantity, sweep)) {
      all.push_back({rule.relation == ValueTest::at_least ? Clause::threshold : Clause::remainder,
                     join(quantity.factors, "*"), rule, change_to(quantity.of(failing)),
                     variations});
    }
  }
  return all;
}

}  // namespace gradgate
