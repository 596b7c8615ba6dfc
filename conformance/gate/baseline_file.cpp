// Reading and writing a baseline.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "conformance/cases/case_id.hpp"
#include "conformance/files.hpp"
#include "conformance/gate/baseline.hpp"
#include "conformance/json_file.hpp"
#include "conformance/selection.hpp"
#include "reference/text.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

constexpr int kFormat = 1;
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

class Reader {
 public:
  explicit Reader(const Catalogue& catalogue) : catalogue_(catalogue) {}

  Baseline read(const Json& json) const {
    const std::int64_t format = JsonObject(json).get("format", json_integer).value_or(kFormat);
    if (format != kFormat) {
      throw InputError("has format " + std::to_string(format) + ", and this release reads 1");
    }
    const JsonObject fields(json, {"format", "known_failures", "arithmetic", "coverage"});
    Baseline baseline;
    read_list(fields, "known_failures",
              [&](const Json& one) { baseline.known_failures.push_back(known_failure(one)); });
    read_list(fields, "arithmetic",
              [&](const Json& one) { baseline.grants.push_back(grant(one)); });
    if (const Json* coverage = fields.find("coverage")) {
      with_context("coverage", [&] { read_coverage(*coverage, baseline); });
    }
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

  Reach reach(const JsonObject& fields) const {
    Reach reach{baseline_name(required_text(fields, "backend")), required_text(fields, "op"),
                texts_at(fields, "dtypes"), required_text(fields, "reason")};
    if (!is_glob(reach.op)) reach.op = find_op(catalogue_, reach.op).op->name;
    if (ops_of(reach).empty()) throw InputError("no op matches " + quote(reach.op));
    for (std::string& dtype : reach.dtypes) dtype = name_of(parse_dtype(dtype));
    return reach;
  }

  std::vector<const Op*> ops_of(const Reach& reach) const {
    std::vector<const Op*> ops;
    for (const Op& op : catalogue_) {
      if (matches_glob(reach.op, op.name)) ops.push_back(&op);
    }
    return ops;
  }

  Grant grant(const Json& json) const {
    const JsonObject fields(json, {"backend", "op", "dtypes", "class", "reason"});
    return {reach(fields), parse_arithmetic(required_text(fields, "class"))};
  }

  KnownFailure known_failure(const Json& json) const {
    const JsonObject fields(
        json, {"reason", "backend", "op", "dtypes", "verdict", "check", "outputs", "messages",
               "when", "largest_error", "skip", "cases"});
    KnownFailure entry{reach(fields)};
    entry.verdict = one_of(std::array{Verdict::fail, Verdict::imprecise}, "verdict",
                           fields.get("verdict", json_text).value_or("fail"));
    entry.check = family_of(one_of(kChecks, "check", required_text(fields, "check")));
    entry.outputs = texts_at(fields, "outputs");
    entry.messages = texts_at(fields, "messages");
    entry.when = texts_at(fields, "when");
    entry.largest_error = fields.get("largest_error", positive_number);
    entry.skips = fields.get("skip", json_boolean).value_or(false);
    const std::vector<const Op*> ops = ops_of(entry);
    for (std::string& output : entry.outputs) output = operand_name(ops, output);
    for (const std::string& condition : entry.when) require_condition(ops, condition);
    for (const std::string& name : texts_at(fields, "cases")) {
      KnownFailure::Example& example = entry.cases.emplace_back(KnownFailure::Example{name});
      if (!looks_like_case_id(name)) continue;
      const Case description = parse_case_id(catalogue_, name);
      example = {case_id(description), description.op->name, name_of(description.dtype)};
    }
    return entry;
  }

  static std::string operand_name(const std::vector<const Op*>& ops, const std::string& name) {
    std::vector<std::string> known;
    for (const Op* op : ops) {
      for (const OutputRule& rule : op->outputs) known.push_back(rule.name);
      for (const InputRule& rule : op->inputs) known.push_back(rule.name);
    }
    for (const std::string& one : known) {
      if (same_ignoring_case(one, name)) return one;
    }
    throw_unknown("output", name, known);
  }

  // Under a glob, it is enough that one op can meet it.
  static void require_condition(const std::vector<const Op*>& ops, const std::string& condition) {
    for (const Op* op : ops) {
      try {
        return require_condition_of(*op, condition);
      } catch (const InputError&) {
        if (op == ops.back()) throw;
      }
    }
  }

  void read_coverage(const Json& json, Baseline& baseline) const {
    require_object(json);
    for (const auto& backend : json.items()) {
      auto& ops = baseline.coverage[baseline_name(backend.key())];
      with_context(backend.key(), [&] {
        require_object(backend.value());
        for (const auto& op : backend.value().items()) {
          auto& dtypes = ops[find_op(catalogue_, op.key()).op->name];
          with_context(op.key(), [&] { read_shares(op.value(), dtypes); });
        }
      });
    }
  }

  static void read_shares(const Json& json, std::map<std::string, int>& dtypes) {
    require_object(json);
    for (const auto& dtype : json.items()) {
      const std::int64_t percent = json_integer(dtype.value());
      if (percent < 0 || percent > 100) throw InputError("a percentage must be from 0 to 100");
      dtypes[name_of(parse_dtype(dtype.key()))] = static_cast<int>(percent);
    }
  }

  const Catalogue& catalogue_;
};

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Between the brackets, with one item to a line.
std::string block(const char* brackets, const std::vector<std::string>& items, int depth) {
  if (items.empty()) return brackets;
  const std::string indent = "\n" + std::string(std::size_t{2} * depth, ' ');
  return brackets[0] + indent + "  " + join(items, "," + indent + "  ") + indent + brackets[1];
}

std::string field(const std::string& key, const std::string& value) {
  return json_string(key) + ": " + value;
}

void add_list(std::vector<std::string>& fields, const char* key, std::vector<std::string> texts) {
  std::ranges::transform(texts, texts.begin(), [](auto& text) { return json_string(text); });
  if (!texts.empty()) fields.push_back(field(key, "[" + join(texts, ", ") + "]"));
}

std::vector<std::string> reach_fields(const Reach& reach) {
  std::vector<std::string> fields = {field("reason", json_string(reach.reason)),
                                     field("backend", json_string(reach.backend)),
                                     field("op", json_string(reach.op))};
  add_list(fields, "dtypes", reach.dtypes);
  return fields;
}

std::string entry_text(const KnownFailure& entry) {
  std::vector<std::string> fields = reach_fields(entry);
  if (entry.verdict != Verdict::fail) {
    fields.push_back(field("verdict", json_string(name_of(entry.verdict))));
  }
  fields.push_back(field("check", json_string(name_of(entry.check))));
  add_list(fields, "outputs", entry.outputs);
  add_list(fields, "messages", entry.messages);
  add_list(fields, "when", entry.when);
  if (entry.largest_error)
    fields.push_back(field("largest_error", fmt::format("{}", *entry.largest_error)));
  if (entry.skips) fields.push_back(field("skip", "true"));
  std::vector<std::string> cases;
  for (const KnownFailure::Example& example : entry.cases)
    cases.push_back(json_string(example.name));
  if (!cases.empty()) fields.push_back(field("cases", block("[]", cases, 3)));
  return block("{}", fields, 2);
}

std::string coverage_text(const Baseline& baseline) {
  std::vector<std::string> backends;
  for (const auto& [backend, ops] : baseline.coverage) {
    std::vector<std::string> lines;
    for (const auto& [op, dtypes] : ops) {
      std::vector<std::string> shares;
      for (const auto& [dtype, share] : dtypes)
        shares.push_back(field(dtype, std::to_string(share)));
      if (!shares.empty()) lines.push_back(field(op, "{" + join(shares, ", ") + "}"));
    }
    if (!lines.empty()) backends.push_back(field(backend, block("{}", lines, 2)));
  }
  return block("{}", backends, 1);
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
  std::vector<std::string> entries;
  for (const KnownFailure& entry : baseline.known_failures) entries.push_back(entry_text(entry));
  std::vector<std::string> grants;
  for (const Grant& grant : baseline.grants) {
    std::vector<std::string> fields = reach_fields(grant);
    fields.push_back(field("class", json_string(name_of(grant.arithmetic))));
    grants.push_back(block("{}", fields, 2));
  }
  const std::vector<std::string> fields = {
      field("format", std::to_string(kFormat)), field("known_failures", block("[]", entries, 1)),
      field("arithmetic", block("[]", grants, 1)), field("coverage", coverage_text(baseline))};
  return block("{}", fields, 0) + "\n";
}

}  // namespace gradgate
