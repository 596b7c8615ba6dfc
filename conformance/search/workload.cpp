#include "conformance/search/workload.hpp"

#include <algorithm>
#include <set>

#include "conformance/cases/folder_entry.hpp"
#include "conformance/files/files.hpp"

namespace gradgate {
namespace {

constexpr std::uint64_t kLargestWorkloadFile = 4 << 20;
constexpr std::size_t kMostWorkloadCalls = 4096;

// Generators draw extents and settings, from which shapes follow. This goes the other way.
class ShapeFit {
 public:
  ShapeFit(std::vector<Shape> shapes, Attributes given)
      : shapes_(std::move(shapes)), given_(std::move(given)) {
    std::set<std::int64_t> extents;
    for (const Shape& shape : shapes_) extents.insert(shape.begin(), shape.end());
    for (const std::int64_t whole : extents) {
      for (const std::int64_t part : extents) {
        if (part > 0 && whole % part == 0) numbers_.insert({whole, whole / part});
      }
    }
  }

  // Tries each choice of the settings from `next` on.
  bool search(Plan& plan, std::size_t next = 0) const {
    const std::vector<AttributeRule>& settings = plan.op->cases.settings;
    if (next == settings.size()) return fit_extents(plan);
    return std::ranges::any_of(choices_of(settings[next]), [&](const AttributeValue& choice) {
      plan.attributes.set(settings[next].name, choice);
      return search(plan, next + 1);
    });
  }

 private:
  std::vector<AttributeValue> choices_of(const AttributeRule& rule) const {
    if (const AttributeValue* value = given_.find(rule.name)) return {*value};
    std::vector<AttributeValue> choices = rule.distinct_choices();
    for (const Shape& shape : shapes_) {
      const auto rank = std::ssize(shape);
      if (rule.name == "rank") choices.emplace_back(rank);
      const auto length = static_cast<std::int64_t>(rule.length);
      if (length > 0 && rank >= length)
        choices.emplace_back(Shape(shape.end() - length, shape.end()));
    }
    if (rule.name == "heads_in_group")
      choices.insert(choices.end(), numbers_.begin(), numbers_.end());
    return choices;
  }

  // The number of extents that differ, or more than all of them if a rank does.
  int misses(const Plan& plan) const {
    constexpr int kWrongRank = 1000;
    try {
      const TensorTypes types = plan.op->drawn_types(plan.dtype, plan.attributes, plan.extents);
      int count = 0;
      for (std::size_t input = 0; input < types.size(); ++input) {
        const Shape &drawn = types[input].shape, &wanted = shapes_[input];
        if (plan.recipes[input].distribution == Distribution::empty) continue;
        if (drawn.size() != wanted.size()) return kWrongRank;
        for (std::size_t axis = 0; axis < drawn.size(); ++axis)
          count += drawn[axis] == wanted[axis] ? 0 : 1;
      }
      return count;
    } catch (const InputError&) {
      return kWrongRank;
    }
  }

  bool fit_extents(Plan& plan) const {
    const CaseSpace& cases = plan.op->cases;
    if (cases.allows && !cases.allows(plan.dtype, plan.attributes)) return false;
    plan.extents.clear();
    for (const Axis& axis : plan.axes()) plan.extents[axis.name] = 1;
    int least = misses(plan);
    for (int before = least + 1; least < std::exchange(before, least);) {
      for (auto& [name, extent] : plan.extents) {
        std::int64_t best = extent;
        for (const std::int64_t number : numbers_) {
          extent = number;
          const int count = misses(plan);
          if (count < least) best = number;
          least = std::min(least, count);
        }
        extent = best;
      }
    }
    return least == 0 && plan.makes_a_case();
  }

  std::vector<Shape> shapes_;
  Attributes given_;
  std::set<std::int64_t> numbers_ = {1};
};

// The op's plan for the same call. Libraries differ in what a forward saves for its backward, so
// there is one for each such convention that is not given.
std::vector<Plan> plans_like(const Plan& forward, const Op& op, const Attributes& given) {
  Plan plan = Plan::simplest(op, forward.dtype);
  plan.extents = forward.extents;
  plan.seed = 1;
  for (const auto& [name, value] : forward.attributes) {
    if (plan.attributes.find(name) != nullptr) plan.attributes.set(name, value);
  }
  for (std::size_t input = 0; input < forward.recipes.size(); ++input) {
    const auto own =
        std::ranges::find(op.inputs, forward.op->inputs[input].name, &OperandRule::name);
    if (own != op.inputs.end() && forward.recipes[input].distribution == Distribution::empty)
      plan.recipes[own - op.inputs.begin()] = forward.recipes[input];
  }
  std::vector<Plan> plans = {plan};
  for (const AttributeRule& rule : op.attributes) {
    if (!rule.name.starts_with("saved_") || given.find(rule.name) != nullptr) continue;
    plans.clear();
    for (const AttributeValue& choice : rule.distinct_choices()) {
      plan.attributes.set(rule.name, choice);
      if (plan.makes_a_case()) plans.push_back(plan);
    }
  }
  return plans;
}

Attributes attributes_of(const Op& op, const Json* json) {
  Attributes given;
  if (json == nullptr) return given;
  require_object(*json);
  const std::vector<AttributeRule> rules = op.drawn_rules();
  for (const auto& item : json->items()) {
    const auto found =
        std::ranges::find_if(rules, [&](auto& one) { return one.goes_by(item.key()); });
    const AttributeRule& rule = found == rules.end() ? op.attribute_rule(item.key()) : *found;
    given.set(rule.name, rule.accept(json_attribute(item.value())));
    rule.require_in_domain(given.at(rule.name));
  }
  return given;
}

std::vector<Plan> plans_of_call(const Catalogue& catalogue, const Json& json) {
  const JsonObject call(json, {"op", "dtype", "inputs", "attributes", "backward", "note"});
  if (call.find("op") == nullptr || call.find("inputs") == nullptr)
    throw InputError(R"(needs "op" and "inputs")");
  const Op& op = *find_op(catalogue, *call.get("op", json_text)).op;
  if (op.name.ends_with("_grad") || op.reader || op.inputs[0].is_list)
    throw InputError(op.name + " is no forward of tensors");
  Plan plan = Plan::simplest(op, call.get("dtype", json_dtype).value_or(DType::f32));
  op.require_dtype(plan.dtype);
  const Attributes given = attributes_of(op, call.find("attributes"));
  for (const AttributeRule& rule : op.attributes) {
    const AttributeValue* value = given.find(rule.name);
    plan.attributes.set(rule.name, value == nullptr ? rule.default_value : *value);
  }

  std::vector<std::optional<Shape>> listed(op.inputs.size());
  require_object(*call.find("inputs"));
  for (const auto& item : call.find("inputs")->items()) {
    if (item.value().is_null()) continue;
    listed[op.input_index(item.key())] =
        with_context(item.key(), [&] { return json_shape(item.value()); });
  }
  TensorTypes types;
  std::vector<Shape> shapes;
  for (std::size_t input = 0; input < listed.size(); ++input) {
    const OperandRule& rule = op.inputs[input];
    if (!listed[input] && !rule.is_optional) throw InputError("has no shape for " + rule.name);
    if (!listed[input]) plan.recipes[input] = {Distribution::empty};
    element_count(shapes.emplace_back(listed[input].value_or(Shape{0})));
    types.push_back({rule.dtype_in(plan.dtype, plan.attributes), shapes.back()});
  }
  op.infer(plan.attributes, types);
  if (!ShapeFit(shapes, given).search(plan))
    throw InputError("gradgate draws no case of " + op.name + " with these shapes");

  std::vector<Plan> plans = plans_like(plan, op, given);
  const auto backward = std::ranges::find(catalogue, op.name + "_grad", &Op::name);
  if (backward != catalogue.end() && call.get("backward", json_boolean).value_or(true))
    std::ranges::move(plans_like(plan, *backward, given), std::back_inserter(plans));
  return plans;
}

}  // namespace

std::vector<WorkloadCall> read_workload(const Catalogue& catalogue,
                                        const std::filesystem::path& path) {
  const Json json = read_json_file(path, kLargestWorkloadFile);
  return with_context(path.string(), [&] {
    const JsonObject file(json, {"format", "calls", "note"});
    if (file.get("format", json_integer).value_or(1) != 1)
      throw InputError("is in a later format than 1");
    const Json* listed = file.find("calls");
    if (listed == nullptr || !listed->is_array() || listed->empty() ||
        listed->size() > kMostWorkloadCalls) {
      throw InputError(R"("calls" must be a list of 1 to )" + std::to_string(kMostWorkloadCalls));
    }
    std::vector<WorkloadCall> calls;
    for (std::size_t number = 1; number <= listed->size(); ++number) {
      const auto read = [&] { return plans_of_call(catalogue, (*listed)[number - 1]); };
      for (Plan& plan : with_context("call " + std::to_string(number), read))
        calls.push_back({number, std::move(plan)});
    }
    return calls;
  });
}

std::size_t write_workload(const Catalogue& catalogue, const std::vector<std::string>& calls,
                           const std::filesystem::path& path) {
  std::vector<std::string> kept;
  for (const std::string& call : calls) {
    try {
      if (kept.size() < kMostWorkloadCalls && !plans_of_call(catalogue, Json::parse(call)).empty())
        kept.push_back(call);
    } catch (const InputError&) {
      // The count tells the caller.
    }
  }
  if (kept.empty()) throw InputError("the catalogue has no op for any of these calls");
  write_file(path, {"{\"format\": 1, \"calls\": [\n  " + join(kept, ",\n  ") + "\n]}\n"});
  return kept.size();
}

}  // namespace gradgate
