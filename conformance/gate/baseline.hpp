// The known failures and allowances that a maintainer has accepted. docs/ci.md has the format.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "conformance/gate/failing_case.hpp"
#include "reference/catalogue/catalogue.hpp"
#include "reference/core/text.hpp"
#include "reference/numerics/error_model.hpp"

namespace gradgate {

// A plugin is identified by its file name, since its folder differs from machine to machine.
std::string baseline_name(const std::string& backend);

// The groups that a baseline entry applies to, and the reason for the entry.
struct GroupFilter {
  std::string backend;  // This and `op` may be globs.
  std::string op;
  std::vector<std::string> dtypes;  // Empty for all.
  std::string reason;

  bool includes(const Group& group) const;
};

// The failure rate and error size of a fault in one group, when it was recorded.
struct FaultRecord {
  std::string op;
  std::string dtype;
  std::string drawn_with;  // The record applies only to runs with these generator options.
  std::int64_t failed = 0;
  std::int64_t cases = 0;
  std::optional<double> relative_error;  // The largest, if all were finite.

  bool is_of(const Group& group) const { return op == group.op && dtype == group.dtype; }
  bool is_exceeded_by(const FailingCase& failing_case) const;
};

struct KnownFailure : GroupFilter {
  struct Example {
    std::string name;  // A case id, or the name of a folder that has none.
    std::string op;    // This and `dtype` are set only if `name` is a case id.
    std::string dtype;
    Fingerprint fingerprint;

    bool is_of(const Group& group) const { return op == group.op && dtype == group.dtype; }
  };

  Verdict verdict = Verdict::fail;    // The worst that is accepted.
  Check check = Check::value;         // As family_of returns it.
  std::vector<std::string> outputs;   // Only these may be at fault; empty for any.
  std::vector<std::string> messages;  // Each message must contain one of these; empty for any.
  Conditions when;
  std::optional<double> largest_error;  // As a multiple of the limit.
  bool skips = false;                   // The cases that meet `when` are not run.
  std::int64_t stray_cases = 0;  // Allowed failures that meet `when` with another memory symptom.
  std::vector<Example> cases;
  std::vector<FaultRecord> records;

  const FaultRecord* record_of(const Group& group, const std::string& drawn_with) const;
  bool has_symptom_of(const FailingCase& failing_case) const;
  // True if the entry lists cases in this group and all of them now pass.
  bool has_passed_in(const Group& group) const;
  std::string title() const;
};

struct Grant : GroupFilter {
  Arithmetic arithmetic = Arithmetic::wide;
};

// By backend, op and type.
template <class Value>
using ByGroup = std::map<std::string, std::map<std::string, std::map<std::string, Value>>>;

// The backend's entry in a ByGroup table, or null.
template <class Table>
auto* backend_in(Table& table, const std::string& backend) {
  const auto found = std::ranges::find_if(
      table, [&](auto& one) { return same_ignoring_case(one.first, baseline_name(backend)); });
  return found == table.end() ? nullptr : &found->second;
}

template <class Value>
const Value* recorded(const ByGroup<Value>& table, const Group& group) {
  const auto* ops = backend_in(table, group.backend);
  if (ops == nullptr || !ops->contains(group.op)) return nullptr;
  const auto found = ops->at(group.op).find(group.dtype);
  return found == ops->at(group.op).end() ? nullptr : &found->second;
}

struct Baseline {
  std::vector<KnownFailure> known_failures;
  std::vector<Grant> grants;
  ByGroup<int> coverage;        // The minimum percentage of cases that the backend must accept.
  ByGroup<Liberties> declared;  // Recorded only where they exceed the default.
  ByGroup<std::vector<std::string>> waived;  // See Group::waived.

  // The most liberties that the backend may declare. Empty if the backend is not in the baseline.
  std::optional<Liberties> most_liberties(const Group& group) const;

  const Grant* loosest_grant(const Group& group) const;
  Gate gate_for(const Group& group, Gate usual) const;
};

// Throws an InputError that names the file, the entry and the cause.
Baseline read_baseline(const Catalogue& catalogue, const std::filesystem::path& path);

// Throws an InputError if rewriting the file would lose any of its content.
void require_updatable(const std::filesystem::path& path);

std::string baseline_text(const Baseline& baseline);

}  // namespace gradgate
