#include "conformance/checks/shared_estimates.hpp"

#include "reference/numerics/evaluate.hpp"
#include "reference/numerics/lanes.hpp"

namespace gradgate {

void SharedEstimates::Kept::accept(std::span<const Estimate> estimates) {
  for (const Estimate& estimate : estimates) {
    values.at(estimate.index) = estimate.value;
    errors[estimate.index] = estimate.error;
    may_be_nan[estimate.index] = estimate.may_be_nan;
  }
}

void SharedEstimates::Kept::send(EstimateSink& sink) const {
  const std::int64_t size = std::ssize(values);
  for (std::int64_t first = 0; first < size; first += Block::kCapacity) {
    const std::int64_t end = std::min(first + Block::kCapacity, size);
    bool is_run = (end - first) % kVectorWidth == 0;
    for (std::int64_t index = first; index < end; ++index) {
      is_run &= is_bounded(std::fabs(values[index]) + errors[index]) && !may_be_nan[index];
    }
    if (is_run) sink.accept_run({{first, 1, end - first}, &values[first], &errors[first]});
    for (std::int64_t index = first; !is_run && index < end; ++index) {
      const Estimate one{index, values[index], 0, errors[index], may_be_nan[index]};
      sink.accept({&one, 1});
    }
  }
}

void SharedEstimates::send(const Evaluation& evaluation, std::span<EstimateSink* const> sinks) {
  const Mathematics& mathematics = trial_.description.op->mathematics;
  if (&evaluation.inputs != &trial_.inputs || evaluation.tier != Tier::native ||
      mathematics.sampled || evaluation.dtype == DType::f64 ||
      (model_ && *model_ != evaluation.model)) {
    return evaluate(mathematics, evaluation, sinks);
  }
  if (!model_) {
    outputs_.resize(sinks.size());
    std::vector<EstimateSink*> keepers;
    for (const std::int64_t size : trial_.description.output_sizes()) {
      Kept& kept = outputs_[keepers.size()];
      kept.values.assign(size, 0);
      kept.errors.assign(size, kUnbounded);
      kept.may_be_nan.assign(size, false);
      keepers.push_back(&kept);
    }
    evaluate(mathematics, evaluation, keepers);
    longest_sum_ = take_longest_sum();
    model_ = evaluation.model;
  }
  for (std::size_t output = 0; output < sinks.size(); ++output) {
    if (sinks[output] != nullptr) outputs_[output].send(*sinks[output]);
  }
  note_sum(longest_sum_);
}

}  // namespace gradgate
