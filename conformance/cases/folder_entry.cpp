#include "conformance/cases/folder_entry.hpp"

#include <algorithm>

#include "conformance/cases/npy.hpp"
#include "conformance/cases/spelling.hpp"
#include "reference/list.hpp"

namespace gradgate {
namespace {

template <auto kRead>
auto json_list(const Json& json) {
  if (!json.is_array()) throw InputError("must be a list");
  std::vector<decltype(kRead(json))> values;
  for (const Json& value : json) values.push_back(kRead(value));
  return values;
}

std::vector<std::string> numbered_files(const std::filesystem::path& folder,
                                        const std::string& name) {
  const std::filesystem::path path = find_as_spelled(folder, name);
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    throw InputError(path.string() + ": is not a folder");
  }
  std::vector<std::string> names;
  const auto next = [&] { return name + "/" + std::to_string(names.size()) + ".npy"; };
  while (is_present(folder, next())) names.push_back(next());
  return names;
}

}  // namespace

Entry Entry::parse(const Json& json) {
  if (json.is_string()) return {json.get<std::string>()};
  if (json.is_array()) return {"", json_list<json_text>(json)};
  const JsonObject fields(json, {"file", "files", "folder", "dtype", "shape", "shapes", "strides",
                                 "offset", "in_place"});
  Entry entry{fields.get("file", json_text).value_or(""), fields.get("files", json_list<json_text>),
              fields.get("folder", json_text).value_or("")};
  if (!entry.file.empty() && entry.files) throw InputError("has both file and files");
  if (!entry.list_folder.empty() && (!entry.file.empty() || entry.files)) {
    throw InputError("has both a folder and files");
  }
  if (const auto name = fields.get("dtype", json_text)) entry.dtype = parse_dtype(*name);
  entry.shape = fields.get("shape", json_integers);
  entry.shapes = fields.get("shapes", json_list<json_integers>);
  entry.strides = fields.get("strides", json_integers);
  entry.offset = fields.get("offset", json_integer).value_or(0);
  entry.in_place = fields.get("in_place", json_boolean).value_or(false);
  return entry;
}

Entry Entry::awaiting(const OutputRule& output) {
  return output.is_list ? Entry{.list_folder = output.name} : Entry{output.name + ".npy"};
}

Entry Entry::write(const std::filesystem::path& folder, const std::string& name,
                   const Tensor& tensor) {
  std::vector<std::string> written = write_npy_files(folder, name, tensor);
  Entry entry;
  if (written.empty() || tensor.dtype() == DType::bf16) entry.dtype = tensor.dtype();
  if (tensor.type().items) {
    entry.files = std::move(written);
  } else {
    entry.file = written.front();
  }
  return entry;
}

Json Entry::json(bool may_be_short) const {
  Json entry = Json::object();
  if (!file.empty()) entry["file"] = file;
  if (files) entry["files"] = *files;
  if (!list_folder.empty()) entry["folder"] = list_folder;
  if (dtype) entry["dtype"] = name_of(*dtype);
  if (shape) entry["shape"] = *shape;
  if (shapes) entry["shapes"] = *shapes;
  if (strides) entry["strides"] = *strides;
  if (offset != 0) entry["offset"] = offset;
  if (in_place) entry["in_place"] = true;
  return may_be_short && entry.size() == 1 && (!file.empty() || files) ? entry.front() : entry;
}

Tensor Entry::read(const std::filesystem::path& folder, std::uint64_t most_bytes) const {
  if (!file.empty()) return read_npy(find_as_spelled(folder, file), dtype, most_bytes);
  Tensors items;
  for (const std::string& name : files ? *files : numbered_files(folder, list_folder)) {
    items.push_back(read_npy(find_as_spelled(folder, name), dtype, most_bytes));
    most_bytes -= items.back().bytes().size();  // The limit is for them all.
  }
  return with_context((folder / label()).string(), [&] {
    if (items.empty() && !dtype && files) throw InputError("needs a \"dtype\"");
    return make_list(items.empty() ? dtype.value_or(DType::u8) : items[0].dtype(), items);
  });
}

bool Entry::is_written(const std::filesystem::path& folder) const {
  const auto is_there = [&](const std::string& name) { return is_present(folder, name); };
  return files ? std::ranges::all_of(*files, is_there) : is_there(label());
}

std::string Entry::label() const {
  if (!files) return file.empty() ? list_folder : file;
  if (files->empty()) return "(an empty list)";
  return files->front() + (files->size() > 1 ? " and the rest of its list" : "");
}

void Entry::state(const TensorType& type) {
  dtype = type.dtype;
  shapes = type.items;
  if (!type.items) shape = type.shape;
}

std::optional<TensorType> Entry::stated_type() const {
  if (dtype && shapes) return list_type(*dtype, *shapes);
  if (!dtype || !shape) return std::nullopt;
  element_count(*shape);
  return TensorType{*dtype, *shape};
}

void Entry::place(const TensorType& type, const Layout& layout) {
  if (layout.strides != dense_strides(type.shape)) strides = layout.strides;
  offset = layout.offset;
}

}  // namespace gradgate
