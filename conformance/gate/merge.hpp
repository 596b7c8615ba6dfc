// The results of one run, from those of its shards.
#pragma once

#include <string>
#include <vector>

#include "conformance/gate/baseline.hpp"
#include "conformance/run.hpp"

namespace gradgate {

// From "2/5". Each throws an InputError unless the index is from 1 to the count.
Shard parse_shard(const std::string& text);
void require_valid(const Shard& shard);

// What Shard::options holds for such a run.
std::map<std::string, std::vector<std::string>> shard_options(
    const std::vector<BackendSource>& backends, const RunOptions& options);

struct ShardResults {
  std::string path;  // For messages.
  Results results;
};

// Puts the shards in order. Throws an InputError unless they are each shard of one run, once.
void require_one_run(std::vector<ShardResults>& shards);

// Of shards that are one run. The baseline must be the one that they had, if they had one.
Results merge(const Catalogue& catalogue, const std::vector<ShardResults>& shards,
              Baseline* baseline, bool updates_baseline);

}  // namespace gradgate
