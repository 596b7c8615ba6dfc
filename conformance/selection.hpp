// From what the user asked for to the groups that a run has.
#pragma once

#include <string>
#include <vector>

#include "conformance/search/generator.hpp"
#include "reference/catalogue.hpp"

namespace gradgate {

struct Selection {
  std::vector<std::string> ops;         // Names, aliases or globs; empty for all.
  std::vector<DType> dtypes;            // Empty for all that each op has.
  std::string shape;                    // "32x64x56x56" or "N=32,C=64"; empty for any.
  std::vector<std::string> attributes;  // NAME=VALUE; a repeated name gives a choice.
};

struct Subject {
  const Op* op;
  DType dtype;
  Pins pins;
  std::vector<std::string> patterns;  // Those of Selection::ops that chose it.
};

bool is_glob(const std::string& pattern);
bool matches_glob(const std::string& pattern, const std::string& name);  // In any letter case.

// In the catalogue's order. A glob may match nothing, but an unknown name, attribute or value is an
// InputError.
std::vector<Subject> select(const Catalogue& catalogue, const Selection& selection);

}  // namespace gradgate
