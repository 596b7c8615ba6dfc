#include "reference/numerics/evaluate.hpp"

namespace gradgate {
namespace {

template <class Scalar>
void run(const Formula<Scalar>& formula, const Evaluation& evaluation,
         std::span<EstimateSink* const> sinks) {
  Call<Scalar> call{evaluation.attributes};
  call.inputs.reserve(evaluation.inputs.size() + evaluation.results.size());
  for (const Tensor& input : evaluation.inputs) call.inputs.emplace_back(input);
  for (const Tensor* result : evaluation.results) {
    call.inputs.emplace_back(*result, is_real(result->dtype()) ? evaluation.stored_spacings : 0);
  }
  call.outputs.reserve(sinks.size());
  for (EstimateSink* sink : sinks) call.outputs.emplace_back(sink);
  formula(call);
  for (Output<Scalar>& output : call.outputs) output.flush();
}

struct Collector : EstimateSink {
  std::vector<Estimate>* whole = nullptr;

  void accept(std::span<const Estimate> estimates) override {
    for (const Estimate& estimate : estimates) whole->at(estimate.index) = estimate;
  }
};

}  // namespace

void evaluate(const Mathematics& mathematics, const Evaluation& evaluation,
              std::span<EstimateSink* const> sinks) {
  if (mathematics.sampled) return mathematics.sampled(evaluation, sinks);
  const ActiveModelScope scope(evaluation.model);
  if (evaluation.tier == Tier::arbiter) {
    run(mathematics.arbiter, evaluation, sinks);
  } else if (evaluation.tier == Tier::screen) {
    run(mathematics.screen, evaluation, sinks);
  } else if (evaluation.dtype == DType::f64) {
    run(mathematics.extended, evaluation, sinks);
  } else {
    run(mathematics.native, evaluation, sinks);
  }
}

std::vector<std::vector<Estimate>> evaluate_whole(const Mathematics& mathematics,
                                                  const Evaluation& evaluation,
                                                  const std::vector<std::int64_t>& sizes) {
  std::vector<std::vector<Estimate>> outputs(sizes.size());
  std::vector<Collector> collectors(sizes.size());
  std::vector<EstimateSink*> sinks;
  sinks.reserve(sizes.size());
  for (std::size_t output = 0; output < sizes.size(); ++output) {
    outputs[output].reserve(sizes[output]);
    for (std::int64_t index = 0; index < sizes[output]; ++index) {
      outputs[output].push_back({index, 0, 0, kUnbounded});
    }
    collectors[output].whole = &outputs[output];
    sinks.push_back(&collectors[output]);
  }
  evaluate(mathematics, evaluation, sinks);
  return outputs;
}

}  // namespace gradgate
