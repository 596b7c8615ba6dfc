// Turns a group's failing cases into a few findings: shrunk, confirmed, diagnosed and merged.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "conformance/search/found_case.hpp"
#include "conformance/search/trigger.hpp"

namespace gradgate {

// A group's failing and imprecise cases. Only indices are stored, since plans can be regenerated.
class Failures {
 public:
  struct Entry {
    std::int64_t index;
    std::uint32_t operands;  // A bit for each name in `outputs_` on which the case failed.
  };

  struct Kind {
    std::vector<Entry> entries;
    // The case with the lowest index, kept to report a failure that cannot be reproduced.
    std::int64_t first_index = -1;
    Outcome first_outcome;
  };

  void add(std::int64_t index, Outcome outcome);
  bool has_evidence_on(const Entry& entry, const std::string& output) const;

  // Names the tightest looser class of arithmetic that every failing value meets, if one does.
  std::optional<std::string> explaining_class(DType dtype, const Gate& gate) const;

  std::map<Symptom, Kind> kinds;
  IsKnown is_known;  // Recognises the baseline's failures, which are not stored here.

 private:
  std::uint32_t bit_of(const std::string& output) const;

  std::vector<std::string> outputs_;
  std::int64_t wrong_count_ = 0;
  ClassMet class_met_;
};

// Corrects the counts where the arbiter overrules a verdict.
std::vector<FoundCase> investigate(Checker& checker, Timeouts& timeouts, const PlanSource& plans,
                                   Failures& failures, Counts& counts, Effort effort);

// One finding for each symptom, as it first appeared, for when there is no time to investigate.
std::vector<FoundCase> uninvestigated(const PlanSource& plans, const Failures& failures);

}  // namespace gradgate
