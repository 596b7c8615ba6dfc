// linear_cross_entropy: a dense layer and its loss, a block of rows at a time.

#include <algorithm>

#include "reference/ops/family/pair.hpp"
#include "reference/ops/family/products.hpp"

namespace gradgate {
namespace {

constexpr std::int64_t kMostLogits = 1 << 16;  // In a block, beyond those of its first row.

// `first` is the index of the input x.
template <class Scalar>
class Classifier {
 public:
  Classifier(const Call<Scalar>& call, std::size_t first)
      : stored(call.inputs[first]),
        bias(call.inputs[first + 3]),
        x(values_of(stored)),
        weight(values_of(call.inputs[first + 1])),
        classes(call.inputs[first + 1].shape()[0]),
        features(stored.shape()[1]) {
    const auto ignored = static_cast<double>(call.attributes.integer("ignore_index"));
    for (const Scalar& target : values_of(call.inputs[first + 2])) {
      targets.push_back(
          value_of(target) == ignored ? -1 : checked_index(value_of(target), classes, "target"));
    }
    for (std::int64_t row = 0; row < std::ssize(targets); ++row) {
      if (targets[row] >= 0) counted_.push_back(row);
    }
    if (call.attributes.text("reduction") == "mean")
      divisor = kept(Scalar(static_cast<double>(counted_.size())), stored);
    is_all_finite = std::ranges::all_of(
        call.inputs, [](const Input<Scalar>& input) { return runs_not_finite(input, 1).empty(); });
  }

  // Calls visit(rows, their log-probabilities) for blocks of the rows that are not ignored.
  template <class Visit>
  void for_each_block(Visit visit) const {
    const std::int64_t block = 1 + kMostLogits / classes;
    for (std::int64_t first = 0; first < std::ssize(counted_); first += block) {
      const Offsets rows(counted_.begin() + first,
                         counted_.begin() + std::min(first + block, std::ssize(counted_)));
      std::vector<Sum<Scalar>> sums(rows.size() * classes);
      for (std::size_t index = 0; bias.size() > 0 && index < sums.size(); ++index)
        sums[index].add(bias[index % classes]);
      add_product<Scalar>({{Slab(0, std::ssize(rows), classes).grid(), sums.data()},
                           {in_x(rows).grid(), x.data()},
                           {Slab(0, classes, features).grid().transposed(), weight.data()}});
      std::vector<Scalar> logits;
      for (const Sum<Scalar>& sum : sums) logits.push_back(kept(sum.total(), stored));
      for (std::size_t row = 0; row < rows.size(); ++row)
        normalise(std::span(logits).subspan(row * classes, classes));
      visit(rows, logits);
    }
  }

  // The rows of x that a block has.
  Slab in_x(const Offsets& rows) const {
    Slab slab(0, std::ssize(rows), features);
    for (std::size_t place = 0; place < rows.size(); ++place)
      slab.rows[place] = rows[place] * features;
    return slab;
  }

  const Input<Scalar>&stored, &bias;
  std::vector<Scalar> x, weight;
  std::int64_t classes, features;
  Offsets targets;  // -1 where ignored.
  Scalar divisor = 1.0;
  bool is_all_finite;

 private:
  void normalise(std::span<Scalar> logits) const {
    Scalar largest = -HUGE_VAL;
    for (const Scalar& logit : logits) largest = maximum(largest, without_error(logit));
    if (!is_finite(largest)) return std::fill(logits.begin(), logits.end(), Scalar(std::nan("")));
    Sum<Scalar> sum;
    for (Scalar& logit : logits) sum.add(exp(rounded(rounded(logit = logit - largest))));
    const Scalar log_total = log(sum.total());
    for (Scalar& logit : logits) logit = kept(logit - log_total, stored);
  }

  Offsets counted_;
};

template <class Scalar>
void classify(Call<Scalar>& call) {
  const Classifier<Scalar> at(call, 0);
  const bool reduces = call.attributes.text("reduction") != "none";
  std::vector<Sum<Scalar>> losses(reduces ? 1 : at.targets.size());
  at.for_each_block([&](const Offsets& rows, const std::vector<Scalar>& logs) {
    for (std::size_t place = 0; place < rows.size(); ++place) {
      losses[reduces ? 0 : rows[place]].add(-logs[place * at.classes + at.targets[rows[place]]]);
    }
  });
  for (std::int64_t index = 0; index < std::ssize(losses); ++index) {
    if (!at.is_all_finite) call.outputs[0].allow_nan(index);
    call.outputs[0].set(index, value_of(at.divisor) == 0 ? Scalar(std::nan(""))
                                                         : losses[index].total() / at.divisor);
  }
}

template <class Scalar>
void classifier_gradient(Call<Scalar>& call) {
  const Classifier<Scalar> at(call, 1);
  const Input<Scalar>& dy = call.inputs[0];
  std::array sums = {sums_for(call.outputs[0], std::ssize(at.x)),
                     sums_for(call.outputs[1], std::ssize(at.weight)),
                     sums_for(call.outputs[2], at.bias.size())};
  at.for_each_block([&](const Offsets& rows, std::vector<Scalar>& slopes) {
    for (std::int64_t index = 0; index < std::ssize(slopes); ++index) {
      const std::int64_t row = rows[index / at.classes], label = index % at.classes;
      const Scalar scale = dy[dy.shape().empty() ? 0 : row] / at.divisor,
                   share = exp(slopes[index]) * scale;
      slopes[index] = kept(label == at.targets[row] ? share - scale : share, at.stored);
      if (at.bias.size() > 0) sums[2][label].add(slopes[index]);
    }
    const Slab logits(0, std::ssize(rows), at.classes), x = at.in_x(rows),
                                                        weight(0, at.classes, at.features);
    add_product<Scalar>({{x.grid(), sums[0].data()},
                         {logits.grid(), slopes.data()},
                         {weight.grid(), at.weight.data()}});
    add_product<Scalar>({{weight.grid(), sums[1].data()},
                         {logits.grid().transposed(), slopes.data()},
                         {x.grid(), at.x.data()}});
  });
  for (std::size_t output = 0; output < sums.size(); ++output) {
    if (!at.is_all_finite) allow_nan_in_runs(call.outputs[output], {0}, std::ssize(sums[output]));
    set_totals(call.outputs[output], sums[output]);
  }
}

}  // namespace

void define_linear_cross_entropy(Catalogue& catalogue) {
  using enum Distribution;
  Op op("linear_cross_entropy");
  op.formulas = R"(p = softmax(x * weight^T + bias) over the classes
loss = -log(p[target]), or 0 where target is ignore_index
A mean divides by the number of rows that are not ignored.)";
  op.conventions =
      "The mean of no rows is NaN. A NaN or an infinity must reach what depends on it, and may "
      "spread to any result.";
  op.bound = "The logits, log(p), their gradient and the divisor may be held in the op's type.";
  op.input("weight").plain_values = {
      normal, 0x1p-3};  // So that long rows still give logits of a few units.
  op.mathematics = Mathematics::from([](auto& call) { classify(call); });
  op.multiply_adds = [](const Attributes&, const TensorTypes& inputs) {
    return static_cast<double>(inputs[0].shape[0]) *
           static_cast<double>(element_count(inputs[1].shape));
  };
  op.held_scalars = [](const Attributes&, const TensorTypes& inputs) {
    const auto classes = static_cast<double>(inputs[1].shape[0]),
               rows = static_cast<double>(inputs[0].shape[0]);
    return 8 * static_cast<double>(element_count(inputs[0].shape) +
                                   element_count(inputs[1].shape)) +
           6 * rows + 12 * std::min(rows * classes, kMostLogits + classes);
  };
  op.cases.axes = [](auto&) { return std::vector<Axis>{{"N", true}, {"I", true}, {"C", true, 1}}; };
  op.cases.further_work = [](const Attributes&, const Extents& extents) {
    constexpr double kStepsForEachLogit = 4;
    return kStepsForEachLogit * static_cast<double>(extents.at("N")) *
           static_cast<double>(extents.at("C"));
  };
  op.cases.scenarios = [](DType, const Attributes&) {
    return std::vector<Scenario>{{10, {}},
                                 {8, {{"bias", {empty}}}},
                                 {6, {{"target", {normal, 1 << 24, 1 << 23}}}},
                                 {1, {{"target", {constant, -2}}}},
                                 {2, {{"x", {positive}}}},
                                 {2, {{"x", {normal, 64}}}},
                                 {2, {{"bias", {normal, 1, 128}}}},
                                 {1, {{"bias", {normal, 1, -3e4}}}}};
  };
  op.cases.confine = [](const Attributes& attributes, Tensors& inputs) {
    confine_targets(attributes, inputs[1].shape()[0], inputs[2]);
  };
  op.cases.violations = {longer_axis("weight", 1, 1), longer_axis("target", 2, 0)};
  op.cases.model_layers = {{{"N", 8}, {"I", 576}, {"C", 4096}}};
  op.cases.is_costly = true;
  add_pair(catalogue, std::move(op),
           {R"(g = dy * (p - (class == target)), over the divisor of a mean
dx = g * weight,  dweight = g^T * x,  dbias = sum(g))",
            Mathematics::from([](auto& call) { classifier_gradient(call); })});
}

}  // namespace gradgate
