// Applies a baseline to a run's results. `conclude` takes all of these steps in order.
#pragma once

#include <map>

#include "conformance/gate/baseline.hpp"
#include "conformance/gate/scope.hpp"

namespace gradgate {

// The cases of one group that one entry covers.
struct Match {
  std::vector<FailingCase> failing_cases;
  std::vector<Finding*> findings;

  std::int64_t drawn() const;
};

using Matches = std::map<std::pair<const KnownFailure*, const Group*>, Match>;

// A finding is known only if each of its cases is.
Matches mark_known(const Baseline& baseline, Results& results);

// Clears Finding::known where the fault is now larger or more frequent than its entry records.
void unmark_grown(const Baseline& baseline, const Matches& matches, const Scope& scope,
                  Results& results);

// Marks as known up to KnownFailure::stray_cases failures with another symptom of a bad address.
void mark_strays(const Baseline& baseline, Results& results);

// Records what the listed cases give now.
void update_fingerprints(Baseline& baseline, Results& results);

// Records each fault that has no record, or has outgrown it.
void update_records(Baseline& baseline, const Scope& scope, Results& results);

// Checks a backend against the baseline's record of the cases it accepts and liberties it declares.
void note_lost_coverage(const Baseline& baseline, const Scope& scope, Results& results);
void update_coverage(Baseline& baseline, const Scope& scope, Results& results);

// The Wilson score bound for some/all: upper if `deviations` (z) is positive, else lower.
inline double share_bound(std::int64_t some, std::int64_t all, double deviations) {
  const auto count = static_cast<double>(all);
  const double share = static_cast<double>(some) / count;
  const double weight = deviations * deviations / count;
  const double spread = std::sqrt((share * (1 - share) + weight / 4) / count);
  return (share + weight / 2 + deviations * spread) / (1 + weight);
}

// Marks the findings that the baseline covers, and notes lost coverage and entries that now pass.
// An update first accepts what the run found: entries keep their reasons, and whatever the run did
// not check stays as it is. The baseline may be null. A shard leaves all of this to the merge.
void conclude(const Catalogue& catalogue, const Scope& scope, Baseline* baseline, bool updates,
              Results& results);

}  // namespace gradgate
