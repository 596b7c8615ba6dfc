// Which keys case.json may have.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "conformance/cases/folder_entry.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr std::string_view kKeys[] = {"format",     "has_graph", "op",       "dtype",     "shape",
                                      "attributes", "inputs",    "outputs",  "id",        "threads",
                                      "invalid",    "exported",  "producer", "arithmetic"};

// Keys that are always ignored as notes, as is any key that begins with an underscore.
constexpr std::string_view kNoteKeys[] = {
    "comment", "comments", "note",    "notes",    "description", "name", "source",
    "author",  "tags",     "meta",    "metadata", "date",        "time", "timestamp",
    "seed",    "step",     "version", "commit",   "device",      "host"};

constexpr std::string_view kToleranceKeys[] = {"atol", "rtol", "tol", "tolerance"};

constexpr std::string_view kEntryKeys[] = {"strides", "in_place"};

constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {{"attr", "attributes"},
                                                                         {"attrs", "attributes"},
                                                                         {"num_threads", "threads"},
                                                                         {"is_invalid", "invalid"}};

bool is_misspelling(std::string_view key, std::string_view known) {
  if (std::ranges::count(kOtherNames, std::pair(key, known)) > 0) return true;
  if (known.size() <= 2 || key.size() > known.size() + 1) return false;
  return std::ranges::is_permutation(key, known) || edit_distance(key, known) == 1;
}

template <class Rule>
bool has_name(const std::vector<Rule>& rules, std::string_view name) {
  return std::ranges::any_of(rules,
                             [&](const Rule& rule) { return same_ignoring_case(rule.name, name); });
}

template <class Read>
bool succeeds(Read read) {
  try {
    read();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

class KeyCheck {
 public:
  KeyCheck(const Op& op, const JsonObject& fields)
      : op_(op), has_dtype_(fields.find("dtype") != nullptr) {
    const Json* given = fields.find("attributes");
    for (const AttributeRule& rule : op.attributes) {
      if (given == nullptr || JsonObject(*given).find(rule.name) == nullptr) {
        left_out_.push_back(&rule);
      }
    }
  }

  // What is wrong with a top-level key, or empty.
  std::string objection(const std::string& key, const Json& value) const {
    const bool is_version = key == "format" && value.is_number();  // Also an attribute of quantize.
    if (!is_version && has_name(op_.attributes, key)) return meaning(key, value);
    if (std::ranges::count(kKeys, key) > 0 || std::ranges::count(kNoteKeys, key) > 0 ||
        key.starts_with('_')) {
      return "";
    }
    for (const std::string_view known : kKeys) {
      if (is_misspelling(key, known)) return "did you mean " + quote(known) + "?";
    }
    if (std::ranges::count(kEntryKeys, key) > 0) return "it belongs in the entry of an operand.";
    if (std::ranges::count(kToleranceKeys, key) > 0) {
      return "gradgate derives its own bounds, and takes no tolerance.";
    }
    return meaning(key, value);
  }

 private:
  // A hint if this key, or one nested in it, looks like a misplaced setting. Otherwise empty.
  std::string meaning(const std::string& key, const Json& value) const {
    if (has_name(op_.attributes, key)) return quote(key) + R"( belongs in "attributes".)";
    if (has_name(op_.inputs, key)) return quote(key) + R"( belongs in "inputs".)";
    if (has_name(op_.outputs, key)) return quote(key) + R"( belongs in "outputs".)";
    if (value.is_structured()) {
      for (const auto& item : value.items()) {
        if (std::string found = meaning(item.key(), item.value()); !found.empty()) return found;
      }
    }
    if (value.is_string() && json_text(value).empty()) return "";
    if (!has_dtype_ && succeeds([&] { json_dtype(value); })) {
      return R"(the op's type belongs in "dtype".)";
    }
    for (const AttributeRule* rule : left_out_) {
      if (!succeeds([&] { rule->accept(json_attribute(value)); })) continue;
      return "it could be meant as " + rule->name + R"(, which "attributes" leaves out.)";
    }
    return "";
  }

  const Op& op_;
  bool has_dtype_;
  std::vector<const AttributeRule*> left_out_;
};

}  // namespace

void refuse_misleading_keys(const Op& op, const Json& case_file) {
  const KeyCheck check(op, JsonObject(case_file));
  for (const auto& item : case_file.items()) {
    if (item.value().is_null()) continue;
    const std::string objection = check.objection(lower_case(item.key()), item.value());
    if (objection.empty()) continue;
    throw InputError("unknown key " + quote(item.key()) + "; " + objection +
                     " To keep it as a note, begin its name with _");
  }
}

}  // namespace gradgate
