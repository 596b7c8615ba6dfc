// Batch normalisation and its gradient, with the signatures of TensorFlow's FusedBatchNorm ops.

#include <cmath>
#include <string>

#include "reference/catalogue/catalogue.hpp"
#include "reference/ops/family/channels.hpp"
#include "reference/ops/family/values.hpp"
#include "reference/signatures/geometry.hpp"

namespace gradgate {
namespace {

using namespace std::string_literals;
using enum Distribution;

Channels channels_of(const Attributes& attributes, const Shape& shape) {
  return {shape, attributes.text("data_format").find('C')};
}

bool is_training(const Attributes& attributes) { return attributes.boolean("is_training"); }

bool saves_inverse(const Attributes& attributes) {
  return is_training(attributes) && attributes.text("saved_statistic") == "inverse_std";
}

// r, from what reserve_space_2 holds.
template <class Scalar>
Scalar inverse_deviation(const Call<Scalar>& call, const Scalar& statistic) {
  return saves_inverse(call.attributes) ? statistic : rsqrt(statistic + call.real("epsilon"));
}

// y = (x - centre) * gain + offset. Kernels fold the mean into the offset, where it is rounded in
// a product and again in a sum; the centre carries the second rounding.
template <class Scalar>
struct Affine {
  Scalar centre, gain, offset;
  double gain_reach;

  Affine(const Scalar& mean, const Scalar& r, const Scalar& scale, const Scalar& shift)
      : centre(rounded(mean)), gain(r * scale), offset(shift), gain_reach(reach_of(r, scale)) {}

  template <class Element>
  Element operator()(const Element& x) const {
    return in_any_order((x - centre) * gain + offset,
                        (reach_of(x) + reach_of(centre)) * gain_reach);
  }
};

template <class Scalar>
std::vector<Affine<Scalar>> train(Call<Scalar>& call, const Channels& layout) {
  const auto& x = call.inputs[0];
  const Scalar count = static_cast<double>(layout.count());
  std::vector<Scalar> means;
  std::vector<Variance<Scalar>> variances;
  means.reserve(layout.channels);
  variances.reserve(layout.channels);
  for (const auto& [sum] :
       layout.sum<1>([](auto, const auto& value) { return std::array{value}; }, x)) {
    variances.emplace_back(means.emplace_back(sum.total() / count));
  }
  const auto squares = layout.sum<1>(
      [&](auto channel, const auto& value) {
        return std::array{variances[channel].square_at(value)};
      },
      x);

  const Scalar factor = call.real("exponential_avg_factor");
  const Scalar bessel = count / Scalar(std::max(static_cast<double>(layout.count()) - 1, 1.0));
  std::vector<Affine<Scalar>> affines;
  affines.reserve(layout.channels);
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    const auto average = [&](const Input<Scalar>& running, const Scalar& batch) {
      if (!reads_running_statistics(call.attributes)) return batch;
      // Kernels also write this as running + factor * (batch - running).
      return (Scalar(1.0) - factor) * running[channel] + rounded(factor) * batch;
    };
    const Scalar variance = variances[channel].total(squares[channel][0], layout.count());
    const Scalar r = rsqrt(variance + call.real("epsilon"));
    call.outputs[1].set(channel, average(call.inputs[3], means[channel]));
    call.outputs[2].set(channel, average(call.inputs[4], variance * bessel));
    call.outputs[3].set(channel, means[channel]);
    call.outputs[4].set(channel, saves_inverse(call.attributes) ? r : variance);
    affines.emplace_back(means[channel], r, call.inputs[1][channel], call.inputs[2][channel]);
  }
  return affines;
}

template <class Scalar>
void forward(Call<Scalar>& call) {
  const auto& x = call.inputs[0];
  const Channels layout = channels_of(call.attributes, x.shape());
  std::vector<Affine<Scalar>> affines;
  if (layout.count() == 0) {
    for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
      call.outputs[1].set(channel, Scalar(std::nan("")));
      call.outputs[2].set(channel, Scalar(std::nan("")));
    }
  } else if (is_training(call.attributes)) {
    affines = train(call, layout);
  } else {
    for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
      const Scalar mean = call.inputs[3][channel];
      const Scalar variance = call.inputs[4][channel];
      call.outputs[1].set(channel, mean);
      call.outputs[2].set(channel, variance);
      affines.emplace_back(mean, inverse_deviation(call, variance), call.inputs[1][channel],
                           call.inputs[2][channel]);
    }
  }
  layout.map(
      call.outputs[0], [&](auto channel, const auto& value) { return affines[channel](value); }, x);
}

template <class Scalar>
void backward(Call<Scalar>& call) {
  const auto& dy = call.inputs[0];
  const auto& x = call.inputs[1];
  const Channels layout = channels_of(call.attributes, x.shape());
  struct Channel {
    Scalar mean, gain, dy_mean, slope;
    double gain_reach = 0, dy_sum_reach = 0, slope_reach = 0;
  };
  std::vector<Channel> channels(layout.channels);
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    channels[channel].mean = call.inputs[3][channel];
  }
  const auto terms_at = [&]<class Element>(auto channel, const Element& upstream,
                                           const Element& value) {
    const Element centred = value - channels[channel].mean;
    return std::array{upstream, product_term(upstream, centred),
                      Element(reach_of(upstream, centred))};
  };
  const auto sums = layout.sum<3>(terms_at, dy, x);

  const Scalar count = static_cast<double>(layout.count());
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    Channel& terms = channels[channel];
    const Scalar r = inverse_deviation(call, call.inputs[4][channel]);
    const Scalar scale = call.inputs[2][channel];
    const Scalar dy_sum = sums[channel][0].total();
    const Scalar centred_sum = sums[channel][1].total();
    const double centred_reach = value_of(sums[channel][2].total());
    const Scalar scale_gradient = layout.count() == 0
                                      ? Scalar(0.0)
                                      : in_any_order(centred_sum * r, centred_reach * reach_of(r));
    call.outputs[1].set(channel, scale_gradient);
    call.outputs[2].set(channel, dy_sum);
    // Form the coefficients of dy and of x as kernels do, so that underflow is bounded as in them.
    terms.gain = r * scale;
    terms.dy_mean = dy_sum / count;
    terms.slope = terms.gain * r * (scale_gradient / count);
    terms.mean = rounded(terms.mean);
    terms.gain_reach = reach_of(r, scale);
    terms.dy_sum_reach = reach_of(dy_sum);
    terms.slope_reach = reach_of(r, r, centred_sum);
  }

  const auto in_inference = [&](auto channel, const auto& upstream) {
    const Channel& terms = channels[channel];
    return in_any_order(terms.gain * upstream, terms.gain_reach * reach_of(upstream));
  };
  const auto in_training = [&](auto channel, const auto& upstream, const auto& value) {
    const Channel& terms = channels[channel];
    // Some kernels take 1 / M out of the bracket, and so multiply dy by M.
    const auto bracket_reach = reach_of(upstream, count) + terms.dy_sum_reach +
                               terms.slope_reach * (reach_of(value) + reach_of(terms.mean));
    return in_any_order(
        terms.gain * (upstream - terms.dy_mean) - terms.slope * (value - terms.mean),
        terms.gain_reach * bracket_reach);
  };
  is_training(call.attributes) ? layout.map(call.outputs[0], in_training, dy, x)
                               : layout.map(call.outputs[0], in_inference, dy);
}

// An identity's inputs are the forward's five, and then these.
enum ForwardResult { kY = 5, kBatchMean, kBatchVariance, kSavedMean, kSavedStatistic };

template <class Scalar>
void y_against_saved_statistics(Call<Scalar>& call) {
  const auto& in = call.inputs;
  if (!is_training(call.attributes) || in[0].size() == 0) return;
  const Channels layout = channels_of(call.attributes, in[0].shape());
  std::vector<Affine<Scalar>> affines;
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    affines.emplace_back(in[kSavedMean][channel],
                         inverse_deviation(call, in[kSavedStatistic][channel]), in[1][channel],
                         in[2][channel]);
  }
  layout.map(
      call.outputs[0],
      [&](auto channel, const auto& x, const auto& y) { return y - affines[channel](x); }, in[0],
      in[kY]);
}

template <class Scalar>
void negative_part_of_saved_statistic(Call<Scalar>& call) {
  if (!is_training(call.attributes) || call.inputs[0].size() == 0) return;
  const auto& saved = call.inputs[kSavedStatistic];
  for (std::int64_t channel = 0; channel < saved.size(); ++channel) {
    if (value_of(saved[channel]) < 0) call.outputs[0].set(channel, saved[channel]);
  }
}

// The statistics of x, as the forward would have saved them.
Tensor derive_saved(const Attributes& attributes, const Tensors& inputs, std::size_t input) {
  const Tensor& x = inputs[1];
  const Channels layout = channels_of(attributes, x.shape());
  Tensor saved({compute_type(x.dtype()), {layout.channels}});
  if (x.size() == 0) return saved;

  // Relative to each channel's first element, so that constant data gives its mean exactly.
  const auto count = static_cast<double>(layout.count());
  std::vector<double> means(layout.channels);
  x.get({0, layout.inner, layout.channels}, means.data());
  const std::vector<double> deviations = layout.deviations(x, means, false);
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    saved.set(channel, means[channel] += deviations[channel] / count);
  }
  if (input == 3) return saved;

  const std::vector<double> squares = layout.deviations(x, means, true);
  for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
    const double variance = squares[channel] / count;
    const double r = 1 / std::sqrt(variance + attributes.real("epsilon"));
    saved.set(channel, saves_inverse(attributes) ? r : variance);
  }
  return saved;
}

std::optional<double> backward_reach(const Attributes& attributes, const Tensors& inputs,
                                     std::size_t output) {
  if (output != 1 && output != 2) return std::nullopt;
  const std::optional<double> dy = largest_whole_number(inputs[0]);
  if (!dy) return std::nullopt;
  const auto count = static_cast<double>(channels_of(attributes, inputs[1].shape()).count());
  if (output == 2) return count * *dy;

  // From a variance, r would come through an rsqrt, which need not be exact.
  if (!saves_inverse(attributes) || !holds_powers_of_two(inputs[4])) return std::nullopt;
  const std::optional<double> x = largest_whole_number(inputs[1]);
  const std::optional<double> mean = largest_whole_number(inputs[3]);
  if (!x || !mean) return std::nullopt;
  return count * *dy * (*x + *mean);
}

// Distributions of x for both forward and backward. `mean`, if not null, gets the same shift as x.
std::vector<Scenario> activation_scenarios(DType dtype, const char* mean) {
  std::vector<Scenario> scenarios = {{10, {}},
                                     {2, {{"x", {positive}}}},
                                     {1, {{"x", {sparse}}, {"scale", {sparse}}}},
                                     {1, {{"x", {constant}}}},
                                     {1, {{"x", {ramp}}}},
                                     {1, {{"x", {normal, large_scale(dtype)}}}},
                                     {1, {{"x", {normal, 1 / large_scale(dtype)}}}},
                                     {1, {{"x", {normal, 0x1p-6}}}}};
  for (const double shift : cancelling_shifts(dtype)) {
    scenarios.push_back({2, {{"x", {normal, 1, shift}}}});
    if (mean != nullptr) scenarios.back().recipes[mean] = {normal, 1, shift};
  }
  return scenarios;
}

std::vector<Scenario> forward_scenarios(DType dtype, const Attributes& attributes) {
  std::vector<Scenario> scenarios = activation_scenarios(dtype, "mean");
  if (!reads_running_statistics(attributes)) {
    const Recipe poison{constant, 1, std::nan("")};
    scenarios.push_back({3, {{"mean", {empty}}, {"variance", {empty}}}});
    scenarios.push_back({3, {{"mean", poison}, {"variance", poison}}});
  }
  return scenarios;
}

std::vector<Scenario> backward_scenarios(DType dtype, const Attributes& /*attributes*/) {
  std::vector<Scenario> scenarios = activation_scenarios(dtype, nullptr);
  scenarios.insert(scenarios.end(),
                   {{3, {{"y_backprop", {positive}}}},
                    {1, {{"y_backprop", {sparse}}}},
                    {1, {{"y_backprop", {normal, 1 / large_scale(dtype)}}}},
                    // Correlated with x, so that scale_backprop is a same-sign sum too.
                    {2, {{"y_backprop", {ramp}}, {"x", {ramp}}}},
                    {3, {{"reserve_space_1", {normal}}, {"reserve_space_2", {positive}}}},
                    {5,
                     {{"y_backprop", {integers}},
                      {"x", {integers}},
                      {"reserve_space_1", {integers}},
                      {"reserve_space_2", {powers}}}}});
  return scenarios;
}

// What both directions share. The first `full_inputs` have x's shape; the rest are per channel.
Op common_record(const char* name, std::size_t full_inputs) {
  Op op(name);
  op.cases.axes = [](const Attributes& attributes) {
    std::vector<Axis> axes;
    for (const char letter : attributes.text("data_format"))
      axes.push_back(letter == 'N' ? Axis::batch("N", true) : Axis{{letter}, letter != 'C'});
    return axes;
  };
  op.cases.shapes = [=](const Attributes& attributes, const Extents& extents) {
    Shape x;
    for (const char letter : attributes.text("data_format")) x.push_back(extents.at({letter}));
    std::vector<Shape> shapes(full_inputs, x);
    shapes.resize(5, {extents.at("C")});
    return shapes;
  };
  op.held_scalars = [](const Attributes& attributes, const TensorTypes& inputs) {
    return 20 * static_cast<double>(channels_of(attributes, inputs[0].shape).channels);
  };
  // ResNet-50 at batch 8, one layer of each stage.
  for (const auto& [channels, side] : {std::pair{64, 56}, {128, 28}, {1024, 14}, {2048, 7}}) {
    op.cases.model_layers.push_back({{"N", 8}, {"C", channels}, {"H", side}, {"W", side}});
  }
  op.cases.violations = {
      {"scale has one element too many", [=](TensorTypes& in) { ++in[full_inputs].shape[0]; }},
      {"scale is a matrix", [=](TensorTypes& in) { in[full_inputs].shape.push_back(2); }},
      {"x has rank 6",
       [=](TensorTypes& in) {
         for (std::size_t full = 0; full < full_inputs; ++full) in[full].shape.resize(6, 1);
       }},
  };
  return op;
}

// V1 is f32 only, and only V3 has the 5-D formats. All mean TensorFlow's CPU convention.
std::vector<Alias> tensorflow_aliases(const std::string& stem) {
  const std::vector<DType> mixed = {DType::f32, DType::f16, DType::bf16};
  const std::vector<AttributeValue> variance = {"variance"s};
  const std::vector<AttributeValue> planar = {"NHWC"s, "NCHW"s};
  return {{stem, {DType::f32}, {{"saved_statistic", variance}, {"data_format", planar}}},
          {stem + "V2", mixed, {{"saved_statistic", variance}, {"data_format", planar}}},
          {stem + "V3", mixed, {{"saved_statistic", variance}}}};
}

Op forward_record() {
  Op op = common_record("fused_batch_norm", 1);
  op.formulas = R"(Sums run over the M elements of a channel, and f is exponential_avg_factor.
training:   m = sum(x) / M,  v = sum((x - m)^2) / M
inference:  m = mean,        v = variance
r = 1 / sqrt(v + epsilon)
y = (x - m) * r * scale + offset
In training:
batch_mean     = (1 - f) * mean     + f * m
batch_variance = (1 - f) * variance + f * v * M / max(M - 1, 1))";
  op.conventions =
      R"(In training with f = 1, mean and variance are not read, and may be empty or NaN.
In inference, batch_mean and batch_variance are exact copies and the reserve spaces are undefined.
An empty x gives NaN in batch_mean and batch_variance, and undefined reserve spaces.
NaN and infinity must reach every result that depends on them, as either, and no other result.)";
  op.bound =
      R"(The mean's error d is that of a sum. It enters the variance as d^2, since deviations sum
to zero; E[x^2] - m^2 loses far more on offset data, and fails. Folding the mean into the offset is
allowed: it costs a few roundings of m * r * scale.)";
  op.input("variance").plain_values = {positive};
  op.aliases = tensorflow_aliases("FusedBatchNorm");
  op.aliases.back().ignored_outputs = {"reserve_space_3"};
  op.mathematics = Mathematics::from([](auto& call) { forward(call); });
  op.cases.scenarios = forward_scenarios;
  op.cases.violations.push_back(
      {"offset has one element too many", [](auto& in) { ++in[2].shape[0]; }});
  op.identities = {{"y is what the kernel's own saved statistics give", "y",
                    Mathematics::from([](auto& call) { y_against_saved_statistics(call); })},
                   {"the saved statistic is never negative", "reserve_space_2",
                    Mathematics::from([](auto& call) { negative_part_of_saved_statistic(call); })}};
  op.largest_integer_sum = [](const Attributes& attributes, const Tensors&, std::size_t output) {
    const bool is_copy = !is_training(attributes) && (output == 1 || output == 2);
    return is_copy ? std::optional(0.0) : std::nullopt;
  };
  return op;
}

std::vector<Source> backward_sources(const Attributes& attributes) {
  const bool training = is_training(attributes);
  const Source::Kind kind = training ? Source::forward_output : Source::forward_input;
  return {{Source::upstream_gradient, "y"},
          {Source::forward_input, "x"},
          {Source::forward_input, "scale"},
          {kind, training ? "reserve_space_1" : "mean"},
          {kind, training ? "reserve_space_2" : "variance"}};
}

Op backward_record() {
  Op op = common_record("fused_batch_norm_grad", 2);
  op.formulas =
      R"(Sums run over the M elements of a channel; dy is y_backprop and m is reserve_space_1.
r = 1 / sqrt(reserve_space_2 + epsilon), or reserve_space_2 itself if it is saved as inverse_std
h = (x - m) * r
offset_backprop = sum(dy)
scale_backprop  = sum(dy * h)
training:   x_backprop = scale * r * (dy - offset_backprop / M - h * scale_backprop / M)
inference:  x_backprop = scale * r * dy)";
  op.conventions =
      R"(The supplied statistics are used, never recomputed, even where they disagree with x.
In inference, reserve_space_2 is the variance whatever saved_statistic says.
An empty x gives zero in scale_backprop and offset_backprop.
NaN and infinity must reach every result that depends on them, as either, and no other result.)";
  op.bound =
      R"(Both sums may be taken in any order, and x_backprop inherits their errors. x - m carries a
rounding of x and of m, so the bound grows with |m| * r. On small whole numbers offset_backprop must
be exact, and so must scale_backprop where r is given as a power of two.)";
  op.aliases = tensorflow_aliases("FusedBatchNormGrad");
  op.aliases.back().ignored_inputs = {"reserve_space_3"};
  op.aliases.back().ignored_outputs = {"reserve_space_5"};
  op.mathematics = Mathematics::from([](auto& call) { backward(call); });
  op.cases.scenarios = backward_scenarios;
  op.cases.derive = derive_saved;
  op.cases.violations.insert(
      op.cases.violations.end(),
      {{"y_backprop and x differ in shape", [](auto& in) { ++in[0].shape[0]; }},
       {"reserve_space_2 has one element too many", [](auto& in) { ++in[4].shape[0]; }}});
  op.largest_integer_sum = backward_reach;
  op.gradient = {"fused_batch_norm", backward_sources, {"x", "scale", "offset", "", ""}};
  return op;
}

}  // namespace

void define_fused_batch_norm(Catalogue& catalogue) {
  catalogue.push_back(forward_record());
  catalogue.push_back(backward_record());
}

}  // namespace gradgate
