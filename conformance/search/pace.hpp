// Fits a group's cases to its kernel's measured speed, where time bounds the whole run.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "conformance/search/plan.hpp"

namespace gradgate {

// Safe to share among threads.
class Pace {
 public:
  explicit Pace(double seconds_for_a_case) : longest_(seconds_for_a_case) {}

  // The plan, with its longest axes halved until it should be in time. After a call that compiled,
  // it is instead that call's plan with other values, a few times over.
  Plan fit(Plan plan);

  // `warm_up` is the part of the seconds that only a first call takes.
  void note(const Plan& plan, double seconds, double warm_up);

  bool is_in_time(const Plan& plan) const;

 private:
  struct Sample {
    Extents extents;
    double work, seconds;
  };

  double predict(const Plan& plan) const;

  double longest_;
  mutable std::recursive_mutex mutex_;
  std::vector<Sample> samples_;
  std::optional<Plan> compiled_;
  int reuses_left_ = 0;
};

}  // namespace gradgate
