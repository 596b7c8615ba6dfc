// The result of checking one case.
#pragma once

#include <optional>
#include <vector>

#include "conformance/cases/case_folder.hpp"
#include "conformance/checks/gate.hpp"
#include "conformance/results/results.hpp"

namespace gradgate {

struct Outcome {
  Verdict verdict = Verdict::pass;
  Check check = Check::value;
  // For fail and imprecise, one entry for each operand at fault. The smallest comes first, since a
  // wrong sum spoils the larger outputs that are built on it. For unsupported, the reason.
  std::vector<Evidence> evidence;

  bool was_judged = false;               // The numbers were compared with the reference.
  std::optional<Arithmetic> arithmetic;  // The tightest class that they met.
  bool is_refusal = false;               // The backend correctly rejected an invalid call.
  Tested tested;
  bool gradient_resolved = false;
  bool met_wrong_forward = false;  // The gradient check found the forward op at fault.
  bool exceeded_limit = false;     // The call had to be killed, so repeating it is slow.
  double warm_up_seconds = 0;      // By which its first call was slower than its second.
  double worst_error = 0;          // As a share of the expected bound.
  // The largest error of a wrong output, over the root mean square of its right values.
  double relative_error = 0;
  UlpCounts ulps;
  std::int64_t longest_sum = 0;  // In terms.
  RecordedOutputs outputs;

  bool is_finding() const { return verdict == Verdict::fail || verdict == Verdict::imprecise; }

  Verdict counted_as() const {
    if (verdict != Verdict::pass) return verdict;
    return is_refusal ? Verdict::refused : tested.elements == 0 ? Verdict::empty : verdict;
  }

  static Outcome failure(Check check, Evidence evidence) {
    return {Verdict::fail, check, {std::move(evidence)}};
  }
};

}  // namespace gradgate
