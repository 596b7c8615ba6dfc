#include "conformance/session/run.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <limits>
#include <mutex>
#include <utility>

#include "conformance/gate/matching.hpp"
#include "conformance/session/group_run.hpp"
#include "conformance/session/sharding.hpp"
#include "conformance/session/turns.hpp"
#include "conformance/workers/locate.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/parallel.hpp"

namespace gradgate {
namespace {

// Of seconds that cover all, the share for generating cases: in all, and once one has failed.
constexpr double kShareForCases = 0.95;
constexpr double kShareBeforeShrinking = 0.5;

std::int64_t cases_of(const RunOptions& options) {
  constexpr std::int64_t kEndless = std::numeric_limits<std::int32_t>::max();
  return options.cases.value_or(options.seconds ? kEndless : default_case_count(options.level));
}

std::int64_t cases_of(const RunOptions& options, const SelectedOp& selected) {
  const std::int64_t calls = std::ssize(selected.pins.calls);
  if (calls == 0 || (options.seconds && !options.cases)) return cases_of(options);
  return calls * options.cases.value_or(kCasesForEachCall);
}

// The run of one backend.
class BackendRun {
 public:
  BackendRun(const Catalogue& catalogue, const BackendSource& source, const Scope& scope,
             const RunOptions& options)
      : catalogue_(catalogue),
        source_(source),
        scope_(scope),
        options_(options),
        checkers_(options.jobs),
        turns_(cases_of(options), options.seconds.has_value()) {
    progress_.backend = source.name;
  }

  void run(std::optional<double> seconds, Report& report) {
    BackendSummary summary{source_.name};
    try {
      summary.description = checker(0).backend().description();
      if (options_.hashes_the_build)
        summary.hashes = hashes_of(checker(0).backend(), options_.shard.has_value());
      declare(summary);
      replay_saved_cases(report.results.errors);
      seconds_ = seconds;
      start_ = Clock::now();
      fill_groups();
      if (options_.updates_baseline && !options_.seconds) survey();
      progress_.is_shrinking = true;
      if (answers_ == Answers::never) {
        report.results.unchecked.push_back(
            "backend " + source_.name +
            " crashed or hung in every op that was tried, so its other cases were not run");
      } else if (options_.investigates) {
        in_parallel([this](std::size_t job) { investigate_groups(job); });
      }
    } catch (const Interrupted&) {
      report.results.complete = false;
    } catch (const BackendUnavailable& error) {
      summary = {source_.name, error.what(), false};
    }
    report.results.backends.push_back(summary);
    for (GroupRun& group : groups_) group.publish(report);
  }

 private:
  Checker& checker(std::size_t job) {
    if (!checkers_[job]) checkers_[job].emplace(catalogue_, options_.gate, source_.open());
    return *checkers_[job];
  }

  // Makes a group of each op and type that the backend claims and that falls to this shard.
  void declare(BackendSummary& summary) {
    std::vector<const SelectedOp*> claimed;
    std::vector<const Generator*> generators;
    for (std::size_t index = 0; index < scope_.selected_ops.size(); ++index) {
      const SelectedOp& selected = scope_.selected_ops[index];
      if (checker(0).declaration(*selected.op, selected.dtype)) {
        claimed.push_back(&selected);
        generators.push_back(&scope_.generators[index]);
      } else {
        summary.unclaimed[selected.op->name].insert(name_of(selected.dtype));
      }
    }
    const auto shares = options_.shard ? shares_of(*options_.shard, generators, cases_of(options_))
                                       : std::vector(claimed.size(), std::optional(Share()));
    for (std::size_t index = 0; index < claimed.size(); ++index) {
      if (!shares[index]) continue;
      const SelectedOp& selected = *claimed[index];
      groups_
          .emplace_back(source_.name, selected, *generators[index],
                        draws_of(selected, name_of(options_.level)), options_)
          .declare(checker(0), options_.seconds ? 0 : cases_of(options_, selected),
                   shares[index]->parts > 1);
      shares_.push_back(*shares[index]);
    }
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      turns_.add_group(std::ranges::count(groups_, groups_[index].selected().op,
                                          [](const GroupRun& one) { return one.selected().op; }));
      const std::int64_t cases =
          shares_[index].count_among(cases_of(options_, groups_[index].selected()));
      turns_.extend(index, cases);
      if (!options_.seconds) progress_.planned = progress_.planned.value_or(0) + cases;
    }
  }

  // A folder that cannot be read is an error that hides no other case.
  void replay_saved_cases(std::vector<std::string>& errors) {
    std::vector<std::reference_wrapper<GroupRun>>
        owned;  // A split group's belong to its first part.
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      if (shares_[index].part == 0) owned.emplace_back(groups_[index]);
    }
    for (GroupRun& group : owned) {
      stop_if_asked();
      group.replay_examples(catalogue_, checker(0));
    }
    for (const std::filesystem::path& path : options_.corpus) {
      stop_if_asked();
      try {
        const CaseFolder folder = read_case_folder(catalogue_, path, options_.gate.memory_limit);
        const Case& description = folder.trial.description;
        for (GroupRun& group : owned) {
          if (group.selected().op == description.op &&
              group.selected().dtype == description.dtype) {
            group.replay_folder(checker(0), folder, path);
          }
        }
      } catch (const InputError& error) {
        if (std::ranges::count(errors, error.what()) == 0) errors.emplace_back(error.what());
      }
    }
  }

  // The first exception stops the other jobs, and is thrown once they have ended. A job starts its
  // worker only when it has something to do, and its core is spare once it has ended.
  template <class Work>
  void in_parallel(Work work) {
    std::vector<std::future<void>> jobs;
    for (std::size_t job = 0; job < checkers_.size(); ++job) {
      const auto policy = job == 0 ? std::launch::deferred : std::launch::async;
      jobs.push_back(std::async(policy, [this, job, work] {
        const SpareCores taken(job == 0 ? 0 : -1);
        try {
          work(job);
        } catch (...) {
          is_abandoned_ = true;
          throw;
        }
      }));
    }
    jobs[0].wait();
    const SpareCores own(1);
    for (std::future<void>& job : jobs) job.wait();
    for (std::future<void>& job : jobs) job.get();
  }

  void stop_if_asked() const {
    if (options_.stop != nullptr && *options_.stop) throw Interrupted();
  }

  bool is_time_up() const {
    const bool will_shrink = options_.investigates && progress_.counts[Verdict::fail] > 0;
    const double share = !options_.seconds_cover_all ? 1
                         : will_shrink               ? kShareBeforeShrinking
                                                     : kShareForCases;
    return seconds_ && seconds_since(start_) >= share * *seconds_;
  }

  // Tries ops from all over the selection, while the other jobs wait.
  bool breaks_everywhere(Checker& own) {
    constexpr std::size_t kTriedGroups = 32;
    constexpr double kMostSeconds = 25;
    if (groups_.size() < kTriedGroups || options_.baseline != nullptr) return false;
    const Clock::time_point start = Clock::now();
    int broken = 0;
    for (std::size_t tried = 1; tried <= kTriedGroups && seconds_since(start) < kMostSeconds;
         ++tried) {
      constexpr std::size_t kScatter = 13;  // So that the first few are far apart.
      const std::size_t place = tried * kScatter % kTriedGroups * groups_.size() / kTriedGroups;
      const Answer::Status status = groups_[place].try_first_case(own);
      if (status == Answer::ok) return false;
      broken += status >= Answer::broke ? 1 : 0;
    }
    return broken > 1;
  }

  void check_cases(std::size_t job) {
    std::unique_lock lock(mutex_);
    while (!is_abandoned_ && !has_enough_) {
      stop_if_asked();
      const auto turn = turns_.next(is_time_up());
      if (!turn) return;
      GroupRun& group = groups_[turn->group];
      lock.unlock();
      Checker& own = checker(job);
      const Clock::time_point start = Clock::now();
      const std::optional<Verdict> verdict =
          group.check(own, shares_[turn->group].case_at(turn->index));
      const double seconds = seconds_since(start);
      lock.lock();
      const bool has_run = verdict && verdict != Verdict::unsupported;
      turns_.finish(*turn, seconds, has_run);
      if (group.has_ended_early()) turns_.close(turn->group);
      if (!has_run) continue;
      if (answers_ == Answers::unknown) {
        const bool is_dead = group.has_crashed_or_hung() && breaks_everywhere(own);
        answers_ = is_dead ? Answers::never : Answers::sometimes;
        has_enough_ = is_dead;
      }
      has_enough_ = has_enough_ || (verdict == Verdict::fail && options_.stops_at_first_failure);
      ++progress_.counts[*verdict];
      if (options_.progress) options_.progress(progress_);
    }
  }

  // Declined cases are drawn again, and many more of them for a backend that has taken some.
  void fill_groups() {
    in_parallel([this](std::size_t job) { check_cases(job); });
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      if (groups_[index].takes_valid_cases()) turns_.raise_replacement_limit(index);
    }
    in_parallel([this](std::size_t job) { check_cases(job); });
  }

  // A baseline must hold on the seeds to come, so it rests on more cases than a run has: first to
  // meet the rare faults, and then to see each in all of its forms.
  void survey() {
    constexpr std::int64_t kRunsOfEveryGroup = 4;
    constexpr std::int64_t kRunsOfAFailingOp = 20;
    std::vector<std::int64_t> runs(groups_.size(), 1);
    const auto extend = [&](std::int64_t count, auto is_chosen) {
      for (std::size_t index = 0; index < groups_.size(); ++index) {
        const GroupRun& group = groups_[index];
        if (group.has_runaways() || !is_chosen(group)) continue;
        const std::int64_t cases = cases_of(options_, group.selected());
        turns_.extend(index, count * cases);
        *progress_.planned += (count - std::exchange(runs[index], count)) * cases;
      }
      fill_groups();
    };
    extend(kRunsOfEveryGroup, [](const GroupRun&) { return true; });
    // A fault of one type may be about to show in another.
    extend(kRunsOfAFailingOp, [&](const GroupRun& group) {
      return std::ranges::any_of(groups_, [&](const GroupRun& one) {
        return one.selected().op == group.selected().op && one.has_new_failures();
      });
    });
  }

  void investigate_groups(std::size_t job) {
    for (std::size_t turn = next_investigated_++; turn < groups_.size() && !is_abandoned_;
         turn = next_investigated_++) {
      if (!groups_[turn].has_failures()) continue;
      stop_if_asked();
      const auto on_case = [this] {
        const std::lock_guard lock(mutex_);
        ++progress_.variations;
        if (options_.progress) options_.progress(progress_);
      };
      const auto waiting = std::count_if(groups_.begin() + static_cast<std::ptrdiff_t>(turn),
                                         groups_.end(), std::mem_fn(&GroupRun::has_failures));
      const double left = kShareForCases * seconds_.value_or(0) - seconds_since(start_);
      groups_[turn].investigate(checker(job), on_case, left / static_cast<double>(waiting));
    }
  }

  const Catalogue& catalogue_;
  const BackendSource& source_;
  const Scope& scope_;
  const RunOptions& options_;
  std::optional<double> seconds_;
  Clock::time_point start_;
  std::vector<std::optional<Checker>> checkers_;  // One for each job.
  std::deque<GroupRun> groups_;
  std::vector<Share> shares_;  // Of each group.

  std::atomic<std::size_t> next_investigated_ = 0;
  std::atomic<bool> is_abandoned_ = false;
  std::mutex mutex_;  // Guards the rest.
  Turns turns_;
  bool has_enough_ = false;
  enum class Answers : std::uint8_t { unknown, sometimes, never } answers_ = Answers::unknown;
  Progress progress_;
};

}  // namespace

Report run(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
           const RunOptions& options) {
  Report report("run", options.gate);
  Results& results = report.results;
  const Scope scope(catalogue, options.selection, options.level, options.seed);
  for (const Generator& generator : scope.generators) {
    require_memory(generator.draw(0).to_case(), options.gate.memory_limit);
  }
  results.seed = options.seed;
  results.level = name_of(options.level);
  results.strict = options.strict;
  results.shard = options.shard;
  if (options.cases == 0) results.unchecked.emplace_back("no case was asked for");

  std::optional<double> seconds = options.seconds;
  if (seconds) *seconds /= static_cast<double>(backends.size());
  for (const BackendSource& source : backends) {
    if (scope.selected_ops.empty() || options.cases == 0 || !results.complete) break;
    BackendRun(catalogue, source, scope, options).run(seconds, report);
  }
  conclude(catalogue, scope, options.baseline, options.updates_baseline, results);
  return report;
}

}  // namespace gradgate
