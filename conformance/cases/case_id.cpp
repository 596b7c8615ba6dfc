#include "conformance/cases/case_id.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "reference/core/errors.hpp"
#include "reference/core/list.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr std::string_view kVersion = "v1";

// Free text may hold the id's own separators, or what a shell would expand.
std::string escaped(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    result += kPlain.find(letter) == std::string_view::npos
                  ? std::string{'%', kDigits[byte >> 4], kDigits[byte & 15]}
                  : std::string{letter};
  }
  return result;
}

std::string unescaped(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '%');
  std::string result(parts[0]);
  for (const std::string_view part : std::span(parts).subspan(1)) {
    unsigned char byte = 0;
    if (part.size() < 2 ||
        std::from_chars(part.data(), part.data() + 2, byte, 16).ptr != part.data() + 2) {
      throw InputError(quote(text) + " has a % without two hexadecimal digits");
    }
    result.append(1, static_cast<char>(byte)).append(part.substr(2));
  }
  return result;
}

std::string attributes_text(const Attributes& attributes) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : attributes) {
    parts.push_back(name + "=" + escaped(attribute_text(value)));
  }
  return join(parts, ",");
}

// Without the defaults of opt-in attributes, so that adding one changes no id.
Attributes stated_attributes(const Case& description) {
  Attributes stated;
  for (const auto& [name, value] : description.attributes) {
    const auto& rules = description.op->attributes;
    const auto rule = std::ranges::find(rules, name, &AttributeRule::name);
    if (rule == rules.end() || !rule->is_opt_in || !is_same_value(value, rule->default_value))
      stated.set(name, value);
  }
  return stated;
}

std::string content_text(const Content& content) {
  Attributes all = content.settings;
  for (const auto& [name, extent] : content.extents) all.set(name, extent);
  if (!content.flaw.empty()) all.set("flaw", content.flaw);
  return "content=" + attributes_text(all);
}

std::string operand_text(const std::string& name, const TensorType& type, const Layout& layout) {
  std::vector<std::string> shapes;
  for (const Shape& shape : type.items.value_or(std::vector<Shape>(1, type.shape))) {
    shapes.push_back(integers_text(shape, "x"));
  }
  std::string text = name + "=" + name_of(type.dtype) + "/" + join(shapes, ",");
  if (layout.strides != dense_strides(type.shape)) text += "@" + integers_text(layout.strides, "x");
  if (layout.offset != 0) text += "+" + std::to_string(layout.offset);
  return text;
}

// Removes the separator and all that follows it from the text, and gives what followed.
std::optional<std::string_view> cut_at(std::string_view& text, char separator) {
  const std::size_t position = text.find(separator);
  if (position == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(position + 1);
  text = text.substr(0, position);
  return rest;
}

struct OperandText {
  TensorType type;
  Layout layout;
  std::optional<std::string_view> last_part;  // An input's recipe, or "in_place".
};

TensorType parse_list_type(DType dtype, std::string_view text) {
  if (text.empty()) return list_type(dtype, {});
  std::vector<Shape> items;
  for (const std::string_view item : split(text, ',')) items.push_back(parse_integers(item));
  return list_type(dtype, std::move(items));
}

OperandText parse_operand(std::string_view text, bool is_list) {
  std::optional<std::string_view> geometry = cut_at(text, '/');
  if (!geometry) throw InputError(quote(text) + " is not TYPE/SHAPE");
  OperandText operand{{parse_dtype(text)}, {}, cut_at(*geometry, '/')};
  const auto offset = cut_at(*geometry, '+');
  const auto strides = cut_at(*geometry, '@');
  const DType dtype = operand.type.dtype;
  operand.type =
      is_list ? parse_list_type(dtype, *geometry) : TensorType{dtype, parse_integers(*geometry)};
  element_count(operand.type.shape);
  operand.layout = {strides ? parse_integers(*strides) : dense_strides(operand.type.shape),
                    offset ? parse_integer(*offset) : 0};
  return operand;
}

Attributes parse_attributes(std::string_view text) {
  Attributes given;
  if (text.empty()) return given;
  for (std::string_view name : split(text, ',')) {
    const auto value = cut_at(name, '=');
    if (!value) throw InputError("attribute " + quote(name) + " has no value");
    given.set(name, unescaped(*value));
  }
  return given;
}

// Omitted settings take their defaults, so that adding one does not invalidate older ids.
Content parse_content(const Case& description, std::string_view text) {
  const CaseSpace& space = description.op->cases;
  if (!description.op->reader) throw InputError(description.op->name + " reads no files");
  Content content;
  std::vector<std::string> known = {"flaw"};
  for (const AttributeRule& rule : space.settings) {
    content.settings.set(known.emplace_back(rule.name), rule.default_value);
  }
  for (const Axis& axis : space.axes(description.attributes)) {
    content.extents[known.emplace_back(axis.name)] = 1;
  }
  for (const auto& [name, value] : parse_attributes(text)) {
    const auto rule = std::ranges::find(space.settings, name, &AttributeRule::name);
    if (rule != space.settings.end()) {
      content.settings.set(name, rule->accept(value));
    } else if (content.extents.contains(name)) {
      content.extents[name] = parse_integer(attribute_text(value));
    } else if (name == "flaw") {
      content.flaw = attribute_text(value);
      if (std::ranges::count(space.violations, content.flaw, &Violation::flaw) == 0) {
        throw InputError("unknown flaw " + quote(content.flaw));
      }
    } else {
      throw_unknown("setting", name, known);
    }
  }
  return content;
}

class Fields {
 public:
  explicit Fields(std::span<const std::string_view> fields) : fields_(fields) {}

  // The value of the next field, if it has this name.
  std::optional<std::string_view> take(std::string_view name) {
    if (fields_.empty()) return std::nullopt;
    std::string_view field = fields_.front();
    const auto value = cut_at(field, '=');
    if (field != name) return std::nullopt;
    fields_ = fields_.subspan(1);
    return value.value_or("");
  }

  std::string_view require(const std::string& name) {
    if (const auto value = take(name)) return *value;
    throw InputError("expected " + name + "=, but found " +
                     (fields_.empty() ? "the end; is the id cut short?" : quote(fields_.front())));
  }

  void require_end() const {
    if (!fields_.empty()) throw InputError("unexpected field " + quote(fields_.front()));
  }

 private:
  std::span<const std::string_view> fields_;
};

void parse_inputs(Fields& fields, Case& result) {
  for (const OperandRule& rule : result.op->inputs) {
    const std::string_view text = fields.require(rule.name);
    with_context(rule.name, [&] {
      const OperandText operand = parse_operand(text, rule.holds_list(result.attributes));
      if (!operand.last_part) throw InputError("has no recipe");
      result.inputs.push_back({operand.type, operand.layout, Recipe::parse(*operand.last_part)});
    });
  }
}

void parse_outputs(Fields& fields, Case& result) {
  const Op& op = *result.op;
  const std::vector<OutputType> inferred = result.is_invalid
                                               ? std::vector<OutputType>()
                                               : op.infer(result.attributes, result.input_types());
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const std::string& name = op.outputs[index].name;
    if (op.outputs[index].is_made) {
      result.outputs.push_back({kMadeOutput, Layout::dense(kMadeOutput.shape)});
      continue;
    }
    const auto text = result.is_invalid ? fields.require(name) : fields.take(name);
    if (!text) {
      result.outputs.push_back({inferred[index], Layout::dense(inferred[index].shape)});
      continue;
    }
    with_context(name, [&] {
      const OperandText operand =
          parse_operand(*text, op.outputs[index].holds_list(result.attributes));
      if (operand.last_part && *operand.last_part != "in_place") {
        throw InputError("unexpected " + quote(*operand.last_part));
      }
      const OutputType type = result.is_invalid ? OutputType{operand.type} : inferred[index];
      if (operand.type != type) {
        throw InputError("must be " + name_of(type.dtype) + " of shape " + shape_text(type.shape));
      }
      result.outputs.push_back({type, operand.layout, operand.last_part.has_value()});
    });
  }
}

Case parse(const Catalogue& catalogue, std::string_view id) {
  if (id.size() > kLongestCaseId) {
    throw InputError("is longer than " + std::to_string(kLongestCaseId) + " characters");
  }
  const std::vector<std::string_view> parts = split(id, ':');
  if (parts[0] != kVersion) {
    throw InputError("this release reads version v1, not " + quote(parts[0]));
  }
  if (parts.size() < 4) throw InputError("is cut short: it begins v1:OP:TYPE:ATTRIBUTES");

  Case result{find_op(catalogue, parts[1]).op, parse_dtype(parts[2])};
  result.op->require_dtype(result.dtype);
  result.attributes = result.op->complete(parse_attributes(parts[3]));
  Fields fields({parts.begin() + 4, parts.end()});
  result.is_invalid = fields.take("invalid").has_value();
  if (const auto content = fields.take("content")) {
    result.content = with_context("content", [&] { return parse_content(result, *content); });
  } else {
    parse_inputs(fields, result);
    parse_outputs(fields, result);
  }
  if (const auto threads = fields.take("threads")) {
    result.threads =
        static_cast<int>(std::clamp<std::int64_t>(parse_integer(*threads), 0, 1 << 30));
  }
  // Last and required, so that an id cut between two fields is noticed.
  result.seed = parse_unsigned(fields.require("seed"));
  fields.require_end();
  if (result.content) result.describe_content();
  validate(result);
  return result;
}

void add_operand_fields(const Case& description, std::vector<std::string>& fields) {
  const Op& op = *description.op;
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const CaseInput& input = description.inputs[index];
    fields.push_back(operand_text(op.inputs[index].name, input.type, input.layout) + "/" +
                     input.recipe.text());
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const CaseOutput& output = description.outputs[index];
    const bool is_implied = !description.is_invalid && !output.in_place &&
                            output.layout == Layout::dense(output.type.shape);
    if (is_implied || op.outputs[index].is_made) continue;
    fields.push_back(operand_text(op.outputs[index].name, output.type, output.layout) +
                     (output.in_place ? "/in_place" : ""));
  }
}

}  // namespace

std::string case_id(const Case& description) {
  std::vector<std::string> fields = {std::string(kVersion), description.op->name,
                                     name_of(description.dtype),
                                     attributes_text(stated_attributes(description))};
  if (description.is_invalid) fields.emplace_back("invalid");
  if (description.content) {
    fields.push_back(content_text(*description.content));
  } else {
    add_operand_fields(description, fields);
  }
  if (description.threads != 1) fields.push_back("threads=" + std::to_string(description.threads));
  fields.push_back("seed=" + std::to_string(description.seed));
  return join(fields, ":");
}

bool looks_like_case_id(std::string_view text) {
  const std::size_t end = text.find_first_not_of("0123456789", 1);
  return text.starts_with('v') && end != std::string_view::npos && end > 1 && text[end] == ':';
}

Case parse_case_id(const Catalogue& catalogue, std::string_view id) {
  return with_context("case id", [&] { return parse(catalogue, id); });
}

}  // namespace gradgate
