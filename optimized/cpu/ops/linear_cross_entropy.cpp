// linear_cross_entropy in blocks of rows, so that the logits are never stored whole.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/softmax_kernels.hpp"
#include "optimized/cpu/products/matrix.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
class FusedClassifier {
 public:
  FusedClassifier(const Context& context, const Arguments& given)
      : context_(context),
        given_(given),
        classes_(given.inputs[1].shape[0]),
        features_(given.inputs[1].shape[1]),
        x_(context, given.inputs[0]),
        weight_(context, given.inputs[1]),
        bias_(context, given.inputs[3], {classes_}, 0),
        targets_(read_indices(given.inputs[2], classes_, given.integer("ignore_index"))),
        kernels_(SoftmaxKernels<T>::of(context.target)) {
    const std::int64_t ignored = given.integer("ignore_index");
    for (std::int64_t row = 0; row < std::ssize(targets_); ++row) {
      if (targets_[row] == ignored) continue;
      rows_.push_back(row);
      starts_.push_back(row * features_);
    }
    if (given.text("reduction") == "mean") divisor_ = static_cast<double>(rows_.size());
  }

  void forward() const {
    Totals losses(given_.outputs[0].size());
    for_each_block([&](std::int64_t first, const Matrix<T>& logits) {
      for (std::int64_t place = 0; place < logits.rows.count; ++place) {
        const T* line = logits.data + place * classes_;
        const std::int64_t row = rows_[first + place];
        const T largest = kernels_.largest(line, classes_);
        const double total = kernels_.exponentials(line, classes_, largest, 1, nullptr);
        losses[given_.reduces() ? 0 : row].add((std::log(total) - (line[targets_[row]] - largest)) /
                                               divisor_);
      }
    });
    if (divisor_ == 0) losses[0].add(NAN);
    store_totals<T>(context_, losses, given_.outputs[0]);
  }

  void backward() const {
    const Source<T> dy(context_, given_.dy.broadcast_to(given_.inputs[2].shape));
    const Result<T> dx(context_, given_.outputs[0]), dweight(context_, given_.outputs[1]);
    std::fill_n(dx.data(), given_.outputs[0].size(), T(0));
    std::fill_n(dweight.data(), classes_ * features_, T(0));
    Totals dbias(given_.outputs[2].size());
    for_each_block([&](std::int64_t first, const Matrix<T>& slopes) {
      for (std::int64_t place = 0; place < slopes.rows.count; ++place) {
        T* line = slopes.data + place * classes_;
        const std::int64_t row = rows_[first + place];
        const double total =
            kernels_.exponentials(line, classes_, kernels_.largest(line, classes_), 1, line);
        kernels_.scale(line, classes_, static_cast<T>(dy[row] / divisor_ / total), line, false);
        line[targets_[row]] -= static_cast<T>(dy[row] / divisor_);
        for (std::size_t label = 0; label < dbias.size(); ++label) dbias[label].add(line[label]);
      }
      const std::int64_t count = slopes.rows.count;
      multiply<T>(context_, {slopes, weights(weight_.data()), counted(dx.data(), first, count),
                             Writing::overwrite});
      multiply<T>(context_, {slopes.transposed(), counted(x_.data(), first, count),
                             weights(dweight.data()), Writing::add});
    });
    dx.commit();
    dweight.commit();
    store_totals<T>(context_, dbias, given_.outputs[2]);
  }

 private:
  template <class Element>
  Matrix<Element> weights(Element* data) const {
    return Matrix<Element>::dense(data, classes_, features_);
  }

  // Of the rows that are not ignored.
  template <class Element>
  Matrix<Element> counted(Element* data, std::int64_t first, std::int64_t count) const {
    return Matrix<Element>{data, Lines::listed(starts_), {features_}}.some_rows(first, count);
  }

  template <class Visit>
  void for_each_block(const Visit& visit) const {
    constexpr std::int64_t kMostLogits = 1 << 22;
    const std::int64_t block = std::min(1 + kMostLogits / classes_, std::ssize(rows_));
    const Scratch<T> scratch(block * classes_);
    for (std::int64_t first = 0; first < std::ssize(rows_); first += block) {
      const Matrix<const T> x = counted(x_.data(), first, block);
      const auto logits = Matrix<T>::dense(scratch.data(), x.rows.count, classes_);
      for (std::int64_t place = 0; place < x.rows.count; ++place)
        std::copy_n(bias_.data(), classes_, logits.data + place * classes_);
      multiply<T>(context_, {x, weights(weight_.data()).transposed(), logits, Writing::add});
      visit(first, logits);
    }
  }

  const Context& context_;
  const Arguments& given_;
  std::int64_t classes_, features_;
  Source<T> x_, weight_, bias_;
  Shape targets_, rows_, starts_;
  SoftmaxKernels<T> kernels_;
  double divisor_ = 1;
};

template <class T>
void run_linear_cross_entropy(const Context& context, const Arguments& given) {
  const FusedClassifier<T> op(context, given);
  given.is_backward ? op.backward() : op.forward();
}

}  // namespace

void linear_cross_entropy(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_linear_cross_entropy<float>, run_linear_cross_entropy<double>);
}

}  // namespace gradgate::cpu
