// One entry of "inputs" or "outputs" in a case folder: a tensor, or a list of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "conformance/cases/case.hpp"
#include "conformance/files/json_file.hpp"

namespace gradgate {

DType json_dtype(const Json& json);

// A list of whole numbers, or text such as "(2, 3)".
Shape json_shape(const Json& json);

// Keeps the JSON value's own kind. AttributeRule::accept converts it to the attribute's.
AttributeValue json_attribute(const Json& json);

struct Entry {
  std::string file;
  std::optional<std::vector<std::string>> files;  // For a list of tensors.
  std::string list_folder;  // Or the folder that holds them, as 0.npy, 1.npy and so on.
  std::optional<DType> dtype;
  std::optional<Shape> shape;                // For an output with no file.
  std::optional<std::vector<Shape>> shapes;  // For a list with no files.
  std::optional<Shape> strides;
  std::int64_t offset = 0;
  bool in_place = false;

  static Entry parse(const Json& json);
  static Entry awaiting(const std::string& output,
                        bool is_list);  // Names what a runner is to write.
  static Entry write(const std::filesystem::path& folder, const std::string& name,
                     const Tensor& tensor);

  Json json(bool may_be_short) const;  // The short form is a name or a list of them.

  bool has_data() const { return !file.empty() || files || !list_folder.empty(); }
  bool is_written(const std::filesystem::path& folder) const;
  std::string label() const;  // Names its files in a message.

  void state(const TensorType& type);
  std::optional<TensorType> stated_type() const;
  void require_stated_shape(const TensorType& type) const;  // Passes if no shape is stated.

  Layout layout(const Shape& of) const { return {strides.value_or(dense_strides(of)), offset}; }
  void place(const TensorType& type, const Layout& layout);
};

// Users keep their own notes in case.json, so an unknown key is refused only if ignoring it could
// change a verdict: it is a near miss of a real key, it names an attribute or an operand, or its
// value could be a type or an attribute that the file leaves out.
void refuse_misleading_keys(const Op& op, const Json& case_file);

}  // namespace gradgate
