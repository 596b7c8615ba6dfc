// Experiments on the neighbours of a failing case, within a budget.
#pragma once

#include <functional>

#include "conformance/checks/checker.hpp"
#include "conformance/search/plan.hpp"

namespace gradgate {

// What must stay the same for another case to count as the same failure.
struct Symptom {
  Verdict verdict;
  Check check;
  std::string output;  // Empty for any.

  static Symptom of(const Outcome& outcome) {
    // Which output happens to differ between two calls is luck.
    const bool is_any = outcome.check == Check::determinism;
    return {outcome.verdict, outcome.check, is_any ? "" : outcome.evidence.front().output};
  }

  // The exact check only sees, in long sums, what the value check sees in short ones.
  bool is_like(Verdict other_verdict, Check other_check) const;
  bool is_shown_by(const Outcome& outcome) const;

  auto operator<=>(const Symptom&) const = default;
};

enum class Probe : std::uint8_t {
  fails,
  passes,
  unknown,  // Invalid, declined, powerless, another failure, or past the budget.
};

// Whether a failure is one that the gate already knows. May be empty.
using IsKnown = std::function<bool(const Plan&, const Outcome&)>;

class Prober {
 public:
  // A failure that comes and goes gets several tries for each probe. A known one counts as
  // another failure, or a new fault would shrink into it.
  Prober(Checker& checker, Patience& patience, Symptom symptom, int tries, IsKnown is_known)
      : checker_(checker),
        patience_(patience),
        symptom_(std::move(symptom)),
        tries_(tries),
        is_known_(std::move(is_known)) {}

  Probe probe(const Plan& plan);

  // Passes only if it does so on other values too, since rounding errors depend on luck.
  Probe probe_thoroughly(Plan plan);

  // If this failing plan passes on other values, a pass takes many more of them from now on.
  void allow_for_luck(Plan plan);

  bool is_exhausted() const { return budget_ <= 0; }

 private:
  Checker& checker_;
  Patience& patience_;
  Symptom symptom_;
  int tries_;
  IsKnown is_known_;
  bool depends_on_luck_ = false;
  // In small cases. It counts work and never time, so that results do not depend on the machine.
  std::int64_t budget_ = 3000;
};

}  // namespace gradgate
