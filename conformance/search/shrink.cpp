// Makes a failing plan as small and as plain as it can be while it still fails.
#include <rapidcheck/Shrinkable.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrink/Shrink.h>
#include <rapidcheck/shrinkable/Create.h>
#include <rapidcheck/shrinkable/Operations.h>

#include <algorithm>

#include "conformance/search/sizes.hpp"

namespace gradgate {
namespace {

std::int64_t least_of(const Axis& axis) {
  if (!axis.is_constrained()) return 1;
  return axis.listed.empty() ? (axis.least > 0 ? axis.least : axis.step) : axis.listed.front();
}

// The plans one step simpler than a given one, largest step first. Shrinking terminates because
// each step lowers (size, choices, number of long axes) in lexicographic order.
class Candidates {
 public:
  explicit Candidates(const Plan& plan)
      : plan_(plan), plain_(Plan::simplest_like(plan)), axes_(plan.axes()) {
    add_leaps();
    add_smaller_extents();
    add_plainer_layouts();
    add_plainer_values();
    add_plainer_attributes();
    add_gathered_reductions();
  }

  std::vector<Plan> take() { return std::move(all_); }

 private:
  template <class Change>
  void add(Change change) {
    Plan candidate = plan_;
    change(candidate);
    if (candidate != plan_) all_.push_back(std::move(candidate));
  }

  static void shorten(Plan& plan, const Axis& axis) {
    plan.extents.erase(axis.name);
    if (least_of(axis) != 1) plan.extents[axis.name] = least_of(axis);
  }

  void add_leaps() {
    add([&](Plan& plan) {
      plan.extents.clear();
      for (const Axis& axis : axes_) shorten(plan, axis);
    });
    add([&](Plan& plan) {
      plan.layouts = plain_.layouts;
      plan.in_place = false;
      plan.threads = 1;
    });
    add([&](Plan& plan) { plan.recipes = plain_.recipes; });
    add([&](Plan& plan) { plan.attributes = plain_.attributes; });
    add([](Plan& plan) { plan.in_place = false; });
    add([](Plan& plan) { plan.threads = 1; });
    add([](Plan& plan) { plan.threads = std::min(plan.threads, 2); });
  }

  void add_smaller_extents() {
    // Try every axis at 1 before bisecting any, which makes the later probes cheap.
    for (const Axis& axis : axes_) add([&](Plan& plan) { shorten(plan, axis); });
    for (const Axis& axis : axes_) {
      const std::int64_t extent = plan_.extent(axis.name);
      if (extent <= 2) continue;
      const auto set = [&](std::int64_t smaller) {
        if (axis.is_constrained() && !axis.allows(smaller)) {
          smaller = smaller < least_of(axis) ? least_of(axis) : allowed_extent(axis, smaller);
        }
        if (smaller < extent) add([&](Plan& plan) { plan.extents[axis.name] = smaller; });
      };
      // Bisection alone would miss a tail fault, which depends on the remainder by vector width.
      for (const std::int64_t small : {2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 257})
        set(small);
      rc::Seq<std::int64_t> halves = rc::shrink::towards<std::int64_t>(extent, 2);
      while (const rc::Maybe<std::int64_t> smaller = halves.next()) set(*smaller);
    }
  }

  void add_plainer_layouts() {
    for (std::size_t operand = 0; operand < plan_.layouts.size(); ++operand) {
      if (plan_.layouts[operand] == LayoutPlan()) continue;
      const auto change = [&](auto step) { add([&](Plan& plan) { step(plan.layouts[operand]); }); };
      change([](LayoutPlan& layout) { layout = {}; });
      change([](LayoutPlan& layout) { layout.order = 0; });
      change([](LayoutPlan& layout) { layout.step = 1; });
      change([](LayoutPlan& layout) { layout.padding = layout.padded_axis = 0; });
      change([](LayoutPlan& layout) { layout.offset = 0; });
      change([](LayoutPlan& layout) { layout.broadcast = 0; });
      change([](LayoutPlan& layout) { layout.unit_stride.reset(); });
      change([](LayoutPlan& layout) { layout.far_bits = 0; });
      change([](LayoutPlan& layout) { layout.offset = std::min<std::int64_t>(layout.offset, 1); });
      for (const std::uint32_t order : {LayoutPlan::kChannelsLast, LayoutPlan::kTransposed}) {
        change([&](LayoutPlan& layout) { layout.order = std::min(layout.order, order); });
      }
      // An inner stride of 2 is the simplest non-dense layout: it needs only one axis above 1.
      change([](LayoutPlan& layout) { layout = {.step = 2}; });
    }
  }

  void add_plainer_values() {
    for (std::size_t input = 0; input < plan_.recipes.size(); ++input) {
      const Recipe& plain = plain_.recipes[input];
      const auto change = [&](auto step) { add([&](Plan& plan) { step(plan.recipes[input]); }); };
      change([&](Recipe& recipe) { recipe = plain; });
      change([](Recipe& recipe) { recipe.plant.reset(); });
      if (!plan_.recipes[input].plant) continue;
      change([&](Recipe& recipe) {
        recipe = {plain.distribution, plain.scale, plain.shift, recipe.plant};
      });
      change([](Recipe& recipe) { recipe.plant->position = 0; });
    }
  }

  void add_plainer_attributes() {
    for (const Option& option : options_of(plan_.op->drawn_rules(), {})) {
      for (const AttributeValue& value : option.values) {
        if (is_same_value(value, option.get(plan_.attributes))) break;
        add([&](Plan& plan) { option.set(plan.attributes, value); });
      }
    }
  }

  // A fault in a long sum depends only on the product of the reduced extents. Moving that product
  // to one axis lets bisection find the exact length.
  void add_gathered_reductions() {
    std::vector<std::string> long_axes;
    std::vector<std::string> receivers;
    std::int64_t length = 1;
    for (const Axis& axis : axes_) {
      if (!axis.is_reduced) continue;
      receivers = {axis.name};  // The last axis is likeliest to survive a change of attributes.
      if (plan_.extent(axis.name) == 1) continue;
      long_axes.push_back(axis.name);
      length *= plan_.extent(axis.name);
    }
    if (long_axes.empty()) return;
    receivers.insert(receivers.end(), long_axes.begin(), long_axes.end());
    for (const std::string& receiver : receivers) {
      add([&](Plan& plan) {
        for (const std::string& name : long_axes) plan.extents.erase(name);
        plan.extents[receiver] = length;
      });
    }
  }

  const Plan& plan_;
  Plan plain_;
  std::vector<Axis> axes_;
  std::vector<Plan> all_;
};

}  // namespace

Plan shrink(const Plan& failing, const std::function<bool(const Plan&)>& fails) {
  const rc::Shrinkable<Plan> tree = rc::shrinkable::shrinkRecur(
      failing, [](const Plan& plan) { return rc::seq::fromContainer(Candidates(plan).take()); });
  return rc::shrinkable::findLocalMin(tree, fails).first;
}

}  // namespace gradgate
