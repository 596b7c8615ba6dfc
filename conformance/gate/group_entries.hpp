// The baseline's entries that apply to one group, indexed by the cases that they list.
#pragma once

#include <map>
#include <span>
#include <string_view>

#include "conformance/gate/baseline.hpp"

namespace gradgate {

// The baseline must outlive it, and keep its entries and their cases.
class GroupEntries {
 public:
  GroupEntries() = default;
  GroupEntries(const Baseline& baseline, const Group& group);

  const std::vector<const KnownFailure*>& all() const { return entries_; }
  bool lists(const FailingCase& failing_case) const { return !listings_of(failing_case).empty(); }

  // The entry that covers the case, or null. Prefers entries whose listed cases still fail, then
  // the one with the most conditions. Null for a listed case whose fingerprint has changed.
  const KnownFailure* find(const Group& group, const FailingCase& failing_case) const;

  // How a case that an entry lists has changed since it was recorded; empty if it has not.
  std::string change_in(const FailingCase& failing_case) const;
  void note_change(const FailingCase& failing_case, Finding& finding) const;  // In its diagnosis.

 private:
  struct Listing {
    const KnownFailure* entry;
    const KnownFailure::Example* example;
  };

  std::span<const Listing> listings_of(const FailingCase& failing_case) const;

  std::vector<const KnownFailure*> entries_;
  std::map<std::string_view, std::vector<Listing>> listings_;
};

}  // namespace gradgate
