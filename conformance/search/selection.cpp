#include "conformance/search/selection.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "conformance/search/workload.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

std::pair<std::string_view, std::string_view> name_and_value(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw InputError(quote(text) + " is not NAME=VALUE");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Pins parse_shape(const std::string& text) {
  Pins pins;
  if (text.empty()) return pins;
  Shape extents;
  if (text.find('=') == std::string::npos) {
    extents = *(pins.shape = parse_integers(lower_case(text)));
  } else {
    for (const std::string_view part : split(text, ',')) {
      const auto [name, value] = name_and_value(part);
      extents.push_back(pins.extents[std::string(name)] = parse_integer(value));
    }
  }
  element_count(extents);
  return pins;
}

struct NameMatch {
  std::vector<std::string> patterns;
  const Alias* alias = nullptr;  // Restricts the op's cases, unless another name also matched.
};

NameMatch match(const Op& op, const std::vector<std::string>& patterns) {
  NameMatch result;
  int names = 0;
  for (const std::string& pattern : patterns) {
    const int before = names;
    names += matches_glob(pattern, op.name) ? 2 : 0;
    for (const Alias& alias : op.aliases) {
      if (!matches_glob(pattern, alias.name)) continue;
      result.alias = &alias;
      ++names;
    }
    if (names > before) result.patterns.push_back(pattern);
  }
  if (names != 1) result.alias = nullptr;
  return result;
}

// Each goes to the ops that have such an operand, and at least one must.
void pin_operand_types(const std::vector<std::string>& settings,
                       std::vector<SelectedOp>& selected_ops) {
  for (const std::string& setting : settings) {
    const auto [attribute, value] = name_and_value(setting);
    const std::string_view operand = attribute.substr(0, attribute.size() - kTypeSuffix.size());
    std::vector<std::string> known;
    for (SelectedOp& selected : selected_ops) {
      for (const std::string& name : selected.op->retypable_operands()) {
        if (std::ranges::count(known, name) == 0) known.push_back(name);
        if (name != operand) continue;
        AttributeChoices& pinned = selected.pins.attributes;
        const std::vector<AttributeValue> type = {
            selected.op->accept_operand_type(attribute, std::string(value))};
        if (pinned.try_emplace(std::string(attribute), type).first->second != type)
          throw InputError(name + " is given two types");
        pinned[std::string(kOpTypeAttribute)] = {name_of(selected.dtype)};
      }
    }
    if (selected_ops.empty() || std::ranges::count(known, operand) > 0) continue;
    if (known.empty()) throw InputError(selected_ops[0].op->name + " takes no mixed types");
    throw_unknown("operand", operand, known);
  }
}

// Each setting goes to the ops that have such an attribute, and at least one must.
void pin_attributes(const std::vector<std::string>& settings,
                    std::vector<SelectedOp>& selected_ops) {
  for (SelectedOp& selected : selected_ops) {
    std::map<std::string, std::vector<AttributeValue>> pinned;
    for (const std::string& setting : settings) {
      const auto [name, value] = name_and_value(setting);
      for (const AttributeRule& rule : selected.op->drawn_rules()) {
        if (rule.goes_by(name)) pinned[rule.name].push_back(rule.accept(std::string(value)));
      }
    }
    pinned.merge(selected.pins.attributes);
    selected.pins.attributes = std::move(pinned);
  }
  std::vector<std::string> known;
  for (const SelectedOp& selected : selected_ops) {
    for (const AttributeRule& rule : selected.op->drawn_rules()) {
      for (const std::string& name : {rule.name, rule.torch_name}) {
        if (!name.empty() && std::ranges::count(known, name) == 0) known.push_back(name);
      }
    }
  }
  for (const std::string& setting : settings) {
    const std::string_view name = name_and_value(setting).first;
    if (!selected_ops.empty() && std::ranges::count(known, lower_case(name)) == 0) {
      throw_unknown("attribute", name, known);
    }
  }
}

void keep_calls(const std::vector<WorkloadCall>& calls, std::vector<SelectedOp>& selected_ops) {
  for (SelectedOp& selected : selected_ops) {
    std::ranges::copy_if(calls, std::back_inserter(selected.pins.calls), [&](auto& call) {
      return call.plan.op == selected.op && call.plan.dtype == selected.dtype;
    });
  }
  std::erase_if(selected_ops, [](const SelectedOp& one) { return one.pins.calls.empty(); });
}

}  // namespace

void Selection::add_dtypes(const std::vector<std::string>& words) {
  std::optional<DType> narrowest;
  for (const std::string& word : words) {
    if (word.find('=') == std::string::npos) {
      dtypes.push_back(parse_dtype(word));
      continue;
    }
    const auto [operand, name] = name_and_value(word);
    const DType dtype = parse_dtype(name);
    attributes.push_back(std::string(operand).append(kTypeSuffix) + "=" + name_of(dtype));
    if (is_working_type(dtype)) narrowest = std::max(dtype, narrowest.value_or(dtype));
  }
  if (dtypes.empty() && narrowest) dtypes = {*narrowest};
}

bool is_glob(const std::string& pattern) {
  return pattern.find_first_of("*?[") != std::string::npos;
}

bool matches_glob(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

std::vector<SelectedOp> select(const Catalogue& catalogue, const Selection& selection) {
  for (const std::string& pattern : selection.ops) {
    if (!is_glob(pattern)) find_op(catalogue, pattern);
  }
  const Pins shape = for_option("shape", [&] { return parse_shape(selection.shape); });
  std::vector<SelectedOp> selected_ops;
  for (const Op& op : catalogue) {
    const NameMatch chosen = match(op, selection.ops);
    if (!selection.ops.empty() && chosen.patterns.empty()) continue;
    Pins pins = shape;
    if (chosen.alias != nullptr) pins.attributes = chosen.alias->choices;
    const std::vector<DType>& usual = chosen.alias == nullptr ? op.dtypes : chosen.alias->dtypes;
    for (const DType dtype : op.dtypes) {
      if (std::ranges::count(selection.dtypes.empty() ? usual : selection.dtypes, dtype) > 0) {
        selected_ops.push_back({&op, dtype, pins, chosen.patterns});
      }
    }
  }
  if (!selection.workload.empty())
    keep_calls(read_workload(catalogue, selection.workload), selected_ops);
  std::vector<std::string> settings, types;
  for (const std::string& one : selection.attributes)
    (is_operand_type(one.substr(0, one.find('='))) ? types : settings).push_back(one);
  if (!selection.workload.empty() && !types.empty())
    throw OptionError("dtype", "a workload takes no mixed types");
  for_option("attr", [&] { pin_attributes(settings, selected_ops); });
  for_option("dtype", [&] { pin_operand_types(types, selected_ops); });
  if (selection.takes == ConstraintText() || selected_ops.empty()) return selected_ops;
  std::vector<const Op*> ops;
  for (SelectedOp& selected : selected_ops) {
    selected.pins.constraints = Constraints::parse(*selected.op, selection.takes);
    selected.takes = selection.takes;
    ops.push_back(selected.op);
  }
  require_known_names(ops, selection.takes);
  return selected_ops;
}

}  // namespace gradgate
