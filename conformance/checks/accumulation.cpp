#include "conformance/checks/accumulation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <list>

#include "conformance/checks/comparison.hpp"

namespace gradgate {
namespace {

class StartChooser : public EstimateSink {
 public:
  StartChooser(Tensor& start, std::uint64_t key) : start_(start), key_(key) {}

  void accept(std::span<const Estimate> estimates) override {
    constexpr double kTimesTheError = 16;
    const DTypeFacts& type = facts(start_.dtype());
    for (const Estimate& estimate : estimates) {
      const double size = std::max(std::fabs(estimate.value),
                                   kTimesTheError * (estimate.error + type.smallest_normal));
      if (!std::isfinite(estimate.value) || !(size < type.largest / 4)) continue;
      // Not -1, which would turn a total that was overwritten with 0 into a right one.
      start_.set(estimate.index, size * (random_bits(key_, estimate.index) % 2 == 0 ? 0.75 : -0.5));
    }
  }

 private:
  Tensor& start_;
  std::uint64_t key_;
};

// A kernel may add each term to the total in turn. The start is no larger than the partial sums
// that the bound allows for, so it at most doubles their roundings. The kernel may also round its
// result to storage before it adds it.
struct TotalComparison : EstimateSink {
  TotalComparison(const Tensor& given_start, const Tensor& total, Comparison::Settings settings)
      : start(given_start),
        storage(total.dtype(), settings.stored_spacings),
        comparison(&total, std::move(settings)) {}

  void accept(std::span<const Estimate> estimates) override {
    for (Estimate estimate : estimates) {
      const double before = start.get(estimate.index);
      if (std::isfinite(estimate.value) && is_bounded(estimate.error)) {
        estimate.error =
            storage.bound(std::fabs(estimate.value) + std::fabs(before), 2 * estimate.error);
        estimate.value += before;
      }
      comparison.accept({&estimate, 1});
    }
  }

  const Tensor& start;
  Storage storage;
  Comparison comparison;
};

}  // namespace

RecordedOutputs starting_totals(const Trial& trial, const Standard& standard,
                                const std::set<std::string>& names) {
  const Case& description = trial.description;
  RecordedOutputs starts(description.outputs.size());
  std::list<StartChooser> choosers;
  std::vector<EstimateSink*> sinks(starts.size());
  for (const std::string& name : names) {
    const std::size_t output = description.op->output_index(name);
    sinks[output] = &choosers.emplace_back(starts[output].emplace(description.outputs[output].type),
                                           stream_key(description.seed, "start of " + name));
  }
  evaluate(description.op->mathematics, standard.evaluation(trial, Bound::limit), sinks);
  return starts;
}

std::vector<Evidence> wrong_totals(const Trial& trial, const Standard& standard,
                                   const RecordedOutputs& starts, const RecordedOutputs& totals) {
  const Op& op = *trial.description.op;
  std::vector<std::optional<TotalComparison>> all(totals.size());
  std::vector<EstimateSink*> sinks(totals.size());
  for (std::size_t output = 0; output < totals.size(); ++output) {
    if (!starts[output] || !totals[output]) continue;
    // A stated error is relative to the result, which is up to twice the total.
    sinks[output] = &all[output].emplace(
        *starts[output], *totals[output],
        Comparison::Settings{.stored_spacings = standard.stored_spacings(totals[output]->dtype()),
                             .relative_error = 2 * standard.liberties.relative_error,
                             .absolute_error = standard.liberties.absolute_error});
  }
  evaluate(op.mathematics, standard.evaluation(trial, Bound::limit), sinks);

  std::vector<Evidence> evidence;
  for (const std::size_t output : trial.description.outputs_by_size()) {
    if (!all[output] || !all[output]->comparison.past_bound.worst) continue;
    const auto& [count, worst, share] = all[output]->comparison.past_bound;
    evidence.push_back({op.outputs[output].name,
                        fmt::format("is right when it starts at zero, but does not add to what it "
                                    "holds in {} of {} elements",
                                    count, totals[output]->size()),
                        Mismatch{coordinates_of(worst->index, totals[output]->shape()), worst->got,
                                 worst->expected, worst->bound, "limit"}});
  }
  return evidence;
}

}  // namespace gradgate
