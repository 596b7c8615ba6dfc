#include "conformance/search/facts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "conformance/files/files.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

// Whether the elements lie as they would in this order of axes, and not as they would in row-major.
bool lies_in_order(const LayoutPlan& layout, const Shape& shape, std::uint32_t order) {
  const auto strides = [&](const LayoutPlan& one) {
    Shape all = one.apply(shape, true).strides;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) all[axis] *= shape[axis] > 1 ? 1 : 0;
    return all;
  };
  return strides(layout) == strides({order}) && strides(layout) != strides({});
}

// The most unusual first.
std::vector<Trait> traits_of(const LayoutPlan& layout, const Shape& shape) {
  constexpr std::size_t kImageRank = 4;
  std::vector<Trait> traits;
  const bool has_gaps = layout.order != 0 || layout.step != 1 || layout.padding != 0;
  if (layout.far_bits != 0) traits.push_back(Trait::far_offsets);
  if (layout.broadcast != 0) traits.push_back(Trait::broadcast);
  if (layout.unit_stride) traits.push_back(Trait::unit_stride);
  if (layout.order != 0 && shape.size() >= kImageRank &&
      lies_in_order(layout, shape, LayoutPlan::kChannelsLast)) {
    traits.push_back(Trait::channels_last);
  }
  if (layout.order != 0 && lies_in_order(layout, shape, LayoutPlan::kTransposed))
    traits.push_back(Trait::transposed);
  if (has_gaps || layout.broadcast != 0 || layout.far_bits != 0) traits.push_back(Trait::strided);
  if (layout.offset != 0) traits.push_back(Trait::misaligned);
  if (layout != LayoutPlan()) traits.push_back(Trait::any_layout);
  return traits;
}

// Of the inputs and then the outputs. They are empty where no permuted layout needs them.
std::vector<Shape> operand_shapes(const Plan& plan) {
  std::vector<Shape> shapes;
  if (std::ranges::any_of(plan.layouts, &LayoutPlan::order)) {
    try {
      TensorTypes inputs = plan.op->drawn_types(plan.dtype, plan.attributes, plan.all_extents());
      if (plan.op->cases.complete_types) plan.op->cases.complete_types(plan.attributes, inputs);
      for (const TensorType& type : inputs) shapes.push_back(type.shape);
      for (const OutputType& type : plan.op->infer(plan.attributes, inputs))
        shapes.push_back(type.shape);
    } catch (const InputError&) {
      // A variation may conflict with the attributes, and is then never run.
    }
  }
  shapes.resize(plan.layouts.size());
  return shapes;
}

void add_values(const Fact& fact, std::vector<Fact>& facts) {
  facts.insert(facts.end(), {fact, {Trait::unusual_values, fact.operand}});
  if (is_extreme(fact.trait)) facts.push_back({Trait::extreme_values, fact.operand});
}

Trait trait_of(const Recipe& recipe, const Recipe& plain) {
  using enum Distribution;
  if (recipe.plant) {
    const double value = recipe.plant->value;
    return std::isnan(value)   ? Trait::nan
           : std::isinf(value) ? Trait::infinity
           : value == 0        ? Trait::exact_zero
                               : Trait::outlier;
  }
  if (recipe.distribution == bits) return Trait::any_bits;
  if (std::isnan(recipe.shift)) return Trait::all_nan;
  if (recipe.shift != plain.shift) return Trait::offset;
  if (recipe.scale < 0 && (recipe.distribution == positive || recipe.distribution == constant))
    return Trait::negative;
  if (recipe.scale != plain.scale)
    return std::fabs(recipe.scale) > plain.scale ? Trait::large : Trait::tiny;
  if (plain.distribution == derived) return Trait::inconsistent;
  for (const auto& [distribution, trait] : {std::pair{positive, Trait::positive},
                                            {sparse, Trait::zeros},
                                            {integers, Trait::exact_sums},
                                            {powers, Trait::exact_sums},
                                            {constant, Trait::constant},
                                            {ramp, Trait::sorted},
                                            {empty, Trait::empty}}) {
    if (recipe.distribution == distribution) return trait;
  }
  return Trait::drawn_as;
}

// NaN for text that is no number.
double number_in(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? value : std::nan("");
}

// An output that is written in place has the layout of the input that it overwrites.
const LayoutPlan& layout_of(const Plan& plan, std::size_t operand) {
  const Op& op = *plan.op;
  if (operand < op.inputs.size() || !plan.in_place || plan.violation) return plan.layouts[operand];
  const std::string& input = op.outputs[operand - op.inputs.size()].may_overwrite;
  return plan.layouts[input.empty() ? operand : op.input_index(input)];
}

}  // namespace

Fact fact_of(const OperandRule& input, const Recipe& recipe) {
  // Draws are wrapped into the range of an index, and a negative target marks an ignored row.
  if (input.role == Role::index) {
    const bool is_signed = recipe.scale < 0 || recipe.distribution == Distribution::normal;
    if (is_signed) return {Trait::ignored_rows, input.name};
    if (recipe.distribution == Distribution::constant) return {Trait::one_index, input.name};
  }
  const Trait trait = trait_of(recipe, input.plain_values);
  return {trait, input.name, trait == Trait::drawn_as ? recipe.text() : ""};
}

std::vector<Fact> facts_of_operands(const Plan& plan) {
  std::vector<Fact> facts;
  const std::vector<Shape> shapes = operand_shapes(plan);
  for (std::size_t operand = 0; operand < plan.layouts.size(); ++operand) {
    for (const Trait trait : traits_of(layout_of(plan, operand), shapes[operand]))
      facts.push_back({trait, plan.operand_name(operand)});
  }
  for (std::size_t input = 0; input < plan.recipes.size(); ++input) {
    const OperandRule& rule = plan.op->inputs[input];
    // A planted special value and the distribution underneath it are separate facts.
    for (Recipe recipe = plan.recipes[input]; recipe != rule.plain_values;) {
      add_values(fact_of(rule, recipe), facts);
      if (!recipe.plant) break;
      recipe.plant.reset();
    }
  }
  return facts;
}

bool is_related(ValueTest::Relation relation, double value, double other) {
  if (relation == ValueTest::multiple) return std::fmod(value, other) == 0;
  return value == other || (relation == ValueTest::at_least && value > other) ||
         (relation == ValueTest::at_most && value < other);
}

std::string shown_value(const AttributeValue& value) {
  std::string text = attribute_text(value);
  std::ranges::replace(text, '\n', ' ');
  return text.empty() ? "empty" : text;
}

Facts::Facts(const Plan& plan) {
  const Op& op = *plan.op;
  add_attributes(op, plan.attributes);
  Extents extents;
  try {
    extents = plan.all_extents();
  } catch (const InputError&) {
    // No extents fit the constraints under these attributes.
  }
  for (const Axis& axis : op.cases.axes(plan.attributes)) {
    values_.emplace_back(axis.name, std::to_string(extents[axis.name]));
  }
  for (const Measure& measure : op.measures(plan.attributes)) {
    values_.emplace_back(measure.name, value_of(measure.axes).value_or("1"));
  }
  facts_.push_back({plan.violation ? Trait::invalid_call : Trait::valid_call});
  if (plan.violation)
    facts_.push_back({Trait::violation, "", op.cases.violations[*plan.violation].description});
  if (plan.in_place) facts_.push_back({Trait::in_place});
  if (plan.threads > 1) facts_.push_back({Trait::several_threads});
  std::ranges::move(facts_of_operands(plan), std::back_inserter(facts_));
  // Stored baselines describe indices as they do other numbers.
  for (std::size_t input = 0; input < plan.recipes.size(); ++input) {
    const OperandRule& rule = op.inputs[input];
    if (rule.role != Role::index || plan.recipes[input] == rule.plain_values) continue;
    add_values({trait_of(plan.recipes[input], rule.plain_values), rule.name}, facts_);
  }
}

void Facts::add_attributes(const Op& op, const Attributes& attributes) {
  for (const auto& [name, value] : attributes) values_.emplace_back(name, shown_value(value));
  for (const auto* rules : {&op.attributes, &op.cases.settings}) {
    for (const AttributeRule& rule : *rules) {
      const auto* pair = std::get_if<std::vector<std::int64_t>>(attributes.find(rule.name));
      for (std::size_t place = 0; rule.length == 2 && pair != nullptr && place < pair->size();
           ++place) {
        values_.emplace_back(Option{rule.name, place}.name(), std::to_string((*pair)[place]));
      }
    }
  }
}

Facts::Facts(const Trial& trial) {
  const Case& description = trial.description;
  add_attributes(*description.op, description.attributes);
  facts_.push_back({description.is_invalid ? Trait::invalid_call : Trait::valid_call});
  for (std::size_t input = 0; input < trial.inputs.size(); ++input) {
    const Tensor& tensor = trial.inputs[input];
    std::set<Trait> traits;
    for (std::int64_t index = 0; is_real(tensor.dtype()) && index < tensor.size(); ++index) {
      const double value = tensor.get(index);
      if (!std::isfinite(value)) traits.insert(std::isnan(value) ? Trait::nan : Trait::infinity);
    }
    for (const Trait trait : traits)
      add_values({trait, description.op->inputs[input].name}, facts_);
  }
}

Facts facts_of_folder(const std::filesystem::path& folder, const Trial& trial) {
  constexpr std::uint64_t kLargestFile = 1 << 16;
  if (!is_present(folder, kFactsFileName)) return Facts(trial);
  return Facts::parse(read_file(find_as_spelled(folder, kFactsFileName), kLargestFile));
}

Facts Facts::parse(std::string_view text) {
  Facts facts;
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (const std::size_t equals = line.find('='); equals < line.find(' ')) {
      facts.values_.emplace_back(line.substr(0, equals), line.substr(equals + 1));
    } else if (!line.empty()) {
      facts.facts_.push_back(parse_fact(line));
    }
  }
  return facts;
}

std::string Facts::text() const {
  std::string lines;
  for (const auto& [name, value] : values_) lines += name + "=" + value + "\n";
  for (const Fact& fact : facts_) lines += text_of(fact) + "\n";
  return lines;
}

std::optional<std::string> Facts::value_of(const AxisNames& factors) const {
  std::optional<std::string> value;
  for (const std::string& factor : factors) {
    const auto found = std::ranges::find_if(
        values_, [&](auto& one) { return same_ignoring_case(one.first, factor); });
    if (found == values_.end()) continue;  // The axis does not exist at this rank.
    value =
        value ? fmt::format("{:.0f}", number_in(*value) * number_in(found->second)) : found->second;
  }
  return value;
}

std::vector<Fact> Facts::about(const std::string& operand, bool (*is_wanted)(Trait)) const {
  std::vector<Fact> some;
  std::ranges::copy_if(facts_, std::back_inserter(some), [&](const Fact& fact) {
    return is_wanted(fact.trait) && (operand.empty() || fact.operand == operand);
  });
  return some;
}

bool Facts::pass(const ValueTest& test) const {
  const std::optional<std::string> value = value_of(test.factors);
  if (!value) return false;
  const auto fits = [&](const std::string& choice) {
    return is_related(test.relation, number_in(*value), number_in(choice)) ||
           same_ignoring_case(*value, choice);
  };
  return std::ranges::any_of(test.values, fits) != test.is_negated;
}

bool Facts::meet(const Condition& condition) const {
  const auto is_same = [](const Fact& a, const Fact& b) {
    return a.trait == b.trait && same_ignoring_case(a.operand, b.operand) &&
           same_ignoring_case(a.detail, b.detail);
  };
  return std::ranges::find_first_of(facts_, condition.facts, is_same) != facts_.end() ||
         std::ranges::any_of(condition.tests, [&](const ValueTest& test) { return pass(test); });
}

bool Facts::meet_all(const Conditions& conditions) const {
  return std::ranges::all_of(conditions, [&](const Condition& one) { return meet(one); });
}

bool Facts::may_have_extreme_values() const {
  return (facts_.empty() && values_.empty()) ||
         std::ranges::count(facts_, Trait::extreme_values, &Fact::trait) > 0;
}

}  // namespace gradgate
