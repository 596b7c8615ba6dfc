// Puts one case through a backend and every check.
#pragma once

#include <atomic>
#include <map>
#include <utility>

#include "conformance/checks/conventions.hpp"
#include "conformance/checks/judge.hpp"
#include "reference/catalogue/catalogue.hpp"

namespace gradgate {

// How long to wait for the calls of one group. Jobs share it.
class Timeouts {
 public:
  double seconds(const Gate& gate, std::int64_t elements) const;
  void note(const Execution& execution);

  // A late call is repeated with time to load or compile, and is blamed if it is then late again.
  bool may_repeat() const;
  void forgo_repeats();
  void note_unexplained_delay() { ++unexplained_delays_; }

 private:
  std::atomic<int> unexplained_delays_ = 0;
  std::atomic<bool> has_timed_out_ = false;
  std::atomic<double> slowest_call_ = 0;
};

class Checker {
 public:
  Checker(const Catalogue& catalogue, const Gate& gate, std::unique_ptr<Backend> backend)
      : catalogue_(catalogue), gate_(gate), backend_(std::move(backend)) {}

  // Reports the first check that fails, in the order crash, timeout, rejection, type, memory,
  // value, exact, identity, determinism, convention, gradient. Throws an InputError if the case's
  // is_invalid is wrong.
  Outcome check(const Trial& trial, Timeouts& timeouts, Tier tier = Tier::native,
                SharedEstimates* shared = nullptr);

  // Calls the backend once, and judges nothing.
  Answer::Status status_of(const Trial& trial, Timeouts& timeouts);

  // Times a case for which `check` gave the outputs `checked`. Fails as `check` does if the timed
  // calls crash, damage memory or give other outputs.
  Outcome time(const Trial& trial, const RecordedOutputs& checked, std::uint32_t repeats,
               double expected_seconds, Answer& timed);

  const std::optional<Declaration>& declaration(const Op& op, DType dtype);
  const Conventions& conventions(const Op& op, DType dtype) {
    return terms_of(op, dtype).conventions;
  }

  // Those that the backend declares, if the gate allows them.
  Liberties declared_liberties(const Op& op, DType dtype);
  Liberties liberties(const Op& op, DType dtype);  // With those that the gate grants to any.

  Backend& backend() { return *backend_; }
  const Gate& gate() const { return gate_; }
  void set_gate(const Gate& gate) { gate_ = gate; }
  void follow_declared_class(const Op& op, DType dtype) {
    if (const auto& declared = declaration(op, dtype))
      gate_ = gate_.for_declared(declared->arithmetic);
  }

 private:
  struct Terms {
    std::optional<Declaration> declaration;
    Conventions conventions;
  };

  const Terms& terms_of(const Op& op, DType dtype);
  const Conventions& conventions(const Case& description) {
    return conventions(*description.op, description.dtype);
  }
  std::string obstacle(const Case& description);  // Why the backend is not to be given it, if so.
  Outcome check_calls(const Trial& trial, Timeouts& timeouts, Tier tier, SharedEstimates* shared);
  bool may_vary(const Case& description);  // If so, the outputs of each call are judged.
  std::optional<Tensor> saved_input(const Trial& trial);
  Execution call(const Trial& trial, Frame& frame, Preset preset, Timeouts& timeouts,
                 const Execution& earlier = {});
  Outcome check_outputs(const Trial& trial, const Execution& first, const Execution& second,
                        Tier tier, SharedEstimates* shared);
  // Each gives a finding, or nothing.
  std::optional<Outcome> check_saved(const Trial& trial, const Execution& first,
                                     const Execution& second);
  std::optional<Outcome> check_accumulation(const Trial& trial, const Trial& judged,
                                            Timeouts& timeouts);
  std::optional<Outcome> check_unwanted(const Trial& trial, const Trial& judged,
                                        Timeouts& timeouts);
  void add_convention_checks(const Trial& trial, const Trial& judged, const Execution& first,
                             const Execution& second, Timeouts& timeouts, Outcome& outcome);
  void add_gradient_check(const Trial& trial, Timeouts& timeouts, Tier tier, Outcome& outcome);

  const Catalogue& catalogue_;
  Gate gate_;
  std::unique_ptr<Backend> backend_;
  std::map<std::pair<const Op*, DType>, Terms> terms_;
};

}  // namespace gradgate
