// The cases of one op in one type on one backend: checked, sorted into known and new, and reported.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "conformance/gate/known_cases.hpp"
#include "conformance/search/case_source.hpp"
#include "conformance/search/investigation.hpp"
#include "conformance/search/pace.hpp"
#include "conformance/session/run.hpp"

namespace gradgate {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Each job brings a checker of its own. Only `check` may be called from several at once.
class GroupRun {
 public:
  GroupRun(const std::string& backend, const SelectedOp& selected, const Generator& generator,
           std::string drawn_with, const RunOptions& options);

  const SelectedOp& selected() const { return selected_; }
  bool has_failures() const { return !failures_.kinds.empty(); }
  bool has_ended_early();

  bool has_new_failures() const;  // That fail the gate.
  bool has_runaways() const { return runaways_ + known_runaways_ > 0; }
  bool takes_valid_cases();
  bool has_crashed_or_hung();
  Answer::Status try_first_case(Checker& checker);  // It is neither judged nor counted.

  // Takes in what the backend declares. `wanted` is the number of cases, or 0 if time decides.
  void declare(Checker& checker, std::int64_t wanted, bool is_split);

  // The baseline's own cases come first, and then any saved folders.
  void replay_examples(const Catalogue& catalogue, Checker& checker);
  void replay_folder(Checker& checker, const CaseFolder& folder, const std::filesystem::path& path);

  // Empty for a case that the baseline skips.
  std::optional<Verdict> check(Checker& checker, std::int64_t index);

  // The seconds count only where the options' cover all.
  void investigate(Checker& checker, std::function<void()> on_case, double seconds);
  void publish(Report& report);

 private:
  std::optional<bool> is_taken(Checker& checker, const Plan& plan, bool& has_broken);
  PlanSource plans() const;
  std::vector<FoundCase> findings_in(Checker& checker, Failures& failures);
  void separate_faults(Checker& checker);
  Verdict replay(Checker& checker, const CaseFolder& folder, const std::string& path, Facts facts,
                 int repeats);
  Fingerprint fingerprint(Checker& checker, const Trial& trial, const Outcome& outcome) const;
  Fingerprint steady_fingerprint(Checker& checker, const Trial& trial);
  std::vector<std::string> choose_examples(Checker& checker, const FoundCase& found);
  bool keeps_failing_cases() const { return options_.updates_baseline || options_.shard; }
  void sign(Finding& finding, int repeats) const;

  const SelectedOp& selected_;
  CaseSource cases_;
  const RunOptions& options_;
  Gate gate_;
  Timeouts timeouts_;
  Effort effort_;
  std::optional<Pace> pace_;

  std::mutex mutex_;  // Guards the rest while cases are checked.
  Tally tally_;
  KnownCases known_;
  Failures failures_;
  std::map<std::int64_t, std::string> failing_cases_;  // Of the failures, by index.
  std::map<std::int64_t, Plan> paced_plans_;           // Likewise.
  std::set<std::size_t> calls_run_;                    // Of the workload, by number.
  std::optional<std::vector<FoundCase>> found_;
  std::vector<Finding> replay_findings_;
  std::set<std::string> replayed_names_;
  int runaways_ = 0;
  int known_runaways_ = 0;
};

}  // namespace gradgate
