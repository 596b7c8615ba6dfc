// What differs between two results.
#pragma once

#include <string>
#include <vector>

#include "conformance/results.hpp"

namespace gradgate {

struct Change {
  enum Direction : std::uint8_t { worse, better, neither };
  Direction direction;
  std::string text;
};

// Backends are paired by name, or with each other where each side has only one. Where the two ran
// different cases, only what chance cannot explain counts as worse or better.
std::vector<Change> changes_between(const Results& before, const Results& after);

std::string changes_text(const std::vector<Change>& changes);  // Ends with their counts.

}  // namespace gradgate
