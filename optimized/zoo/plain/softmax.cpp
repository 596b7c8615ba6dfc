// softmax with a running maximum, and cross-entropy.

#include <array>
#include <utility>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

// Replaces logits by their weights, or by the logarithms of those.
void normalise(const Job& job, std::span<double> row, bool is_log) {
  double largest = job.fault == "softmax_unshifted" ? 0 : -HUGE_VAL;
  double total = 0;
  for (const double x : row) {
    if (x == -HUGE_VAL && job.fault != "masked_first_logit") continue;
    const double next = job.fault == "softmax_unshifted" ? 0 : std::max(largest, x);
    total = job.round(job.round(total * job.round(std::exp(job.round(largest - next)))) +
                      job.round(std::exp(job.round(x - next))));
    largest = next;
  }
  const double log_total = job.round(std::log(total));
  for (double& x : row) {
    x = job.fault == "subtracts_logsumexp" ? x - job.round(largest + log_total)
        : is_log                           ? job.round(x - largest) - log_total
                                           : job.round(std::exp(job.round(x - largest))) / total;
    x = job.round(x);
  }
}

void softmax(const Job& job) {
  const std::vector<bool> axes = job.axes();
  const auto length = static_cast<std::size_t>(job.inputs[0].shape[job.axis()]);
  Values values = read(job.inputs[0].with_last(axes));
  const Values dy = job.is_backward ? read(job.dy.with_last(axes)) : Values();
  const std::size_t summed =
      job.fault == "softmax_dot_skips_tail" && length > 32 ? length / 32 * 32 : length;
  for (std::size_t start = 0; start < values.size(); start += length) {
    if (!job.is_backward) {
      normalise(job, std::span(values).subspan(start, length), job.op == "log_softmax");
      continue;
    }
    double dot = 0;
    for (std::size_t at = start; at < start + summed; ++at)
      dot = job.round(dot + job.round(dy[at] * values[at]));
    for (std::size_t at = start; at < start + length; ++at)
      values[at] = job.round(values[at] * job.round(dy[at] - dot));
  }
  write(job.outputs[0].with_last(axes), values);
}

void cross_entropy_gradient(const Job& job) {
  std::vector<bool> axes(job.inputs[0].rank());
  axes[1] = true;
  const std::int64_t classes = job.inputs[0].shape[1];
  Values dx = read(job.inputs[0].with_last(axes));
  const Values targets = read(job.inputs[1]);
  const Values weights = read_or(job.inputs[2], {classes}, 1);
  const Values dy = read(job.dy.broadcast_to(job.inputs[1].shape));
  const auto ignored = static_cast<double>(job.integer("ignore_index"));
  const double smoothing = job.real("label_smoothing");
  double divisor = 0;
  for (const double target : targets) {
    divisor += target != ignored ? weights.at(static_cast<std::size_t>(target))
                                 : job.fault == "mean_counts_ignored_rows";
  }
  if (job.text("reduction") != "mean") divisor = 1;
  for (std::size_t place = 0; place < targets.size(); ++place) {
    const std::span row = std::span(dx).subspan(place * classes, classes);
    normalise(job, row, false);
    const auto share = [&](std::int64_t label) {
      return weights[label] * (1 - smoothing) * (static_cast<double>(label) == targets[place]) +
             (job.fault == "smoothing_ignores_weights" ? 1 : weights[label]) * smoothing /
                 static_cast<double>(classes);
    };
    double total = 0;
    for (std::int64_t label = 0; label < classes; ++label) total += share(label);
    for (std::int64_t label = 0; label < classes; ++label) {
      row[label] =
          targets[place] == ignored ? 0 : (row[label] * total - share(label)) * dy[place] / divisor;
    }
  }
  write(job.outputs[0].with_last(axes), dx);
}

// As PyTorch's nll_loss2d on CUDA: log-probabilities are stored, and so is each block's share.
void cross_entropy_in_blocks(const Job& job) {
  constexpr std::size_t kBlock = 8;
  std::vector<bool> axes(job.inputs[0].rank());
  axes[1] = true;
  const std::int64_t classes = job.inputs[0].shape[1];
  Values logits = read(job.inputs[0].with_last(axes));
  const Values targets = read(job.inputs[1]), weights = read_or(job.inputs[2], {classes}, 1);
  const double smoothing = job.real("label_smoothing");
  Values losses(targets.size());
  std::array<double, 2> block{}, total{};  // The loss and the weight.
  for (std::size_t place = 0; place < targets.size(); ++place) {
    if (targets[place] != static_cast<double>(job.integer("ignore_index"))) {
      const std::span row = std::span(logits).subspan(place * classes, classes);
      normalise(job, row, true);
      const auto loss_at = [&](std::int64_t label) {
        return -weights.at(label) * job.round_to_storage(row[label]);
      };
      const auto target = static_cast<std::int64_t>(targets[place]);
      losses[place] = (1 - smoothing) * loss_at(target);
      for (std::int64_t label = 0; smoothing > 0 && label < classes; ++label)
        losses[place] += smoothing / static_cast<double>(classes) * loss_at(label);
      block = {block[0] + losses[place], block[1] + weights[target]};
    }
    if ((place + 1) % kBlock != 0 && place + 1 < targets.size()) continue;
    for (const std::size_t sum : {0, 1}) {
      total[sum] = job.round(total[sum] + job.round_to_storage(std::exchange(block[sum], 0)));
      if (job.fault == "loss_blocks_added_in_storage")
        total[sum] = job.round_to_storage(total[sum]);
    }
  }
  write(job.outputs[0], job.reduces()
                            ? Values{total[0] / (job.text("reduction") == "mean" ? total[1] : 1)}
                            : losses);
}

void run(const Job& job) {
  if (job.op != "cross_entropy") return softmax(job);
  job.is_backward ? cross_entropy_gradient(job) : cross_entropy_in_blocks(job);
}

}  // namespace

void add_softmax(std::vector<Kernel>& kernels) {
  add_family(
      kernels, run, {"online_softmax", "softmax*", "one pass with a running maximum"},
      {{"softmax_unshifted", "softmax", "does not subtract the maximum"},
       {"masked_first_logit", "softmax", "takes exp(-inf - -inf) when a row begins masked"},
       {"subtracts_logsumexp", "log_softmax", "takes x - logsumexp(x)"},
       {"softmax_dot_skips_tail", "softmax_grad", "sums only whole groups of 32"},
       {"mean_counts_ignored_rows", "cross_entropy_grad", "counts ignored rows in the mean"},
       {"smoothing_ignores_weights", "cross_entropy_grad", "smooths without the class weights"},
       {"loss_blocks_added_in_storage", "cross_entropy", "adds its blocks' losses in 16 bits",
        declare_stepwise}});
  add_variants(kernels, run,
               {{"rounds_loss_blocks", "cross_entropy",
                 "stores each block's loss and weight in 16 bits", declare_stepwise}});
}

}  // namespace gradgate::zoo
