// Tries source mutants on one op in one type, for source_mutants.py.
//
//   source_mutant_trial --plugin FILE [--op GLOB] [--dtype TYPE]
//   source_mutant_trial --plugin FILE --op OP --dtype TYPE --mutants 3,17 [--seed --level --cases]
//
// The first form lists the ops and types. The second prints a line for each mutant that the run
// executes: its number, and `executed`, `differs` (and conforms) or `killed` with the check.
//
// The run's calls are first recorded on the unmutated kernels, and replayed on each mutant whose
// site diverged in them. Only a mutant that then gives other bits gets a run of its own.

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <map>
#include <set>
#include <utility>

#include "conformance/workers/plugin.hpp"
#include "tools/studies/mutants/arguments.hpp"
#include "tools/studies/mutants/mutant_run.hpp"
#include "tools/studies/mutants/schemata.hpp"

namespace gradgate {
namespace {

constexpr double kTimeoutSeconds = 2;
constexpr std::uint64_t kWorkerMemory = std::uint64_t{2} << 30;
constexpr std::size_t kMostRecordedBytes = std::size_t{256} << 20;

// Every operand's buffer with its guard bands, or only its elements if it is sparse.
using Snapshot = std::vector<std::string>;

std::vector<const OperandFrame*> operands_of(const Frame& frame) {
  std::vector<const OperandFrame*> operands;
  for (const auto* some : {&frame.inputs, &frame.outputs}) {
    for (const OperandFrame& operand : *some) operands.push_back(&operand);
  }
  return operands;
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Snapshot snapshot_of(const Frame& frame, const std::byte* arena) {
  Snapshot snapshot;
  for (const OperandFrame* one : operands_of(frame)) {
    if (one->is_sparse) {
      snapshot.emplace_back(as_text(gather(one->type, one->strides, arena + one->data).bytes()));
    } else {
      snapshot.emplace_back(as_text({arena + one->buffer, one->buffer_size}));
    }
  }
  return snapshot;
}

void restore(const Frame& frame, const Snapshot& snapshot, std::byte* arena) {
  auto bytes = snapshot.begin();
  for (const OperandFrame* one : operands_of(frame)) {
    if (one->is_sparse) {
      Tensor values(one->type);
      std::memcpy(values.bytes().data(), bytes->data(), bytes->size());
      scatter(values, one->strides, arena + one->data);
    } else {
      std::memcpy(arena + one->buffer, bytes->data(), bytes->size());
    }
    ++bytes;
  }
}

bool holds(const Frame& frame, const Snapshot& snapshot, const std::byte* arena) {
  auto bytes = snapshot.begin();
  return std::ranges::all_of(operands_of(frame), [&](const OperandFrame* one) {
    if (!one->is_sparse) return *bytes++ == as_text({arena + one->buffer, one->buffer_size});
    return *bytes++ == as_text(gather(one->type, one->strides, arena + one->data).bytes());
  });
}

bool is_same_answer(const Answer& a, const Answer& b) {
  return a.status == b.status &&
         std::ranges::equal(a.made_outputs, b.made_outputs, [](auto& one, auto& other) {
           return one.name == other.name && one.tensor == other.tensor;
         });
}

// One mutant, in a worker of its own.
class Worker {
 public:
  Worker(const std::string& plugin, int site)
      : backend_(open_in_worker({plugin, std::to_string(site)}, {kWorkerMemory})) {}

  Answer run(const Frame& frame, const Snapshot& before, double timeout_seconds) {
    backend_->arena().trim();
    arena_ = backend_->arena().reserve(frame.arena_size);
    restore(frame, before, arena_);
    return backend_->run(frame, timeout_seconds);
  }

  const std::byte* arena() const { return arena_; }  // As the last call left it.

 private:
  std::unique_ptr<Backend> backend_;
  std::byte* arena_ = nullptr;
};

// The memory in which the unmutated kernels record the sites that they execute.
class SiteRecords {
 public:
  SiteRecords() : records_(reinterpret_cast<schemata::Record*>(memory_.reserve(kBytes))) {}

  std::string path() const { return fmt::format("/proc/{}/fd/{}", getpid(), memory_.file()); }
  void watch(int site) { records_[site].is_watched = true; }
  schemata::Record take(int site) { return std::exchange(records_[site], {}); }

 private:
  static constexpr std::size_t kBytes = schemata::kMostSites * sizeof(schemata::Record);

  Arena memory_;
  schemata::Record* records_;
};

// Finds the mutants that change any bit in a run. It changes nothing itself, so nothing is judged.
class Screening : public Mutant {
 public:
  Screening(const std::string& plugin, std::set<int> sites)
      : plugin_(plugin),
        unchanged_(std::move(sites)),
        original_(load_plugin(plugin), records_.path()) {}

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    return original_.declare(op, dtype);
  }

  Answer run(const Frame& frame, std::byte* arena, double, bool&) override {
    for (const int site : unchanged_) records_.watch(site);
    Call call{frame, snapshot_of(frame, arena)};
    const auto start = std::chrono::steady_clock::now();
    Answer answer = call.answer = original_.run(frame, arena);
    call.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

    bool is_needed = false;
    for (const int site : unchanged_) {
      const schemata::Record record = records_.take(site);
      if (record.was_executed) executed.insert(site);
      if (record.diverged) calls_of_[site].push_back(calls_.size());
      is_needed = is_needed || record.diverged;
    }
    if (!is_needed) return answer;
    call.after = snapshot_of(frame, arena);
    for (const std::string& bytes : call.before) recorded_bytes_ += 2 * bytes.size();
    calls_.push_back(std::move(call));
    if (recorded_bytes_ > kMostRecordedBytes) replay();
    return answer;
  }

  // Each mutant gets a fresh worker. In a shared one, scratch memory could still hold the right
  // values from another mutant's call, and hide a deleted store.
  void replay() {
    for (const auto& [site, indices] : calls_of_) {
      Worker worker(plugin_, site);
      const auto is_repeated = [&](std::size_t index) { return repeats(worker, calls_[index]); };
      if (std::ranges::all_of(indices, is_repeated)) continue;
      changed.insert(site);
      unchanged_.erase(site);
    }
    calls_of_.clear();
    calls_.clear();
    recorded_bytes_ = 0;
  }

  Plugin& original() { return original_; }

  std::set<int> executed;
  std::set<int> changed;

 private:
  struct Call {
    Frame frame;
    Snapshot before, after;
    Answer answer;
    double seconds = 0;
  };

  static bool repeats(Worker& worker, const Call& call) {
    // Giving up too early costs only a run, in which the whole timeout applies.
    const Answer answer = worker.run(call.frame, call.before, 0.25 + 20 * call.seconds);
    return is_same_answer(answer, call.answer) && holds(call.frame, call.after, worker.arena());
  }

  std::string plugin_;
  std::set<int> unchanged_;
  SiteRecords records_;
  Plugin original_;
  std::vector<Call> calls_;
  std::map<int, std::vector<std::size_t>> calls_of_;  // Those in which each site diverged.
  std::size_t recorded_bytes_ = 0;
};

class SourceMutant : public Mutant {
 public:
  SourceMutant(const std::string& plugin, int site, Plugin& original)
      : original_(original), mutant_(plugin, site) {}

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    return original_.declare(op, dtype);
  }

  Answer run(const Frame& frame, std::byte* arena, double timeout_seconds,
             bool& is_changed) override {
    Answer answer = mutant_.run(frame, snapshot_of(frame, arena), timeout_seconds);
    const Snapshot after = snapshot_of(frame, mutant_.arena());
    is_changed = is_changed || !is_same_answer(answer, original_.run(frame, arena)) ||
                 !holds(frame, after, arena);
    restore(frame, after, arena);
    has_changed_any = has_changed_any || is_changed;
    return answer;
  }

  bool has_changed_any = false;

 private:
  Plugin& original_;
  Worker mutant_;
};

void try_mutants(const std::string& plugin, const std::set<int>& sites, const SelectedOp& group,
                 RunOptions options) {
  Screening screening(plugin, sites);
  if (const auto check = first_failure(screening, *group.op, group.dtype, options)) {
    throw std::runtime_error("the unmutated kernel fails the " + name_of(*check) + " check");
  }
  screening.replay();

  options.gate.timeout_seconds = kTimeoutSeconds;
  for (const int site : screening.executed) {
    std::string result = "executed";
    if (screening.changed.contains(site)) {
      SourceMutant mutant(plugin, site, screening.original());
      const std::optional<Check> check = first_failure(mutant, *group.op, group.dtype, options);
      if (mutant.has_changed_any) result = check ? "killed " + name_of(*check) : "differs";
    }
    fmt::print("{} {}\n", site, result);
  }
}

void run_trial(const StudyArguments& arguments) {
  const std::string plugin = arguments.text("--plugin");
  if (plugin.empty()) throw InputError("--plugin is required");
  const RunOptions options = arguments.run_options("");
  const std::vector<SelectedOp> groups = select(built_in_catalogue(), options.selection);
  std::set<int> sites;
  for (const std::string& text : arguments.list("--mutants")) {
    const std::uint64_t site = parse_unsigned(text);
    if (site >= schemata::kMostSites) throw InputError("--mutants: there is no mutant " + text);
    sites.insert(static_cast<int>(site));
  }
  if (sites.empty()) {
    Plugin original(load_plugin(plugin), "");
    for (const SelectedOp& group : groups) {
      if (original.declare(group.op->name, group.dtype))
        fmt::print("{} {}\n", group.op->name, name_of(group.dtype));
    }
    return;
  }
  if (groups.size() != 1) throw InputError("--mutants needs one --op and one --dtype");
  try_mutants(plugin, sites, groups.front(), options);
}

}  // namespace
}  // namespace gradgate

int main(int count, char** words) {
  try {
    gradgate::run_trial({count, words, {"--plugin", "--mutants"}});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "source_mutant_trial: {}\n", error.what());
    return 2;
  }
}
