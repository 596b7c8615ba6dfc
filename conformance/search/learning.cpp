#include "conformance/search/learning.hpp"

#include <algorithm>
#include <numeric>

#include "conformance/search/sizes.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kTriedExtents[] = {1,   2,   3,   4,   5,   6,   7,   8,   9,  12,
                                          16,  17,  24,  32,  33,  48,  64,  65,  80, 96,
                                          128, 129, 192, 256, 257, 384, 512, 1024};
constexpr double kMostTriedWork = 0x1p22;

bool may_be_left_out(const OperandRule& input) {
  return input.is_optional && input.is_needed == nullptr;
}

Plan plainer(Plan plan) {
  const Plan plain = Plan::simplest_like(plan);
  plan.layouts = plain.layouts;
  plan.in_place = false;
  plan.threads = 1;
  return plan;
}

// A rule for the extents that were taken, of those that were tried. Both are sorted.
Axis size_rule(const std::string& name, const std::vector<std::int64_t>& taken,
               const std::vector<std::int64_t>& declined) {
  Axis size{.name = name, .least = taken.front(), .step = 0};
  for (const std::int64_t extent : taken) size.step = std::gcd(size.step, extent - size.least);
  if (taken.size() <= 2) return {.name = name, .listed = taken};
  const auto fits = [&](std::int64_t extent) { return size.allows(extent); };
  if (std::ranges::any_of(declined, fits)) size.most = taken.back();
  return std::ranges::any_of(declined, fits) ? Axis{.name = name, .listed = taken} : size;
}

class Learner {
 public:
  explicit Learner(const IsTaken& is_taken) : is_taken_(is_taken) {}

  bool find_example(const std::vector<Plan>& taken, const std::vector<Plan>& declined) {
    // Equal and aligned extents suit most kernels, and they let equal axes be seen as such.
    std::vector<Plan> starts = taken;
    starts.insert(starts.end(), declined.begin(), declined.end());
    constexpr std::size_t kMostStarts = 12;
    starts.resize(std::min(starts.size(), kMostStarts));
    if (starts.empty()) return false;
    Plan plainest = Plan::simplest_like(starts[0]);
    plainest.constraints = starts[0].constraints;
    Plan barest = plainest;
    for (std::size_t input = 0; input < barest.recipes.size(); ++input) {
      if (may_be_left_out(barest.op->inputs[input])) barest.recipes[input] = {Distribution::empty};
    }
    starts.insert(starts.begin(), {plainest, barest});
    for (const Plan& start : starts) {
      for (const std::int64_t extent : {64, 128, 32, 16, 256}) {
        example_ = plainer(start);
        for (const Axis& axis : example_.axes()) {
          example_.extents[axis.name] =
              allowed_extent(axis, axis.is_batch() || !axis.is_drawn ? 2 : extent);
        }
        if (ask(example_) == true) return true;
      }
    }
    return std::ranges::any_of(taken, [&](const Plan& plan) {
      example_ = plainer(plan);
      std::erase_if(example_.extents, [](const auto& axis) { return axis.second == 0; });
      return ask(example_) == true;
    });
  }

  Constraints learn() {
    learn_absent_inputs();
    learn_extents();
    learn_options();
    learn_layouts();
    return learnt_;
  }

 private:
  std::optional<bool> ask(const Plan& plan) const {
    return plan.work() > kMostTriedWork ? std::nullopt : is_taken_(plan);
  }

  static Plan with_extent(Plan plan, const AxisNames& axes, std::int64_t extent) {
    for (const std::string& axis : axes) plan.extents[axis] = extent;
    return plan;
  }

  bool can_vary(const AxisNames& axes) const {
    const std::int64_t now = example_.extent(axes[0]);
    return std::ranges::any_of(std::array{2 * now, (now + 1) / 2, now + 1}, [&](auto extent) {
      return extent != now && ask(with_extent(example_, axes, extent)) == true;
    });
  }

  void learn_absent_inputs() {
    for (std::size_t input = 0; input < example_.recipes.size(); ++input) {
      const OperandRule& rule = example_.op->inputs[input];
      if (!may_be_left_out(rule) || example_.recipes[input].distribution != Distribution::empty)
        continue;
      Plan plan = example_;
      plan.recipes[input] = rule.plain_values;
      if (ask(plan) == false) learnt_.absent_inputs.insert(rule.name);
    }
  }

  void learn_extents() {
    AxisNames stuck;
    std::vector<AxisNames> groups;
    for (const Axis& axis : example_.axes()) {
      can_vary({axis.name}) ? groups.push_back({axis.name}) : stuck.push_back(axis.name);
    }
    // An axis that cannot vary alone may have to equal another such axis, or all of them.
    while (!stuck.empty()) {
      std::vector<AxisNames> candidates;
      for (const std::string& other : std::span(stuck).subspan(1))
        candidates.push_back({stuck[0], other});
      if (stuck.size() > 2) candidates.push_back(stuck);
      const auto found =
          std::ranges::find_if(candidates, [&](auto& axes) { return can_vary(axes); });
      const AxisNames& group =
          groups.emplace_back(found == candidates.end() ? AxisNames{stuck[0]} : *found);
      std::erase_if(stuck, [&](auto& name) { return std::ranges::count(group, name) > 0; });
    }
    // Each is first made as small as it can be, so that the others can be tried at any length.
    for (const AxisNames& group : groups) {
      for (const std::int64_t extent : {2, 4, 8, 16, 32}) {
        if (extent >= example_.extent(group[0])) break;
        if (const Plan smaller = with_extent(example_, group, extent); ask(smaller) == true)
          example_ = smaller;
      }
    }
    for (const AxisNames& group : groups) learn_size(group);
  }

  void learn_size(const AxisNames& group) {
    std::set<std::int64_t> taken = {example_.extent(group[0])};
    std::vector<std::int64_t> declined;
    for (const std::int64_t extent : kTriedExtents) {
      const std::optional<bool> answer = ask(with_extent(example_, group, extent));
      if (answer == true) taken.insert(extent);
      if (answer == false) declined.push_back(extent);
    }
    if (!declined.empty())
      learnt_.sizes.push_back(size_rule(group[0], {taken.begin(), taken.end()}, declined));
    for (const std::string& axis : std::span(group).subspan(1))
      learnt_.ties.emplace_back(axis, group[0]);
  }

  void learn_options() {
    for (const AttributeRule& rule : example_.op->drawn_rules()) {
      if (rule.is_opt_in) continue;
      std::vector<AttributeValue> kept = rule.choices;
      if (std::ranges::none_of(kept,
                               std::bind_front(is_same_value, example_.attributes.at(rule.name)))) {
        kept.push_back(example_.attributes.at(rule.name));
      }
      std::size_t removed = 0;
      for (const AttributeValue& choice : rule.distinct_choices()) {
        Plan plan = example_;
        plan.attributes.set(rule.name, choice);
        if (ask(plan) == false)
          removed += std::erase_if(kept, std::bind_front(is_same_value, choice));
      }
      if (removed > 0 && !kept.empty()) learnt_.attributes[rule.name] = kept;
    }
  }

  void learn_layouts() {
    for (std::size_t operand = 0; operand < example_.layouts.size(); ++operand) {
      const auto is_declined = [&](const LayoutPlan& layout) {
        Plan plan = example_;
        plan.layouts[operand] = layout;
        return ask(plan) == false;
      };
      if (is_declined({.step = 2}) && is_declined({.step = 2, .padding = 1})) {
        learnt_.dense_operands.insert(example_.operand_name(operand));
      }
    }
  }

  const IsTaken& is_taken_;
  Plan example_;
  Constraints learnt_;
};

}  // namespace

std::optional<Constraints> learn_constraints(const std::vector<Plan>& taken,
                                             const std::vector<Plan>& declined,
                                             const IsTaken& is_taken) {
  Learner learner(is_taken);
  if (!learner.find_example(taken, declined)) return std::nullopt;
  return learner.learn();
}

}  // namespace gradgate
