// softmax, log_softmax, logsumexp and cross_entropy.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
struct Logits {
  struct Summary {
    T largest;
    T total;  // Of exp(x - largest).
  };

  RowRule<T> exponentials;

  explicit Logits(Target target) : exponentials(target, "exp(a - p) * q") {}

  Summary summarize(const T* row, std::int64_t length) const {
    const T largest = exponentials.largest(row, length);
    return {largest, static_cast<T>(exponentials.sum({{row}, {largest, 1}}, length))};
  }
};

template <class T>
void softmax_forward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Source<T> x(context, given.inputs[0].with_last(rows.axes));
  const Result<T> y(context, given.outputs[0].with_last(rows.axes));
  const Logits<T> logits(context.target);
  const bool is_log = given.op == "log_softmax";
  const RowRule<T> plain(context.target, "a");
  const RowRule<T> finish(context.target, is_log ? "a - p - q" : "a * p");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const T* from = x.data() + row * rows.length;
    T* to = y.data() + row * rows.length;
    if (is_log) {
      const auto [largest, total] = logits.summarize(from, rows.length);
      return finish.map({{from}, {largest, std::log(total)}}, rows.length, to);
    }
    logits.exponentials.map({{from}, {plain.largest(from, rows.length), 1}}, rows.length, to);
    finish.map({{to}, {static_cast<T>(1 / plain.sum({{to}}, rows.length))}}, rows.length, to);
  });
  y.commit();
}

template <class T>
void softmax_backward(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Source<T> y(context, given.inputs[0].with_last(rows.axes));
  const Source<T> dy(context, given.dy.with_last(rows.axes));
  const Result<T> dx(context, given.outputs[0].with_last(rows.axes));
  const bool is_log = given.op == "log_softmax";
  const RowRule<T> terms(context.target, is_log ? "a" : "mul");
  const RowRule<T> finish(context.target, is_log ? "b - exp(a) * p" : "(a - p) * b");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    RowOperands<T> operands{{dy.data() + start, y.data() + start}};
    operands.constants[0] = static_cast<T>(terms.sum(operands, rows.length));
    if (is_log) std::swap(operands.rows[0], operands.rows[1]);
    finish.map(operands, rows.length, dx.data() + start);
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
    const std::int64_t start = row * rows.length;
    const auto [largest, total] = logits.summarize(x.data() + start, rows.length);
    if (given.is_backward) {
      logits.exponentials.map({{x.data() + start}, {largest, dy[row] / total}}, rows.length,
                              result.data() + start);
    } else {
      result[row] = std::isinf(largest) ? largest : largest + std::log(total);
    }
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
    const RowRule<T> finish(context_.target, "exp(a - p) * q - b * r");
    const double spread =
        even_share() * RowRule<T>(context_.target, "a").sum({{weights_.data()}}, rows_.length);
    for_each_item(context_, rows_.count, rows_.length, [&](std::int64_t row) {
      const T* x = x_.data() + row * rows_.length;
      T* gradient = dx.data() + row * rows_.length;
      const std::int64_t target = targets_[row];
      if (target == ignored_) return std::fill(gradient, gradient + rows_.length, T(0));
      const auto [largest, total] = logits_.summarize(x, rows_.length);
      const double scale = dy[row] / divisor_;
      const double own = (1 - smoothing_) * weights_[target];
      finish.map({{x, weights_.data()},
                  {largest, static_cast<T>(scale * (own + spread) / total),
                   static_cast<T>(scale * even_share())}},
                 rows_.length, gradient);
      gradient[target] -= static_cast<T>(scale * own);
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
