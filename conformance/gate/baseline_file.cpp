// Reading and writing a baseline.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "conformance/cases/case_id.hpp"
#include "conformance/files/files.hpp"
#include "conformance/files/json_file.hpp"
#include "conformance/gate/baseline.hpp"
#include "conformance/gate/drafting.hpp"
#include "conformance/search/selection.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

constexpr int kBaselineFormat = 1;
constexpr std::uint64_t kLargestBaseline = 4 << 20;
constexpr std::size_t kMostEntries = 4096;

// One text stands for a list of it.
std::vector<std::string> json_texts(const Json& json) {
  if (!json.is_array()) return {json_text(json)};
  std::vector<std::string> texts;
  for (const Json& one : json) texts.push_back(json_text(one));
  return texts;
}

// Without the spaces that editing leaves around and within it.
std::string tidied(const std::string& text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  if (words.empty()) throw InputError("cannot be empty");
  return join(words, " ");
}

std::vector<std::string> texts_at(const JsonObject& fields, const char* key) {
  std::vector<std::string> texts = fields.get(key, json_texts).value_or(std::vector<std::string>());
  with_context(key, [&] { std::ranges::transform(texts, texts.begin(), tidied); });
  return texts;
}

std::string required_text(const JsonObject& fields, const char* key) {
  std::string text = fields.get(key, json_text).value_or("");
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
  if (text.empty()) throw InputError(std::string("needs \"") + key + "\"");
  return text;
}

template <class Value, std::size_t Size>
Value one_of(const std::array<Value, Size>& values, const char* kind, const std::string& name) {
  if (const auto value = named(values, lower_case(name))) return *value;
  std::vector<std::string> names;
  for (const Value value : values) names.push_back(name_of(value));
  throw_unknown(kind, name, names);
}

double positive_number(const Json& json) {
  if (!json.is_number() || !(json.get<double>() > 0)) {
    throw InputError("must be a number above 0, not " + quote(json.dump()));
  }
  return json.get<double>();
}

double magnitude(const Json& json) {
  if (!json.is_number() || json.get<double>() < 0) {
    throw InputError("must be a number from 0 on, not " + quote(json.dump()));
  }
  return json.get<double>();
}

Fingerprint fingerprint(const Json& json) {
  require_object(json);
  Fingerprint prints;
  for (const auto& output : json.items()) {
    const JsonObject fields(output.value(), {"size", "wrong", "error"});
    prints[lower_case(output.key())] = {
        fields.get("size", magnitude).value_or(0),
        std::clamp<std::int64_t>(fields.get("wrong", json_integer).value_or(0), 0, kMostElements),
        fields.get("error", magnitude).value_or(0)};
  }
  return prints;
}

int percentage(const Json& json) {
  const std::int64_t percent = json_integer(json);
  if (percent < 0 || percent > 100) throw InputError("a percentage must be from 0 to 100");
  return static_cast<int>(percent);
}

Liberties liberties(const Json& json) {
  const JsonObject fields(
      json, {"truncating_stores", "tf32_products", "fp8_sums", "transforms", "fast_functions",
             "function_ulps", "relative_error", "absolute_error"});
  Liberties all;
  for (const LibertyFlag& flag : kLibertyFlags)
    all.*flag.member = fields.get(flag.key, json_boolean).value_or(false);
  for (const auto& [key, amount] : kLibertyAmounts)
    all.*amount = fields.get(key, positive_number).value_or(all.*amount);
  return all;
}

std::vector<std::string> list_of_texts(const Json& json) {
  if (!json.is_array()) throw InputError("must be a list of texts");
  std::vector<std::string> texts;
  for (const Json& one : json) texts.push_back(json_text(one));
  return texts;
}

class Reader {
 public:
  explicit Reader(const Catalogue& catalogue) : catalogue_(catalogue) {}

  Baseline read(const Json& json) const {
    const std::int64_t format =
        JsonObject(json).get("format", json_integer).value_or(kBaselineFormat);
    if (format != kBaselineFormat) {
      throw InputError("has format " + std::to_string(format) + ", and this release reads 1");
    }
    const JsonObject fields(
        json, {"format", "known_failures", "arithmetic", "coverage", "declared", "waived"});
    Baseline baseline;
    read_list(fields, "known_failures",
              [&](const Json& one) { baseline.known_failures.push_back(known_failure(one)); });
    read_list(fields, "arithmetic",
              [&](const Json& one) { baseline.grants.push_back(grant(one)); });
    baseline.coverage = read_table(fields, "coverage", percentage);
    baseline.declared = read_table(fields, "declared", liberties);
    baseline.waived = read_table(fields, "waived", list_of_texts);
    return baseline;
  }

 private:
  template <class Read>
  static void read_list(const JsonObject& fields, const std::string& key, Read read) {
    const Json* list = fields.find(key);
    if (list == nullptr) return;
    if (!list->is_array() || list->size() > kMostEntries) {
      throw InputError(key + ": must be a list of up to " + std::to_string(kMostEntries) +
                       " entries");
    }
    for (std::size_t index = 0; index < list->size(); ++index) {
      with_context(key + ", entry " + std::to_string(index + 1), [&] { read((*list)[index]); });
    }
  }

  GroupFilter filter(const JsonObject& fields) const {
    GroupFilter filter{baseline_name(required_text(fields, "backend")), required_text(fields, "op"),
                       texts_at(fields, "dtypes"), required_text(fields, "reason")};
    if (!is_glob(filter.op)) filter.op = find_op(catalogue_, filter.op).op->name;
    if (ops_of(filter).empty()) throw InputError("no op matches " + quote(filter.op));
    for (std::string& dtype : filter.dtypes) dtype = name_of(parse_dtype(dtype));
    return filter;
  }

  std::vector<const Op*> ops_of(const GroupFilter& filter) const {
    std::vector<const Op*> ops;
    for (const Op& op : catalogue_) {
      if (matches_glob(filter.op, op.name)) ops.push_back(&op);
    }
    return ops;
  }

  Grant grant(const Json& json) const {
    const JsonObject fields(json, {"backend", "op", "dtypes", "class", "reason"});
    return {filter(fields), parse_arithmetic(required_text(fields, "class"))};
  }

  KnownFailure known_failure(const Json& json) const {
    const JsonObject fields(
        json, {"reason", "backend", "op", "dtypes", "verdict", "check", "outputs", "messages",
               "when", "largest_error", "skip", "stray_cases", "cases", "recorded"});
    KnownFailure entry{filter(fields)};
    entry.verdict = one_of(std::array{Verdict::fail, Verdict::imprecise}, "verdict",
                           fields.get("verdict", json_text).value_or("fail"));
    entry.check = family_of(one_of(kChecks, "check", required_text(fields, "check")));
    entry.outputs = texts_at(fields, "outputs");
    entry.messages = texts_at(fields, "messages");
    entry.largest_error = fields.get("largest_error", positive_number);
    entry.skips = fields.get("skip", json_boolean).value_or(false);
    entry.stray_cases = fields.get("stray_cases", json_integer).value_or(0);
    if (entry.stray_cases < 0) throw InputError("stray_cases: cannot be negative");
    const std::vector<const Op*> ops = ops_of(entry);
    for (std::string& output : entry.outputs) output = operand_name(ops, output);
    for (const std::string& text : texts_at(fields, "when"))
      entry.when.push_back(condition(ops, text));
    if (const Json* cases = fields.find("cases")) {
      for (const Json& one : cases->is_array() ? *cases : Json::array({*cases})) {
        entry.cases.push_back(with_context("cases", [&] { return example(one); }));
      }
    }
    read_list(fields, "recorded", [&](const Json& one) { entry.records.push_back(record(one)); });
    return entry;
  }

  KnownFailure::Example example(const Json& json) const {
    KnownFailure::Example example;
    if (json.is_object()) {
      const JsonObject fields(json, {"case", "gave"});
      example.name = required_text(fields, "case");
      example.fingerprint = fields.get("gave", fingerprint).value_or(Fingerprint());
    } else {
      example.name = tidied(json_text(json));
    }
    if (!looks_like_case_id(example.name)) return example;
    const Case description = parse_case_id(catalogue_, example.name);
    return {case_id(description), description.op->name, name_of(description.dtype),
            example.fingerprint};
  }

  FaultRecord record(const Json& json) const {
    const JsonObject fields(json, {"op", "dtype", "drawn_with", "failed", "of", "relative_error"});
    FaultRecord record{.op = find_op(catalogue_, required_text(fields, "op")).op->name,
                       .dtype = name_of(parse_dtype(required_text(fields, "dtype"))),
                       .drawn_with = required_text(fields, "drawn_with"),
                       .failed = fields.get("failed", json_integer).value_or(0),
                       .cases = fields.get("of", json_integer).value_or(0),
                       .relative_error = fields.get("relative_error", magnitude)};
    if (record.failed < 1 || record.failed > record.cases) {
      throw InputError(R"(needs a count "failed", from 1 to the count "of")");
    }
    return record;
  }

  static std::string operand_name(const std::vector<const Op*>& ops, const std::string& name) {
    std::vector<std::string> known;
    for (const Op* op : ops) {
      for (const OperandRule& rule : op->outputs) known.push_back(rule.name);
      for (const OperandRule& rule : op->inputs) known.push_back(rule.name);
    }
    for (const std::string& one : known) {
      if (same_ignoring_case(one, name)) return one;
    }
    throw_unknown("output", name, known);
  }

  // Under a glob, it is enough that one op can meet it.
  static Condition condition(const std::vector<const Op*>& ops, const std::string& text) {
    for (const Op* op : ops) {
      try {
        Condition parsed = parse_condition(op, text);
        require_condition_of(*op, parsed);
        return parsed;
      } catch (const InputError&) {
        if (op == ops.back()) throw;
      }
    }
    return parse_condition(nullptr, text);
  }

  template <class Value>
  ByGroup<Value> read_table(const JsonObject& fields, const char* key,
                            Value (*read_value)(const Json&)) const {
    const auto for_each_key = [](const Json& json, const std::string& context, auto visit) {
      with_context(context, [&] {
        require_object(json);
        for (const auto& item : json.items()) visit(item.key(), item.value());
      });
    };
    ByGroup<Value> table;
    if (fields.find(key) == nullptr) return table;
    for_each_key(*fields.find(key), key, [&](const std::string& backend, const Json& ops) {
      for_each_key(ops, backend, [&](const std::string& op, const Json& dtypes) {
        auto& values = table[baseline_name(backend)][find_op(catalogue_, op).op->name];
        for_each_key(dtypes, op, [&](const std::string& dtype, const Json& value) {
          values[name_of(parse_dtype(dtype))] = read_value(value);
        });
      });
    });
    return table;
  }

  const Catalogue& catalogue_;
};

// Down to `depth`, each member has a line of its own, but for those of a list of texts.
std::string laid_out(const Json& json, int depth, int indent = 0, bool is_tall = false) {
  if (json.is_number_float()) return real_text(json.get<double>());
  if (!json.is_structured() || json.empty()) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  is_tall = depth > 0 && (is_tall || json.is_object() || json.front().is_object());
  std::vector<std::string> members;
  for (const auto& item : json.items()) {
    const std::string key = json.is_object() ? laid_out(item.key(), 0) + ": " : "";
    const bool holds_entries = indent == 0 && item.value().is_array();
    members.push_back(key + laid_out(item.value(), depth - (holds_entries ? 0 : 1), indent + 2,
                                     item.key() == "cases"));
  }
  const std::string outer = is_tall ? "\n" + std::string(indent, ' ') : "";
  const std::string inner = is_tall ? outer + "  " : "";
  return (json.is_object() ? "{" : "[") + inner + join(members, is_tall ? "," + inner : ", ") +
         outer + (json.is_object() ? "}" : "]");
}

double four_digits(double value) {
  return parse_real(fmt::format("{:.4g}", std::min(value, 1e308)));
}

Json filter_json(const GroupFilter& filter) {
  Json json = {{"reason", filter.reason}, {"backend", filter.backend}, {"op", filter.op}};
  if (!filter.dtypes.empty()) json["dtypes"] = filter.dtypes;
  return json;
}

Json record_json(const FaultRecord& record) {
  Json json = {{"op", record.op},
               {"dtype", record.dtype},
               {"drawn_with", record.drawn_with},
               {"failed", record.failed},
               {"of", record.cases}};
  if (record.relative_error) json["relative_error"] = four_digits(*record.relative_error);
  return json;
}

Json example_json(const KnownFailure::Example& example) {
  if (example.fingerprint.empty()) return example.name;
  Json json = {{"case", example.name}};
  for (const auto& [output, summary] : example.fingerprint) {
    Json& gave = json["gave"][output] = {{"size", four_digits(summary.size)}};
    if (summary.wrong == 0) continue;
    gave.update({{"wrong", summary.wrong}, {"error", four_digits(summary.error)}});
  }
  return json;
}

Json liberties_json(const Liberties& liberties) {
  Json json;
  for (const LibertyFlag& flag : kLibertyFlags) {
    if (liberties.*flag.member) json[flag.key] = true;
  }
  for (const auto& [key, amount] : kLibertyAmounts) {
    if (liberties.*amount > 0) json[key] = std::min(liberties.*amount, 1e308);
  }
  return json;
}

Json entry_json(const KnownFailure& entry) {
  Json json = filter_json(entry);
  if (entry.verdict != Verdict::fail) json["verdict"] = name_of(entry.verdict);
  json["check"] = name_of(entry.check);
  if (!entry.outputs.empty()) json["outputs"] = entry.outputs;
  if (!entry.messages.empty()) json["messages"] = entry.messages;
  if (!entry.when.empty()) json["when"] = texts_of(entry.when);
  if (entry.largest_error) json["largest_error"] = *entry.largest_error;
  if (entry.skips) json["skip"] = true;
  if (entry.stray_cases > 0) json["stray_cases"] = entry.stray_cases;
  for (const FaultRecord& record : entry.records) json["recorded"].push_back(record_json(record));
  for (const auto& example : entry.cases) json["cases"].push_back(example_json(example));
  return json;
}

template <class Value>
void add_table(Json& json, const char* key, const ByGroup<Value>& table, auto to_json) {
  for (const auto& [backend, ops] : table) {
    for (const auto& [op, dtypes] : ops) {
      for (const auto& [dtype, value] : dtypes) json[key][backend][op][dtype] = to_json(value);
    }
  }
}

}  // namespace

Baseline read_baseline(const Catalogue& catalogue, const fs::path& path) {
  const Json json = read_json_file(path, kLargestBaseline);
  return with_context(path.string(), [&] { return Reader(catalogue).read(json); });
}

void require_updatable(const fs::path& path) {
  make_directories(path.has_parent_path() ? path.parent_path() : ".");
  if (access(path.c_str(), F_OK) == 0 && !Json::accept(read_file(path, kLargestBaseline))) {
    throw InputError(path.string() + ": has comments, which an update would lose; " +
                     "move them into the entries' reasons");
  }
}

std::string baseline_text(const Baseline& baseline) {
  Json json = {{"format", kBaselineFormat},
               {"known_failures", Json::array()},
               {"arithmetic", Json::array()},
               {"coverage", Json::object()}};
  for (const KnownFailure& entry : baseline.known_failures) {
    json["known_failures"].push_back(entry_json(entry));
  }
  for (const Grant& grant : baseline.grants) {
    json["arithmetic"].emplace_back(filter_json(grant))["class"] = name_of(grant.arithmetic);
  }
  add_table(json, "coverage", baseline.coverage, std::identity());
  add_table(json, "declared", baseline.declared, liberties_json);
  add_table(json, "waived", baseline.waived, std::identity());
  return laid_out(json, 3) + "\n";
}

}  // namespace gradgate
