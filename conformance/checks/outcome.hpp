// The result of checking one case, and the settings that the checks use.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "conformance/cases/case_folder.hpp"
#include "conformance/results/results.hpp"
#include "reference/core/text.hpp"
#include "reference/numerics/error_model.hpp"

namespace gradgate {

// What the gate's maintainer accepts.
struct Gate {
  Arithmetic arithmetic = Arithmetic::wide;
  // Whether declared liberties widen the bounds. Off, so a backend cannot loosen its own test.
  bool allows_liberties = false;
  double timeout_seconds = 10;  // For one call; scaled by 1 + elements / ten million.
  std::uint64_t memory_limit = kDefaultMemoryLimit;
  std::optional<Liberties> most_liberties;  // What a baseline recorded of the backend.
  // Whether a backend that declares `stepwise` or `narrow` is held to `stepwise`, if that is
  // looser.
  bool follows_declared_class = true;
  bool accepts_tf32 = false;
  bool is_for_python = false;

  Gate for_declared(Arithmetic declared) const {
    Gate gate = *this;
    if (follows_declared_class)
      gate.arithmetic = std::max(arithmetic, std::min(declared, Arithmetic::stepwise));
    return gate;
  }

  // From the options' texts, of which an empty one leaves the default.
  void set_arithmetic(const std::string& class_name, const std::string& products) {
    follows_declared_class = class_name.empty();
    if (!class_name.empty()) arithmetic = parse_arithmetic(class_name);
    accepts_tf32 = same_ignoring_case(products, "tf32");
    if (!accepts_tf32 && !products.empty() && !same_ignoring_case(products, "exact"))
      throw_unknown("kind of products", products, {"exact", "tf32"});
  }

  Liberties granted(const Op& op) const {
    return {.tf32_products = accepts_tf32 && op.multiply_adds};
  }

  std::string option_text(const std::string& name, const std::string& value) const {
    return is_for_python ? name + "=\"" + value + "\"" : "--" + name + " " + value;
  }
};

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
