// softmax, log_softmax, logsumexp and cross_entropy.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/softmax_kernels.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
struct Logits : SoftmaxKernels<T> {
  struct Summary {
    T largest;
    T total;  // Of exp(x - largest). NaN if any logit is, or if the largest is infinite.
  };

  explicit Logits(Target target) : SoftmaxKernels<T>(SoftmaxKernels<T>::of(target)) {}

  Summary summarize(const T* row, std::int64_t length, T* powers = nullptr) const {
    const T shift = this->largest(row, length);
    return {shift, static_cast<T>(this->exponentials(row, length, shift, 1, powers))};
  }
};

template <class T>
void softmax_forward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Source<T> x(context, given.inputs[0].with_last(rows.axes));
  const Result<T> y(context, given.outputs[0].with_last(rows.axes));
  const Logits<T> logits(context.target);
  const bool is_log = given.op == "log_softmax", streams = y.streams(x.data());
  const RowRule<T> shifted(context.target, "a - p - q");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const T* from = x.data() + row * rows.length;
    T* to = y.data() + row * rows.length;
    if (is_log) {
      const auto [largest, total] = logits.summarize(from, rows.length);
      return shifted.map({{from}, {largest, std::log(total)}}, rows.length, to, streams);
    }
    const Scratch<T> scratch(streams ? rows.length : 0);
    T* powers = streams ? scratch.data() : to;
    logits.scale(powers, rows.length, 1 / logits.summarize(from, rows.length, powers).total, to,
                 streams);
  });
  y.commit();
}

template <class T>
void softmax_backward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Source<T> y(context, given.inputs[0].with_last(rows.axes));
  const Source<T> dy(context, given.dy.with_last(rows.axes));
  const Result<T> dx(context, given.outputs[0].with_last(rows.axes));
  const Logits<T> logits(context.target);
  const bool is_log = given.op == "log_softmax", streams = dx.streams(dy.data());
  const RowRule<T> plain(context.target, "a"), of_log(context.target, "b - exp(a) * p");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    const T* upstream = dy.data() + start;
    if (!is_log)
      return logits.gradient(y.data() + start, upstream, rows.length, 1, dx.data() + start,
                             streams);
    const auto total = static_cast<T>(plain.sum({{upstream}}, rows.length));
    of_log.map({{y.data() + start, upstream}, {total}}, rows.length, dx.data() + start, streams);
  });
  dx.commit();
}

template <class T>
void logsumexp(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Source<T> x(context, given.inputs[0].with_last(rows.axes));
  const Source<T> dy(context, given.dy);
  const View& output = given.outputs[0];
  const Result<T> result(context, given.is_backward ? output.with_last(rows.axes) : output);
  const Logits<T> logits(context.target);
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const T* from = x.data() + row * rows.length;
    T* powers = given.is_backward ? result.data() + row * rows.length : nullptr;
    const auto [largest, total] = logits.summarize(from, rows.length, powers);
    if (given.is_backward) return logits.scale(powers, rows.length, dy[row] / total, powers, false);
    const auto is_nan = [](T logit) { return std::isnan(logit); };
    const bool is_infinite = std::isinf(largest) && std::none_of(from, from + rows.length, is_nan);
    result[row] = is_infinite ? largest : largest + std::log(total);
  });
  result.commit();
}

template <class T>
void run_softmax(const Context& context, const Arguments& given) {
  if (given.op == "logsumexp") return logsumexp<T>(context, given);
  given.is_backward ? softmax_backward<T>(context, given) : softmax_forward<T>(context, given);
}

template <class T>
class CrossEntropy {
 public:
  CrossEntropy(const Context& context, const Arguments& given)
      : context_(context),
        given_(given),
        rows_(given.inputs[0].shape, class_axis(given)),
        x_(context, given.inputs[0].with_last(rows_.axes)),
        weights_(context, given.inputs[2], {rows_.length}, 1),
        ignored_(given.integer("ignore_index")),
        targets_(read_indices(given.inputs[1], rows_.length, ignored_)),
        smoothing_(given.real("label_smoothing")),
        logits_(context.target) {
    if (given.text("reduction") != "mean") return;
    CompensatedSum total;
    for (const std::int64_t target : targets_) total.add(target == ignored_ ? 0 : weights_[target]);
    divisor_ = total.value();
  }

  void forward() const {
    const RowRule<T> weighted(context_.target, "(a - p - q) * b");
    Totals losses(rows_.count);
    for_each_item(context_, rows_.count, rows_.length, [&](std::int64_t row) {
      const std::int64_t target = targets_[row];
      if (target == ignored_) return;
      const T* x = x_.data() + row * rows_.length;
      const auto [largest, total] = logits_.summarize(x, rows_.length);
      const T log_total = std::log(total);
      losses[row].add((1 - smoothing_) * weights_[target] * (log_total - (x[target] - largest)));
      if (smoothing_ == 0) return;
      losses[row].add(-even_share() *
                      weighted.sum({{x, weights_.data()}, {largest, log_total}}, rows_.length));
    });
    if (given_.reduces()) {
      CompensatedSum total;
      for (const CompensatedSum& loss : losses) total.add(loss.value());
      losses = {{total.value() / divisor_}};
    }
    store_totals<T>(context_, losses, given_.outputs[0]);
  }

  void backward() const {
    const Source<T> dy(context_, given_.dy.broadcast_to(given_.inputs[1].shape));
    const Result<T> dx(context_, given_.outputs[0].with_last(rows_.axes));
    const RowRule<T> finish(context_.target, "a * p - b * q");
    const bool streams = dx.streams(x_.data());
    const double spread =
        even_share() * RowRule<T>(context_.target, "a").sum({{weights_.data()}}, rows_.length);
    for_each_item(context_, rows_.count, rows_.length, [&](std::int64_t row) {
      const T* x = x_.data() + row * rows_.length;
      T* gradient = dx.data() + row * rows_.length;
      const std::int64_t target = targets_[row];
      if (target == ignored_) return std::fill(gradient, gradient + rows_.length, T(0));
      const Scratch<T> powers(rows_.length);
      const T total = logits_.summarize(x, rows_.length, powers.data()).total;
      const double scale = dy[row] / divisor_;
      const double own = (1 - smoothing_) * weights_[target];
      const auto gain = static_cast<T>(scale * (own + spread) / total);
      const auto loss = static_cast<T>(scale * even_share());
      finish.map({{powers.data(), weights_.data()}, {gain, loss}}, rows_.length, gradient, streams);
      gradient[target] =
          powers.data()[target] * gain - weights_[target] * loss - static_cast<T>(scale * own);
    });
    dx.commit();
  }

 private:
  static std::vector<bool> class_axis(const Arguments& given) {
    std::vector<bool> axes(given.inputs[0].rank());
    axes[1] = true;
    return axes;
  }

  double even_share() const { return smoothing_ / static_cast<double>(rows_.length); }

  const Context& context_;
  const Arguments& given_;
  RowLayout rows_;
  Source<T> x_, weights_;
  std::int64_t ignored_;
  std::vector<std::int64_t> targets_;
  double smoothing_;
  double divisor_ = 1;
  Logits<T> logits_;
};

template <class T>
void run_cross_entropy(const Context& context, const Arguments& given) {
  const CrossEntropy<T> op(context, given);
  given.is_backward ? op.backward() : op.forward();
}

}  // namespace

void softmax(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_softmax<float>, run_softmax<double>);
}

void cross_entropy(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_cross_entropy<float>, run_cross_entropy<double>);
}

}  // namespace gradgate::cpu
