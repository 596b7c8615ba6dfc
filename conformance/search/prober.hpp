// Runs variations of a failing case, within a work budget.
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
    // It is chance which output differs between two calls.
    const bool is_any = outcome.check == Check::determinism;
    return {outcome.verdict, outcome.check, is_any ? "" : outcome.evidence.front().output};
  }

  // The exact and value checks count as alike: one fault fails either, depending on sum length.
  bool is_like(Verdict other_verdict, Check other_check) const;
  bool is_shown_by(const Outcome& outcome) const;

  auto operator<=>(const Symptom&) const = default;
};

enum class Probe : std::uint8_t {
  fails,
  passes,
  unknown,  // Invalid, declined, inconclusive, a different failure, or out of budget.
};

// Whether the baseline already lists a failure. May be empty.
using IsKnown = std::function<bool(const Plan&, const Outcome&)>;

// What a group's investigation may still spend, in small cases. Counting work, not time, keeps the
// results the same on every machine.
struct Effort {
  std::int64_t left = 0;
  std::function<void()> on_case;                  // For showing progress. May be empty.
  std::function<bool(const Plan&)> has_time_for;  // Set only where time bounds the whole run.
};

class Prober {
 public:
  // Each probe runs up to `tries` times, for intermittent failures. A known failure gives
  // Probe::unknown, so that a new fault cannot shrink into a known one.
  Prober(Checker& checker, Timeouts& timeouts, Symptom symptom, int tries, IsKnown is_known,
         Effort& effort)
      : checker_(checker),
        timeouts_(timeouts),
        symptom_(std::move(symptom)),
        tries_(tries),
        is_known_(std::move(is_known)),
        effort_(effort) {
    renew_budget();
  }

  Probe probe(const Plan& plan);

  // After expect_luck, it tries several seeds and fails if any does.
  Probe probe_thoroughly(Plan plan);
  bool fails_on_every_seed(Plan plan);
  void expect_luck() { depends_on_luck_ = true; }

  // Each stage of an investigation has a budget of its own.
  void renew_budget();
  bool is_exhausted() const { return budget_ <= 0; }

 private:
  void spend(std::int64_t cost);

  Checker& checker_;
  Timeouts& timeouts_;
  Symptom symptom_;
  int tries_;
  IsKnown is_known_;
  bool depends_on_luck_ = false;
  bool shows_without_power_ = false;  // As a NaN does. An inconclusive case is then a pass.
  Effort& effort_;
  std::int64_t budget_ = 0;
};

}  // namespace gradgate
