#include <algorithm>
#include <cmath>

#include "conformance/bench/bench.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

constexpr double kUsualElements = 1 << 20;
constexpr std::size_t kMostCombinations = 256;

std::vector<Attributes> combinations(const Pins& pins) {
  std::vector<Attributes> all(1);
  for (const auto& [name, values] : pins.attributes) {
    if (all.size() * values.size() > kMostCombinations) {
      throw InputError("--attr gives more than " + std::to_string(kMostCombinations) +
                       " combinations to time");
    }
    std::vector<Attributes> longer;
    for (const Attributes& some : all) {
      for (const AttributeValue& value : values) longer.emplace_back(some).set(name, value);
    }
    all = std::move(longer);
  }
  return all;
}

// Each attribute that is free takes its first choice with which some case still fits the pins.
Plan plainest_plan(const SelectedOp& selected, Pins pins, const Attributes& fixed) {
  const auto first_plan = [&](const Pins& tried) {
    return Generator(*selected.op, selected.dtype, Level::quick, tried, 0).draw(0);
  };
  pins.attributes.clear();
  for (const auto& [name, value] : fixed) pins.attributes[name] = {value};
  Plan plan = first_plan(pins);
  for (const AttributeRule& rule : selected.op->drawn_rules()) {
    if (pins.attributes.contains(rule.name)) continue;
    for (const AttributeValue& choice : rule.distinct_choices()) {
      pins.attributes[rule.name] = {choice};
      try {
        if (!is_same_value(choice, plan.attributes.at(rule.name))) plan = first_plan(pins);
        break;
      } catch (const InputError&) {
        // The choice that the plan has now comes later, at the worst.
      }
    }
    pins.attributes[rule.name] = {plan.attributes.at(rule.name)};
  }
  plan.extents.clear();
  pin_extents(pins, plan);
  return plan;
}

Extents usual_extents(const std::vector<Axis>& axes) {
  Extents extents;
  for (const Axis& axis : axes) {
    const auto side = std::llround(std::pow(kUsualElements, 1 / static_cast<double>(axes.size())));
    const std::int64_t steps =
        (std::clamp<std::int64_t>(side, axis.least, axis.most) - axis.least) / axis.step;
    extents[axis.name] = axis.least + steps * axis.step;
  }
  return extents;
}

std::string layer_text(const Plan& plan) {
  std::vector<std::string> extents;
  for (const Axis& axis : plan.axes()) {
    if (!plan.extents.contains(axis.name)) continue;
    extents.push_back(axis.name + "=" + std::to_string(plan.extent(axis.name)));
  }
  std::string text = join(extents, ",");
  for (const AttributeRule& rule : plan.op->drawn_rules()) {
    const AttributeValue& value = plan.attributes.at(rule.name);
    // The axes show the rank.
    if (rule.name == "rank" || is_same_value(value, rule.choices.at(0))) continue;
    text += (text.empty() ? "" : " ") + rule.name + "=" + attribute_text(value);
  }
  return text;
}

std::vector<TimedCase> variants_of(const Plan& plan, const Attributes& fixed) {
  std::vector<TimedCase> variants;
  for (const AttributeRule& rule : plan.op->attributes) {
    if (fixed.find(rule.name) != nullptr || rule.is_opt_in) continue;
    for (const AttributeValue& choice : rule.distinct_choices()) {
      if (!std::holds_alternative<std::string>(choice) ||
          is_same_value(choice, plan.attributes.at(rule.name)))
        continue;
      Plan other = plan;
      other.attributes.set(rule.name, choice);
      if (other.makes_a_case()) variants.push_back({other.to_case(), layer_text(other)});
    }
  }
  return variants;
}

std::vector<Layer> layers_of(const SelectedOp& selected) {
  const CaseSpace& cases = selected.op->cases;
  if (selected.pins.shape || !selected.pins.extents.empty()) return {{selected.pins.extents}};
  if (!cases.timed_layers.empty()) return cases.timed_layers;
  std::vector<Layer> layers;
  for (const Extents& extents : cases.model_layers) layers.push_back({extents});
  if (layers.empty()) layers.emplace_back();
  return layers;
}

}  // namespace

std::vector<TimedCase> timed_cases(const SelectedOp& selected, std::uint64_t seed) {
  const Op& op = *selected.op;
  if (op.reader) throw InputError(op.name + " reads files, and so has no shape to time");
  std::vector<TimedCase> cases;
  for (const auto& [number, plan] : selected.pins.calls)
    cases.push_back({plan.to_case(), "call " + std::to_string(number) + ": " + layer_text(plan)});
  if (!cases.empty()) return cases;
  for (const Attributes& pinned : combinations(selected.pins)) {
    for (Layer layer : layers_of(selected)) {
      for (const auto& [name, value] : pinned) layer.attributes.set(name, value);
      Plan plan =
          plainest_plan(selected, {{}, selected.pins.shape, layer.extents}, layer.attributes);
      if (plan.extents.empty()) plan.extents = usual_extents(plan.axes());
      for (const std::string& name : layer.absent) {
        plan.recipes[op.input_index(name)] = {Distribution::empty};
      }
      plan.seed = seed;
      TimedCase one{plan.to_case(), layer_text(plan), variants_of(plan, layer.attributes)};
      if (std::ranges::count(cases, one.layer, &TimedCase::layer) == 0) {
        cases.push_back(std::move(one));
      }
    }
  }
  return cases;
}

}  // namespace gradgate
