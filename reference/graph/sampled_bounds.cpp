#include "reference/graph/sampled_bounds.hpp"

#include <cmath>
#include <list>
#include <numeric>

#include "reference/core/recipe.hpp"
#include "reference/graph/perturbation.hpp"

namespace gradgate::graph {
namespace {

// Student's t with 16 degrees of freedom passes 14 with probability 2e-10.
constexpr int kRuns = 16;
constexpr double kDeviations = 14;

// A screen takes the first few runs. Among many elements, some then have small errors in all of
// them by chance, so each one's squares may be raised by a factor, up to a share of the median.
constexpr std::int64_t kFewestToRaise = 256;
constexpr double kMostRaise = 100;
constexpr double kRaisedShareOfMedian = 0.25;

// From a sum of squared errors. Fewer runs than kRuns give a bound that can only grow.
double bound_from(double squares) { return kDeviations * std::sqrt(squares / kRuns); }

template <class Real>
Buffer<double> as_doubles(const Buffer<Real>& values) {
  if constexpr (std::is_same_v<Real, double>) return values;
  const Buffer<double> rounded(values.size());
  for (std::int64_t index = 0; index < values.size(); ++index)
    rounded[index] = static_cast<double>(values[index]);
  return rounded;
}

// The runs' errors in one output.
struct Scatter {
  Buffer<double> squares;
  std::vector<double> along;  // The squares of their products with the exact values, by Slices.
  std::vector<double> norms;
};

class SampledCase {
 public:
  SampledCase(SharedGraph graph, const Tensors& inputs, DType dtype, std::uint64_t key)
      : graph_(std::move(graph)), dtype_(dtype), key_(key), runs_(*graph_, inputs, dtype) {}

  void send(const Evaluation& evaluation, std::span<EstimateSink* const> sinks) {
    const std::vector<Scatter>& scatters =
        sample(evaluation.model, evaluation.tier == Tier::screen ? evaluation.screen_runs : kRuns);
    note_sum(runs_.longest_sum());
    if (evaluation.tier == Tier::arbiter)
      return send_all(precise_outputs<Precise>(evaluation.inputs), scatters, evaluation, sinks);
    if (dtype_ != DType::f64) return send_all(runs_.exact_outputs(), scatters, evaluation, sinks);
    if (extended_.empty()) extended_ = precise_outputs<long double>(evaluation.inputs);
    send_all(extended_, scatters, evaluation, sinks);
  }

 private:
  struct Floor {
    double squares = 0;
    double most_raise = 1;

    double under(double own) const {
      return std::max(own, most_raise * own < squares ? most_raise * own : squares);
    }
  };

  struct Sample {
    ErrorModel model;
    int runs = 0;
    std::vector<Scatter> outputs;
  };

  template <class Real>
  Buffers<Real> precise_outputs(const Tensors& inputs) const {
    Buffers<Real> buffers;
    for (const Tensor& input : inputs) {
      const Buffer<Real>& values = buffers.emplace_back(input.size());
      for (std::int64_t index = 0; index < input.size(); ++index) values[index] = input.get(index);
    }
    return outputs_of(*graph_, std::move(buffers));
  }

  const std::vector<Scatter>& sample(ErrorModel model, int runs) {
    constexpr std::size_t kMostSamples = 3;
    model.independent_terms = false;
    if (model.bound == Bound::drifting) model.bound = Bound::limit;
    // A verdict must not depend on how many runs an earlier one took.
    std::erase_if(samples_,
                  [&](const Sample& one) { return one.model == model && one.runs > runs; });
    auto found = std::ranges::find(samples_, model, &Sample::model);
    if (found == samples_.end()) {
      if (samples_.size() == kMostSamples) samples_.pop_front();
      found = samples_.insert(samples_.end(), {model});
      for (const Port& output : graph_->outputs) {
        found->outputs.push_back(
            {{output.view.size(), 0}, std::vector<double>(Slices(output.view.shape).count())});
      }
    }
    for (; found->runs < runs; ++found->runs) {
      const Buffers<double> moved = runs_.perturbed_outputs(model, key_, found->runs);
      for (std::size_t output = 0; output < moved.size(); ++output) {
        if (!runs_.is_exact(output)) add_errors(output, moved[output], found->outputs[output]);
      }
    }
    return found->outputs;
  }

  void add_errors(std::size_t output, const Buffer<double>& moved, Scatter& scatter) const {
    const double* exact = runs_.exact_outputs()[output].data();
    const double scale = 1 / runs_.magnification();
    double total = 0;
    const std::vector<double> along =
        Slices(graph_->outputs[output].view.shape)
            .sums([&total, exact, scale, values = moved.data(),
                   squares = scatter.squares.data()](std::int64_t index) {
              const double error =
                  values[index] == exact[index] ? 0 : (values[index] - exact[index]) * scale;
              squares[index] += error * error;
              total += error * error;
              return error * exact[index];
            });
    scatter.norms.push_back(std::sqrt(total));
    for (std::size_t slice = 0; slice < along.size(); ++slice)
      scatter.along[slice] += along[slice] * along[slice];
  }

  // Another algorithm may have rounding noise where this one has an exact zero.
  // This is a quantile over the elements that are not zero, or NaN if it meets none.
  double floor_of(const std::vector<Scatter>& scatters, std::size_t output, double quantile) const {
    constexpr std::int64_t kMostSampled = 4099;
    const Buffer<double>&squares = scatters[output].squares, &exact = runs_.exact_outputs()[output];
    if (!is_working_type(graph_->outputs[output].dtype)) return 0;
    // An error that is far more than a rounding of its value may be that of a tie.
    const bool is_16_bit =
        dtype_ != compute_type(dtype_) ||
        std::ranges::count(graph_->nodes, Primitive::round, &Node::primitive) > 0;
    const double most_rounding = is_16_bit ? 1 : 0x1p-6;
    std::vector<double> some, swamped;
    for (std::int64_t step = 0; step < std::min(squares.size(), kMostSampled); ++step) {
      const auto index = static_cast<std::int64_t>(
          squares.size() > kMostSampled ? random_bits(0, step) % squares.size() : step);
      if (exact[index] == 0 || !is_bounded(squares[index])) continue;
      const double largest = exact[index] * most_rounding;
      (squares[index] < largest * largest ? some : swamped).push_back(squares[index]);
    }
    if (some.empty()) some = std::move(swamped);
    const auto middle =
        some.begin() + static_cast<std::ptrdiff_t>(quantile * static_cast<double>(some.size()));
    std::ranges::nth_element(some, middle);
    return some.empty() ? std::nan("") : *middle;
  }

  // An output that is all zeros has no scale of its own, so it takes the others'.
  double limit_floor_of(const std::vector<Scatter>& scatters, std::size_t output) const {
    // An algorithm that cancels terms errs as the larger elements do.
    constexpr double kQuantile = 0.75;
    double floor = floor_of(scatters, output, kQuantile);
    const Buffer<double>& squares = scatters[output].squares;
    for (std::int64_t index = 0; runs_.has_wide_ties() && index < squares.size(); ++index) {
      if (is_bounded(squares[index])) floor = std::fmax(floor, squares[index]);
    }
    if (!std::isnan(floor)) return floor;
    for (std::size_t other = 0; other < scatters.size(); ++other)
      floor = std::fmax(floor, floor_of(scatters, other, kQuantile));
    return std::fmax(floor, 0);
  }

  // Where every step rounds to 16 bits, so many roundings add up that the error's norm hardly
  // varies.
  static double bound_on_norm(const std::vector<double>& norms) {
    constexpr double kLeastFactor = 3;
    const double mean = std::reduce(norms.begin(), norms.end()) / kRuns;
    double squares = 0;
    for (const double norm : norms) squares += (norm - mean) * (norm - mean);
    return std::max(kLeastFactor * mean, mean + bound_from(squares));
  }

  template <class Real>
  void send_all(const Buffers<Real>& outputs, const std::vector<Scatter>& scatters,
                const Evaluation& evaluation, std::span<EstimateSink* const> sinks) const {
    for (std::size_t output = 0; output < sinks.size(); ++output) {
      if (sinks[output] == nullptr) continue;
      const Scatter& scatter = scatters[output];
      Floor floor;
      if (evaluation.model.bound != Bound::expected) {
        floor = {limit_floor_of(scatters, output), kUnbounded};
      } else if (evaluation.tier == Tier::screen && scatter.squares.size() >= kFewestToRaise) {
        floor = {kRaisedShareOfMedian * std::fmax(floor_of(scatters, output, 0.5), 0), kMostRaise};
      }
      send_elements(outputs[output], scatter.squares, floor, *sinks[output]);
      if (runs_.is_exact(output) || !is_real(graph_->outputs[output].dtype)) continue;
      const Buffer<double> values = as_doubles(outputs[output]);
      SliceBounds bounds{{values.data(), static_cast<std::size_t>(values.size())}};
      std::ranges::transform(scatter.along, std::back_inserter(bounds.errors), bound_from);
      bounds.floor = bound_from(floor.squares);
      // A function may err one way over its whole domain. A 16-bit one is an f32 one, rounded.
      const ErrorModel& model = evaluation.model;
      bounds.shared_error = model.function_roundoff > model.roundoff ? model.function_roundoff : 0;
      if (has_tanh_) bounds.shared_error += model.fast_tanh_error;
      if (model.roundoff >= unit_roundoff(DType::f16)) {
        bounds.norm =
            std::hypot(bound_on_norm(scatter.norms),
                       std::sqrt(floor.squares / kRuns * static_cast<double>(values.size())));
      }
      sinks[output]->accept_slices(bounds);
    }
  }

  template <class Real>
  void send_elements(const Buffer<Real>& values, const Buffer<double>& squares, Floor floor,
                     EstimateSink& sink) const {
    // A value this far below its bound is the reference's own rounding of a zero.
    const double zero_share = dtype_ == DType::f64 ? 0x1p-10 : 0x1p-16;
    for_each_chunk(values.size(), [&](std::int64_t first, std::int64_t count) {
      std::array<double, kChunk> some, errors;
      bool is_ordinary = std::is_same_v<Real, double>;
      for (std::int64_t place = 0; place < count; ++place) {
        const auto value = static_cast<double>(values[first + place]);
        errors[place] = bound_from(floor.under(squares[first + place]));
        some[place] = std::fabs(value) < zero_share * errors[place] ? 0 : value;
        is_ordinary &= is_bounded(errors[place] + std::fabs(value));
      }
      std::fill(some.begin() + count, some.end(), some[count - 1]);
      std::fill(errors.begin() + count, errors.end(), errors[count - 1]);
      if (is_ordinary) return sink.accept_run({{first, 1, count}, some.data(), errors.data()});
      std::array<Estimate, kChunk> estimates;
      for (std::int64_t place = 0; place < count; ++place) {
        const double value = some[place];
        const double remainder =
            value == 0 ? 0 : static_cast<double>(values[first + place] - Real(value));
        // Algorithms differ in where they give NaN, so nothing is asked there.
        estimates[place] = {first + place, value, remainder,
                            std::isnan(value) ? kUnbounded : errors[place]};
      }
      sink.accept(std::span(estimates).first(count));
    });
  }

  SharedGraph graph_;
  DType dtype_;
  std::uint64_t key_;
  bool has_tanh_ = std::ranges::any_of(graph_->nodes, [](const Node& node) {
    return node.primitive == Primitive::tanh || node.primitive == Primitive::sigmoid;
  });
  Perturbation runs_;
  Buffers<long double> extended_;
  std::list<Sample> samples_;
};

// It also seeds the roundings, so that a verdict repeats wherever the case is judged.
std::uint64_t digest_of(const Tensors& inputs) {
  std::uint64_t digest = 0;
  for (const Tensor& input : inputs) {
    digest = stream_key(digest, name_of(input.dtype()) + shape_text(input.shape()));
    const std::span<const std::byte> bytes = input.bytes();
    std::size_t place = 0;
    for (; place + sizeof digest <= bytes.size(); place += sizeof digest) {
      digest = (std::rotl(digest, 29) ^ load_as<std::uint64_t>(&bytes[place], 0)) * kRandomStep;
    }
    for (; place < bytes.size(); ++place)
      digest = random_bits(digest, static_cast<std::uint64_t>(bytes[place]));
  }
  return digest;
}

}  // namespace

// A judge asks about one case several times, so each thread keeps its latest.
Mathematics mathematics_of(GraphOfCase source) {
  Mathematics mathematics;
  mathematics.sampled = [own = std::make_shared<const GraphOfCase>(std::move(source))](
                            const Evaluation& evaluation, std::span<EstimateSink* const> sinks) {
    thread_local std::pair<std::shared_ptr<const GraphOfCase>, std::uint64_t> latest_key;
    thread_local std::optional<SampledCase> latest;
    thread_local Attributes latest_attributes;
    const std::pair key(own, digest_of(evaluation.inputs));
    if (!latest || key != latest_key || evaluation.attributes != latest_attributes) {
      latest.reset();
      latest.emplace((*own)(evaluation.attributes, evaluation.inputs), evaluation.inputs,
                     evaluation.dtype, key.second);
      latest_key = key;
      latest_attributes = evaluation.attributes;
    }
    latest->send(evaluation, sinks);
  };
  return mathematics;
}

}  // namespace gradgate::graph
