#include "conformance/cases/case_folder.hpp"

#include <algorithm>
#include <cmath>

#include "conformance/cases/case_id.hpp"
#include "conformance/cases/folder_entry.hpp"
#include "conformance/cases/stored_tensor.hpp"
#include "conformance/files/files.hpp"
#include "conformance/files/json_file.hpp"
#include "reference/catalogue/graph_op.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kFormat = 1;
constexpr std::uint64_t kLongestCaseFile = 1 << 24;
constexpr std::uint64_t kLongestGraphFile = 1 << 29;
constexpr std::string_view kGraphFileName = "graph.json";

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

Attributes parse_attributes(const Op& op, const Json* json) {
  Attributes given;
  if (json == nullptr) return op.complete(given);
  with_context("attributes", [&] { require_object(*json); });
  for (const auto& item : json->items()) {
    given.set(item.key(), with_context("attribute " + item.key(),
                                       [&] { return json_attribute(item.value()); }));
  }
  return op.complete(given);
}

// case.json, before any tensor is read.
struct CaseFile {
  CaseFolder contents;
  std::optional<DType> dtype;
  std::optional<Shape> shape;  // The first input's.
  std::vector<std::optional<Entry>> inputs;
  std::vector<std::optional<Entry>> outputs;
};

std::shared_ptr<const Op> op_of_folder(const fs::path& folder, const std::string& name,
                                       std::optional<DType> dtype) {
  if (!dtype) throw InputError("needs a \"dtype\", since it has a graph");
  if (!graph::is_plain_name(name)) throw InputError(quote(name) + " is no name for an op");
  const fs::path path = find_as_spelled(folder, kGraphFileName);
  const std::string text = read_file(path, kLongestGraphFile);
  const auto graph = with_context(path.string(), [&] {
    return std::make_shared<const graph::Graph>(graph::parse_graph(text));
  });
  return std::make_shared<const Op>(op_like(
      name, *dtype, *graph, [graph](auto&&...) -> const auto& { return graph; }));
}

CaseFile parse_case_file(const Catalogue& catalogue, const Json& json, const fs::path& folder) {
  const JsonObject fields(json);
  if (const auto format = fields.get("format", json_integer); format && *format != kFormat) {
    throw InputError("this release reads format 1, not " + std::to_string(*format));
  }
  const auto op_name = fields.get("op", json_text);
  if (!op_name) throw InputError("has no \"op\"");
  std::shared_ptr<const Op> own_op;
  if (fields.get("has_graph", json_boolean).value_or(false)) {
    own_op = op_of_folder(folder, *op_name, fields.get("dtype", json_dtype));
  }
  const NamedOp named = own_op ? NamedOp{own_op.get()} : find_op(catalogue, *op_name);
  const Op& op = *named.op;
  const Alias alias = named.alias == nullptr ? Alias() : *named.alias;

  CaseFile case_file;
  Case& description = case_file.contents.trial.description;
  description.op = &op;
  description.own_op = own_op;
  description.attributes = parse_attributes(op, fields.find("attributes"));
  refuse_misleading_keys(op, json);
  description.threads = static_cast<int>(
      std::clamp<std::int64_t>(fields.get("threads", json_integer).value_or(1), 0, 1 << 30));
  description.is_invalid = fields.get("invalid", json_boolean).value_or(false);
  case_file.contents.is_exported = fields.get("exported", json_boolean).value_or(false);
  case_file.contents.id = fields.get("id", json_text).value_or("");
  case_file.contents.producer = fields.get("producer", json_text).value_or("");
  if (const auto arithmetic = fields.get("arithmetic", json_text)) {
    case_file.contents.arithmetic = parse_arithmetic(*arithmetic);
  }
  case_file.dtype = fields.get("dtype", json_dtype);
  case_file.shape = fields.get("shape", json_shape);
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

// The shape rule rejects an invalid case, so its output types come from case.json.
std::vector<OutputType> output_types(const CaseFile& case_file) {
  const Case& description = case_file.contents.trial.description;
  const Op& op = *description.op;
  if (!description.is_invalid) {
    try {
      return op.infer(description.attributes, description.input_types());
    } catch (const OperandError& error) {
      const auto input = std::ranges::find(op.inputs, error.operand, &OperandRule::name);
      if (input == op.inputs.end()) throw;
      throw InputError(error.what() +
                       (" (in " + case_file.inputs[input - op.inputs.begin()]->label() + ")"));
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

DType case_dtype(const CaseFile& case_file, const fs::path& folder, const fs::path& path) {
  const Op& op = *case_file.contents.trial.description.op;
  const Entry& first = *case_file.inputs[0];
  if (op.inputs[0].type.kind == TypeRule::chosen && !case_file.dtype) {
    throw InputError(path.string() + ": needs a \"dtype\", since its inputs are quantised");
  }
  if (op.reader && !case_file.dtype) {
    if (op.dtypes.size() == 1) return op.dtypes[0];
    throw InputError(path.string() + ": needs a \"dtype\", since its inputs are files");
  }
  const DType dtype =
      case_file.dtype ? *case_file.dtype : StoredTensor(folder, first, std::nullopt).type().dtype;
  with_context(path.string() + ": " + (case_file.dtype ? "dtype" : first.label()),
               [&] { op.require_dtype(dtype); });
  return dtype;
}

WantedType wanted_type(const Case& description, DType dtype) {
  return {dtype, !is_real(dtype) && dtype != description.dtype};
}

std::vector<std::optional<WantedType>> wanted_inputs(const Case& description) {
  const Op& op = *description.op;
  std::vector<std::optional<WantedType>> wanted(op.inputs.size());
  if (description.is_invalid || op.reader) return wanted;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    wanted[index] = wanted_type(
        description, op.inputs[index].dtype_in(description.dtype, description.attributes));
  }
  return wanted;
}

// Checks the type stated for an output with no file, such as one that a runner has yet to write.
void require_stated_type(const Entry& entry, const Case& description, const TensorType& type) {
  entry.require_stated_shape(type);
  if (!entry.dtype || wanted_type(description, type.dtype).may_be_stored_as(*entry.dtype)) return;
  throw InputError("is " + name_of(type.dtype) + ", but its entry states " + name_of(*entry.dtype));
}

void describe_operands(CaseFile& case_file, const std::vector<StoredTensor>& inputs) {
  Case& description = case_file.contents.trial.description;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorType& type = inputs[index].type();
    description.inputs.push_back({type, case_file.inputs[index]->layout(type.shape)});
  }
  if (const Shape& first = inputs[0].type().shape; case_file.shape.value_or(first) != first) {
    throw InputError("states the shape " + shape_text(*case_file.shape) +
                     ", but its first input, " + case_file.inputs[0]->label() + ", has " +
                     shape_text(first));
  }

  const std::vector<OutputType> types = output_types(case_file);
  for (std::size_t index = 0; index < types.size(); ++index) {
    const Entry entry = case_file.outputs[index].value_or(Entry());
    const OperandRule& rule = description.op->outputs[index];
    if (!entry.has_data() && types[index].is_defined && !rule.is_made) {
      with_context(rule.name, [&] { require_stated_type(entry, description, types[index]); });
    }
    const bool has_layout = types[index].is_defined || !entry.has_data();
    const Shape& shape = types[index].shape;
    description.outputs.push_back(
        {types[index], has_layout ? entry.layout(shape) : Layout::dense(shape), entry.in_place});
  }
  validate(description);
}

// Empty for an output that was not recorded, or is not to be judged.
std::optional<StoredTensor> stored_output(const CaseFile& case_file, const fs::path& folder,
                                          std::size_t index) {
  const std::optional<Entry>& entry = case_file.outputs[index];
  if (!entry || !entry->has_data()) return std::nullopt;
  if (case_file.contents.is_exported && !entry->is_written(folder)) return std::nullopt;
  const Case& description = case_file.contents.trial.description;
  const OutputType& wanted = description.outputs[index].type;
  if (!wanted.is_defined) return std::nullopt;
  const OperandRule& rule = description.op->outputs[index];
  // The type and shape of a data-dependent (is_made) output are not known until it is judged.
  StoredTensor output(
      folder, *entry,
      rule.is_made ? std::nullopt : std::optional(wanted_type(description, wanted.dtype)));
  with_context((folder / entry->label()).string(), [&] {
    if (!rule.is_made) return require_type(rule.name, output.type(), wanted);
    if (output.type().items.has_value() == rule.is_list) return;
    throw InputError(rule.name + (rule.is_list ? " must be a list of files" : " must be one file"));
  });
  return output;
}

// Like require_memory, but takes the size of each data-dependent output from its files.
void require_memory_with(Case description, const std::vector<std::optional<StoredTensor>>& outputs,
                         std::uint64_t limit) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (!outputs[index] || !description.op->outputs[index].is_made) continue;
    const TensorType& type = outputs[index]->type();
    description.outputs[index] = {{type}, Layout::dense(type.shape)};
  }
  require_memory(description, limit);
}

// Keeps the id only if it regenerates exactly the folder's inputs and layouts.
void adopt_id(const Catalogue& catalogue, CaseFolder& contents) {
  if (contents.trial.description.own_op) contents.id.clear();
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
    // The tensors are still usable if this release cannot parse the id.
  }
  contents.id.clear();
}

Json attribute_json(const AttributeValue& value) {
  const double* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return real_text(*real);
  return std::visit([](const auto& held) { return Json(held); }, value);
}

// With only the outputs that the case asks for. Attributes have had their effect on it.
void write_graph(const fs::path& folder, const Trial& trial, Json& json) {
  const Case& description = trial.description;
  graph::Graph graph = *description.op->saved_graph(description.attributes, trial.inputs);
  std::erase_if(graph.outputs, [&](const graph::Port& port) {
    return !description.outputs[description.op->output_index(port.name)].type.is_defined;
  });
  write_file(folder / kGraphFileName, {graph_text(graph)});
  json["has_graph"] = true;
  json.erase("attributes");
}

}  // namespace

CaseFolder read_case_folder(const Catalogue& catalogue, const fs::path& folder,
                            std::uint64_t memory_limit) {
  const fs::path path = find_as_spelled(folder, kCaseFileName);
  const Json json = read_json_file(path, kLongestCaseFile);
  CaseFile case_file =
      with_context(path.string(), [&] { return parse_case_file(catalogue, json, folder); });
  CaseFolder& contents = case_file.contents;
  Case& description = contents.trial.description;
  description.dtype = case_dtype(case_file, folder, path);

  // Headers are enough to refuse a case, so no data is read until it is known to fit in memory.
  std::vector<StoredTensor> inputs;
  for (const auto& wanted :
       with_context(path.string(), [&] { return wanted_inputs(description); })) {
    inputs.emplace_back(folder, *case_file.inputs[inputs.size()], wanted);
  }
  with_context(path.string(), [&] { describe_operands(case_file, inputs); });
  std::vector<std::optional<StoredTensor>> outputs;
  for (std::size_t index = 0; index < case_file.outputs.size(); ++index) {
    outputs.push_back(stored_output(case_file, folder, index));
  }
  with_context(path.string(), [&] { require_memory_with(description, outputs, memory_limit); });

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& input = contents.trial.inputs.emplace_back(inputs[index].read());
    with_context(path.string() + ": " + case_file.inputs[index]->label(),
                 [&] { require_broadcast_values(input, description.inputs[index].layout); });
  }
  for (const std::optional<StoredTensor>& output : outputs) {
    contents.outputs.push_back(output ? std::optional(output->read()) : std::nullopt);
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
  if (op.saved_graph) write_graph(folder, contents.trial, json);

  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const std::string& name = op.inputs[index].name;
    Entry entry = Entry::write(folder, name, contents.trial.inputs[index]);
    if (contents.is_exported) entry.state(description.inputs[index].type);
    entry.place(description.inputs[index].type, description.inputs[index].layout);
    json["inputs"][name] = entry.json(!contents.is_exported);
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const CaseOutput& output = description.outputs[index];
    if (op.saved_graph && !output.type.is_defined) continue;
    const bool is_recorded = index < contents.outputs.size() && contents.outputs[index];
    const OperandRule& rule = op.outputs[index];
    Entry entry;
    if (is_recorded) {
      entry = Entry::write(folder, rule.name, *contents.outputs[index]);
    } else {
      if (contents.is_exported && output.type.is_defined)
        entry = Entry::awaiting(rule.name, rule.is_list || output.type.items);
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
