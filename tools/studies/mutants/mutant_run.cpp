#include "tools/studies/mutants/mutant_run.hpp"

#include <stdexcept>

#include "conformance/checks/execution.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr const char* kSkipped = "the mutant changed nothing";

struct Skips {
  bool is_changed = false;  // In the current case.
  std::int64_t count = 0;
};

// Most of a run's time goes to the reference. Refusing a case's second call ends the case before
// that, and unlike declining it, leaves the cases that are drawn as they are. The run counts such a
// case as failed, so these are counted here too and subtracted.
class SkippingBackend : public Backend {
 public:
  SkippingBackend(Mutant& mutant, Skips& skips) : mutant_(mutant), skips_(skips) {}

  const std::string& description() const override { return description_; }
  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    return mutant_.declare(op, dtype);
  }
  void restart() override {}

  Answer run(const Frame& frame, double timeout_seconds) override {
    Answer answer =
        mutant_.run(frame, arena().reserve(frame.arena_size), timeout_seconds, skips_.is_changed);
    const bool is_second_call = frame.made_poison == kFinitePoison.outputs;
    if (!is_second_call || skips_.is_changed || answer.status != Answer::ok) return answer;
    ++skips_.count;
    return {Answer::invalid_argument, kSkipped};
  }

 private:
  Mutant& mutant_;
  Skips& skips_;
  std::string description_ = "mutant";
};

}  // namespace

std::optional<Check> first_failure(Mutant& mutant, const Op& op, DType dtype, RunOptions options) {
  Skips skips;
  std::atomic<bool> has_failed = false;
  options.selection.ops = {op.name};
  options.selection.dtypes = {dtype};
  options.jobs = 1;
  options.investigates = false;
  options.stops_at_first_failure = false;  // It would stop at the first skipped case.
  options.stop = &has_failed;
  options.progress = [&](const Progress& progress) {
    skips.is_changed = false;
    has_failed = progress.counts[Verdict::fail] > skips.count;
  };
  const BackendSource source{"mutant",
                             [&] { return std::make_unique<SkippingBackend>(mutant, skips); }};
  const Results results = run(built_in_catalogue(), {source}, options).results;

  if (!has_failed) {
    if (results.summary().ran() >= options.cases.value_or(default_case_count(options.level)))
      return std::nullopt;
    throw std::runtime_error("the run of " + op.name +
                             " ended early: " + join(results.unchecked, "; "));
  }
  for (const Finding& finding : results.findings) {
    if (finding.verdict == Verdict::fail && finding.check != Check::rejection) return finding.check;
  }
  return Check::rejection;
}

}  // namespace gradgate
