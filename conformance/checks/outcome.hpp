// What the checks made of one case, and the rules that they work under.
#pragma once

#include <optional>
#include <vector>

#include "conformance/cases/case_folder.hpp"
#include "conformance/results.hpp"
#include "reference/error_model.hpp"

namespace gradgate {

// What the gate's keeper accepts.
struct Gate {
  Arithmetic arithmetic = Arithmetic::wide;
  // Whether a backend's declared liberties widen its bounds. Otherwise it could widen its own.
  bool allows_liberties = false;
  double timeout_seconds = 10;  // For one call, with as much again for each ten million elements.
  std::uint64_t memory_limit = kDefaultMemoryLimit;
};

struct Outcome {
  Verdict verdict = Verdict::pass;
  Check check = Check::value;
  // For fail and imprecise, one entry for each operand at fault. The smallest comes first, since a
  // wrong sum spoils the larger outputs that are built on it. For unsupported, the reason.
  std::vector<Evidence> evidence;

  bool was_judged = false;               // The numbers were compared with the reference.
  std::optional<Arithmetic> arithmetic;  // The tightest class that they met.
  bool is_conclusive = false;            // A wrong number would have shown.
  bool gradient_resolved = false;
  bool ran_away = false;  // The call had to be stopped, which makes repeating it slow.
  std::int64_t unbounded_elements = 0;
  double worst_error = 0;  // As a share of the expected bound.
  UlpCounts ulps;
  std::int64_t longest_sum = 0;  // In terms.
  RecordedOutputs outputs;

  bool is_finding() const { return verdict == Verdict::fail || verdict == Verdict::imprecise; }

  static Outcome failure(Check check, Evidence evidence) {
    return {Verdict::fail, check, {std::move(evidence)}};
  }
};

}  // namespace gradgate
