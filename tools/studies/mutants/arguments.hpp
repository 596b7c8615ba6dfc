// The command line of a mutant study: options that each take a value.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "conformance/gate/run_options.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

class StudyArguments {
 public:
  // Every study takes --op, --dtype, --seed, --level and --cases beside its own.
  StudyArguments(int count, char** words, std::vector<std::string> known) {
    known.insert(known.end(), {"--op", "--dtype", "--seed", "--level", "--cases"});
    for (int index = 1; index < count; index += 2) {
      const std::string name = words[index];
      if (std::ranges::count(known, name) == 0) throw_unknown("option", name, known);
      if (index + 1 == count) throw InputError(name + " needs a value");
      values_[name] = words[index + 1];
    }
  }

  std::string text(const std::string& name, const std::string& otherwise = "") const {
    const auto found = values_.find(name);
    return found == values_.end() ? otherwise : found->second;
  }

  std::uint64_t number(const std::string& name, std::uint64_t otherwise) const {
    return with_context(name,
                        [&] { return parse_unsigned(text(name, std::to_string(otherwise))); });
  }

  // The value's parts between commas.
  std::vector<std::string> list(const std::string& name, const std::string& otherwise = "") const {
    const std::string whole = text(name, otherwise);
    if (whole.empty()) return {};
    const std::vector<std::string_view> parts = split(whole, ',');
    return {parts.begin(), parts.end()};
  }

  // With no default types, it selects all.
  RunOptions run_options(const std::string& default_types) const {
    RunOptions options;
    options.selection.ops = list("--op");
    for (const std::string& name : list("--dtype", default_types))
      options.selection.dtypes.push_back(parse_dtype(name));
    options.seed = number("--seed", kDefaultSeed);
    options.level = parse_level(text("--level", name_of(options.level)));
    if (values_.contains("--cases")) options.cases = number("--cases", 0);
    return options;
  }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace gradgate
