// Batch, layer, RMS and group normalisation. oneDNN's statistics are the mean and the biased
// variance. The host derives the ops' other statistics from those, in double, and never reads x.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "optimized/onednn/operations.hpp"
#include "optimized/support/batch_norm_call.hpp"

namespace gradgate::onednn {
namespace {

using Flags = dnnl::normalization_flags;
using plugin::throw_unsupported;

// One f32 for each channel or row, dense.
class Statistic {
 public:
  explicit Statistic(const Shape& shape) : shape_(shape), values_(plugin::product(shape)) {}
  explicit Statistic(const View& operand) : Statistic(operand.shape) {
    plugin::copy(operand, view());
  }

  View view() const {
    return View::dense(values_.data(), plugin::to_dtype(plugin::FloatType::f32), shape_);
  }
  double operator[](std::size_t index) const { return values_[index]; }

  // Each value becomes rule(its index).
  template <class Rule>
  const Statistic& assign(Rule rule) {
    for (std::size_t index = 0; index < values_.size(); ++index) {
      values_[index] = static_cast<float>(rule(index));
    }
    return *this;
  }

 private:
  Shape shape_;
  std::vector<float> values_;
};

template <class Rule>
void write(const View& operand, Rule rule) {
  plugin::copy(Statistic(operand.shape).assign(rule).view(), operand);
}

// The primitives of one kind. with_settings(create) calls create with what precedes the flags.
template <class Forward, class Backward>
Primitives describe_pass(const Layouts& at, Flags flags, const auto& with_settings) {
  const Layout x = at[DNNL_ARG_SRC];
  const auto forward = [&](const Layout& y) {
    return with_settings([&](const auto&... settings) {
      return describe<Forward>(kTraining, GRADGATE_BOTH_LAYOUTS(x, y), settings..., flags);
    });
  };
  if (at[DNNL_ARG_DIFF_DST].is_zero()) return {forward(at[DNNL_ARG_DST])};
  const bool has_parameters = (flags & (Flags::use_scale | Flags::use_shift)) != Flags::none;
  return {with_settings([&](const auto&... settings) {
    return describe_backward<Backward>(
        forward(x), has_parameters ? dnnl::prop_kind::backward : dnnl::prop_kind::backward_data,
        GRADGATE_BOTH_LAYOUTS(at[DNNL_ARG_DIFF_SRC], at[DNNL_ARG_DIFF_DST]), x, settings..., flags);
  })};
}

void launch_batch_norm(const Launcher& launcher, const plugin::BatchNormSettings& settings,
                       const Operands& operands) {
  const Flags flags = Flags::use_scale | Flags::use_shift |
                      (settings.is_training ? Flags::none : Flags::use_global_stats);
  launcher.run(operands, [&](const Layouts& at) {
    return describe_pass<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
        at, flags,
        [&](const auto& create) { return create(static_cast<float>(settings.epsilon)); });
  });
}

View channels_second(const plugin::BatchNormSettings& settings, const gradgate_operand* operand) {
  View view = View::of(*operand);
  if (settings.channel_axis == 1) return view;
  return view.permuted(view.rank() == 4 ? Shape{0, 3, 1, 2} : Shape{0, 4, 1, 2, 3});
}

void require_variance(const plugin::BatchNormSettings& settings) {
  if (settings.saves_inverse_deviation) throw_unsupported("oneDNN saves the variance");
}

// Adds the weight and the bias, where they are given, with their gradients.
Flags add_parameters(const Arguments& given, const Shape& shape, Operands& operands) {
  Flags flags = Flags::none;
  for (std::size_t index = 1; index < given.inputs.size(); ++index) {
    if (given.inputs[index].is_absent()) continue;
    const bool is_scale = index == 1;
    flags |= is_scale ? Flags::use_scale : Flags::use_shift;
    operands.push_back(
        input(is_scale ? DNNL_ARG_SCALE : DNNL_ARG_SHIFT, given.inputs[index], shape));
    if (!given.is_backward) continue;
    operands.push_back(
        output(is_scale ? DNNL_ARG_DIFF_SCALE : DNNL_ARG_DIFF_SHIFT, given.outputs[index], shape));
  }
  return flags;
}

}  // namespace

void run_batch_norm(const Launcher& launcher, const gradgate_call& call) {
  const plugin::BatchNormCall given = plugin::read_batch_norm(call);
  require_variance(given);
  if (given.count == 0) throw_unsupported("oneDNN gives no statistics of nothing");
  const View mean = View::of(*(given.is_training ? given.saved_mean : given.mean));
  const View variance = View::of(*(given.is_training ? given.saved_statistic : given.variance));
  launch_batch_norm(launcher, given,
                    {input(DNNL_ARG_SRC, channels_second(given, given.x)),
                     output(DNNL_ARG_DST, channels_second(given, given.y)),
                     input(DNNL_ARG_SCALE, View::of(*given.scale)),
                     input(DNNL_ARG_SHIFT, View::of(*given.offset)),
                     {DNNL_ARG_MEAN, mean, {}, given.is_training},
                     {DNNL_ARG_VARIANCE, variance, {}, given.is_training}});

  const auto average = [&](const gradgate_operand* result, const gradgate_operand* running,
                           const View& own, double correction) {
    if (!given.is_training) return plugin::copy(own, View::of(*result));
    const Statistic batch(own);
    const Statistic past(given.reads_running_statistics ? View::of(*running) : own);
    write(View::of(*result), [&](std::size_t channel) {
      const double value = batch[channel] * correction;
      if (!given.reads_running_statistics) return value;
      return (1 - given.average_factor) * past[channel] + given.average_factor * value;
    });
  };
  const auto count = static_cast<double>(given.count);
  average(given.batch_mean, given.mean, mean, 1);
  average(given.batch_variance, given.variance, variance, count / std::max(count - 1, 1.0));
}

void run_batch_norm_grad(const Launcher& launcher, const gradgate_call& call) {
  const plugin::BatchNormGradCall given = plugin::read_batch_norm_grad(call);
  require_variance(given);
  launch_batch_norm(launcher, given,
                    {input(DNNL_ARG_SRC, channels_second(given, given.x)),
                     input(DNNL_ARG_DIFF_DST, channels_second(given, given.y_backprop)),
                     output(DNNL_ARG_DIFF_SRC, channels_second(given, given.x_backprop)),
                     input(DNNL_ARG_SCALE, View::of(*given.scale)),
                     // Unread, but version 2.6 insists on it.
                     input(DNNL_ARG_SHIFT, View::of(*given.scale)),
                     input(DNNL_ARG_MEAN, View::of(*given.saved_mean)),
                     input(DNNL_ARG_VARIANCE, View::of(*given.saved_statistic)),
                     output(DNNL_ARG_DIFF_SCALE, View::of(*given.scale_backprop)),
                     output(DNNL_ARG_DIFF_SHIFT, View::of(*given.offset_backprop))});
}

void run_normalisation(const Launcher& launcher, const Arguments& given) {
  const plugin::NormalisedRows rows(given);
  const auto epsilon = static_cast<float>(given.real("epsilon"));
  const Shape statistics = rows.statistics.empty() ? Shape{1} : rows.statistics;
  // Layer normalisation runs over one last axis.
  const bool has_groups = !given.has("normalized_rank");
  Shape shape = has_groups ? given.y_shape : statistics;
  if (!has_groups) shape.push_back(rows.length);

  Operands operands = {
      input(DNNL_ARG_SRC, given.inputs[0], shape),
      output(given.is_backward ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, given.outputs[0], shape)};
  if (given.is_backward) operands.push_back(input(DNNL_ARG_DIFF_DST, given.dy, shape));
  const Flags flags = add_parameters(given, {plugin::product(rows.parameters)}, operands);
  const bool centres = given.statistics.size() == 2;
  if (centres) {
    operands.push_back({DNNL_ARG_MEAN, given.statistics[0], statistics, !given.is_backward});
  }
  // A forward starts from the output's old bytes, so that a variance left unwritten shows.
  const Statistic inverse(given.statistics.back());
  Statistic variance = inverse;
  if (given.is_backward) {
    variance.assign([&](std::size_t row) {
      const double value = 1 / (inverse[row] * inverse[row]) - epsilon;
      if (value > FLT_MAX) throw_unsupported("oneDNN takes the variance, which is past f32");
      return value;
    });
  }
  operands.push_back({DNNL_ARG_VARIANCE, variance.view(), statistics, !given.is_backward});

  launcher.run(operands, [&](const Layouts& at) {
    Flags own = flags;
#if GRADGATE_ONEDNN_HAS_LATER_OPS
    if (!centres) own |= Flags::rms_norm;
    if (has_groups) {
      return describe_pass<dnnl::group_normalization_forward, dnnl::group_normalization_backward>(
          at, own, [&](const auto& create) { return create(rows.groups, epsilon); });
    }
#endif
    return describe_pass<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
        at, own, [&](const auto& create) { return create(at[DNNL_ARG_VARIANCE], epsilon); });
  });
  if (given.is_backward) return;
  write(given.statistics.back(),
        [&](std::size_t row) { return 1 / std::sqrt(variance[row] + epsilon); });
}

}  // namespace gradgate::onednn
