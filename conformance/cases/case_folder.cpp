#include "conformance/cases/case_folder.hpp"

#include <algorithm>
#include <cmath>

#include "conformance/cases/case_id.hpp"
#include "conformance/cases/folder_entry.hpp"
#include "conformance/cases/spelling.hpp"
#include "conformance/files.hpp"
#include "conformance/json_file.hpp"
#include "reference/errors.hpp"
#include "reference/ops/rules.hpp"
#include "reference/text.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kFormat = 1;
constexpr std::uint64_t kLongestCaseFile = 1 << 24;

// The entries in the op's order. index_of throws for a name that the op does not have.
template <class IndexOf>
std::vector<std::optional<Entry>> parse_entries(const Json* json, std::size_t count,
                                                const std::vector<std::string>& ignored,
                                                IndexOf index_of) {
  std::vector<std::optional<Entry>> entries(count);
  if (json == nullptr) return entries;
  require_object(*json);
  for (const auto& item : json->items()) {
    const std::string& name = item.key();
    const bool is_ignored =
        std::find(ignored.begin(), ignored.end(), lower_case(name)) != ignored.end();
    if (is_ignored || item.value().is_null()) continue;
    entries[index_of(name)] = with_context(name, [&] { return Entry::parse(item.value()); });
  }
  return entries;
}

AttributeValue parse_attribute(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number()) return json_integer(json);
  if (json.is_array()) return json_integers(json);
  if (json.is_string()) return json.get<std::string>();
  throw InputError("must be a number, text, a list, true or false");
}

Attributes parse_attributes(const Op& op, const Json* json) {
  Attributes given;
  if (json == nullptr) return op.complete(given);
  with_context("attributes", [&] { require_object(*json); });
  for (const auto& item : json->items()) {
    given.set(item.key(), with_context("attribute " + item.key(),
                                       [&] { return parse_attribute(item.value()); }));
  }
  return op.complete(given);
}

// case.json, before any tensor is read.
struct CaseFile {
  CaseFolder contents;
  std::optional<DType> dtype;
  std::vector<std::optional<Entry>> inputs;
  std::vector<std::optional<Entry>> outputs;
};

CaseFile parse_case_file(const Catalogue& catalogue, const Json& json) {
  const JsonObject fields(json);
  if (const auto format = fields.get("format", json_integer); format && *format != kFormat) {
    throw InputError("this release reads format 1, not " + std::to_string(*format));
  }
  const auto op_name = fields.get("op", json_text);
  if (!op_name) throw InputError("has no \"op\"");
  const NamedOp named = find_op(catalogue, *op_name);
  const Op& op = *named.op;
  const Alias alias = named.alias == nullptr ? Alias() : *named.alias;

  CaseFile case_file;
  Case& description = case_file.contents.trial.description;
  description.op = &op;
  description.attributes = parse_attributes(op, fields.find("attributes"));
  description.threads = static_cast<int>(
      std::clamp<std::int64_t>(fields.get("threads", json_integer).value_or(1), 0, 1 << 30));
  description.is_invalid = fields.get("invalid", json_boolean).value_or(false);
  case_file.contents.is_exported = fields.get("exported", json_boolean).value_or(false);
  case_file.contents.id = fields.get("id", json_text).value_or("");
  case_file.contents.producer = fields.get("producer", json_text).value_or("");
  if (const auto arithmetic = fields.get("arithmetic", json_text)) {
    case_file.contents.arithmetic = parse_arithmetic(*arithmetic);
  }
  if (const auto dtype = fields.get("dtype", json_text)) case_file.dtype = parse_dtype(*dtype);
  case_file.inputs = with_context("inputs", [&] {
    return parse_entries(fields.find("inputs"), op.inputs.size(), alias.ignored_inputs,
                         [&](const std::string& name) { return op.input_index(name); });
  });
  case_file.outputs = with_context("outputs", [&] {
    return parse_entries(fields.find("outputs"), op.outputs.size(), alias.ignored_outputs,
                         [&](const std::string& name) { return op.output_index(name); });
  });
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    if (!case_file.inputs[index] || !case_file.inputs[index]->has_data()) {
      throw InputError("has no file for the input " + op.inputs[index].name);
    }
  }
  return case_file;
}

// A stride of 0 keeps one value for a whole axis, so the file must agree along it.
void require_broadcast_values(const Tensor& tensor, const Layout& layout) {
  if (!layout.is_broadcast(tensor.shape())) return;
  const Shape dense = dense_strides(tensor.shape());
  Shape strides = dense;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (layout.strides[axis] == 0) strides[axis] = 0;
  }
  if (gather(tensor.type(), strides, tensor.bytes().data()) == tensor) return;
  throw InputError("its values vary along an axis whose stride is 0");
}

// The outputs' types. An invalid case has no shape rule, so its entries give them.
std::vector<OutputType> output_types(const CaseFile& case_file) {
  const Case& description = case_file.contents.trial.description;
  const Op& op = *description.op;
  if (!description.is_invalid) {
    try {
      return op.infer(description.attributes, description.input_types());
    } catch (const InputError& error) {
      // A shape rule begins its message with the input's name; the user needs its file too.
      std::string message = error.what();
      for (std::size_t index = 0; index < op.inputs.size(); ++index) {
        if (message.starts_with(op.inputs[index].name + " ")) {
          message += " (in " + case_file.inputs[index]->label() + ")";
        }
      }
      throw InputError(message);
    }
  }
  std::vector<OutputType> types;
  for (const std::optional<Entry>& entry : case_file.outputs) {
    if (op.outputs[types.size()].is_made) {
      types.push_back(kMadeOutput);
      continue;
    }
    const std::optional<TensorType> type = entry ? entry->stated_type() : std::nullopt;
    if (!type) throw InputError("an invalid case needs a dtype and a shape for every output");
    types.push_back({*type});
  }
  return types;
}

void describe_operands(CaseFile& case_file, std::uint64_t memory_limit) {
  Trial& trial = case_file.contents.trial;
  Case& description = trial.description;
  const Op& op = *description.op;
  for (std::size_t index = 0; index < trial.inputs.size(); ++index) {
    const TensorType& type = trial.inputs[index].type();
    description.inputs.push_back({type, case_file.inputs[index]->layout(type.shape)});
  }
  if (op.cases.compose && !case_file.dtype) {
    if (op.dtypes.size() > 1) throw InputError("needs a \"dtype\", since its inputs are files");
    case_file.dtype = op.dtypes[0];
  }
  description.dtype = case_file.dtype.value_or(trial.inputs.at(0).dtype());
  with_context(case_file.inputs[0]->label(), [&] { op.require_dtype(description.dtype); });

  const std::vector<OutputType> types = output_types(case_file);
  for (std::size_t index = 0; index < types.size(); ++index) {
    const Entry entry = case_file.outputs[index].value_or(Entry());
    const bool has_layout = types[index].is_defined || !entry.has_data();
    const Shape& shape = types[index].shape;
    description.outputs.push_back(
        {types[index], has_layout ? entry.layout(shape) : Layout::dense(shape), entry.in_place});
  }
  validate(description);
  require_memory(description, memory_limit);
  for (std::size_t index = 0; index < trial.inputs.size(); ++index) {
    with_context(case_file.inputs[index]->label(), [&] {
      require_broadcast_values(trial.inputs[index], description.inputs[index].layout);
    });
  }
}

// The folder is the authority. Its id counts only if it gives these very inputs and layouts.
void adopt_id(const Catalogue& catalogue, CaseFolder& contents) {
  if (contents.id.empty()) return;
  try {
    Case named = parse_case_id(catalogue, contents.id);
    Case stored = contents.trial.description;
    stored.seed = named.seed;
    stored.content = named.content;
    for (std::size_t index = 0; named.op == stored.op && index < stored.inputs.size(); ++index) {
      stored.inputs[index].recipe = named.inputs[index].recipe;
    }
    if (case_id(stored) == case_id(named)) {
      Trial generated = Trial::from_recipes(std::move(named));
      if (generated.inputs == contents.trial.inputs) {
        contents.trial = std::move(generated);
        return;
      }
    }
  } catch (const InputError&) {
    // An id that this release cannot read takes nothing away from the tensors.
  }
  contents.id.clear();
}

Json attribute_json(const AttributeValue& value) {
  const double* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return real_text(*real);
  return std::visit([](const auto& held) { return Json(held); }, value);
}

}  // namespace

CaseFolder read_case_folder(const Catalogue& catalogue, const fs::path& folder,
                            std::uint64_t memory_limit) {
  const fs::path path = find_as_spelled(folder, kCaseFileName);
  const Json json = read_json_file(path, kLongestCaseFile);
  CaseFile case_file =
      with_context(path.string(), [&] { return parse_case_file(catalogue, json); });
  CaseFolder& contents = case_file.contents;
  for (const std::optional<Entry>& entry : case_file.inputs) {
    contents.trial.inputs.push_back(entry->read(folder, memory_limit));
  }
  with_context(path.string(), [&] { describe_operands(case_file, memory_limit); });

  const Case& description = contents.trial.description;
  contents.outputs.resize(case_file.outputs.size());
  for (std::size_t index = 0; index < case_file.outputs.size(); ++index) {
    const std::optional<Entry>& entry = case_file.outputs[index];
    if (!entry || !entry->has_data()) continue;
    if (contents.is_exported && !entry->is_written(folder)) continue;
    Tensor output = entry->read(folder, memory_limit);
    const OutputType& wanted = description.outputs[index].type;
    if (!wanted.is_defined) continue;
    const OutputRule& rule = description.op->outputs[index];
    with_context((folder / entry->label()).string(), [&] {
      // The judge is the first to know the shape of a made output.
      if (!rule.is_made) return require_type(rule.name, output.type(), wanted);
      if (output.type().items.has_value() == rule.is_list) return;
      throw InputError(rule.name +
                       (rule.is_list ? " must be a list of files" : " must be one file"));
    });
    contents.outputs[index] = std::move(output);
  }
  adopt_id(catalogue, contents);
  return std::move(contents);
}

void write_case_folder(const fs::path& folder, const CaseFolder& contents) {
  const Case& description = contents.trial.description;
  const Op& op = *description.op;
  make_directories(folder);
  Json json = {{"format", kFormat}, {"op", op.name}, {"dtype", name_of(description.dtype)}};
  if (!contents.id.empty()) json["id"] = contents.id;
  if (!contents.producer.empty()) json["producer"] = contents.producer;
  if (contents.arithmetic) json["arithmetic"] = name_of(*contents.arithmetic);
  if (description.threads != 1) json["threads"] = description.threads;
  if (description.is_invalid) json["invalid"] = true;
  if (contents.is_exported) json["exported"] = true;
  json["attributes"] = Json::object();
  for (const auto& [name, value] : description.attributes) {
    json["attributes"][name] = attribute_json(value);
  }

  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const std::string& name = op.inputs[index].name;
    Entry entry = Entry::write(folder, name, contents.trial.inputs[index]);
    if (contents.is_exported) entry.state(description.inputs[index].type);
    entry.place(description.inputs[index].type, description.inputs[index].layout);
    json["inputs"][name] = entry.json(!contents.is_exported);
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const CaseOutput& output = description.outputs[index];
    const bool is_recorded = index < contents.outputs.size() && contents.outputs[index];
    const OutputRule& rule = op.outputs[index];
    Entry entry;
    if (is_recorded) {
      entry = Entry::write(folder, rule.name, *contents.outputs[index]);
    } else {
      if (contents.is_exported && output.type.is_defined) entry = Entry::awaiting(rule);
      if (!rule.is_made) entry.state(output.type);
    }
    if (rule.is_made && !entry.has_data()) continue;
    entry.place(output.type, output.layout);
    entry.in_place = output.in_place;
    json["outputs"][rule.name] = entry.json(!contents.is_exported);
  }
  write_json_file(folder / kCaseFileName, json);
}

}  // namespace gradgate
