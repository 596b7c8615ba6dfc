#include "conformance/session/sharding.hpp"

#include <algorithm>
#include <numeric>

namespace gradgate {
namespace {

constexpr std::int64_t kSampledCases = 10000;  // Over all groups.
constexpr double kWorkOfACall = 6000;          // In steps of the reference, as Plan::work counts.
constexpr double kMostOfAFairPart = 1.25;

// Counted in work and not in time, so that it is the same on every machine.
double mean_cost(const Generator& group, std::int64_t cases) {
  double total = 0;
  for (std::int64_t index = 0; index < cases; ++index) {
    const double work = group.draw(index).work();
    total += kWorkOfACall + (std::isfinite(work) ? work : 0);
  }
  return total / static_cast<double>(cases);
}

}  // namespace

// The parts rotate at random, since some kinds of case come round at fixed intervals.
std::int64_t Share::case_at(std::int64_t turn) const {
  return turn * parts + (part + static_cast<std::int64_t>(random_bits(0, turn) % parts)) % parts;
}

std::int64_t Share::count_among(std::int64_t cases) const {
  return cases / parts + (case_at(cases / parts) < cases ? 1 : 0);
}

std::vector<std::optional<Share>> shares_of(const Shard& shard,
                                            std::span<const Generator* const> groups,
                                            std::int64_t cases) {
  std::vector<double> costs;
  for (const Generator* group : groups) {
    costs.push_back(
        mean_cost(*group, std::clamp<std::int64_t>(kSampledCases / std::ssize(groups), 1, cases)));
  }
  const double fair_part =
      std::accumulate(costs.begin(), costs.end(), 0.0) / static_cast<double>(shard.count);
  std::vector<std::size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t group) { return -costs[group]; });

  std::vector<std::optional<Share>> shares(groups.size());
  std::vector<double> loads(shard.count);
  for (const std::size_t group : order) {
    if (costs[group] > kMostOfAFairPart * fair_part && cases >= shard.count) {
      shares[group] = {shard.index - 1, shard.count};
      continue;
    }
    const auto least = std::ranges::min_element(loads);
    *least += costs[group];
    if (least - loads.begin() == shard.index - 1) shares[group].emplace();
  }
  return shares;
}

}  // namespace gradgate
