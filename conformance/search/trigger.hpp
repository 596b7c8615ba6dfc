// The conditions under which a failure occurs. Each is tested on both sides before it is kept: some
// case that breaks only that condition passed, and none that breaks it failed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conformance/search/clause.hpp"

namespace gradgate {

using PlanSource = std::function<Plan(std::int64_t)>;

class Trigger {
 public:
  // From experiments around a failing plan, before and after shrinking, and on fresh plans.
  Trigger(const Plan& shrunk, const Plan& original, const PlanSource& plans, Prober& prober);

  // If both triggers describe the same fault, widens this one to hold for both and returns true.
  bool merge(const Trigger& other, const Plan& others_plan, const Plan& others_original);

  // If a failing case misses only least extents, lowers them and returns true.
  bool stretch_to(const Facts& facts);

  Conditions conditions() const;
  bool has_a_cause() const;  // In a layout, an extent's remainder or the way of calling.

  // Causes that the shrunk case has and the original lacks. Shrinking may have met another fault.
  const Conditions& unmet_by_original() const { return unmet_by_original_; }

  // The kinds of values that the shrunk case needs, where the fault has also shown without them.
  Conditions aggravating() const;

 private:
  void test(const std::vector<Plan>& witnesses, Prober& prober);
  bool test_topic(const Clause& varied, const std::vector<Plan>& witnesses, Prober& prober);
  void impose_unmet(Plan& plan, const Clause* varied) const;
  std::vector<Plan> witnesses(const Plan& shrunk, const PlanSource& plans, Prober& prober) const;
  void widen_to(const Facts& facts);

  std::vector<Clause> clauses_;
  Conditions needed_values_, unmet_by_original_;
  bool is_marginal_ = false;  // The shrunk case fails on some seeds only.
};

}  // namespace gradgate
