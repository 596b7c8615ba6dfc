#include "conformance/results/faults.hpp"

#include <algorithm>

namespace gradgate {
namespace {

// What a trigger is about, apart from least extents, which vary with the type.
struct Subjects {
  std::set<std::string> names;
  bool has_test = false;  // Of an attribute or an extent, which says more than a layout does.

  explicit Subjects(const Conditions& trigger) {
    for (const Condition& condition : trigger) {
      for (const ValueTest& test : condition.tests) {
        if (test.relation == ValueTest::at_least) continue;
        names.insert(test.factors.begin(), test.factors.end());
        has_test = true;
      }
      for (const Fact& fact : condition.facts) {
        names.insert(is_of_layout(fact.trait)   ? "a layout"
                     : is_of_values(fact.trait) ? "some values"
                                                : text_of(fact));
      }
    }
  }
};

std::string_view forward_of(std::string_view op) {
  constexpr std::string_view kSuffix = "_grad";
  return op.ends_with(kSuffix) ? op.substr(0, op.size() - kSuffix.size()) : op;
}

// Both have one verdict, and are of one backend's op or its gradient.
bool is_same_fault(const Finding& a, const Finding& b) {
  Subjects fewer(a.trigger), more(b.trigger);
  if (more.names.size() < fewer.names.size()) std::swap(fewer, more);
  const auto is_numeric = [](Check check) {
    return check == Check::value || check == Check::exact;
  };
  const bool looks_alike = a.check == b.check || (is_numeric(a.check) && is_numeric(b.check));
  const auto shared = static_cast<std::size_t>(
      std::ranges::count_if(fewer.names, [&](auto& name) { return more.names.contains(name); }));
  // One fault may need more to show in a type that has less range or fewer digits.
  if (looks_alike && a.op == b.op && a.dtype != b.dtype) return 2 * shared >= fewer.names.size();
  if (shared < fewer.names.size()) return false;
  if (fewer.names.empty()) return looks_alike;
  return looks_alike ? fewer.has_test || fewer.names == more.names
                     : fewer.has_test && (a.op != b.op || fewer.names == more.names);
}

}  // namespace

std::vector<std::vector<const Finding*>> faults_of(const std::vector<Finding>& findings) {
  std::vector<std::vector<const Finding*>> faults;
  for (const Verdict verdict : {Verdict::fail, Verdict::imprecise}) {
    std::map<std::pair<std::string_view, std::string_view>, std::vector<std::size_t>> by_kernel;
    for (const Finding& finding : findings) {
      if (finding.verdict != verdict || !finding.known.empty()) continue;
      // A finding that was not investigated has no trigger to go by.
      if (finding.first_case_id.empty()) {
        faults.push_back({&finding});
        continue;
      }
      std::vector<std::size_t>& known = by_kernel[{finding.backend, forward_of(finding.op)}];
      const auto same = std::ranges::find_if(known, [&](std::size_t fault) {
        return std::ranges::any_of(faults[fault],
                                   [&](auto* one) { return is_same_fault(*one, finding); });
      });
      if (same != known.end()) {
        faults[*same].push_back(&finding);
      } else {
        known.push_back(faults.size());
        faults.push_back({&finding});
      }
    }
  }
  for (auto& fault : faults) {
    std::ranges::stable_sort(fault, std::greater(), &Finding::cases);
  }
  return faults;
}

}  // namespace gradgate
