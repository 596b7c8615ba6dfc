// Which shard checks which cases. Every shard works that out for itself, and gets the same answer.
#pragma once

#include <span>
#include <vector>

#include "conformance/results/results.hpp"
#include "conformance/search/generator.hpp"

namespace gradgate {

// The cases of one group that one shard checks: of each `parts` consecutive ones, one.
struct Share {
  std::int64_t part = 0, parts = 1;

  std::int64_t case_at(std::int64_t turn) const;
  std::int64_t count_among(std::int64_t cases) const;
};

// For each group, the shard's share, or nothing. A group that costs clearly more than one shard's
// fair part of the run is split among them all. The others go whole, the costliest first, to the
// shard that has least.
std::vector<std::optional<Share>> shares_of(const Shard& shard,
                                            std::span<const Generator* const> groups,
                                            std::int64_t cases);

}  // namespace gradgate
