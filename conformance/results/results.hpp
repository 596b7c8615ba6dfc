// What a run found, as plain data. The reports know nothing else of the suite.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/results/accuracy.hpp"
#include "conformance/results/condition.hpp"
#include "conformance/results/error_map.hpp"
#include "conformance/results/machine.hpp"
#include "conformance/results/timing.hpp"
#include "reference/core/liberties.hpp"

namespace gradgate {

enum class Verdict : std::uint8_t {
  pass,
  imprecise,
  fail,
  inconclusive,
  unsupported,
  // These two are right answers that show no number, and are counted apart from `pass`.
  refused,  // An invalid call was refused.
  empty     // The outputs have no elements.
};

inline constexpr std::array kVerdicts = {Verdict::pass, Verdict::imprecise, Verdict::fail,
                                         Verdict::inconclusive, Verdict::unsupported};
inline constexpr std::array kCountedApart = {Verdict::refused, Verdict::empty};

inline std::string name_of(Verdict verdict) {
  constexpr std::array kNames = {"pass",        "imprecise", "fail", "inconclusive",
                                 "unsupported", "refused",   "empty"};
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
  timeout,
  range,
  type,
  convention
};

inline constexpr std::array kChecks = {Check::value,     Check::exact,  Check::gradient,
                                       Check::identity,  Check::memory, Check::determinism,
                                       Check::rejection, Check::crash,  Check::timeout,
                                       Check::range,     Check::type,   Check::convention};

inline std::string name_of(Check check) {
  constexpr std::array kNames = {"value",   "exact",       "gradient",  "identity",
                                 "memory",  "determinism", "rejection", "crash",
                                 "timeout", "range",       "type",      "convention"};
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
  std::int64_t ran() const { return total() - (*this)[Verdict::unsupported]; }
  Counts& operator+=(const Counts& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
    return *this;
  }
  bool operator==(const Counts&) const = default;

 private:
  std::array<std::int64_t, kVerdicts.size() + kCountedApart.size()> counts_{};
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

  Conditions trigger;
  std::vector<std::string> diagnosis;  // What the error looks like.
  bool confirmed = false;              // By the arbiter.

  std::string first_case_id;  // Before shrinking.
  std::int64_t cases = 1;     // How many of the run's cases this finding stands for.
  // Of those, how many have its symptom but not its trigger, and were too many to shrink.
  std::int64_t unexplained_cases = 0;
  std::vector<ErrorMap> maps;  // Of the case, and of the case before shrinking, where they show.

  std::string known;  // The baseline's reason, if it covers every case of the finding.
  // Its cases as a baseline looks at them. Results keep them only until a baseline is applied.
  std::vector<std::string> failing_cases;
};

// How much of some cases was really tested.
struct Tested {
  // Cases that were judged and could have shown a wrong number: not empty, invalid or powerless.
  std::int64_t conclusive = 0;
  std::int64_t elements = 0;           // That were compared; 0 in results of the first release.
  std::int64_t unjudged_elements = 0;  // Of those, the ones that had no useful bound.

  Tested& operator+=(const Tested& other) {
    conclusive += other.conclusive;
    elements += other.elements;
    unjudged_elements += other.unjudged_elements;
    return *this;
  }
};

// What the cases were like whose numbers were compared.
struct Reached {
  using Extents = std::map<std::string, std::int64_t>;
  using Kinds = std::map<std::string, std::set<std::string>>;

  std::map<std::string, std::vector<std::int64_t>> extents;  // The least and the most, by axis.
  Extents largest;  // The case whose shortest axis, apart from batches, is the longest.
  Kinds layouts;    // By operand, in the words of conditions. Dense ones are not listed,
  Kinds values;     // nor are plain values.
  Kinds options;    // By attribute or setting.

  bool operator==(const Reached&) const = default;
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
  Liberties liberties;                // Those of its liberties that widened its bounds.
  std::vector<std::string> waived;    // What its conventions take out of the check.
  std::int64_t wanted = 0;            // The cases that were asked for, if a number was.
  Tested tested;
  std::int64_t gradients_resolved = 0;  // Cases that finite differences also confirmed.
  std::int64_t wrong_forwards = 0;      // Cases whose finite differences met a wrong forward.
  double worst_error = 0;               // Over the passing cases, as a share of the expected bound.
  std::string declined;                 // The backend's reason for its first `unsupported`.
  Accuracy accuracy;
  Reached reached;
  // Of its cases, those that were drawn to fit what the backend takes, and those it still declined.
  std::int64_t fitted_cases = 0;
  std::int64_t fitted_declined = 0;

  std::string allowed;             // A looser class that the baseline grants it, if any.
  std::int64_t replayed = 0;       // Of its cases, those from a corpus or the baseline.
  std::int64_t skipped = 0;        // Not run and not counted, as the baseline asks.
  std::vector<std::string> fixed;  // The baseline's own cases that no longer fail.
  bool ended_early = false;        // Since too many calls had to be stopped.
  bool is_split = false;           // In a shard: every shard has some of its cases.

  std::string title() const { return op + " in " + dtype + " on " + backend; }
  bool has(const Finding& finding) const {
    return finding.op == op && finding.dtype == dtype && finding.backend == backend;
  }

  // A quarter of the cases must be conclusive, and a hundred are always enough.
  std::int64_t needed() const {
    return std::clamp<std::int64_t>((std::max(wanted, counts.ran()) + 3) / 4, 1, 100);
  }

  // Cases that were asked for and have no number to show, such as empty ones, need only be right.
  bool has_enough_cases() const {
    const std::int64_t right =
        counts[Verdict::pass] + counts[Verdict::refused] + counts[Verdict::empty];
    return tested.conclusive >= needed() ||
           (right > 0 && right >= wanted && right == counts.total() + skipped);
  }

  // Whether the group shows the backend to be right, or wrong.
  bool is_checked() const { return has_enough_cases() || counts[Verdict::fail] > 0; }
};

struct BackendSummary {
  std::string name;
  std::string description;  // Its version and device, or why it is unavailable.
  bool available = true;
  // By op, the types that were asked for and that it does not claim. They have no group.
  std::map<std::string, std::set<std::string>> unclaimed;
  std::map<std::string, std::string> hashes;  // By the name of each file that was under test.

  bool lacks(const std::string& op, const std::string& dtype) const {
    const auto found = unclaimed.find(op);
    return found != unclaimed.end() && found->second.contains(dtype);
  }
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
  std::string started;  // In UTC, as 2026-12-31T09:30:00Z. Empty in results of the first release.

  Counts summary() const {
    Counts sum;
    for (const Group& group : groups) sum += group.counts;
    return sum;
  }

  Tested tested() const {
    Tested sum;
    for (const Group& group : groups) sum += group.tested;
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
  const bool judged_any = summary.ran() > summary[Verdict::inconclusive] || results.shard;
  return results.complete && results.unchecked.empty() && judged_any ? kConforms : kNotChecked;
}

}  // namespace gradgate
