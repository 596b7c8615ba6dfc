#include "conformance/cases/folder_entry.hpp"

#include <algorithm>

#include "conformance/cases/npy.hpp"
#include "conformance/files/files.hpp"
#include "reference/core/list.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

template <auto kRead>
auto json_list(const Json& json) {
  if (!json.is_array()) throw InputError("must be a list");
  std::vector<decltype(kRead(json))> values;
  for (const Json& value : json) values.push_back(kRead(value));
  return values;
}

}  // namespace

DType json_dtype(const Json& json) { return parse_dtype(json_text(json)); }

Shape json_shape(const Json& json) {
  return json.is_string() ? parse_integers(json.get<std::string>()) : json_integers(json);
}

AttributeValue json_attribute(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number()) return json_integer(json);
  if (json.is_array()) return json_integers(json);
  if (json.is_string()) return json.get<std::string>();
  throw InputError("must be a number, text, a list, true or false");
}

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
  entry.dtype = fields.get("dtype", json_dtype);
  entry.shape = fields.get("shape", json_shape);
  entry.shapes = fields.get("shapes", json_list<json_shape>);
  entry.strides = fields.get("strides", json_shape);
  entry.offset = fields.get("offset", json_integer).value_or(0);
  entry.in_place = fields.get("in_place", json_boolean).value_or(false);
  return entry;
}

Entry Entry::awaiting(const std::string& output, bool is_list) {
  return is_list ? Entry{.list_folder = output} : Entry{output + ".npy"};
}

Entry Entry::write(const std::filesystem::path& folder, const std::string& name,
                   const Tensor& tensor) {
  std::vector<std::string> written = write_npy_files(folder, name, tensor);
  Entry entry;
  if (written.empty() || !is_in_numpy(tensor.dtype())) entry.dtype = tensor.dtype();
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

void Entry::require_stated_shape(const TensorType& type) const {
  if (type.items ? shape.has_value() : shapes.has_value()) {
    throw InputError(type.items ? R"(is a list, so its entry takes "shapes" and not "shape")"
                                : R"(is one tensor, so its entry takes "shape" and not "shapes")");
  }
  const auto require_same = [](const std::string& selected, const Shape& actual,
                               const Shape& stated) {
    if (actual == stated) return;
    throw InputError(selected + "has shape " + shape_text(actual) + ", but its entry states " +
                     shape_text(stated));
  };
  if (shape) require_same("", type.shape, *shape);
  if (!shapes) return;
  if (shapes->size() != type.items->size()) {
    throw InputError("has " + std::to_string(type.items->size()) + " items, but its entry states " +
                     std::to_string(shapes->size()) + " shapes");
  }
  for (std::size_t item = 0; item < shapes->size(); ++item) {
    require_same("item " + std::to_string(item) + " ", (*type.items)[item], (*shapes)[item]);
  }
}

void Entry::place(const TensorType& type, const Layout& layout) {
  if (layout.strides != dense_strides(type.shape)) strides = layout.strides;
  offset = layout.offset;
}

}  // namespace gradgate
