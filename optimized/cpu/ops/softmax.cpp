// softmax, log_softmax, logsumexp and cross_entropy.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/softmax_kernels.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

template <class S, class T = Computed<S>>
struct Logits : SoftmaxKernels<S> {
  struct Summary {
    T largest;
    T total;  // Of exp(x - largest). NaN if any logit is, or if the largest is infinite.
  };

  explicit Logits(Target target) : SoftmaxKernels<S>(SoftmaxKernels<S>::of(target)) {}

  Summary summarize(const S* row, std::int64_t length, T* powers = nullptr) const {
    const T shift = this->largest(row, length);
    return {shift, static_cast<T>(this->exponentials(row, length, shift, 1, powers))};
  }
};

template <class S, class T = Computed<S>>
void softmax_forward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Pieces<S> x(context, given.inputs[0].with_last(rows.axes));
  const Pieces<S> y(context, given.outputs[0].with_last(rows.axes));
  const Logits<S> logits(context.target);
  const bool is_log = given.op == "log_softmax", streams = y.streams(x);
  const RowRule<S> shifted(context.target, "a - p - q");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const InputPiece from(x, row * rows.length, rows.length);
    const OutputPiece to(y, row * rows.length, rows.length);
    if (is_log) {
      const auto [largest, total] = logits.summarize(from.data(), rows.length);
      shifted.map({{from.data()}, {largest, std::log(total)}}, rows.length, to.data(), streams);
    } else {
      const Scratch<T> scratch(rows.length);
      T* powers = scratch.data();
      if constexpr (std::is_same_v<S, T>) powers = streams ? powers : to.data();
      const T total = logits.summarize(from.data(), rows.length, powers).total;
      logits.scale(powers, rows.length, 1 / total, to.data(), streams);
    }
    to.commit();
  });
}

template <class S, class T = Computed<S>>
void softmax_backward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Pieces<S> y(context, given.inputs[0].with_last(rows.axes));
  const Pieces<S> dy(context, given.dy.with_last(rows.axes));
  const Pieces<S> dx(context, given.outputs[0].with_last(rows.axes));
  const Logits<S> logits(context.target);
  const bool is_log = given.op == "log_softmax", streams = dx.streams(dy);
  const RowRule<S> of_log(context.target, "b - exp(a) * p");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    const InputPiece saved(y, start, rows.length), upstream(dy, start, rows.length);
    const OutputPiece to(dx, start, rows.length);
    if (is_log) {
      const auto total = static_cast<T>(of_log.total(upstream.data(), rows.length));
      of_log.map({{saved.data(), upstream.data()}, {total}}, rows.length, to.data(), streams);
    } else {
      logits.gradient(saved.data(), upstream.data(), rows.length, 1, to.data(), streams);
    }
    to.commit();
  });
}

template <class T>
void logsumexp(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Pieces<T> x(context, given.inputs[0].with_last(rows.axes));
  const Logits<T> logits(context.target);
  if (given.is_backward) {
    const Source<T> dy(context, given.dy);
    const Pieces<T> dx(context, given.outputs[0].with_last(rows.axes));
    return for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
      const InputPiece from(x, row * rows.length, rows.length);
      const OutputPiece to(dx, row * rows.length, rows.length);
      const T total = logits.summarize(from.data(), rows.length, to.data()).total;
      logits.scale(to.data(), rows.length, dy[row] / total, to.data(), false);
      to.commit();
    });
  }
  const Result<T> y(context, given.outputs[0]);
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const InputPiece piece(x, row * rows.length, rows.length);
    const T* from = piece.data();
    const auto [largest, total] = logits.summarize(from, rows.length);
    const auto is_nan = [](T logit) { return std::isnan(logit); };
    const bool is_infinite = std::isinf(largest) && std::none_of(from, from + rows.length, is_nan);
    y[row] = is_infinite ? largest : largest + std::log(total);
  });
  y.commit();
}

template <class S>
void run_softmax(const Context& context, const Arguments& given) {
  if (given.op == "logsumexp") return logsumexp<Computed<S>>(context, given);
  given.is_backward ? softmax_backward<S>(context, given) : softmax_forward<S>(context, given);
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
      const InputPiece logits(x_, row * rows_.length, rows_.length);
      const T* x = logits.data();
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
    const Pieces<T> dx(context_, given_.outputs[0].with_last(rows_.axes));
    const RowRule<T> finish(context_.target, "a * p - b * q");
    const bool streams = dx.streams(x_);
    const double spread = even_share() * finish.total(weights_.data(), rows_.length);
    for_each_item(context_, rows_.count, rows_.length, [&](std::int64_t row) {
      const OutputPiece to(dx, row * rows_.length, rows_.length);
      T* gradient = to.data();
      const std::int64_t target = targets_[row];
      if (target == ignored_) {
        fill_with(gradient, rows_.length, T(0));
        return to.commit();
      }
      const InputPiece x(x_, row * rows_.length, rows_.length);
      const Scratch<T> powers(rows_.length);
      const T total = logits_.summarize(x.data(), rows_.length, powers.data()).total;
      const double scale = dy[row] / divisor_;
      const double own = (1 - smoothing_) * weights_[target];
      const auto gain = static_cast<T>(scale * (own + spread) / total);
      const auto loss = static_cast<T>(scale * even_share());
      finish.map({{powers.data(), weights_.data()}, {gain, loss}}, rows_.length, gradient, streams);
      gradient[target] =
          powers.data()[target] * gain - weights_[target] * loss - static_cast<T>(scale * own);
      to.commit();
    });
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
  Pieces<T> x_;
  Source<T> weights_;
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
  run_in_type(context, call, run_softmax<float>, run_softmax<double>, run_softmax<Bf16>);
}

void cross_entropy(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_cross_entropy<float>, run_cross_entropy<double>);
}

}  // namespace gradgate::cpu
