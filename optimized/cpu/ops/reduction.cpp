// sum, mean, var, amax, amin, prod, cumsum and cumprod.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
class Reduction {
 public:
  Reduction(const Context& context, const Arguments& given, std::int64_t length)
      : op_(given.op),
        length_(length),
        count_(static_cast<double>(length)),
        freedom_(given.has("correction") ? std::max(count_ - given.real("correction"), 0.0) : 0),
        plain_(context.target, "a"),
        squares_(context.target, "(a - p)^2"),
        centred_(context.target, "(a - p) * q"),
        matching_(context.target, "a == p") {}

  T reduce(const Pieces<T>& input, std::int64_t start) const {
    if (op_ == "amax" || op_ == "amin") {
      constexpr std::int64_t kLongPiece = 4 * kPiece;
      const Scratch<T> extremes(divide_up(length_, kLongPiece));
      for (std::int64_t done = 0; done < length_; done += kLongPiece) {
        const std::int64_t count = std::min(kLongPiece, length_ - done);
        extremes.data()[done / kLongPiece] =
            extreme(InputPiece(input, start + done, count).data(), count);
      }
      return extreme(extremes.data(), divide_up(length_, kLongPiece));
    }
    const InputPiece row(input, start, length_);
    const T* x = row.data();
    if (op_ == "var") return variance(x);
    if (op_ == "mean") return mean(x);
    double product = 1;
    for (std::int64_t step = 0; step < length_; ++step) product *= x[step];
    return static_cast<T>(product);
  }

  void spread(const T* x, T dy, T* dx) const {
    if (op_ == "var") {
      centred_.map({{x}, {mean(x), static_cast<T>(2.0 * dy / freedom_)}}, length_, dx);
    } else if (op_ == "amax" || op_ == "amin") {
      const T chosen = extreme(x, length_);
      const double ties = matching_.sum({{x}, {chosen, 1}}, length_);
      matching_.map({{x}, {chosen, static_cast<T>(dy / ties)}}, length_, dx);
    } else {
      T partial = dy;
      for (std::int64_t step = 0; step < length_; partial *= x[step++]) dx[step] = partial;
      partial = 1;
      for (std::int64_t step = length_; step-- > 0; partial *= x[step]) dx[step] *= partial;
    }
  }

 private:
  T extreme(const T* x, std::int64_t count) const {
    if (op_ == "amax") return plain_.largest(x, count);
    const Scratch<T> negated(count);
    centred_.map({{x}, {0, -1}}, count, negated.data());
    return -plain_.largest(negated.data(), count);
  }

  T mean(const T* x) const {
    const double sum = plain_.total(x, length_);
    const auto moments = std::isfinite(sum) ? std::nullopt : rescaled_row_moments(x, length_, true);
    return static_cast<T>(moments ? moments->mean : sum / count_);
  }

  T variance(const T* x) const {
    const double sum = squares_.sum({{x}, {mean(x)}}, length_);
    const auto moments = std::isfinite(sum) ? std::nullopt : rescaled_row_moments(x, length_, true);
    return static_cast<T>(moments ? moments->variance(freedom_) : sum / freedom_);
  }

  std::string_view op_;
  std::int64_t length_;
  double count_, freedom_;
  RowRule<T> plain_, squares_, centred_, matching_;
};

template <class T>
void running_sums(const Context& context, const Arguments& given) {
  const RowLayout rows(given);
  const Pieces<T> input(context,
                        (given.is_backward ? given.dy : given.inputs[0]).with_last(rows.axes));
  const Pieces<T> output(context, given.outputs[0].with_last(rows.axes));
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const InputPiece from(input, row * rows.length, rows.length);
    const OutputPiece to(output, row * rows.length, rows.length);
    const T* terms = from.data();
    T* sums = to.data();
    const std::int64_t step = given.is_backward ? -1 : 1,
                       end = given.is_backward ? -1 : rows.length;
    CompensatedSum sum;
    for (std::int64_t index = given.is_backward ? rows.length - 1 : 0; index != end;
         index += step) {
      // A sum of floats needs no compensation in double.
      sizeof(T) == 8 ? sum.add(terms[index]) : void(sum.rounded += terms[index]);
      sums[index] = static_cast<T>(sizeof(T) == 8 ? sum.value() : sum.rounded);
    }
    to.commit();
  });
}

// In a type of more range, so that a product that underflows or overflows can come back.
template <class T>
void running_products(const Context& context, const Arguments& given) {
  using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;
  const RowLayout rows(given);
  const Source<T> x(context, given.inputs[0].with_last(rows.axes));
  const Source<T> dy(context, given.is_backward ? given.dy.with_last(rows.axes) : given.dy);
  const Result<T> result(context, given.outputs[0].with_last(rows.axes));
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    std::vector<Wide> products(rows.length + 1, 1);
    for (std::int64_t step = 0; step < rows.length; ++step)
      products[step + 1] = products[step] * x[start + step];
    Wide later = 0;
    for (std::int64_t step = rows.length; step-- > 0;) {
      if (given.is_backward) later += dy[start + step];
      result[start + step] =
          static_cast<T>(given.is_backward ? products[step] * later : products[step + 1]);
      later *= x[start + step];
    }
  });
  result.commit();
}

template <class T>
void run_reduction(const Context& context, const Arguments& given) {
  if (given.op == "cumprod") return running_products<T>(context, given);
  if (given.op == "cumsum") return running_sums<T>(context, given);
  const RowLayout rows(given);
  const View& output = given.outputs[0];
  if (given.op == "sum" || given.op == "mean") {
    const auto divisor = static_cast<double>(given.op == "mean" ? rows.length : 1);
    if (given.is_backward) return spread_evenly<T>(context, given.dy, rows.axes, output, divisor);
    // A mean whose sum has overflowed is taken again below.
    if (store_sums<T>(context, given.inputs[0], rows.axes, output, divisor) || given.op == "sum")
      return;
  }
  const Reduction<T> op(context, given, rows.length);
  const Pieces<T> x(context, given.inputs[0].with_last(rows.axes));
  if (!given.is_backward) {
    const Result<T> y(context, output);
    for_each_item(context, rows.count, rows.length,
                  [&](std::int64_t row) { y[row] = op.reduce(x, row * rows.length); });
    return y.commit();
  }
  const Source<T> dy(context, given.dy);
  const Pieces<T> dx(context, output.with_last(rows.axes));
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const InputPiece from(x, row * rows.length, rows.length);
    const OutputPiece to(dx, row * rows.length, rows.length);
    op.spread(from.data(), dy[row], to.data());
    to.commit();
  });
}

// Sums and maxima along dense rows read bf16 as it is.
void run_bf16_reduction(const Context& context, const Arguments& given) {
  constexpr std::int64_t kShortestRow = 32;
  const bool is_maximum = given.op == "amax";
  if (given.is_backward || !(is_maximum || given.op == "sum" || given.op == "mean"))
    return run_reduction<float>(context, given);
  const RowLayout rows(given);
  const View x = given.inputs[0].with_last(rows.axes);
  if (!x.is_dense() || rows.length < kShortestRow) return run_reduction<float>(context, given);
  const RowRule<Bf16> plain(context.target, "a");
  const auto divisor = static_cast<double>(given.op == "mean" ? rows.length : 1);
  const Result<float> y(context, given.outputs[0]);
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const Bf16* terms = static_cast<const Bf16*>(x.data) + row * rows.length;
    y[row] = is_maximum ? plain.largest(terms, rows.length)
                        : static_cast<float>(plain.total(terms, rows.length) / divisor);
  });
  const bool may_have_overflowed =
      given.op == "mean" &&
      !std::all_of(y.data(), y.data() + rows.count, [](float mean) { return std::isfinite(mean); });
  may_have_overflowed ? run_reduction<float>(context, given) : y.commit();
}

}  // namespace

void reduction(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_reduction<float>, run_reduction<double>, run_bf16_reduction);
}

}  // namespace gradgate::cpu
