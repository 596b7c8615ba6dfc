#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "conformance/gate/baseline.hpp"
#include "conformance/gate/report.hpp"
#include "conformance/search/selection.hpp"
#include "conformance/workers/backend.hpp"

namespace gradgate {

inline constexpr std::uint64_t kDefaultSeed = 1;

struct Progress {
  std::string backend;
  Counts counts;
  std::optional<std::int64_t> planned;  // Unknown where only time ends the run.
  bool is_shrinking = false;
  std::int64_t variations = 0;  // The cases that shrinking and diagnosis have tried.
};

struct RunOptions {
  Selection selection;
  Level level = Level::standard;
  std::uint64_t seed = kDefaultSeed;
  std::optional<std::int64_t> cases;  // For each op and type. Default: the level's, or no limit
  std::optional<double> seconds;      // if `seconds` is set. Shrinking comes on top,
  bool seconds_cover_all = false;     // unless this is set. Cases are then fitted to the time.
  int jobs = 1;
  Gate gate;
  bool strict = false;
  bool stops_at_first_failure = false;  // Separately for each backend.
  bool investigates = true;             // If false, failures are not shrunk or diagnosed.
  bool hashes_the_build = true;         // Only the files of a report show the hashes.
  Invocation invocation;

  std::vector<std::filesystem::path> corpus;  // Case folders, which are replayed first.
  Baseline* baseline = nullptr;
  bool updates_baseline = false;
  // Shards split the work by whole groups, so their findings match those of an unsharded run.
  std::optional<Shard> shard;

  const std::atomic<bool>* stop = nullptr;        // Ends the run early, with its results so far.
  std::function<void(const Progress&)> progress;  // Called often, from any job, one at a time.
};

}  // namespace gradgate
