// What a run found, as plain data. The reports know nothing else of the suite.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/accuracy.hpp"
#include "conformance/error_map.hpp"
#include "conformance/machine.hpp"
#include "conformance/timing.hpp"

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

inline constexpr std::array kChecks = {Check::value,     Check::exact,  Check::gradient,
                                       Check::identity,  Check::memory, Check::determinism,
                                       Check::rejection, Check::crash,  Check::timeout};

inline std::string name_of(Check check) {
  constexpr std::array kNames = {"value",       "exact",     "gradient", "identity", "memory",
                                 "determinism", "rejection", "crash",    "timeout"};
  return kNames[static_cast<std::size_t>(check)];
}

// The verdict or the check of this name.
template <class Value, std::size_t Size>
std::optional<Value> named(const std::array<Value, Size>& values, std::string_view name) {
  for (const Value value : values) {
    if (name_of(value) == name) return value;
  }
  return std::nullopt;
}

inline bool fails_the_gate(Verdict verdict, bool is_strict) {
  return verdict == Verdict::fail || (is_strict && verdict == Verdict::imprecise);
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

  std::string known;  // The baseline's reason, if it covers every case of the finding.
  // Its cases as a baseline looks at them. Results keep them only until a baseline is applied.
  std::vector<std::string> sightings;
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

  std::string allowed;              // A looser class that the baseline grants it, if any.
  std::int64_t replayed = 0;        // Of its cases, those from a corpus or the baseline.
  std::int64_t skipped = 0;         // Not run and not counted, as the baseline asks.
  std::vector<std::string> mended;  // The baseline's own cases that no longer fail.
  bool ended_early = false;         // Since too many calls had to be stopped.

  std::string title() const { return op + " in " + dtype + " on " + backend; }
  bool has(const Finding& finding) const {
    return finding.op == op && finding.dtype == dtype && finding.backend == backend;
  }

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

// Which part of a run some results are.
struct Shard {
  std::int64_t index = 1;
  std::int64_t count = 1;
  // The values of each option that decides what the run finds, which all its shards must share.
  std::map<std::string, std::vector<std::string>> options;
};

struct Results {
  std::string command;  // "run", "verify", "replay" or "bench".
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
  std::string baseline;  // Its path, if one was given.
  std::optional<Shard> shard;
  std::vector<Timing> timings;

  Counts summary() const {
    Counts sum;
    for (const Group& group : groups) sum += group.counts;
    return sum;
  }

  // Of the summary's cases, those that the baseline covers.
  Counts known() const {
    Counts sum;
    for (const Finding& finding : findings) {
      if (!finding.known.empty()) sum[finding.verdict] += finding.cases;
    }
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
  const Counts known = results.known();
  for (const Verdict verdict : kVerdicts) {
    if (fails_the_gate(verdict, results.strict) && summary[verdict] > known[verdict]) {
      return kDoesNotConform;
    }
  }
  // A shard may have been dealt nothing, and leaves that question to the merge.
  const bool judged_any =
      summary[Verdict::pass] + summary[Verdict::imprecise] + known.total() > 0 || results.shard;
  return results.complete && results.unchecked.empty() && judged_any ? kConforms : kNotChecked;
}

}  // namespace gradgate
