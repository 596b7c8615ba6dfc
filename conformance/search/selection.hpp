// Turns the user's --op, --dtype, pins and constraints into the groups (op and type) to run.
#pragma once

#include <string>
#include <vector>

#include "conformance/search/generator.hpp"
#include "reference/catalogue/catalogue.hpp"

namespace gradgate {

struct Selection {
  std::vector<std::string> ops;         // Names, aliases or globs; empty for all.
  std::vector<DType> dtypes;            // Empty for all that each op has.
  std::string shape;                    // "32x64x56x56" or "N=32,C=64"; empty for any.
  std::vector<std::string> attributes;  // NAME=VALUE; a repeated name gives a choice.
  ConstraintText takes;
  std::string
      workload;  // A file's path. If there is one, the ops and types choose among its calls.

  // Takes types and NAME=TYPE. With only the second kind, the op's is the narrowest of theirs.
  void add_dtypes(const std::vector<std::string>& words);
};

struct SelectedOp {
  const Op* op;
  DType dtype;
  Pins pins;
  std::vector<std::string> patterns;  // Those of Selection::ops that chose it.
  ConstraintText takes;               // What pins.constraints came from.
};

bool is_glob(const std::string& pattern);
bool matches_glob(const std::string& pattern, const std::string& name);  // In any letter case.

// In the catalogue's order. A glob may match nothing, but an unknown name, attribute or value is an
// InputError.
std::vector<SelectedOp> select(const Catalogue& catalogue, const Selection& selection);

// Each as its option: "--op nothing*", "--dtype i8".
inline std::vector<std::string> unmatched(const std::vector<SelectedOp>& selected_ops,
                                          const Selection& selection) {
  std::vector<std::string> options;
  for (const std::string& pattern : selection.ops) {
    const auto is_chosen = [&](auto& one) { return std::ranges::count(one.patterns, pattern) > 0; };
    if (std::ranges::none_of(selected_ops, is_chosen)) options.push_back("--op " + pattern);
  }
  for (const DType dtype : selection.dtypes) {
    if (std::ranges::count(selected_ops, dtype, &SelectedOp::dtype) > 0) continue;
    options.push_back("--dtype " + name_of(dtype));
  }
  return options;
}

}  // namespace gradgate
