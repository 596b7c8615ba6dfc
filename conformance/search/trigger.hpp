// What makes a failure happen: conditions on a plan, each backed by a neighbour that passed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conformance/search/prober.hpp"

namespace gradgate {

struct Condition {
  enum Kind : std::uint8_t {
    decisive,   // A layout, a kind of data, a remainder: what tells one fault from another.
    attribute,  // May be real, or only decide what a tiny shape means.
    threshold,  // A least size, which for a rounding fault is partly luck.
  };
  Kind kind;
  std::string subject;  // What it is about. Two cases may word one subject differently.
  std::string text;     // Completes "only when ...".
  std::function<bool(const Plan&)> holds;
  // Covers every wording of the subject, for when cases disagree. If empty, the wordings are
  // listed.
  std::string general_text;
};

// "holds a NaN". Baselines store these words: see gate/facts.cpp.
std::string describe_values(const Recipe& recipe, const Recipe& plain);

class Trigger {
 public:
  // From experiments around a failing plan, before and after shrinking.
  Trigger(const Plan& shrunk, const Plan& original, Prober& prober);

  bool holds(const Plan& plan) const;

  // If the other trigger is this one as seen from another case, keeps what they share.
  bool merge(const Trigger& other, const Plan& others_plan, const Plan& others_original);

  std::vector<std::string> phrases() const;

 private:
  std::vector<Condition> conditions_;
};

}  // namespace gradgate
