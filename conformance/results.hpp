// What a run found, as plain data. The reports know nothing else of the suite.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/accuracy.hpp"
#include "conformance/error_map.hpp"
#include "conformance/machine.hpp"

namespace gradgate {

enum class Verdict : std::uint8_t { pass, imprecise, fail, inconclusive, unsupported };

inline constexpr std::array kVerdicts = {Verdict::pass, Verdict::imprecise, Verdict::fail,
                                         Verdict::inconclusive, Verdict::unsupported};

inline std::string name_of(Verdict verdict) {
  constexpr std::array kNames = {"pass", "imprecise", "fail", "inconclusive", "unsupported"};
  return kNames[static_cast<std::size_t>(verdict)];
}

enum class Check : std::uint8_t {
  value,
  exact,
  gradient,
  identity,
  memory,
  determinism,
  rejection,
  crash,
  timeout
};

inline std::string name_of(Check check) {
  constexpr std::array kNames = {"value",       "exact",     "gradient", "identity", "memory",
                                 "determinism", "rejection", "crash",    "timeout"};
  return kNames[static_cast<std::size_t>(check)];
}

class Counts {
 public:
  std::int64_t& operator[](Verdict verdict) { return counts_[static_cast<std::size_t>(verdict)]; }
  std::int64_t operator[](Verdict verdict) const {
    return counts_[static_cast<std::size_t>(verdict)];
  }
  std::int64_t total() const {
    return std::accumulate(counts_.begin(), counts_.end(), std::int64_t{0});
  }
  Counts& operator+=(const Counts& other) {
    for (const Verdict verdict : kVerdicts) (*this)[verdict] += other[verdict];
    return *this;
  }
  bool operator==(const Counts&) const = default;

 private:
  std::array<std::int64_t, kVerdicts.size()> counts_{};
};

// One number that is wrong.
struct Mismatch {
  std::vector<std::int64_t> index;
  double got = 0;
  double expected = 0;
  double bound = 0;
  std::string bound_kind;  // "limit", "expected", "drifting" or "exact".
};

struct Evidence {
  std::string output;  // The operand at fault; empty where the whole call is.
  std::string message;
  std::optional<Mismatch> worst;
  std::string log;  // The end of what the backend printed, for a call that did not return.
};

struct Finding {
  std::string backend;
  std::string op;
  std::string dtype;
  Verdict verdict = Verdict::fail;
  Check check = Check::value;
  std::vector<Evidence> evidence;  // For each operand at fault; the first names the finding.

  std::string case_id;        // Of the shrunk case; a case folder with no id gives its path.
  std::string replay;         // A shell command.
  std::string path;           // The case folder that was judged, if one was.
  std::string folder;         // Where the case is saved, relative to the results.
  std::int64_t elements = 0;  // Of the case's largest operand.

  std::vector<std::string> trigger;    // Each completes "only when ...".
  std::vector<std::string> diagnosis;  // What the error looks like.
  bool confirmed = false;              // By the arbiter.

  std::string first_case_id;  // Before shrinking.
  std::int64_t cases = 1;     // How many of the run's cases this finding stands for.
  // Of those, how many have its symptom but not its trigger, and were too many to shrink.
  std::int64_t unexplained_cases = 0;
  std::vector<ErrorMap> maps;  // Of the case, and of the case before shrinking, where they show.
};

// The cases of one op in one type on one backend.
struct Group {
  std::string backend;
  std::string op;
  std::string dtype;
  Counts counts;
  // The tightest class that every case's numbers met: "wide", "stepwise", "narrow" or "none".
  std::string arithmetic = "none";
  std::vector<std::string> declared;  // What the backend says of itself.
  // Cases that were judged and could have shown a wrong number: not empty, invalid or powerless.
  std::int64_t conclusive = 0;
  std::int64_t gradients_resolved = 0;  // Cases that finite differences also confirmed.
  std::int64_t unbounded_elements =
      0;                   // Not judged, since an intermediate overflows or is singular.
  double worst_error = 0;  // Over the passing cases, as a share of the expected bound.
  std::string declined;    // The backend's reason for its first `unsupported`.
  Accuracy accuracy;

  // Whether the group shows anything of the backend. One that was given only empty or invalid cases
  // does, if it handled them all.
  bool is_checked() const {
    return conclusive > 0 || counts[Verdict::fail] > 0 ||
           (counts[Verdict::pass] > 0 && counts[Verdict::pass] == counts.total());
  }
};

struct BackendSummary {
  std::string name;
  std::string description;  // Its version and device, or why it is unavailable.
  bool available = true;
};

struct Results {
  std::string command;  // "run", "verify" or "replay".
  std::string version;
  std::optional<std::uint64_t> seed;
  std::string level;
  std::string arithmetic;  // The loosest class that the gate accepts.
  bool strict = false;
  bool complete = true;  // False if the run was interrupted.

  std::vector<BackendSummary> backends;
  std::vector<Group> groups;
  std::vector<Finding> findings;
  std::vector<std::string> errors;     // Input that could not be read.
  std::vector<std::string> unchecked;  // What was asked for and not checked.
  std::vector<std::string> notes;      // Worth knowing; no effect on the exit status.
  Machines machines;

  Counts summary() const {
    Counts sum;
    for (const Group& group : groups) sum += group.counts;
    return sum;
  }
};

enum ExitStatus : std::uint8_t {
  kConforms = 0,
  kDoesNotConform = 1,
  kBadInput = 2,
  kNotChecked = 3
};

inline ExitStatus exit_status(const Results& results) {
  const Counts summary = results.summary();
  if (!results.errors.empty()) return kBadInput;
  if (summary[Verdict::fail] > 0 || (results.strict && summary[Verdict::imprecise] > 0)) {
    return kDoesNotConform;
  }
  const bool judged_any = summary[Verdict::pass] + summary[Verdict::imprecise] > 0;
  return results.complete && results.unchecked.empty() && judged_any ? kConforms : kNotChecked;
}

}  // namespace gradgate
