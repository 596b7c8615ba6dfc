#include "conformance/gate/baseline.hpp"

#include <algorithm>

#include "conformance/search/selection.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

std::string baseline_name(const std::string& backend) {
  // The options after ':' may contain slashes too.
  return backend.substr(backend.rfind('/', backend.find(':')) + 1);
}

bool GroupFilter::includes(const Group& group) const {
  const std::string name = baseline_name(group.backend);
  return (same_ignoring_case(backend, name) || matches_glob(backend, name)) &&
         matches_glob(op, group.op) &&
         (dtypes.empty() || std::ranges::count(dtypes, group.dtype) > 0);
}

bool FaultRecord::is_exceeded_by(const FailingCase& failing_case) const {
  constexpr double kMargin = 2;
  return relative_error && failing_case.relative_error > kMargin * *relative_error;
}

const FaultRecord* KnownFailure::record_of(const Group& group,
                                           const std::string& drawn_with) const {
  const auto found = std::ranges::find_if(
      records, [&](auto& one) { return one.is_of(group) && one.drawn_with == drawn_with; });
  return found == records.end() ? nullptr : &*found;
}

bool KnownFailure::has_symptom_of(const FailingCase& failing_case) const {
  const auto is_listed = [&](const std::string& output) {
    return std::ranges::any_of(outputs, [&](auto& one) { return same_ignoring_case(one, output); });
  };
  const auto is_expected = [&](const std::string& message) {
    return std::ranges::any_of(messages, [&](const std::string& part) {
      return lower_case(message).find(lower_case(part)) != std::string::npos;
    });
  };
  return check == failing_case.check &&
         (verdict == Verdict::fail || verdict == failing_case.verdict) &&
         (outputs.empty() || std::ranges::all_of(failing_case.outputs, is_listed)) &&
         (messages.empty() || std::ranges::all_of(failing_case.messages, is_expected)) &&
         (!largest_error || failing_case.error <= *largest_error ||
          failing_case.facts.may_have_extreme_values());
}

bool KnownFailure::has_passed_in(const Group& group) const {
  bool has_any = false;
  for (const Example& example : cases) {
    if (!example.is_of(group)) continue;
    if (std::ranges::count(group.fixed, example.name) == 0) return false;
    has_any = true;
  }
  return has_any;
}

std::string KnownFailure::title() const {
  return name_of(check) + " check of " + op + " on " + backend +
         (when.empty() ? "" : " when " + join(texts_of(when), ", and "));
}

std::optional<Liberties> Baseline::most_liberties(const Group& group) const {
  if (const Liberties* most = recorded(declared, group)) return *most;
  return backend_in(coverage, group.backend) == nullptr ? std::nullopt : std::optional(Liberties());
}

Gate Baseline::gate_for(const Group& group, Gate usual) const {
  if (const Grant* grant = loosest_grant(group)) {
    usual.arithmetic = std::max(usual.arithmetic, grant->arithmetic);
  }
  return usual;
}

const Grant* Baseline::loosest_grant(const Group& group) const {
  const Grant* loosest = nullptr;
  for (const Grant& grant : grants) {
    if (grant.includes(group) && (loosest == nullptr || grant.arithmetic > loosest->arithmetic)) {
      loosest = &grant;
    }
  }
  return loosest;
}

}  // namespace gradgate
