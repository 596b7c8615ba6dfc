#include "conformance/scope.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/report.hpp"
#include "conformance/unmatched.hpp"
#include "reference/errors.hpp"

namespace gradgate {
namespace {

// Every op and type that the user named must have been checked somewhere on each backend.
void note_gaps(const std::string& backend, const std::vector<Subject>& subjects,
               const Selection& selection, Results& results) {
  const auto require = [&](const std::string& what, auto is_wanted) {
    std::string reason;
    for (const Subject& subject : subjects) {
      for (const Group& group : results.groups) {
        const bool is_its = group.backend == backend && group.op == subject.op->name &&
                            group.dtype == name_of(subject.dtype);
        if (!is_its || !is_wanted(subject)) continue;
        // A powerless group has a note of its own.
        if (group.is_checked() || group.counts[Verdict::inconclusive] > 0) return true;
        if (reason.empty()) reason = group.declined;
      }
    }
    if (std::ranges::none_of(subjects, is_wanted)) return true;
    results.unchecked.push_back("backend " + backend + " declined " + what +
                                (reason.empty() ? "" : ": " + reason));
    return false;
  };
  if (!require("everything", [](const Subject&) { return true; })) return;
  for (const std::string& pattern : selection.ops) {
    require(pattern,
            [&](const Subject& one) { return std::ranges::count(one.patterns, pattern) > 0; });
  }
  for (const DType dtype : selection.dtypes) {
    require(name_of(dtype), [&](const Subject& one) { return one.dtype == dtype; });
  }
}

void note_missing_groups(const std::string& backend, const std::vector<Subject>& subjects,
                         Results& results) {
  for (const Subject& subject : subjects) {
    const Group wanted{backend, subject.op->name, name_of(subject.dtype)};
    const auto is_it = [&](const Group& one) {
      return one.op == wanted.op && one.dtype == wanted.dtype && one.backend == backend;
    };
    if (std::ranges::none_of(results.groups, is_it)) {
      results.unchecked.push_back(wanted.title() + ": no case was run");
    }
  }
}

void note_groups(Results& results) {
  std::int64_t replayed = 0;
  for (const Group& group : results.groups) {
    replayed += group.replayed;
    if (group.ended_early) {
      results.notes.push_back(group.title() + " ended early, since calls had to be stopped");
    }
    if (group.skipped > 0) {
      results.notes.push_back(
          fmt::format("{}: the baseline skips {} of its cases", group.title(), group.skipped));
    }
  }
  if (replayed > 0) {
    results.notes.push_back(fmt::format("saved cases that were replayed first: {}", replayed));
  }
}

}  // namespace

Scope::Scope(const Catalogue& catalogue, Selection asked, Level level, std::uint64_t seed)
    : selection(std::move(asked)) {
  std::vector<std::pair<Subject, std::string>> unfit;
  for (const Subject& subject : select(catalogue, selection)) {
    try {
      generators.emplace_back(*subject.op, subject.dtype, level, subject.pins, seed);
      subjects.push_back(subject);
    } catch (const InputError& error) {
      unfit.emplace_back(subject, error.what());
    }
  }
  for (const auto& [subject, reason] : unfit) {
    const auto is_lost = [&](const std::string& pattern) {
      return std::ranges::none_of(
          subjects, [&](auto& one) { return std::ranges::count(one.patterns, pattern) > 0; });
    };
    if (subjects.empty() || std::ranges::any_of(subject.patterns, is_lost))
      throw InputError(reason);
    if (std::ranges::count(misfits, reason) == 0) misfits.push_back(reason);
  }
}

void Scope::review(Results& results) const {
  results.notes.insert(results.notes.end(), misfits.begin(), misfits.end());
  note_groups(results);
  if (!results.shard) {
    for (const std::string& option : unmatched(subjects, selection)) {
      results.unchecked.push_back("no case matched " + option);
    }
  }
  const bool is_whole = results.complete && !results.shard;
  for (const BackendSummary& backend : results.backends) {
    if (!backend.available) {
      results.unchecked.push_back("backend " + backend.name + ": " + backend.description);
    } else if (is_whole) {
      note_gaps(backend.name, subjects, selection, results);
      note_missing_groups(backend.name, subjects, results);
    }
  }
  if (is_whole) note_powerless_groups(results);
}

}  // namespace gradgate
