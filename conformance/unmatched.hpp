// What a selection named and did not get.
#pragma once

#include <algorithm>

#include "conformance/selection.hpp"

namespace gradgate {

// Each as its option: "--op nothing*", "--dtype i8".
inline std::vector<std::string> unmatched(const std::vector<Subject>& subjects,
                                          const Selection& selection) {
  std::vector<std::string> options;
  for (const std::string& pattern : selection.ops) {
    const auto is_chosen = [&](auto& one) { return std::ranges::count(one.patterns, pattern) > 0; };
    if (std::ranges::none_of(subjects, is_chosen)) options.push_back("--op " + pattern);
  }
  for (const DType dtype : selection.dtypes) {
    if (std::ranges::count(subjects, dtype, &Subject::dtype) > 0) continue;
    options.push_back("--dtype " + name_of(dtype));
  }
  return options;
}

}  // namespace gradgate
