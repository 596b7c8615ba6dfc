#include <fmt/core.h>

#include "conformance/gate/matching.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// Cases that were fitted to the backend say nothing of how much it takes.
double taken_percent(const Group& group, double deviations) {
  return 100 * share_bound(group.counts.ran() - group.fitted_cases + group.fitted_declined,
                           group.counts.total() - group.fitted_cases, deviations);
}

bool is_declined(const Group& group) {
  return group.tested.conclusive == 0 && !group.is_checked() &&
         group.counts[Verdict::unsupported] > 0;
}

// Recording and checking both allow for sampling error, so another seed or level does not fail.
int least_percent(const Group& group) {
  return static_cast<int>(std::max(0.0, taken_percent(group, -3)) / 5) * 5;
}

bool has_lost(const Group& group, int percent) {
  return is_declined(group) || taken_percent(group, 4) + 1 < percent;
}

template <class Value>
std::map<std::string, Value>& types_of(ByGroup<Value>& table, const Group& group) {
  auto* ops = backend_in(table, group.backend);
  return (ops != nullptr ? *ops : table[baseline_name(group.backend)])[group.op];
}

// The groups that the baseline records but the backend no longer claims.
std::vector<Group> dropped_groups(const Baseline& baseline, const BackendSummary& backend) {
  std::vector<Group> dropped;
  for (const auto& [op, dtypes] : backend.unclaimed) {
    for (const std::string& dtype : dtypes) {
      const Group group{backend.name, op, dtype};
      if (recorded(baseline.coverage, group) != nullptr) dropped.push_back(group);
    }
  }
  return dropped;
}

std::vector<std::string> newly_waived(const Baseline& baseline, const Group& group) {
  std::vector<std::string> waived = group.waived;
  if (const auto* known = recorded(baseline.waived, group)) {
    std::erase_if(waived,
                  [&](const std::string& one) { return std::ranges::count(*known, one) > 0; });
  }
  return waived;
}

// Reports a backend missing from the baseline, since renaming it would bypass its recorded limits.
void note_unknown_backend(const Baseline& baseline, const BackendSummary& backend,
                          Results& results) {
  if (backend_in(baseline.coverage, backend.name) != nullptr) return;
  std::vector<std::string> others;
  for (const auto& [name, ops] : baseline.coverage) {
    const auto has_types = [](auto& op) { return !op.second.empty(); };
    if (std::ranges::any_of(ops, has_types)) others.push_back(name);
  }
  const std::string text = "the baseline records no coverage for " + baseline_name(backend.name);
  if (others.empty()) {
    results.notes.push_back(text + "; --update-baseline adds it");
  } else {
    results.unchecked.push_back(text + ", only for " + join(others, ", ") +
                                "; rename it in the file, or add it with --update-baseline");
  }
}

}  // namespace

void note_lost_coverage(const Baseline& baseline, const Scope& scope, Results& results) {
  for (const BackendSummary& backend : results.backends) {
    if (!backend.available || scope.selected_ops.empty()) continue;
    note_unknown_backend(baseline, backend, results);
    for (const Group& group : dropped_groups(baseline, backend)) {
      results.unchecked.push_back("lost coverage: " + group.title() +
                                  " is in the baseline, and the backend no longer claims it");
    }
  }
  for (const Group& group : results.groups) {
    const int* percent = recorded(baseline.coverage, group);
    if (const auto waived = newly_waived(baseline, group); percent != nullptr && !waived.empty()) {
      results.unchecked.push_back("lost coverage: " + group.title() + " now declares " +
                                  join(waived, " and ") + ", which the baseline does not record");
    }
    if (percent == nullptr || group.counts.total() == 0 ||
        !scope.draws_in_full(group.op, group.dtype) || !has_lost(group, *percent)) {
      continue;
    }
    results.unchecked.push_back(fmt::format(
        "lost coverage: {} declined {} of {} cases, and in the baseline takes at least {}%: {}",
        group.title(), group.counts[Verdict::unsupported] - group.fitted_declined,
        group.counts.total() - group.fitted_cases, *percent, group.declined));
  }
}

void update_coverage(Baseline& baseline, const Scope& scope, Results& results) {
  constexpr int kLeastGain = 15;  // In percent. A smaller gain may be sampling noise.
  const auto note_loss = [&](const Group& group) {
    results.notes.push_back("the baseline now expects less of " + group.title());
  };
  for (const BackendSummary& backend : results.backends) {
    for (const Group& group : dropped_groups(baseline, backend)) {
      types_of(baseline.coverage, group).erase(group.dtype);
      note_loss(group);
    }
  }
  for (const Group& group : results.groups) {
    if (scope.find(group.op, group.dtype) == nullptr || group.counts.total() == 0) continue;
    const Liberties* most = recorded(baseline.declared, group);
    if (group.liberties.exceed(most == nullptr ? Liberties() : *most)) {
      types_of(baseline.declared, group)[group.dtype] = group.liberties;
      results.notes.push_back("the baseline now accepts that " + group.title() + " declares " +
                              join(group.declared, ", "));
    }
    if (recorded(baseline.coverage, group) != nullptr && !newly_waived(baseline, group).empty())
      note_loss(group);
    if (!group.waived.empty()) {
      types_of(baseline.waived, group)[group.dtype] = group.waived;
    } else if (recorded(baseline.waived, group) != nullptr) {
      types_of(baseline.waived, group).erase(group.dtype);
    }
    const bool needs_its_class =
        !group.allowed.empty() && group.dtype != name_of(compute_type(parse_dtype(group.dtype)));
    if (needs_its_class &&
        baseline.gate_for(group, {}).arithmetic < parse_arithmetic(group.allowed)) {
      baseline.grants.push_back(
          {{baseline_name(group.backend), group.op, {}, "It declares this class."},
           parse_arithmetic(group.allowed)});
    }
    auto& dtypes = types_of(baseline.coverage, group);
    if (!scope.draws_in_full(group.op, group.dtype)) {
      if (!is_declined(group)) dtypes.try_emplace(group.dtype, 0);  // Supported; no rate.
      continue;
    }
    const auto share = dtypes.find(group.dtype);
    const bool is_lost = share != dtypes.end() && has_lost(group, share->second);
    if (is_lost) note_loss(group);
    if (is_declined(group)) {
      dtypes.erase(group.dtype);
    } else if (is_lost || share == dtypes.end() ||
               least_percent(group) >= share->second + kLeastGain) {
      dtypes[group.dtype] = least_percent(group);
    }
  }
}

}  // namespace gradgate
