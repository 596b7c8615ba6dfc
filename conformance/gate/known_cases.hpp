// Sets aside the failing cases of one group that a baseline covers. They are counted and not
// shrunk, so a known fault costs little time and cannot merge with a new one.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "conformance/gate/baseline.hpp"
#include "conformance/gate/group_entries.hpp"
#include "conformance/gate/report.hpp"

namespace gradgate {

class KnownCases {
 public:
  // The baseline may be null. The group only says which entries apply.
  KnownCases(const Baseline* baseline, Group group, std::string drawn_with, bool is_strict);

  const GroupEntries& entries() const { return entries_; }
  bool has_entries() const { return !entries_.all().empty(); }
  std::set<std::string> example_ids() const;

  bool covers(const FailingCase& failing_case) const { return entry_for(failing_case) != nullptr; }

  // Returns whether the case is known. Keeps each entry's smallest case (lowest index on a tie).
  // Cases whose error exceeds the entry's record are counted separately.
  bool add(std::int64_t index, const FailingCase& failing_case, const Trial& trial,
           const Outcome& outcome, const std::string& path = "");

  // Takes the listed cases that now pass. Skipping starts after this call, for unfixed entries.
  void note_fixed(std::vector<std::string> fixed);
  bool skips(const Plan& plan) const;

  std::vector<Finding> findings() const;

 private:
  struct Kept {
    std::pair<std::int64_t, std::int64_t> size_and_index;
    Finding finding;
    std::int64_t cases = 0;
    FailingCase drawn;  // One generated case, holding the total count and worst error.
    std::int64_t first_index = 0;
    std::vector<std::string> replayed;  // FailingCase::text of each replayed case.
  };

  const KnownFailure* entry_for(const FailingCase& failing_case) const;

  Group group_;
  std::string drawn_with_;
  bool is_strict_;
  GroupEntries entries_;
  std::vector<const KnownFailure*> skipping_;
  std::map<std::tuple<const KnownFailure*, Verdict, bool>, Kept> kept_;
};

}  // namespace gradgate
