// Activations, arithmetic with broadcasting, and losses that are taken element by element.

#include <cmath>
#include <optional>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
class Pointwise {
 public:
  Pointwise(const Context& context, const Arguments& given) : context_(context), given_(given) {
    for (std::size_t row = 0; row < given.inputs.size(); ++row) {
      const View& input = given.inputs[row];
      rows_[row].emplace(context,
                         (input.is_absent() ? view_of(&kOne, {}) : input).broadcast_to(shape_));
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
    const RowRule<T> rule(context_.target, name_);
    if (!given_.reduces()) return map(rule, given_.outputs[0], *rows_[0]);
    const Result<T> y(context_, given_.outputs[0]);
    y[0] = static_cast<T>(reduced(rule));
    y.commit();
  }

  void backward() {
    const View& dy = given_.dy;
    if (dy.rank() == 0) share_ = static_cast<T>(Source<T>(context_, dy)[0] / divisor_);
    const Pieces<T>& upstream = rows_.back().emplace(
        context_, dy.rank() == 0 ? view_of(&share_, {}).broadcast_to(shape_) : dy);
    for (std::size_t input = 0; input < given_.outputs.size(); ++input) {
      const View& output = given_.outputs[input];
      const RowRule<T> rule(
          context_.target, name_ + (given_.receives_output() ? "/y" : "/" + std::to_string(input)));
      if (output.size() == size()) {
        map(rule, output, upstream);
      } else {
        store_sums<T>(context_, shape_, broadcast_axes(std::ssize(shape_), output), terms_of(rule),
                      output);
      }
    }
  }

 private:
  static constexpr T kOne = 1;
  static constexpr std::size_t kRows = std::tuple_size_v<decltype(RowOperands<T>::rows)>;

  std::int64_t size() const { return plugin::product(shape_); }

  Terms<T> terms_of(const RowRule<T>& rule, bool streams = false) const {
    std::array<const Pieces<T>*, kRows> read{};
    for (std::size_t row = 0; row < kRows; ++row) {
      if (rows_[row] && rule.reads(row)) read[row] = &*rows_[row];
    }
    return [this, &rule, read, streams](std::int64_t start, std::int64_t count, T* result) {
      alignas(kCacheLine) std::array<std::array<T, kPiece>, kRows> buffers;
      RowOperands<T> operands{{}, constants_};
      for (std::size_t row = 0; row < kRows; ++row) {
        if (read[row] != nullptr)
          operands.rows[row] = read[row]->read(start, count, buffers[row].data());
      }
      rule.map(operands, count, result, streams);
      return result;
    };
  }

  double reduced(const RowRule<T>& rule) const {
    const Terms<T> terms = terms_of(rule);
    CompensatedSum total;
    for_each_piece(context_.single_threaded(), size(), [&](auto start, auto count) {
      alignas(kCacheLine) std::array<T, kPiece> buffer;
      total.add(rule.total(terms(start, count, buffer.data()), count));
    });
    const double sum = total.value();
    if (std::isfinite(sum) || name_ != "mse_loss") return sum / divisor_;
    const Source<T> x(context_, given_.inputs[0].broadcast_to(shape_));
    const Source<T> target(context_, given_.inputs[1].broadcast_to(shape_));
    const auto moments = rescaled_moments<T>(
        size(), false, [&](std::int64_t index) { return x[index] - target[index]; });
    return moments ? moments->variance(divisor_) : sum / divisor_;
  }

  void map(const RowRule<T>& rule, const View& output, const Pieces<T>& overwritten) const {
    const Pieces<T> result(context_, output);
    const Terms<T> terms = terms_of(rule, result.streams(overwritten));
    for_each_piece(context_, size(), [&](auto start, auto count) {
      alignas(kCacheLine) std::array<T, kPiece> buffer;
      result.write(start, count, terms(start, count, result.place(start, buffer.data())));
    });
  }

  const Context& context_;
  const Arguments& given_;
  std::string name_{given_.op};
  const Shape& shape_ = given_.unreduced_shape;
  std::array<std::optional<Pieces<T>>, kRows> rows_;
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
