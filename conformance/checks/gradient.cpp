// With upstream gradient g and inputs displaced to x+ and x-, a backward must satisfy
//
//   <backward(g), x+ - x-> = <g, forward(x+) - forward(x-)>
//
// up to the rounding of the three calls, which their limits bound, and up to the truncation error
// of a central difference, which is measured by taking the same difference of the reference. So
// where the two sides disagree, one of them is past its own limits, and that one is blamed.

#include "conformance/checks/gradient.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/checks/comparison.hpp"
#include "gradcheck/steps.hpp"
#include "reference/core/element_reader.hpp"

namespace gradgate {
namespace {

Trial dense_trial(const Op& op, DType dtype, const Attributes& attributes, Tensors inputs) {
  return {Case::dense(op, dtype, attributes, types_of(inputs)), std::move(inputs)};
}

// Only the outputs that have a sink are computed.
void run_reference(const Trial& trial, const Standard& standard,
                   std::span<EstimateSink* const> sinks) {
  evaluate(trial.description.op->mathematics, standard.evaluation(trial, Bound::limit), sinks);
}

// Builds the forward call that matches this backward case. A forward input that the backward does
// not receive gets plain values if it has a gradient, and is otherwise left empty.
Trial forward_trial(const Op& forward, const Trial& trial, const std::vector<Source>& sources) {
  const Case& description = trial.description;
  const GradientLink& link = *description.op->gradient;
  const Attributes attributes = forward.adopt(description.attributes);
  Tensors inputs;
  for (const OperandRule& input : forward.inputs)
    inputs.emplace_back(TensorType{input.dtype_in(description.dtype, attributes), {0}});
  for (std::size_t output = 0; output < link.gradient_of.size(); ++output) {
    const std::string& name = link.gradient_of[output];
    const auto is_it = [&](const Source& one) {
      return one.kind == Source::forward_input && one.name == name;
    };
    if (name.empty() || std::ranges::any_of(sources, is_it)) continue;
    const std::size_t input = forward.input_index(name);
    inputs[input] =
        make_values(description.outputs[output].type, forward.inputs[input].plain_values,
                    stream_key(description.seed, name));
  }
  for (std::size_t input = 0; input < sources.size(); ++input) {
    if (sources[input].kind != Source::forward_input) continue;
    inputs[forward.input_index(sources[input].name)] = trial.inputs[input];
  }
  return dense_trial(forward, description.dtype, attributes, std::move(inputs));
}

// Rounds an output into a tensor.
struct Recorder : EstimateSink {
  Tensor* tensor = nullptr;

  void accept(std::span<const Estimate> estimates) override {
    for (const Estimate& estimate : estimates) tensor->set(estimate.index, estimate.value);
  }
};

// The backward case, with its saved tensors replaced by the reference's outputs for `forward`.
Trial consistent_backward(const Trial& trial, const Trial& forward, const Standard& standard,
                          const std::vector<Source>& sources) {
  Tensors inputs = trial.inputs;
  std::vector<Recorder> recorders(sources.size());
  std::vector<EstimateSink*> sinks;
  for (std::size_t input = 0; input < sources.size(); ++input) {
    if (sources[input].kind != Source::forward_output) continue;
    std::ranges::fill(inputs[input].bytes(), std::byte{0});
    recorders[input].tensor = &inputs[input];
    sinks.resize(forward.description.outputs.size());
    sinks[forward.description.op->output_index(sources[input].name)] = &recorders[input];
  }
  if (!sinks.empty()) run_reference(forward, standard, sinks);
  const Case& description = trial.description;
  return dense_trial(*description.op, description.dtype, description.attributes, std::move(inputs));
}

// The standard deviation; if that is 0, the magnitude of the mean; if that is 0 too, 1.
double scale_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares > 0 ? std::sqrt(squares / count) : mean != 0 ? std::fabs(mean) : 1;
}

// A weighted sum of outputs, from the kernel and from the reference, and its rounding bound.
struct Projection {
  Extended kernel = 0;
  Extended reference = 0;
  double rounding = 0;
};

class Projector : public EstimateSink {
 public:
  Projector(const Tensor& got, std::vector<double> weights, Projection& projection)
      : got_(got.values()),
        weights_(std::move(weights)),
        storage_(got.dtype(), 0.5),
        unset_(got.size()),
        projection_(projection) {}

  void accept(std::span<const Estimate> estimates) override {
    Projection sums = projection_;
    for (const Estimate& estimate : estimates) {
      const double weight = weights_[estimate.index], got = got_[estimate.index];
      // It resolves nothing then, and long double is slow on such values.
      if (!std::isfinite(estimate.value) || !std::isfinite(weight)) {
        sums.rounding = kUnbounded;
        continue;
      }
      sums.kernel += Extended(weight) * got;
      sums.reference += weight * (Extended(estimate.value) + estimate.remainder);
      sums.rounding += std::fabs(weight) * storage_.deviation(got, estimate).bound;
    }
    projection_ = sums;
    unset_ -= std::ssize(estimates);
  }

  // Only the double-precision tier sends runs, so these sums need no extended precision.
  void accept_run(const EstimateRun& estimates) override {
    double kernel = 0, reference = 0, rounding = 0;
    for (std::int64_t place = 0; place < estimates.run.count; ++place) {
      const std::int64_t index = estimates.run.index(place);
      kernel += weights_[index] * got_[index];
      reference += weights_[index] * estimates.values[place];
      rounding += std::fabs(weights_[index]) *
                  storage_.bound(std::fabs(estimates.values[place]), estimates.errors[place]);
    }
    projection_ = {projection_.kernel + kernel, projection_.reference + reference,
                   projection_.rounding + rounding};
    unset_ -= estimates.run.count;
  }

  // An output of a narrower type than the op's may rightly overflow.
  bool is_complete() const {
    return unset_ <= 0 && std::ranges::all_of(got_, [](double got) { return !std::isinf(got); });
  }

 private:
  std::vector<double> got_, weights_;
  Storage storage_;
  std::int64_t unset_;
  Projection& projection_;
};

// The weights of each output, or nothing for one that is left out.
using Weights = std::vector<std::optional<std::vector<double>>>;

void project(const Trial& trial, const Standard& standard, const RecordedOutputs& got,
             Weights weights, Projection& projection) {
  std::vector<Projector> projectors;
  projectors.reserve(weights.size());
  std::vector<EstimateSink*> sinks(weights.size());
  for (std::size_t output = 0; output < weights.size(); ++output) {
    if (!weights[output]) continue;
    if (!got[output]) {
      projection.rounding = kUnbounded;  // The kernel omits an output that has a gradient.
      continue;
    }
    sinks[output] = &projectors.emplace_back(*got[output], std::move(*weights[output]), projection);
  }
  run_reference(trial, standard, sinks);
  if (!std::ranges::all_of(projectors, &Projector::is_complete)) projection.rounding = kUnbounded;
}

struct Difference {
  Projection backward;
  Projection forward;

  double allowance() const {
    const auto truncation = static_cast<double>(std::fabs(backward.reference - forward.reference));
    return truncation + backward.rounding + forward.rounding;
  }
  bool is_resolved() const {
    return allowance() < (kPowerScale - 1) * std::fabs(forward.reference);
  }
  bool disagrees() const {
    return is_resolved() && !(std::fabs(backward.kernel - forward.kernel) <= allowance());
  }
  bool blames_backward() const {
    return disagrees() && !(std::fabs(backward.kernel - backward.reference) <= backward.rounding);
  }
};

struct Experiment {
  const Standard& standard;
  const Kernel& kernel;
  std::vector<Source> sources;
  Trial forward;
  Trial backward;
  std::uint64_t seed;
  RecordedOutputs gradients;

  // Displaces the inputs that these outputs of the backward are the gradients of.
  std::optional<Difference> along(const std::vector<std::size_t>& outputs) {
    Difference difference;
    Tensors ahead = forward.inputs, behind = forward.inputs;
    Weights moves(gradients.size());
    for (const std::size_t output : outputs) moves[output] = displace(output, ahead, behind);
    project(backward, standard, gradients, std::move(moves), difference.backward);
    if (!is_bounded(difference.backward.rounding)) return difference;  // It can resolve nothing.
    if (!project_forward(ahead, 1, difference.forward) ||
        !project_forward(behind, -1, difference.forward)) {
      return std::nullopt;
    }
    return difference;
  }

  // Perturbs one input in both directions, and returns ahead - behind.
  std::vector<double> displace(std::size_t output, Tensors& ahead, Tensors& behind) const {
    const std::string& name = backward.description.op->gradient->gradient_of[output];
    const std::size_t input = forward.description.op->input_index(name);
    const DType dtype = ahead[input].dtype();
    std::vector<double> upper = ahead[input].values(), lower = upper;
    const double step =
        scale_of(upper) * differences::balanced_step(differences::epsilon_of(dtype));
    const std::uint64_t key = stream_key(seed, "step of " + name);
    with_reader(*gradients[output], [&](const auto& gradient_at) {
      for (std::int64_t index = 0; index < std::ssize(upper); ++index) {
        // Following the gradient's signs makes the signal grow with size as fast as the rounding.
        const double move =
            std::copysign(2 * step * differences::random_weight(key, index), gradient_at(index));
        upper[index] = differences::stored_as(dtype, upper[index] + move);
        lower[index] = differences::stored_as(dtype, lower[index] - move);
      }
    });
    ahead[input].set(0, upper);
    behind[input].set(0, lower);
    std::ranges::transform(upper, lower, upper.begin(), std::minus());
    return upper;
  }

  bool project_forward(Tensors& displaced, double sign, Projection& projection) {
    std::swap(forward.inputs, displaced);
    const std::optional<RecordedOutputs> got = kernel(forward);
    Weights weights(forward.description.outputs.size());
    for (std::size_t input = 0; got && input < sources.size(); ++input) {
      const bool is_left_out = backward.description.op->inputs[input].is_optional &&
                               is_absent(backward.inputs[input].shape());
      if (sources[input].kind != Source::upstream_gradient || is_left_out) continue;
      auto& upstream = weights[forward.description.op->output_index(sources[input].name)];
      for (double& weight : upstream.emplace(backward.inputs[input].values())) weight *= sign;
    }
    if (got) project(forward, standard, *got, std::move(weights), projection);
    std::swap(forward.inputs, displaced);
    return got.has_value();
  }
};

Evidence describe(const std::string& output, const Op& forward, const Difference& difference) {
  return {output,
          "disagrees with central differences of the backend's own " + forward.name +
              ", along a test direction",
          Mismatch{{},
                   static_cast<double>(difference.backward.kernel),
                   static_cast<double>(difference.forward.kernel),
                   difference.allowance(),
                   "limit"}};
}

}  // namespace

bool has_gradient_check(const Case& description) {
  const bool resolves = description.dtype == DType::f64 || description.dtype == DType::f32;
  // Ops with an exact reference are already compared bit for bit.
  return description.op->gradient && !description.op->exact && resolves &&
         description.largest_operand() <= kLargestGradientCase;
}

GradientResult check_gradient(const Catalogue& catalogue, const Trial& trial,
                              const Standard& standard, const Kernel& kernel) {
  const Op& op = *trial.description.op;
  const Op& forward = *find_op(catalogue, op.gradient->forward).op;
  Experiment experiment{standard, kernel, op.gradient->sources(trial.description.attributes)};
  experiment.seed = trial.description.seed;
  experiment.forward = forward_trial(forward, trial, experiment.sources);
  experiment.backward =
      consistent_backward(trial, experiment.forward, standard, experiment.sources);
  std::optional<RecordedOutputs> gradients = kernel(experiment.backward);
  if (!gradients) return {};
  experiment.gradients = std::move(*gradients);

  std::vector<std::size_t> outputs;
  for (std::size_t output = 0; output < op.outputs.size(); ++output) {
    if (!op.gradient->gradient_of[output].empty() && experiment.gradients[output]) {
      outputs.push_back(output);
    }
  }
  const std::optional<Difference> together = experiment.along(outputs);
  if (!together) return {};
  if (!together->disagrees()) return {together->is_resolved()};

  for (const std::size_t output : outputs) {
    const std::optional<Difference> alone = experiment.along({output});
    if (alone && alone->blames_backward())
      return {true, describe(op.outputs[output].name, forward, *alone)};
  }
  if (!together->blames_backward()) return {.is_forward_wrong = true};
  return {true, describe(op.outputs[outputs.front()].name, forward, *together)};
}

}  // namespace gradgate
