// Generates cases, checks backends on them in parallel, and investigates what fails.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "conformance/backends/backend.hpp"
#include "conformance/gate/baseline.hpp"
#include "conformance/report.hpp"
#include "conformance/selection.hpp"

namespace gradgate {

inline constexpr std::uint64_t kDefaultSeed = 1;

struct Progress {
  std::string backend;
  Counts counts;
  std::optional<std::int64_t> planned;  // Unknown where only time ends the run.
  bool is_shrinking = false;
};

struct RunOptions {
  Selection selection;
  Level level = Level::standard;
  std::uint64_t seed = kDefaultSeed;
  std::optional<std::int64_t> cases;  // For each op and type; by default the level's, or no limit
  std::optional<double> seconds;      // where time is given. Shrinking comes on top of it.
  int jobs = 1;
  Gate gate;
  bool strict = false;
  bool stops_at_first_failure = false;  // Of each backend.
  bool investigates = true;             // Otherwise each symptom is reported as it first appeared.
  Invocation invocation;

  std::vector<std::filesystem::path> corpus;  // Case folders, which are replayed first.
  Baseline* baseline = nullptr;
  bool updates_baseline = false;
  // A shard checks whole groups, so that its findings are those of one run.
  std::optional<Shard> shard;

  const std::atomic<bool>* stop = nullptr;        // Ends the run early, with its results so far.
  std::function<void(const Progress&)> progress;  // Called often, from any job, one at a time.
};

// The results depend on the seed and not on the number of jobs, unless time or a hang cuts a group
// short. Bad options are an InputError; a backend that does not open is part of the results.
Report run(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
           const RunOptions& options);

}  // namespace gradgate
