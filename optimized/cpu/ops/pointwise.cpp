// Activations, arithmetic with broadcasting, and losses that are taken element by element.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/rescaled_moments.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
class Pointwise {
 public:
  Pointwise(const Context& context, const Arguments& given) : context_(context), given_(given) {
    for (const View& input : given.inputs) {
      const std::size_t row = sources_.size();
      operands_.rows[row] = sources_.emplace_back(context, input, shape_, T(1)).data();
    }
    T* constant = operands_.constants.data();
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
    const Result<T> y(context_, given_.outputs[0]);
    if (given_.reduces()) {
      y[0] = static_cast<T>(reduced());
    } else {
      map(name_, y.data(), y.streams(operands_.rows[0]));
    }
    y.commit();
  }

  void backward() {
    const Source<T> upstream(context_, given_.dy);
    const T share = given_.dy.rank() == 0 ? static_cast<T>(upstream[0] / divisor_) : 0;
    const Source<T> dy(context_, given_.dy.rank() == 0 ? view_of(&share, {}).broadcast_to(shape_)
                                                       : view_of(upstream.data(), shape_));
    operands_.rows[4] = dy.data();
    for (std::size_t input = 0; input < given_.outputs.size(); ++input) {
      const View& output = given_.outputs[input];
      const std::string rule =
          name_ + (given_.receives_output() ? "/y" : "/" + std::to_string(input));
      if (output.size() == size()) {
        const Result<T> gradient(context_, output);
        map(rule, gradient.data(), gradient.streams(dy.data()));
        gradient.commit();
      } else {
        std::vector<T> terms(size());
        map(rule, terms.data(), false);
        store_sums<T>(context_, view_of(terms.data(), shape_), output);
      }
    }
  }

 private:
  std::int64_t size() const { return plugin::product(shape_); }

  double reduced() const {
    const double sum = RowRule<T>(context_.target, name_).sum(operands_, size());
    if (std::isfinite(sum) || name_ != "mse_loss") return sum / divisor_;
    const auto moments = rescaled_moments<T>(size(), false, [&](std::int64_t index) {
      return operands_.rows[0][index] - operands_.rows[1][index];
    });
    return moments ? moments->variance(divisor_) : sum / divisor_;
  }

  void map(const std::string& name, T* result, bool streams) const {
    const RowRule<T> rule(context_.target, name);
    context_.run((size() + kTaskElements - 1) / kTaskElements, [&](std::int64_t task) {
      const std::int64_t start = task * kTaskElements;
      rule.map(operands_.advanced(start), std::min(kTaskElements, size() - start), result + start,
               streams);
      finish_streams();
    });
  }

  const Context& context_;
  const Arguments& given_;
  std::string name_{given_.op};
  const Shape& shape_ = given_.unreduced_shape;
  std::vector<Source<T>> sources_;
  RowOperands<T> operands_;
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
