// Running one case that already exists.
#include "conformance/cases/case_id.hpp"
#include "conformance/checks/checker.hpp"
#include "conformance/files/files.hpp"
#include "conformance/search/pattern.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

namespace fs = std::filesystem;

std::optional<FoundCase> confirm(const CaseFolder& folder, const std::string& path,
                                 Outcome& outcome, const Gate& gate, const Liberties& liberties) {
  if (!outcome.is_finding()) return std::nullopt;
  const Trial& trial = folder.trial;
  const std::optional<Verdict> arbitrated =
      outcome.check == Check::gradient
          ? std::nullopt
          : arbiter_verdict(trial, outcome, gate.arithmetic, liberties);
  outcome.verdict = arbitrated.value_or(outcome.verdict);
  if (!outcome.is_finding()) return std::nullopt;

  const Standard standard{Precision::of(trial.description.dtype, gate.arithmetic), liberties};
  FoundCase found = FoundCase::of(trial, outcome);
  found.contents.id = folder.id;
  found.finding.case_id = folder.id.empty() ? path : folder.id;
  found.finding.path = path;
  found.finding.confirmed = arbitrated.has_value();
  add_error_map(trial, outcome, standard, false, found.finding.maps);
  found.finding.diagnosis = error_pattern(trial, outcome, standard);
  for (std::string& phrase : looser_explanation(trial, outcome, standard, gate)) {
    found.finding.diagnosis.push_back(std::move(phrase));
  }
  return found;
}

namespace {

CaseFolder load_target(const Catalogue& catalogue, const std::string& target, const Gate& gate) {
  if (!looks_like_case_id(target)) {
    const fs::path path = target;
    std::error_code ignored;
    if (!fs::exists(path, ignored)) {
      throw InputError(quote(target) +
                       " is neither a case folder nor a case id, which begins with v1:");
    }
    const bool is_case_file = same_ignoring_case(path.filename().string(), kCaseFileName);
    return read_case_folder(catalogue, is_case_file ? path.parent_path() : path, gate.memory_limit);
  }
  Case description = parse_case_id(catalogue, target);
  require_memory(description, gate.memory_limit);
  std::string id = case_id(description);
  return {Trial::from_recipes(std::move(description)), {}, std::move(id)};
}

}  // namespace

Report replay(const Catalogue& catalogue, const std::string& target,
              const std::vector<BackendSource>& backends, const Gate& gate, int repeats,
              const Invocation& invocation) {
  const CaseFolder folder = load_target(catalogue, target, gate);
  const std::string path = looks_like_case_id(target) ? "" : target;
  const auto replay_line = [&](const std::string& backend) {
    return invocation.replay(as_argument(target), backend, gate, repeats);
  };
  return check_on_backends(catalogue, folder, path, backends, gate, repeats, replay_line);
}

Report check_on_backends(const Catalogue& catalogue, const CaseFolder& folder,
                         const std::string& path, const std::vector<BackendSource>& backends,
                         const Gate& gate, int repeats, const ReplayLine& replay_line,
                         const std::function<void(RecordedOutputs)>& on_pass) {
  const Case& description = folder.trial.description;
  Report report("replay", gate);
  Results& results = report.results;
  for (const BackendSource& source : backends) {
    try {
      Checker checker(catalogue, gate, source.open());
      checker.follow_declared_class(*description.op, description.dtype);
      Timeouts timeouts;
      Outcome outcome = checker.check(folder.trial, timeouts);
      for (int repeat = 1; repeat < repeats && !outcome.is_finding(); ++repeat) {
        outcome = checker.check(folder.trial, timeouts);
      }
      const Liberties liberties = checker.liberties(*description.op, description.dtype);
      if (std::optional<FoundCase> found =
              confirm(folder, path, outcome, checker.gate(), liberties)) {
        found->finding.backend = source.name;
        found->finding.replay = replay_line(source.name);
        if (outcome.verdict == Verdict::imprecise) found->finding.replay += " --strict";
        report.add(std::move(*found));
      }
      Tally tally(source.name, *description.op, description.dtype);
      tally.add(0, outcome);
      results.groups.push_back(tally.group());
      results.backends.push_back({source.name, checker.backend().description()});
      if (outcome.verdict == Verdict::pass && on_pass) on_pass(std::move(outcome.outputs));
    } catch (const BackendUnavailable& error) {
      results.backends.push_back({source.name, error.what(), false});
      results.unchecked.push_back("backend " + source.name + ": " + error.what());
    } catch (const Interrupted&) {
      results.complete = false;
    }
  }
  note_untested_groups(results);
  return report;
}

}  // namespace gradgate
