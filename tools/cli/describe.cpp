// The text of `gradgate list` and `gradgate explain`.
#include <fmt/core.h>

#include <algorithm>

#include "conformance/search/plan.hpp"
#include "reference/catalogue/file_reader.hpp"
#include "reference/core/text.hpp"
#include "reports/wording.hpp"
#include "tools/cli/commands.hpp"

namespace gradgate {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string table(const Rows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += fmt::format("  {:{}}", printable(row[column]), widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : "\n" + title + "\n" + body;
}

std::string paragraph(const std::string& text) {
  Rows lines;
  if (text.empty()) return "";
  for (const std::string_view line : split(text, '\n')) lines.push_back({std::string(line)});
  return table(lines);
}

std::string dtypes_text(const std::vector<DType>& dtypes) {
  std::vector<std::string> names;
  names.reserve(dtypes.size());
  for (const DType dtype : dtypes) names.push_back(name_of(dtype));
  return names.empty() ? "-" : join(names, " ");
}

std::string choices_text(const std::vector<AttributeValue>& choices) {
  std::vector<std::string> texts(choices.size());
  std::ranges::transform(choices, texts.begin(), attribute_text);
  return join(texts, "|");
}

// One cell for each op.
std::vector<std::string> declared_types(const Catalogue& catalogue, Backend& backend) {
  std::vector<std::string> cells;
  for (const Op& op : catalogue) {
    std::vector<DType> dtypes = op.dtypes;
    std::erase_if(dtypes, [&](DType dtype) { return !backend.declare(op.name, dtype); });
    cells.push_back(dtypes == op.dtypes ? "all" : dtypes_text(dtypes));
  }
  return cells;
}

Rows operand_rows(const std::vector<OperandRule>& operands) {
  constexpr std::array kTypes = {"", "f32, or f64 where the op is",
                                 "bool, or the op's type if additive", "",
                                 "of the type that the attributes give"};
  Rows rows;
  for (const OperandRule& one : operands) {
    std::vector<std::string> remarks = {
        one.description,
        one.type.kind == TypeRule::fixed ? name_of(one.type.dtype) : kTypes.at(one.type.kind),
        one.is_optional ? "optional, with shape [0] if left out" : "",
        one.may_overwrite.empty() ? "" : "may be computed in place over " + one.may_overwrite,
        one.is_made ? "through make_output" : ""};
    std::erase(remarks, "");
    rows.push_back(
        {one.name, (one.is_list ? "a list of " : "") + one.axes_text(), join(remarks, "; ")});
  }
  return rows;
}

// The signature's, and then those that only generated cases have.
Rows axis_rows(const Op& op) {
  Rows rows;
  const auto is_new = [&](const std::string& name) {
    return std::ranges::none_of(rows, [&](auto& row) { return row[0] == name; });
  };
  for (const auto& [name, meaning] : op.axes) rows.push_back({name, meaning});
  for (const OperandRule& input : op.inputs) {
    for (const std::string& name : input.axes) {
      if (is_new(name) && is_axis_run(name)) rows.push_back({name, "any number of axes"});
    }
  }
  AxisNames drawn;
  for (const AttributeRule& rule : op.drawn_rules()) {
    Plan plan = Plan::simplest(op, op.dtypes[0]);
    for (const AttributeValue& choice : rule.distinct_choices()) {
      plan.attributes.set(rule.name, choice);
      for (const std::string& name : op.first_axes(plan.attributes)) {
        if (is_new(name) && std::ranges::count(drawn, name) == 0) drawn.push_back(name);
      }
    }
  }
  if (!drawn.empty())
    rows.push_back(
        {join(drawn, ", "),
         "what `--shape` and findings call the other axes of the forward's first input"});
  return rows;
}

}  // namespace

std::string listing(const Catalogue& catalogue, const std::vector<BackendSource>& backends) {
  Rows ops = {{"op", "types"}};
  Rows aliases;
  for (const Op& op : catalogue) {
    ops.push_back({op.name, dtypes_text(op.dtypes)});
    std::vector<std::string> names;
    for (const Alias& alias : op.aliases) names.push_back(alias.name);
    if (!names.empty()) aliases.push_back({op.name, join(names, ", ")});
  }
  Rows states;
  for (const BackendSource& source : backends) {
    try {
      const std::unique_ptr<Backend> backend = source.open();
      const std::vector<std::string> cells = declared_types(catalogue, *backend);
      states.push_back({source.name, "available", backend->description()});
      ops[0].push_back(source.name);
      for (std::size_t index = 0; index < cells.size(); ++index)
        ops[index + 1].push_back(cells[index]);
    } catch (const BackendUnavailable& error) {
      states.push_back({source.name, "unavailable", error.what()});
    }
  }
  return "Backends\n" + table(states) +
         section("Ops, and the types that each available backend declares", table(ops)) +
         section("Aliases", table(aliases));
}

std::string explanation(const Op& op) {
  const FileReader reader = op.reader ? *op.reader : FileReader();
  Rows attributes;
  for (const AttributeRule& rule : op.attributes) {
    std::vector<std::string> remarks = {
        rule.description, rule.domain_text(),
        rule.torch_name.empty() ? "" : "PyTorch's " + rule.torch_name};
    std::erase(remarks, "");
    attributes.push_back(
        {rule.name + "=" + attribute_text(rule.default_value), join(remarks, "; ")});
  }
  Rows identities;
  for (const Identity& identity : op.identities) identities.push_back({identity.statement});
  for (const std::string& property : reader.properties) identities.push_back({property});
  Rows settings;
  for (const AttributeRule& rule : op.cases.settings) {
    settings.push_back(
        {rule.name, rule.description + " (" + choices_text(rule.distinct_choices()) + ")"});
  }
  Rows violations;
  for (const Violation& violation : op.cases.violations)
    violations.push_back({violation.description});
  Rows aliases;
  for (const Alias& alias : op.aliases) {
    aliases.push_back({alias.name, dtypes_text(alias.dtypes)});
    for (const auto& [name, choices] : alias.choices)
      aliases.back().push_back(name + "=" + choices_text(choices));
  }
  return op.name + ": " + op.summary + "\n" + section("Types", paragraph(dtypes_text(op.dtypes))) +
         section("Inputs", table(operand_rows(op.inputs))) +
         section("Outputs", table(operand_rows(op.outputs))) +
         section("Axes", table(axis_rows(op))) +
         section("Attributes, with their defaults", table(attributes)) +
         section("Formulas", paragraph(op.formulas)) +
         section("Conventions", paragraph(op.conventions)) +
         section("How the bound arises", paragraph(op.bound)) +
         section("Identities", table(identities)) +
         section("A backend must refuse a call in which", table(violations)) +
         section("Settings of generated cases, which --attr also pins", table(settings)) +
         section("Your own files, with run --input", paragraph(reader.usage)) +
         section("Aliases", table(aliases));
}

}  // namespace gradgate
