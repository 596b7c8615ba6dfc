#include "tools/cli/commands.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "conformance/gate/merge.hpp"
#include "conformance/results/json.hpp"
#include "conformance/session/selftest.hpp"
#include "conformance/session/session.hpp"
#include "conformance/workers/locate.hpp"
#include "reports/reports.hpp"
#include "reports/wording.hpp"
#include "tools/cli/output.hpp"

namespace gradgate {
namespace {

// Each job has a worker with its own copy of the backend, and on a GPU its own context.
constexpr int kMostDefaultJobs = 8;

std::atomic<bool> stop_requested = false;

// The first signal ends the run with its results; a second one ends the program.
void stop_on_signals() {
  struct sigaction action {};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

int default_jobs() {
  cpu_set_t usable;
  const bool is_known = sched_getaffinity(0, sizeof usable, &usable) == 0;
  return is_known ? std::clamp(CPU_COUNT(&usable), 1, kMostDefaultJobs) : 1;
}

Gate gate_of(const Arguments& arguments) {
  Gate gate{.allows_liberties = arguments.allows_declared};
  gate.set_arithmetic(arguments.arithmetic);
  gate.timeout_seconds = arguments.timeout_seconds.value_or(gate.timeout_seconds);
  if (arguments.memory_mebibytes) gate.memory_limit = *arguments.memory_mebibytes << 20;
  return gate;
}

std::vector<BackendSource> sources_of(const Arguments& arguments,
                                      const std::vector<std::string>& usual) {
  const WorkerLimits limits{gate_of(arguments).memory_limit, &stop_requested};
  const std::optional<BackendSource>& own = arguments.suite.own_backend;
  if (own && arguments.backends.empty()) return {*own};
  std::vector<BackendSource> sources;
  for (const std::string& name : arguments.backends.empty() ? usual : arguments.backends) {
    if (std::ranges::count(sources, name, &BackendSource::name) > 0) continue;
    sources.push_back(own && name == own->name ? *own
                      : arguments.in_process   ? backend_in_process(name)
                                               : backend_in_worker(name, limits));
  }
  return sources;
}

std::uint64_t seed_of(const Arguments& arguments) {
  if (!same_ignoring_case(*arguments.seed, "random")) {
    return for_option("seed", [&] { return parse_unsigned(*arguments.seed); });
  }
  if (arguments.shard) {
    throw InputError(
        "--seed random would give each shard another seed; give them one number, "
        "such as the id of the job");
  }
  const std::uint64_t seed = std::random_device()();
  fmt::print(stderr, "seed {}\n", seed);  // At once, in case the run is killed.
  return seed;
}

RunOptions run_options_of(const Arguments& arguments) {
  // Selection is named since GCC 12 destroys a bare nested aggregate twice if a later field throws.
  RunOptions options{.selection = Selection{arguments.ops,
                                            {},
                                            arguments.shape,
                                            arguments.attributes,
                                            arguments.takes,
                                            arguments.workload},
                     .level = parse_level(arguments.level),
                     .cases = arguments.cases,
                     .seconds = arguments.seconds,
                     .jobs = arguments.jobs.value_or(default_jobs()),
                     .gate = gate_of(arguments),
                     .strict = arguments.strict,
                     .invocation = {arguments.program},
                     .stop = &stop_requested};
  options.selection.add_dtypes(arguments.dtypes);
  if (arguments.seed) options.seed = seed_of(arguments);
  return options;
}

std::vector<int> thread_counts_of(const Arguments& arguments) {
  std::vector<int> counts;
  for (const std::string& text : arguments.thread_counts) {
    const std::int64_t count = for_option("threads", [&] { return parse_integer(text); });
    require_between("threads", static_cast<double>(count), 1, kMostThreads);
    if (std::ranges::count(counts, count) == 0) counts.push_back(static_cast<int>(count));
  }
  return counts.empty() ? std::vector{1} : counts;
}

// Performs one of the session's functions, with a line of progress until its report is printed.
template <class Work>
ExitStatus in_session(const Arguments& arguments, Work work) {
  SessionOptions options{run_options_of(arguments),
                         sources_of(arguments, {"cpu"}),
                         {arguments.corpora.begin(), arguments.corpora.end()},
                         arguments.baseline,
                         arguments.out};
  options.updates_baseline = arguments.updates_baseline;
  if (arguments.in_process) options.invocation.options = {"--in-process"};
  if (arguments.shard)
    options.shard = for_option("shard", [&] { return parse_shard(*arguments.shard); });
  // In this process a signal is the debugger's business, and nothing could stop a hanging kernel.
  if (!arguments.in_process && !arguments.suite.own_backend) stop_on_signals();
  return print_report([&] {
    ProgressLine line;
    options.progress = [&](const Progress& progress) { line.update(progress); };
    return work(Session(arguments.suite.catalogue, options));
  }());
}

void print_trial(const ZooMember& member, const SelftestTrial& trial) {
  const Results& results = trial.results;
  std::string outcome = counts_text(results.summary());
  const auto failure = std::ranges::find(results.findings, Verdict::fail, &Finding::verdict);
  if (failure != results.findings.end()) {
    outcome = name_of(failure->check) + " check in " + failure->dtype;
    if (!failure->trigger.empty())
      outcome += ", only when " + join(texts_of(failure->trigger), " and ");
    if (!member.is_faulty) outcome += "; " + failure->replay;
  }
  const char* word = member.is_faulty ? (trial.is_right ? "caught" : "MISSED")
                                      : (trial.is_right ? "honest" : "ACCUSED");
  fmt::print("{:8}{:30}{}\n", word, member.name, outcome);
  std::fflush(stdout);
}

}  // namespace

RunOptions interruptible_options(const Arguments& arguments) {
  stop_on_signals();
  return run_options_of(arguments);
}

ExitStatus run_command(const Arguments& arguments) {
  return in_session(arguments, [&](const Session& session) {
    return arguments.inputs.empty() ? session.run()
                                    : session.run_on_files(arguments.inputs, arguments.save);
  });
}

ExitStatus verify_command(const Arguments& arguments) {
  const std::vector<std::filesystem::path> roots(arguments.targets.begin(),
                                                 arguments.targets.end());
  return in_session(arguments, [&](const Session& session) { return session.verify(roots); });
}

ExitStatus replay_command(const Arguments& arguments) {
  return in_session(arguments, [&](const Session& session) {
    return session.replay(arguments.targets.at(0), arguments.repeats);
  });
}

ExitStatus bench_command(const Arguments& arguments) {
  const std::vector<int> thread_counts = thread_counts_of(arguments);
  // OpenMP's threads spin from one timed call to the next, and not through another backend's turn.
  setenv("GOMP_SPINCOUNT", "100000", 0);
  setenv("KMP_BLOCKTIME", "2", 0);
  return in_session(arguments,
                    [&](const Session& session) { return session.bench(thread_counts); });
}

ExitStatus merge_command(const Arguments& arguments) {
  const std::vector<std::filesystem::path> shards(arguments.targets.begin(),
                                                  arguments.targets.end());
  return in_session(arguments, [&](const Session& session) { return session.merge(shards); });
}

ExitStatus report_command(const Arguments& arguments) {
  return in_session(arguments, [&](const Session& session) {
    return session.rebuild_reports(arguments.targets.at(0));
  });
}

ExitStatus diff_command(const Arguments& arguments) {
  const Results before = read_results(results_path(arguments.targets.at(0)));
  const Results after = read_results(results_path(arguments.targets.at(1)));
  const std::vector<Change> changes = changes_between(before, after);
  fmt::print("{}", changes_text(changes));
  return std::ranges::count(changes, Change::worse, &Change::direction) > 0 ? kDoesNotConform
                                                                            : kConforms;
}

ExitStatus list_command(const Arguments& arguments) {
  fmt::print("{}", listing(arguments.suite.catalogue, sources_of(arguments, backend_names())));
  return kConforms;
}

ExitStatus explain_command(const Arguments& arguments) {
  fmt::print("{}", explanation(*find_op(arguments.suite.catalogue, arguments.targets.at(0)).op));
  return kConforms;
}

ExitStatus selftest_command(const Arguments& arguments) {
  const SelftestTotal total =
      selftest(interruptible_options(arguments), arguments.seeds, print_trial);
  fmt::print("selftest: {} of {} planted faults caught, {} of {} honest kernels failed{}{}\n",
             total.caught, total.faults, total.accused, total.honest,
             arguments.seeds > 1 ? fmt::format(", over {} seeds", arguments.seeds) : "",
             total.unfinished.empty() ? "" : "; not finished: " + printable(total.unfinished));
  if (total.caught < total.faults || total.accused > 0) return kDoesNotConform;
  return total.unfinished.empty() ? kConforms : kNotChecked;
}

}  // namespace gradgate
