#include "conformance/search/case_factors.hpp"

#include <algorithm>
#include <numeric>

#include "conformance/search/variety.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

// The levels of the factor strided_operands. One for each operand on its own follows, since a fast
// path may forget to test just that one.
enum Strided : std::uint8_t { kNoOperand, kAllAlike, kSomeOperands, kFirstAlone };

// The levels of the factor size.
enum SizeClass : std::uint8_t { kSmall, kUnitAxes, kOneAxis, kLongAxes, kAllAxes };

SizeClass class_of(Sizing sizing) {
  if (sizing >= Sizing::tiled) return kAllAxes;
  if (sizing > Sizing::one_axis) return kLongAxes;
  return sizing == Sizing::one_axis ? kOneAxis : sizing == Sizing::unit_axes ? kUnitAxes : kSmall;
}

std::vector<double> listed(std::span<const double> weights) {
  return {weights.begin(), weights.end()};
}

std::vector<Scenario> scenarios_of(const Plan& plan) {
  const CaseSpace& cases = plan.op->cases;
  return cases.scenarios ? cases.scenarios(plan.dtype, plan.attributes)
                         : std::vector<Scenario>{{1, {}}};
}

bool has_first_shape(const Plan& plan, const Shape& shape) {
  const Op& op = *plan.op;
  const TensorTypes types = op.drawn_types(plan.dtype, plan.attributes, plan.all_extents());
  // A backward op's first input is the upstream gradient, so also accept the forward's input.
  return types[0].shape == shape || (op.gradient && types.size() > 1 && types[1].shape == shape);
}

// Operands can be far larger than the product of the extents, for example when padded. The default
// memory limit is used, so that --memory-limit does not change which cases are generated.
void fit_memory(Plan& plan) {
  while (memory_needed(plan.to_case()) > static_cast<double>(kDefaultMemoryLimit)) {
    std::ranges::max_element(plan.extents, {}, &Extents::value_type::second)->second /= 2;
  }
}

}  // namespace

CaseFactors::CaseFactors(Plan plain, Level level, Pins pins, std::uint64_t key)
    : plain_(std::move(plain)), level_(level), pins_(std::move(pins)), pinned_(pins_.attributes) {
  const Op& op = *plain_.op;
  std::vector<AttributeRule> rules = op.drawn_rules();
  if (pins_.shape) allow_rank(rules, pins_.shape->size());
  std::set<std::string> dense, named;
  for (const Constraints& one : plain_.all_constraints()) {
    if (!one.shapes.empty() && std::ranges::count(one.shapes[0], "...") == 0) {
      allow_rank(rules, one.shapes[0].size());
    }
    pinned_.insert(one.attributes.begin(), one.attributes.end());
    dense.insert(one.dense_operands.begin(), one.dense_operands.end());
    named.insert(one.named_attributes.begin(), one.named_attributes.end());
  }
  std::erase_if(rules, [&](const AttributeRule& rule) {
    return rule.is_opt_in && !named.contains(rule.name) && !pinned_.contains(rule.name);
  });
  options_ = options_of(rules, pinned_);
  for (std::size_t operand = 0; operand < plain_.layouts.size(); ++operand) {
    const OperandRule& rule =
        operand < op.inputs.size() ? op.inputs[operand] : op.outputs[operand - op.inputs.size()];
    if (!op.cases.is_dense_only && !rule.is_drawn_dense && !dense.contains(rule.name)) {
      stridable_.push_back(operand);
    }
    if (operand < op.inputs.size() && op.inputs[operand].takes_nan) plantable_.push_back(operand);
  }
  add_factors();

  Draw draw{rc::Random(key)};
  std::map<Row, bool> known;
  const std::optional<Row> row = valid_row(Design(factors_, {}, 0), draw, known);
  if (!row) throw_no_case();
  some_valid_row_ = *row;
  factors_[values].weights.clear();
  for (const Scenario& scenario : scenarios_of(with_options(*row))) {
    factors_[values].weights.push_back(static_cast<double>(scenario.weight));
  }
}

void CaseFactors::add_factors() {
  const Op& op = *plain_.op;
  factors_.resize(first_option, {{1}});
  factors_[size] = {{22, 10, 27, 14, 22}};
  factors_[remainder] = {listed(kRemainderWeights), false, size, {false, false, true, false, true}};
  factors_[proportions] = {
      listed(kProportionWeights), false, size, {false, false, false, false, true}};
  factors_[octave] = {
      std::vector<double>(kOctaves, 1), false, size, {false, false, true, false, false}};
  factors_[long_axis] = {{3, 2}, false, size, {false, false, true, true, false}};
  if (!plantable_.empty()) {
    std::vector<double> weights = listed(kSpecialValueWeights);
    weights.insert(weights.begin(), 80);
    std::vector<bool> is_planted(weights.size(), true);
    is_planted[0] = false;
    factors_[special_value] = {weights, true};
    factors_[special_input] = {std::vector<double>(plantable_.size(), 1), false, special_value,
                               is_planted};
  }
  if (!stridable_.empty()) {
    // Most layouts mean nothing for a vector.
    std::vector<double> alone;
    for (const std::size_t operand : stridable_) {
      const AxisNames& axes = operand < op.inputs.size()
                                  ? op.inputs[operand].axes
                                  : op.outputs[operand - op.inputs.size()].axes;
      alone.push_back(axes.size() == 1 && !is_axis_run(axes[0]) ? 1 : 4);
    }
    const double total = std::reduce(alone.begin(), alone.end());
    std::vector<double> weights = {36, 9, 17};
    for (const double weight : alone) weights.push_back(38 * weight / total);
    std::vector<bool> is_strided(weights.size(), true);
    is_strided[kNoOperand] = false;
    factors_[strided_operands] = {weights};
    factors_[layout_kind] = {listed(kLayoutWeights), false, strided_operands, is_strided};
  }
  const auto overwrites = [](const OperandRule& output) { return !output.may_overwrite.empty(); };
  if (std::ranges::any_of(op.outputs, overwrites)) factors_[in_place] = {{10, 1}};
  factors_[threads] = {{3, 4}};
  for (const Option& option : options_) {
    Factor& factor = factors_.emplace_back(Factor{option.weights, option.masks});
    if (option.component != 0) continue;
    // Half of all windows are square, and take their height from their width.
    factor.parent = is_square;
    factor.applies_under = {true, false};
    factors_[is_square] = {{1, 1}};
  }
}

// Kernels dispatch on a size, a layout and an option, and fail on a kind of values.
std::vector<Design::Combination> CaseFactors::likely_triples() const {
  std::vector<Design::Combination> triples = {{size, strided_operands, layout_kind},
                                              {size, remainder, values},
                                              {octave, remainder, long_axis}};
  for (std::size_t first = 0; first < options_.size(); ++first) {
    if (options_[first].masks) continue;
    const std::size_t option = first_option + first;
    if (!options_[first].component) {
      triples.insert(triples.end(), {{option, strided_operands, layout_kind},
                                     {option, remainder, values},
                                     {option, remainder, octave},
                                     {option, size, values}});
    }
    for (std::size_t second = 0; second < first; ++second) {
      for (std::size_t third = 0; third < second; ++third) {
        std::set<std::optional<std::size_t>> components;
        for (const std::size_t one : {first, second, third})
          components.insert(options_[one].component);
        if (components.size() > 1 || options_[second].masks || options_[third].masks) continue;
        triples.push_back({option, first_option + second, first_option + third});
      }
    }
  }
  return triples;
}

Design CaseFactors::design(std::int64_t rows) const { return {factors_, likely_triples(), rows}; }

Plan CaseFactors::with_options(const Row& row) const {
  Plan plan = plain_;
  for (std::size_t index = 0; index < options_.size(); ++index) {
    // A pair's second component follows its first.
    const std::size_t source =
        options_[index].component == 0 && row[is_square] != 0 ? index + 1 : index;
    options_[index].set(plan.attributes, options_[source].values[row[first_option + source]]);
  }
  return plan;
}

// Leaves the plan with extents that fit, if there are any.
bool CaseFactors::fits(Plan& plan) const {
  const Op& op = *plan.op;
  if (op.cases.allows && !op.cases.allows(plan.dtype, plan.attributes)) return false;
  if (!pins_.has_extents() && !plan.constraints) return true;
  const std::vector<Axis> axes = op.cases.axes(plan.attributes);
  for (const auto& [name, extent] : pins_.extents) {
    if (std::ranges::count(axes, name, &Axis::name) == 0) return false;
  }
  if (pins_.shape && (op.reader || op.inputs[0].is_list ||
                      op.first_axes(plan.attributes).size() < pins_.shape->size())) {
    return false;
  }
  // An op rounds some extents up, such as channels to whole groups.
  return std::ranges::any_of(std::array{1, 2, 24}, [&](std::int64_t drawn) {
    try {
      for (const Axis& axis : plan.axes()) {
        plan.extents[axis.name] = allowed_extent(axis, axis.is_drawn ? drawn : 2);
      }
      pin_extents(pins_, plan);
      return (!pins_.shape || has_first_shape(plan, *pins_.shape)) &&
             (!plan.constraints || (drawn > 1 && plan.makes_a_case()));
    } catch (const InputError&) {
      if (plan.constraints) return false;
      throw;
    }
  });
}

bool CaseFactors::is_valid(const Row& row, std::map<Row, bool>& known) const {
  const auto [entry, is_new] = known.try_emplace(Row(row.begin() + is_square, row.end()));
  if (is_new) {
    Plan plan = with_options(row);
    entry->second = fits(plan);
  }
  return entry->second;
}

std::optional<Design::Row> CaseFactors::valid_row(const Design& design, Draw& draw,
                                                  std::map<Row, bool>& known) const {
  const int most_tries = some_valid_row_.empty() ? 3000 : 200;
  for (int attempt = 0; attempt < most_tries; ++attempt) {
    Row row = design.random_row(draw);
    if (is_valid(row, known)) return row;
  }
  return std::nullopt;
}

Design::Row CaseFactors::next_row(Design& design, Sizing sizing, Draw& draw,
                                  std::map<Row, bool>& known) const {
  Row row = valid_row(design, draw, known).value_or(some_valid_row_);
  row[size] = class_of(sizing);
  if (sizing <= Sizing::empty) return row;
  // The largest cases are few, and a kernel's main path takes dense and ordinary data.
  const bool is_plain = sizing >= Sizing::largest || (sizing == Sizing::large && draw.percent(40));
  // The usual options have rows, where others may leave a single axis.
  Row usual = row;
  std::fill(usual.begin() + first_option, usual.end(), 0);
  const bool is_usual = sizing == Sizing::wide_rows && is_valid(usual, known);
  if (is_usual) row = usual;
  std::vector<std::size_t> free;
  for (std::size_t factor = size + 1;
       factor < (is_usual ? std::size_t{first_option} : factors_.size()); ++factor) {
    const bool is_fixed =
        is_plain && (factor == values || factor == special_value || factor == strided_operands);
    if (is_fixed) row[factor] = 0;
    if (!is_fixed && factors_[factor].weights.size() > 1) free.push_back(factor);
  }
  design.add(row, std::move(free), draw, [&](const Row& other, std::size_t changed) {
    return changed < is_square || is_valid(other, known);
  });
  return row;
}

void CaseFactors::add_extents(const Row& row, Sizing sizing, Draw& draw, Plan& plan) const {
  SizeChoice choice{sizing, static_cast<Remainder>(row[remainder]),
                    static_cast<Proportions>(row[proportions]), row[octave], row[long_axis] == 0};
  if (sizing >= Sizing::scaled_layer) {
    const CaseSpace& cases = plan.op->cases;
    const Layer layer = sizing == Sizing::model_layer || cases.timed_layers.empty()
                            ? Layer{draw.one_of(cases.model_layers)}
                            : draw.one_of(cases.timed_layers);
    choice.layer = layer.extents;
    Plan real = plan;
    for (const auto& [name, value] : layer.attributes) {
      if (!pinned_.contains(name)) real.attributes.set(name, value);
    }
    if (fits(real)) plan.attributes = real.attributes;
  }
  constexpr int kMostTries = 8;
  const std::shared_ptr<const Example>& example = plan.op->cases.example;
  for (int attempt = 0; attempt < kMostTries; ++attempt) {
    plan.extents.clear();
    pin_extents(pins_, plan);
    draw_extents(draw, choice, level_, plan);
    if ((!plan.constraints && !example) || plan.makes_a_case()) return;
  }
  if (example) plan.extents = example->extents;
  fits(plan);
}

void CaseFactors::add_values(const Row& row, Draw& draw, Plan& plan) const {
  const Op& op = *plan.op;
  const std::vector<Scenario> scenarios = scenarios_of(plan);
  // Other attributes may have other scenarios than those that the design balances.
  const bool is_designed = row[values] == 0 || scenarios.size() == factors_[values].weights.size();
  for (const auto& [name, recipe] :
       (is_designed ? scenarios[row[values]] : draw.weighted(scenarios)).recipes) {
    Recipe& own = plan.recipes[op.input_index(name)];
    if (!plan.constraints || own.distribution != Distribution::empty) own = recipe;
  }
  if (row[special_value] == 0) return;
  std::size_t input = plantable_[row[special_input]];
  if (row[special_value] > 1 && !op.inputs[input].takes_special_values) input = plantable_[0];
  const std::size_t kind = op.inputs[input].takes_special_values ? row[special_value] - 1 : 0;
  if (!is_real(op.inputs[input].dtype_in(plan.dtype, plan.attributes)) ||
      plan.recipes[input].distribution == Distribution::empty) {
    return;
  }
  plan.recipes[input].plant = {special_values(plan.dtype)[kind], draw.between(0, (1 << 20) - 1)};
}

void CaseFactors::add_layouts(const Row& row, Draw& draw, Plan& plan) const {
  const std::size_t operands = row[strided_operands];
  if (operands == kNoOperand) return;
  const LayoutPlan chosen = draw_layout(draw, static_cast<LayoutKind>(row[layout_kind]));
  // Such a stride needs an axis of extent 1.
  if (const std::vector<Axis> axes = plan.axes();
      chosen.unit_stride && !pins_.has_extents() && !axes.empty()) {
    Plan shorter = plan;
    shorter.extents.erase(draw.one_of(axes).name);
    if (shorter.makes_a_case()) plan = shorter;
  }
  if (operands >= kFirstAlone) {
    plan.layouts[stridable_[operands - kFirstAlone]] = chosen;
    return;
  }
  for (const std::size_t operand : stridable_) {
    const auto any = static_cast<LayoutKind>(draw.index_below(kLayoutWeights.size()));
    if (operands == kAllAlike || draw.percent(25)) {
      plan.layouts[operand] = chosen;
    } else if (draw.percent(40)) {
      plan.layouts[operand] = draw_layout(draw, any);
    }
  }
}

Plan CaseFactors::plan_of(const Row& row, Sizing sizing, bool is_ordinary, Draw& draw) const {
  const std::vector<Violation>& violations = plain_.op->cases.violations;
  if (sizing <= Sizing::empty && pins_.has_extents()) sizing = Sizing::small;
  Plan plan = with_options(row);
  plan.seed = draw.between(0, 999999);
  add_extents(row, sizing, draw, plan);
  if (is_ordinary) return plan;
  if (sizing == Sizing::invalid && !violations.empty()) {
    plan.violation = draw.index_below(violations.size());
    return plan;
  }
  add_values(row, draw, plan);
  add_layouts(row, draw, plan);
  const bool is_free = !pins_.has_extents() && !plan.extents.empty();
  if (sizing == Sizing::small && level_ == Level::deep && is_free && !stridable_.empty() &&
      draw.percent(25)) {
    plan.layouts[draw.one_of(stridable_)].far_bits = draw.percent(50) ? 31 : 32;
  }
  plan.in_place = row[in_place] != 0;
  plan.threads = row[threads] == 0 ? 1 : static_cast<int>(draw.one_of({2, 2, 3, 4}));
  if (sizing == Sizing::millions && is_free && !plan.constraints) fit_memory(plan);
  return plan;
}

void CaseFactors::throw_no_case() const {
  const Op& op = *plain_.op;
  Plan plan = Plan::simplest_like(plain_);
  std::vector<std::string> names;
  for (const Axis& axis : plan.axes()) names.push_back(axis.name);
  const std::string axes =
      op.name + " with these attributes; its axes are usually " + join(names, ", ");
  if (pins_.has_extents()) throw NoCaseError("shape", axes);
  for (const Constraints& one : plain_.all_constraints()) {
    if (one.restricts_extents()) throw NoCaseError(one.shapes.empty() ? "sizes" : "shapes", axes);
  }
  // The shape rule's own objection to the simplest case, if it has one.
  std::string cause;
  for (const auto& [name, choices] : pinned_) plan.attributes.set(name, choices.at(0));
  try {
    if (!op.reader)
      op.infer(plan.attributes, op.drawn_types(plan.dtype, plan.attributes, plan.all_extents()));
  } catch (const InputError& error) {
    cause = std::string(": ") + error.what();
  }
  throw NoCaseError("attr", op.name + " in " + name_of(plan.dtype) + cause);
}

}  // namespace gradgate
