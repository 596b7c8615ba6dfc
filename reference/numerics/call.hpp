// What an op's mathematics reads and writes, in each of the scalars that it runs in.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "reference/core/attributes.hpp"
#include "reference/core/tensor.hpp"
#include "reference/numerics/bounded.hpp"
#include "reference/numerics/precise.hpp"
#include "reference/numerics/slices.hpp"
#include "reference/numerics/tape.hpp"

namespace gradgate {

// Operands are indexed in row-major order. In a scalar with no bound they are plain arrays.
template <class Scalar>
class Input {
 public:
  Input(const Shape& shape, std::span<const Scalar> values) : shape_(&shape), values_(values) {}

  const Shape& shape() const { return *shape_; }
  std::int64_t size() const { return std::ssize(values_); }
  const Scalar& operator[](std::int64_t index) const { return values_[index]; }
  Input with_values(std::span<const Scalar> values) const { return {*shape_, values}; }

 private:
  const Shape* shape_;
  std::span<const Scalar> values_;
};

template <class Scalar>
class Output {
 public:
  explicit Output(std::span<Scalar> values) : values_(values) {}

  void set(std::int64_t index, const Scalar& value) { values_[index] = value; }
  void allow_nan(std::int64_t /*index*/) {}
  bool needs(std::int64_t /*index*/) const { return true; }

 private:
  std::span<Scalar> values_;
};

// Each element starts with one rounding error, so that any backward-stable algorithm passes.
template <class Value>
class Input<Bounded<Value>> {
 public:
  // stored_spacings is how far storing may have moved an element, in spacings of its type: 0 for
  // an op's input, more for what a kernel wrote.
  explicit Input(const Tensor& tensor, double stored_spacings = 0)
      : tensor_(&tensor), stored_spacings_(stored_spacings) {}

  // An intermediate that an earlier formula computed and a kernel stored. `tensor` gives its type.
  Input(const Tensor& tensor, std::span<const Bounded<Value>> computed)
      : tensor_(&tensor), stored_spacings_(1), computed_(computed.data()) {}

  const Shape& shape() const { return tensor_->shape(); }
  std::int64_t size() const { return tensor_->size(); }
  DType dtype() const { return tensor_->dtype(); }

  // An intermediate of this shape and type.
  Input with_values(std::span<const Bounded<Value>> values) const { return {*tensor_, values}; }

  // The tensor if this is an op's own input, or null if it is something that a kernel stored.
  const Tensor* plain_tensor() const { return stored_spacings_ == 0 ? tensor_ : nullptr; }

  Bounded<Value> operator[](std::int64_t index) const {
    const double value = tensor_->get(index);
    if (stored_spacings_ == 0) return Bounded<Value>::result(Value(value), 0, 0);
    if (computed_ != nullptr) return computed_[index];
    // A stored infinity may be an overflow of a finite number that the kernel went on using.
    return Bounded<Value>::result(Value(value),
                                  stored_spacings_ * spacing_at(tensor_->dtype(), std::fabs(value)),
                                  kUnbounded);
  }

 private:
  const Tensor* tensor_;
  double stored_spacings_;
  const Bounded<Value>* computed_ = nullptr;
};

// The right value of one output element, before it is rounded to storage.
struct Estimate {
  std::int64_t index;
  double value;
  double remainder;  // The exact value minus `value`, its rounding to double.
  double error;
  bool may_be_nan = false;  // A correct kernel may also give NaN or an infinity here.
};

// The estimates of a run, all finite and bounded. The last is repeated to fill a whole vector.
struct EstimateRun {
  Run run;
  const double* values;
  const double* errors;
};

// Takes an output as it is computed, so that a judge need never hold all of it.
class EstimateSink {
 public:
  virtual ~EstimateSink() = default;
  virtual void accept(std::span<const Estimate> estimates) = 0;

  // A formula may leave the other elements unbounded, to save work.
  virtual bool needs(std::int64_t /*index*/) const { return true; }

  virtual void accept_slices(const SliceBounds& /*bounds*/) {}

  // Another thread sends its estimates to a fork. Joining the forks in order then has the effect of
  // accepting those estimates in that order.
  virtual bool can_fork() const { return false; }
  virtual std::unique_ptr<EstimateSink> fork() const { return nullptr; }
  virtual void join(const EstimateSink& /*fork*/) {}

  virtual void accept_run(const EstimateRun& estimates) {
    std::array<Estimate, 64> some;
    for (std::int64_t place = 0; place < estimates.run.count;) {
      std::size_t count = 0;
      for (; count < some.size() && place < estimates.run.count; ++place) {
        some[count++] = {estimates.run.index(place), estimates.values[place], 0,
                         estimates.errors[place]};
      }
      accept({some.data(), count});
    }
  }
};

template <class Value>
class Output<Bounded<Value>> {
 public:
  explicit Output(EstimateSink* sink) : sink_(sink) {}  // A null sink discards.

  void set(std::int64_t index, const Bounded<Value>& result) {
    const auto value = static_cast<double>(result.value);
    // Past a double's range, only an infinity is right.
    const bool overflows =
        std::isinf(value) && result.error < Bounded<Value>::wide_magnitude(result.value) / 2;
    const double remainder =
        std::isnan(value) ? value : static_cast<double>(result.value - Value(value));
    pending_[count_++] = {index, value, remainder, overflows ? 0 : result.error,
                          index < std::ssize(may_be_nan_) && may_be_nan_[index]};
    if (count_ == pending_.size()) flush();
  }

  // Lets this element be non-finite as well as right, where kernels multiply a NaN or an infinity
  // by 0 in a term that the formula omits. Call it before `set`.
  void allow_nan(std::int64_t index) {
    if (index >= std::ssize(may_be_nan_)) may_be_nan_.resize(index + 1);
    may_be_nan_[index] = true;
  }

  EstimateSink* sink() const { return sink_; }
  Output sent_to(EstimateSink* other) const {
    Output copy(other);
    copy.may_be_nan_ = may_be_nan_;
    return copy;
  }

  bool is_wanted() const { return sink_ != nullptr; }
  bool needs(std::int64_t index) const { return is_wanted() && sink_->needs(index); }

  void set(const EstimateRun& estimates) {
    if (count_ > 0) flush();
    if (sink_ != nullptr) sink_->accept_run(estimates);
  }

  void flush() {
    if (sink_ != nullptr) sink_->accept({pending_.data(), count_});
    count_ = 0;
  }

 private:
  EstimateSink* sink_;
  std::array<Estimate, 64> pending_;
  std::size_t count_ = 0;
  std::vector<bool> may_be_nan_;
};

template <class Scalar>
struct Call {
  const Attributes& attributes;
  std::vector<Input<Scalar>> inputs;
  std::vector<Output<Scalar>> outputs;
  std::vector<Shape> items;  // Of the first input, if it is a list.

  // A real attribute as a kernel holds it: rounded to the type that it computes in.
  Scalar real(std::string_view name) const { return rounded(Scalar(attributes.real(name))); }
};

// Judges f64 kernels. Eleven bits more than double keep its own error far below any bound.
using Extended = long double;
static_assert(std::numeric_limits<Extended>::digits >= 64, "long double must be wider than double");

template <class Scalar>
using Formula = std::function<void(Call<Scalar>&)>;

struct Evaluation;

// One formula, generic in the scalar, compiled for each scalar that the suite runs it in.
struct Mathematics {
  Formula<Bounded<double>> native;
  Formula<Bounded<Extended>> extended;
  Formula<Bounded<Precise>> arbiter;
  Formula<Taped<Precise>> taped;  // To verify gradients. Inputs with no tape are not recorded.

  // Optional, for types up to f32: a far faster formula for large calls. It gives native's values
  // with bounds that are never wider than native's expected ones, and narrow enough to imply the
  // op's identities. So outputs within them pass, and any others are judged in full. It sets no
  // output where it does not apply.
  Formula<Bounded<double>> screen;

  // For an op that is a graph, in place of all those. It serves every tier.
  std::function<void(const Evaluation&, std::span<EstimateSink* const>)> sampled;

  template <class Generic>
  static Mathematics from(const Generic& formula) {
    return {formula, formula, formula, formula};
  }
};

}  // namespace gradgate
