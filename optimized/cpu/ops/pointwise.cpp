// Activations, arithmetic with broadcasting, and losses that are taken element by element.

#include <cmath>
#include <optional>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::size_t kRuleRows = std::tuple_size_v<decltype(RowOperands<float>::rows)>;
using RuleViews = std::array<std::optional<View>, kRuleRows>;

// A rule with the tensors that it reads, all taken as S.
template <class S>
class BoundRule {
 public:
  BoundRule(const Context& context, std::string_view name, const RuleViews& views,
            const decltype(RowOperands<S>::constants)& constants)
      : context_(context), rule_(context.target, name), constants_(constants) {
    for (std::size_t row = 0; row < kRuleRows; ++row) {
      if (views[row] && rule_.reads(row)) rows_[row].emplace(context, *views[row]);
    }
  }

  const RowRule<S>& rule() const { return rule_; }

  const S* terms(std::int64_t start, std::int64_t count, S* result, bool streams = false) const {
    alignas(kCacheLine) std::array<std::array<S, kPiece>, kRuleRows> buffers;
    RowOperands<S> operands{{}, constants_};
    for (std::size_t row = 0; row < kRuleRows; ++row) {
      if (rows_[row]) operands.rows[row] = rows_[row]->read(start, count, buffers[row].data());
    }
    rule_.map(operands, count, result, streams);
    return result;
  }

  void store(const View& output, const View& overwritten) const {
    const Pieces<S> result(context_, output);
    const bool streams = result.streams(Pieces<S>(context_, overwritten));
    const bool is_direct = result.is_direct() && std::ranges::all_of(rows_, [](const auto& row) {
                             return !row || row->is_direct();
                           });
    const auto store_piece = [&](std::int64_t start, std::int64_t count) {
      alignas(kCacheLine) std::array<S, kPiece> buffer;
      result.write(start, count, terms(start, count, result.place(start, buffer.data()), streams));
    };
    for_each_piece(context_, output.size(), store_piece, is_direct ? kTaskElements : kPiece);
  }

 private:
  const Context& context_;
  RowRule<S> rule_;
  decltype(RowOperands<S>::constants) constants_;
  std::array<std::optional<Pieces<S>>, kRuleRows> rows_;
};

template <class T>
class Pointwise {
 public:
  Pointwise(const Context& context, const Arguments& given) : context_(context), given_(given) {
    for (std::size_t row = 0; row < given.inputs.size(); ++row) {
      const View& input = given.inputs[row];
      views_[row] = (input.is_absent() ? view_of(&kOne, {}) : input).broadcast_to(shape_);
    }
    T* constant = constants_.data();
    for (const char* name : {"negative_slope", "alpha", "beta", "threshold", "min", "max", "p"}) {
      if (given.has(name)) *constant++ = static_cast<T>(given.real(name));
    }
    if (given.has("approximate") && given.text("approximate") == "tanh") name_ += "_tanh";
    if (given.has("log_target") && given.flag("log_target")) name_ += "_log";
    if (given.has("reduction") && given.text("reduction") == "mean")
      divisor_ = static_cast<double>(size());
    if (given.has("reduction") && given.text("reduction") == "batchmean" && !shape_.empty())
      divisor_ = static_cast<double>(shape_[0]);
  }

  void forward() const {
    if (!given_.reduces()) return map(name_, given_.outputs[0], *views_[0]);
    const Result<T> y(context_, given_.outputs[0]);
    y[0] = static_cast<T>(reduced());
    y.commit();
  }

  void backward() {
    const View& dy = given_.dy;
    if (dy.rank() == 0) share_ = static_cast<T>(Source<T>(context_, dy)[0] / divisor_);
    views_.back() = dy.rank() == 0 ? view_of(&share_, {}).broadcast_to(shape_) : dy;
    for (std::size_t input = 0; input < given_.outputs.size(); ++input) {
      const View& output = given_.outputs[input];
      const std::string name =
          name_ + (given_.receives_output() ? "/y" : "/" + std::to_string(input));
      if (output.size() == size()) {
        map(name, output, *views_.back());
        continue;
      }
      const BoundRule<T> rule(context_, name, views_, constants_);
      const Terms<T> terms = [&](auto start, auto count, T* buffer) {
        return rule.terms(start, count, buffer);
      };
      store_sums<T>(context_, shape_, broadcast_axes(std::ssize(shape_), output), terms, output);
    }
  }

 private:
  static constexpr T kOne = 1;

  std::int64_t size() const { return plugin::product(shape_); }

  double reduced() const {
    const BoundRule<T> bound(context_, name_, views_, constants_);
    CompensatedSum total;
    for_each_piece(context_.single_threaded(), size(), [&](auto start, auto count) {
      alignas(kCacheLine) std::array<T, kPiece> buffer;
      total.add(bound.rule().total(bound.terms(start, count, buffer.data()), count));
    });
    const double sum = total.value();
    if (std::isfinite(sum) || name_ != "mse_loss") return sum / divisor_;
    const Source<T> x(context_, given_.inputs[0].broadcast_to(shape_));
    const Source<T> target(context_, given_.inputs[1].broadcast_to(shape_));
    const auto moments = rescaled_moments<T>(
        size(), false, [&](std::int64_t index) { return x[index] - target[index]; });
    return moments ? moments->variance(divisor_) : sum / divisor_;
  }

  void map(std::string_view name, const View& output, const View& overwritten) const {
    if constexpr (std::is_same_v<T, float>) {
      const auto fits = [](const auto& view) {
        return !view || is_bf16(view->dtype) || view->dtype.bits == 8;
      };
      if (is_bf16(output.dtype) && std::ranges::all_of(views_, fits))
        return BoundRule<Bf16>(context_, name, views_, constants_).store(output, overwritten);
    }
    BoundRule<T>(context_, name, views_, constants_).store(output, overwritten);
  }

  const Context& context_;
  const Arguments& given_;
  std::string name_{given_.op};
  const Shape& shape_ = given_.unreduced_shape;
  RuleViews views_;
  decltype(RowOperands<T>::constants) constants_{};
  T share_ = 0;  // Of a loss's dy, for each element.
  double divisor_ = 1;
};

template <class T>
void run_pointwise(const Context& context, const Arguments& given) {
  Pointwise<T> op(context, given);
  given.is_backward ? op.backward() : op.forward();
}

}  // namespace

void pointwise(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_pointwise<float>, run_pointwise<double>);
}

}  // namespace gradgate::cpu
