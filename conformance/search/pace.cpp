#include "conformance/search/pace.hpp"

#include <algorithm>
#include <cmath>

#include "conformance/search/sizes.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostSamples = 256;
constexpr double kShortestCompilation = 0.05;  // In seconds.
constexpr int kCasesForEachCompilation = 8;

// Each keeps an odd extent odd, so that a tail stays one.
std::optional<Plan> with_an_axis_halved(const Plan& plan) {
  std::vector<Axis> axes = plan.axes();
  std::ranges::stable_sort(axes, std::greater(), [&](auto& one) { return plan.extent(one.name); });
  for (const Axis& axis : axes) {
    const std::int64_t extent = plan.extent(axis.name);
    for (const std::int64_t half :
         {allowed_extent(axis, (extent / 2) | (extent % 2)), axis.least}) {
      if (half == 0 || half >= extent) continue;
      Plan smaller = plan;
      smaller.extents[axis.name] = half;
      if (smaller.makes_a_case()) return smaller;
    }
  }
  return std::nullopt;
}

Plan with_other_values(const Plan& plan, std::uint64_t seed) {
  Plan other = plan;
  other.seed = seed;
  const Op& op = *plan.op;
  if (!op.cases.scenarios) return other;
  const auto is_absent = [](const Recipe& one) { return one.distribution == Distribution::empty; };
  const std::vector<Scenario> scenarios = op.cases.scenarios(plan.dtype, plan.attributes);
  const auto& chosen = scenarios.at(seed % scenarios.size()).recipes;
  for (std::size_t input = 0; input < op.inputs.size(); ++input) {
    const auto own = chosen.find(op.inputs[input].name);
    const Recipe recipe = own == chosen.end() ? op.inputs[input].plain_values : own->second;
    if (!is_absent(recipe) && !is_absent(other.recipes[input])) other.recipes[input] = recipe;
  }
  return other.makes_a_case() ? other : plan;
}

}  // namespace

// A kernel's time may follow any one axis, as an interpreter's follows its rows. So this takes it
// to grow with each axis that is longer than a sample's, and to shrink with none.
double Pace::predict(const Plan& plan) const {
  const double work = plan.work();
  double seconds = HUGE_VAL;
  for (const Sample& sample : samples_) {
    double growth = 1;
    for (const auto& [name, extent] : plan.extents) {
      const auto own = sample.extents.find(name);
      const std::int64_t before = own == sample.extents.end() ? 1 : own->second;
      if (extent > before) growth *= static_cast<double>(extent) / static_cast<double>(before);
    }
    seconds = std::min(seconds, sample.seconds * std::max(growth, work / sample.work));
  }
  return seconds;
}

bool Pace::is_in_time(const Plan& plan) const {
  const std::lock_guard lock(mutex_);
  if (samples_.empty()) return true;
  const double fastest = std::ranges::min_element(samples_, {}, &Sample::seconds)->seconds;
  return predict(plan) <= std::max(longest_, 2 * fastest);
}

Plan Pace::fit(Plan plan) {
  const std::lock_guard lock(mutex_);
  if (compiled_ && reuses_left_-- > 0) return with_other_values(*compiled_, plan.seed);
  compiled_.reset();
  while (!is_in_time(plan)) {
    std::optional<Plan> smaller = with_an_axis_halved(plan);
    if (!smaller) break;
    plan = std::move(*smaller);
  }
  return plan;
}

void Pace::note(const Plan& plan, double seconds, double warm_up) {
  const std::lock_guard lock(mutex_);
  const bool has_compiled = warm_up > kShortestCompilation && warm_up > 0.8 * seconds;
  if (has_compiled) {
    seconds -= warm_up;
    compiled_ = plan;
    reuses_left_ = kCasesForEachCompilation - 1;
  }
  const bool is_empty = std::ranges::count(plan.extents, 0, &Extents::value_type::second) > 0;
  if (!is_empty && samples_.size() < kMostSamples && 2 * seconds < predict(plan))
    samples_.push_back({plan.extents, std::max(plan.work(), 1.0), seconds});
}

}  // namespace gradgate
