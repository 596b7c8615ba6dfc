// One candidate condition of a trigger, with the means to test it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conformance/search/facts.hpp"
#include "conformance/search/prober.hpp"

namespace gradgate {

using Variation = std::function<void(Plan&)>;

struct Clause {
  enum Kind : std::uint8_t {
    call,
    layout,
    values,
    remainder,  // Or another rule that one extent obeys.
    attribute,  // May be a cause, or may only matter because the shrunk shape is tiny.
    threshold,  // A least extent.
  };
  Kind kind;
  std::string topic;  // The operand, attribute or axes that the condition is about.
  Condition condition;
  Variation impose;                   // Gives a plan the failing case's choice on this topic.
  std::vector<Variation> variations;  // Other choices. The first one ended the failure.
  bool is_confirmed = false;
  std::vector<std::string> choices;  // Of an attribute: every value that was tried.

  bool tells_faults_apart() const { return kind < attribute; }

  // Widens the condition so that this failing case meets it. False if nothing is left of it.
  bool widen_to(const Facts& facts);
};

// From a plan that fails and some larger ones that do too. `plans` are tried with each change.
std::vector<Clause> choice_clauses(const Plan& failing, const std::vector<Plan>& larger,
                                   Prober& prober);

// An axis gets clauses only if simple rules fit the extents that failed and passed.
std::vector<Clause> extent_clauses(const Plan& failing, Prober& prober);

}  // namespace gradgate
