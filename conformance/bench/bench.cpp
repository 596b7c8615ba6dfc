#include "conformance/bench/bench.hpp"

#include <algorithm>
#include <cmath>
#include <list>
#include <thread>

#include "conformance/cases/case_id.hpp"
#include "conformance/checks/checker.hpp"
#include "conformance/gate/scope.hpp"

namespace gradgate {
namespace {

// The backends take turns, so that a busy spell of the machine meets them all.
constexpr int kRounds = 5;
constexpr double kFewestInRound = 2, kMostInRound = 2000;
// Long enough for the last backend's threads to stop spinning.
constexpr std::chrono::milliseconds kPause{5};

struct Contender {
  std::string name;
  Checker checker;
  std::optional<std::optional<Peaks>> device;  // Set once it has been asked.
  std::optional<Tally> tally;
  bool lacks_op = false;
};

// One contender on one case.
struct Attempt {
  Contender& contender;
  Outcome outcome;
  std::uint32_t repeats = 1;
  std::vector<double> seconds;
  bool has_own_clock = false;
  std::string gap;  // Why it has no timing, where no finding says.
};

double quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

double bytes_of(const Case& description, const RecordedOutputs& outputs) {
  double bytes = 0;
  for (const CaseInput& input : description.inputs) {
    bytes += static_cast<double>(input.type.byte_count());
  }
  for (const std::optional<Tensor>& output : outputs) {
    if (output) bytes += static_cast<double>(output->bytes().size());
  }
  return bytes;
}

class Bench {
 public:
  Bench(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
        const RunOptions& options, Report& report)
      : options_(options), report_(report) {
    for (const BackendSource& source : backends) {
      try {
        Contender& opened =
            contenders_.emplace_back(source.name, Checker(catalogue, options.gate, source.open()));
        report.results.backends.push_back({source.name, opened.checker.backend().description()});
      } catch (const BackendUnavailable& error) {
        report.results.backends.push_back({source.name, error.what(), false});
      }
    }
  }

  void run(const SelectedOp& selected, const std::vector<TimedCase>& cases,
           const std::vector<int>& thread_counts) {
    for (Contender& one : contenders_) one.tally.emplace(one.name, *selected.op, selected.dtype);
    try {
      for (Contender& one : contenders_) {
        one.checker.set_gate(options_.gate);
        one.checker.follow_declared_class(*selected.op, selected.dtype);
      }
      for (const TimedCase& usual : cases) {
        const TimedCase& timed = most_widely_taken(usual);
        Trial trial = Trial::from_recipes(timed.description);
        SharedEstimates shared(trial);
        const bool shares =
            contenders_.size() * thread_counts.size() > 1 && has_room_to_share(trial.description);
        for (const int threads : thread_counts) {
          trial.description.threads = threads;
          run_case(trial, timed.layer, shares ? &shared : nullptr);
        }
      }
    } catch (const Interrupted&) {
      report_.results.complete = false;
    }
    for (const Contender& one : contenders_) {
      const Group group = one.tally->group();
      if (one.lacks_op) {
        summary_of(one).unclaimed[group.op].insert(group.dtype);
      } else if (group.counts.total() > 0) {
        report_.results.groups.push_back(group);
      }
    }
  }

  Progress progress{"bench"};

 private:
  // How many of the backends that have the op decline the case.
  int refusals_of(const Case& description) {
    const Trial trial = Trial::from_recipes(description);
    int count = 0;
    for (Contender& one : contenders_) {
      if_available(one, [&] {
        Timeouts timeouts;
        if (!one.checker.declaration(*description.op, description.dtype)) return;
        count += one.checker.status_of(trial, timeouts) == Answer::unsupported ? 1 : 0;
      });
    }
    return count;
  }

  const TimedCase& most_widely_taken(const TimedCase& usual) {
    const TimedCase* best = &usual;
    int fewest = usual.variants.empty() ? 0 : refusals_of(usual.description);
    for (const TimedCase& variant : usual.variants) {
      if (fewest == 0) break;
      if (const int count = refusals_of(variant.description); count < fewest)
        std::tie(best, fewest) = std::pair(&variant, count);
    }
    return *best;
  }

  bool has_room_to_share(const Case& description) const {
    double bytes = memory_needed(description);
    for (const std::int64_t size : description.output_sizes()) {
      bytes += SharedEstimates::kBytesForEachElement * static_cast<double>(size);
    }
    return bytes <= static_cast<double>(options_.gate.memory_limit);
  }

  void run_case(const Trial& trial, const std::string& layer, SharedEstimates* shared) {
    std::list<Attempt> entries;
    for (auto one = contenders_.begin(); one != contenders_.end();) {
      if (options_.stop != nullptr && *options_.stop) throw Interrupted();
      Contender& contender = *one++;
      Timeouts timeouts;
      if_available(contender, [&] {
        const Case& description = trial.description;
        contender.lacks_op = !contender.checker.declaration(*description.op, description.dtype);
        entries.push_back(
            {contender, contender.checker.check(trial, timeouts, Tier::native, shared)});
      });
    }
    // The first round only finds how many calls fill the others.
    for (int round = 0; round <= kRounds; ++round) {
      for (Attempt& entry : entries) {
        if (is_timed(entry)) if_available(entry.contender, [&] { take_turn(trial, entry, round); });
      }
    }
    for (Attempt& entry : entries) conclude(trial, layer, entry);
  }

  template <class Work>
  void if_available(const Contender& contender, const Work& work) {
    BackendSummary& summary = summary_of(contender);
    try {
      if (summary.available) work();
    } catch (const BackendUnavailable& error) {
      summary = {contender.name, error.what(), false};
    }
  }

  BackendSummary& summary_of(const Contender& contender) {
    return *std::ranges::find(report_.results.backends, contender.name, &BackendSummary::name);
  }

  bool is_timed(const Attempt& entry) {
    const Verdict verdict = entry.outcome.verdict;
    return (verdict == Verdict::pass || (verdict == Verdict::imprecise && !options_.strict)) &&
           entry.gap.empty() && summary_of(entry.contender).available;
  }

  void take_turn(const Trial& trial, Attempt& entry, int round) const {
    const double budget = options_.seconds.value_or(kUsualTimedSeconds) / kRounds;
    std::this_thread::sleep_for(kPause);
    Answer answer;
    // One more call warms the caches, and is not counted.
    Outcome outcome = entry.contender.checker.time(trial, entry.outcome.outputs, entry.repeats + 1,
                                                   budget, answer);
    const auto is_time = [](double seconds) { return seconds > 1e-12 && seconds < 1e12; };
    if (outcome.verdict == Verdict::unsupported) {
      entry.gap = "declined to be timed: " + outcome.evidence.front().message;
    } else if (fails_the_gate(outcome.verdict, options_.strict)) {
      entry.outcome = std::move(outcome);
    } else if (answer.seconds.size() != entry.repeats + 1 ||
               !std::ranges::all_of(answer.seconds, is_time)) {
      entry.gap = "gave a time that is not a positive number";
    } else if (round == 0) {
      entry.repeats = static_cast<std::uint32_t>(
          std::clamp(budget / answer.seconds.back(), kFewestInRound, kMostInRound));
    } else {
      entry.seconds.insert(entry.seconds.end(), answer.seconds.begin() + 1, answer.seconds.end());
      entry.has_own_clock = answer.has_own_clock;
    }
  }

  void conclude(const Trial& trial, const std::string& layer, Attempt& entry) {
    Contender& contender = entry.contender;
    Outcome& outcome = entry.outcome;
    contender.checker.backend().arena().trim();
    if (is_timed(entry))
      if_available(contender, [&] { add_timing(trial.description, layer, entry); });
    if (outcome.is_finding()) add_finding(trial.description, contender.name, outcome);
    if (outcome.verdict == Verdict::inconclusive)
      entry.gap = "is inconclusive, and so is not timed";
    if (!entry.gap.empty()) {
      report_.results.unchecked.push_back(contender.tally->group().title() + ", at " + layer +
                                          ", " + entry.gap);
    }
    contender.tally->add(progress.counts.total(), outcome);
    ++progress.counts[outcome.verdict];
    if (options_.progress) options_.progress(progress);
  }

  // A layer is too large to confirm and to save in passing, and its replay line does both.
  void add_finding(const Case& description, const std::string& backend, const Outcome& outcome) {
    Finding& finding = report_.results.findings.emplace_back(finding_of(description, outcome));
    finding.backend = backend;
    finding.replay = options_.invocation.replay(finding.case_id, backend, options_.gate, 1) +
                     (outcome.verdict == Verdict::imprecise ? " --strict" : "");
  }

  void add_timing(const Case& description, const std::string& layer, Attempt& entry) {
    Contender& contender = entry.contender;
    if (!contender.device) {
      contender.device = entry.has_own_clock ? device_peaks(contender.checker.backend(),
                                                            options_.gate.timeout_seconds)
                                             : std::nullopt;
    }
    if (!*contender.device && !peaks_.contains(description.threads)) {
      peaks_[description.threads] = processor_peaks(description.threads);
    }
    const Peaks peaks = *contender.device ? **contender.device : peaks_[description.threads];
    const Op& op = *description.op;
    std::ranges::sort(entry.seconds);
    report_.results.timings.push_back(
        {.backend = contender.name,
         .op = op.name,
         .dtype = name_of(description.dtype),
         .layer = layer,
         .threads = description.threads,
         .case_id = case_id(description),
         .worst_error = entry.outcome.worst_error,
         .repeats = std::ssize(entry.seconds),
         .median = quantile(entry.seconds, 0.5),
         .lower_quartile = quantile(entry.seconds, 0.25),
         .upper_quartile = quantile(entry.seconds, 0.75),
         .is_whole_call = !entry.has_own_clock,
         .bytes = bytes_of(description, entry.outcome.outputs),
         .operations = op.multiply_adds
                           ? 2 * op.multiply_adds(description.attributes, description.input_types())
                           : 0,
         .peak_bytes = peaks.bytes,
         .peak_operations = peaks.operations / (description.dtype == DType::f64 ? 2 : 1)});
  }

  const RunOptions& options_;
  Report& report_;
  std::list<Contender> contenders_;
  std::map<int, Peaks> peaks_;  // The processor's, by the number of threads.
};

Selection with_defaults(const Catalogue& catalogue, Selection selection) {
  if (!selection.workload.empty()) return selection;
  if (selection.dtypes.empty()) selection.dtypes = {DType::f32};
  if (!selection.ops.empty()) return selection;
  for (const Op& op : catalogue) {
    if (!op.cases.timed_layers.empty()) selection.ops.push_back(op.name);
  }
  return selection;
}

}  // namespace

Report bench(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
             const RunOptions& options, const std::vector<int>& thread_counts) {
  Scope scope(catalogue, with_defaults(catalogue, options.selection), Level::quick, options.seed);
  // A backend need not have the ops that nobody named.
  scope.selection.ops = options.selection.ops;
  std::vector<std::vector<TimedCase>> cases;
  std::int64_t count = 0;
  for (const SelectedOp& selected : scope.selected_ops) {
    for (const TimedCase& one : cases.emplace_back(timed_cases(selected, options.seed))) {
      require_memory(one.description, options.gate.memory_limit);
      count += std::ssize(thread_counts) * std::ssize(backends);
    }
  }

  Report report("bench", options.gate);
  Results& results = report.results;
  try {
    Bench bench(catalogue, backends, options, report);
    bench.progress.planned = count;
    for (std::size_t index = 0; index < cases.size() && results.complete; ++index) {
      bench.run(scope.selected_ops[index], cases[index], thread_counts);
    }
  } catch (const Interrupted&) {
    results.complete = false;
  }
  scope.review(results);
  return report;
}

}  // namespace gradgate
