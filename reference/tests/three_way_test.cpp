// For every backward op, three things must agree to 25 digits: its hand-written formula, the tape's
// gradient of its forward's formula, and finite differences of that formula.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "reference/catalogue/catalogue.hpp"

namespace gradgate {
namespace {

using Scalar = Taped<Precise>;

constexpr double kAgreement = 1e-25;
// Central differences then err by about step^2 = 1e-36, plus 1e-50 / step = 1e-32.
constexpr double kStep = 0x1p-60;
constexpr std::uint64_t kCases = 48;
// Cases with more input elements are differenced at this many, spread evenly.
constexpr std::size_t kMostDifferences = 24;

struct Operand {
  Shape shape;
  std::vector<Scalar> values;
  std::optional<std::vector<Shape>> items;
};
using Operands = std::vector<Operand>;

Operand operand_of(const Tensor& tensor) {
  Operand operand{tensor.shape(), {}, tensor.type().items};
  for (std::int64_t index = 0; index < tensor.size(); ++index) {
    operand.values.emplace_back(tensor.get(index));
  }
  return operand;
}

// An element that the formula never sets is NaN.
Operands run(const Op& op, const Attributes& attributes, const Operands& inputs,
             const std::vector<OutputType>& types) {
  Operands outputs;
  outputs.reserve(types.size());
  Call<Scalar> call{.attributes = attributes,
                    .items = inputs[0].items.value_or(std::vector<Shape>())};
  for (const Operand& input : inputs) call.inputs.emplace_back(input.shape, input.values);
  for (const OutputType& type : types) {
    outputs.push_back({type.shape, std::vector<Scalar>(element_count(type.shape), std::nan(""))});
    call.outputs.emplace_back(outputs.back().values);
  }
  op.mathematics.taped(call);
  return outputs;
}

// One small case of a forward op, with random upstream gradients, and the backward call that it
// leads to.
class Trial {
 public:
  Trial(const Op& forward, const Op& backward, const GradientLink& link, std::uint64_t seed)
      : forward_(forward), backward_(backward), link_(link), key_(stream_key(seed, backward.name)) {
    draw_attributes();
    const Tensors tensors = draw_inputs();
    types_ = forward.infer(attributes_, types_of(tensors));
    for (const Tensor& tensor : tensors) inputs_.push_back(operand_of(tensor));
    const Operands outputs = run(forward, attributes_, inputs_, types_);

    upstream_.resize(outputs.size());
    TensorTypes backward_types;
    Operands backward_inputs;
    for (const Source& source : link.sources(backward_attributes_)) {
      if (source.kind == Source::forward_input) {
        backward_types.push_back(tensors[forward.input_index(source.name)].type());
        backward_inputs.push_back(inputs_[forward.input_index(source.name)]);
        continue;
      }
      const std::size_t output = forward.output_index(source.name);
      backward_types.push_back(types_[output]);
      if (source.kind == Source::upstream_gradient) {
        upstream_[output] = operand_of(make_values(types_[output], {}, next_bits()));
      }
      backward_inputs.push_back(
          (source.kind == Source::forward_output ? outputs : upstream_)[output]);
    }
    loss_ = loss_of(outputs);
    hand_written_types_ = backward.infer(backward_attributes_, backward_types);
    hand_written_ = run(backward, backward_attributes_, backward_inputs, hand_written_types_);
  }

  // False at a pole, such as a variance of zero with an epsilon of zero.
  bool is_finite() const { return std::isfinite(value_of(loss_)); }

  // The largest gap among the three, relative to the gradient's largest element or to 1.
  double disagreement() const {
    double worst = 0;
    for (std::size_t output = 0; output < link_.gradient_of.size(); ++output) {
      if (link_.gradient_of[output].empty() || !hand_written_types_[output].is_defined) continue;
      const std::size_t input = forward_.input_index(link_.gradient_of[output]);
      if (hand_written_[output].shape != inputs_[input].shape) return kUnbounded;
      const std::vector<Precise> taped = taped_gradient(input);
      double size = 1;
      for (const Precise& element : taped) size = std::max(size, std::fabs(value_of(element)));
      const auto include = [&](const Precise& a, const Precise& b) {
        const double gap = std::fabs(value_of(a - b)) / size;
        worst = std::isnan(gap) ? kUnbounded : std::max(worst, gap);
      };
      for (std::size_t element = 0; element < taped.size(); ++element) {
        const Precise& by_hand = hand_written_[output].values[element].value;
        include(by_hand, taped[element]);
        if (element % (1 + taped.size() / kMostDifferences) != 0) continue;
        const Precise differenced = difference(input, element);
        include(differenced, taped[element]);
        include(differenced, by_hand);
      }
    }
    return worst;
  }

  std::string text() const {
    std::string text = shape_text(inputs_[0].shape);
    for (const auto& [name, value] : attributes_) text += " " + name + "=" + attribute_text(value);
    return text;
  }

 private:
  std::uint64_t next_bits() { return random_bits(key_, draws_++); }

  // The backward shares the attributes that have the same names, and draws its own others.
  void draw_attributes() {
    const auto draw = [&](const AttributeRule& rule) {
      const std::vector<AttributeValue> choices = rule.distinct_choices();
      return choices.empty() ? rule.default_value : choices[next_bits() % choices.size()];
    };
    const auto& allows = forward_.cases.allows;
    do {
      for (const AttributeRule& rule : forward_.drawn_rules())
        attributes_.set(rule.name, draw(rule));
    } while ((allows && !allows(DType::f64, attributes_)) ||
             (link_.is_derivative && !link_.is_derivative(attributes_)));
    for (const AttributeRule& rule : backward_.attributes) {
      const AttributeValue* shared = attributes_.find(rule.name);
      backward_attributes_.set(rule.name, shared != nullptr ? *shared : draw(rule));
    }
  }

  Tensors draw_inputs() {
    Extents extents;
    for (const Axis& axis : forward_.cases.axes(attributes_)) {
      extents[axis.name] = 1 + static_cast<std::int64_t>(next_bits() % 3);
    }
    Tensors tensors;
    for (const TensorType& type : forward_.drawn_types(DType::f64, attributes_, extents)) {
      tensors.push_back(
          make_values(type, forward_.inputs[tensors.size()].plain_values, next_bits()));
    }
    if (forward_.cases.confine) forward_.cases.confine(attributes_, tensors);
    for (std::size_t input = 0; input < tensors.size(); ++input) {
      if (forward_.inputs[input].plain_values.distribution != Distribution::derived) continue;
      tensors[input] = forward_.cases.derive(attributes_, tensors, input);
    }
    return tensors;
  }

  Scalar loss_of(const Operands& outputs) const {
    Sum<Scalar> loss;
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      for (std::size_t index = 0; index < upstream_[output].values.size(); ++index) {
        loss.add_product(upstream_[output].values[index], outputs[output].values[index]);
      }
    }
    return loss.total();
  }

  std::vector<Precise> taped_gradient(std::size_t input) const {
    Tape<Precise> tape;
    Operands inputs = inputs_;
    for (Scalar& element : inputs[input].values) element = tape.variable(element.value);
    const Scalar loss = loss_of(run(forward_, attributes_, inputs, types_));
    const Precise one = 1.0;
    return tape.gradient({&loss, 1}, {&one, 1}, inputs[input].values);
  }

  Precise difference(std::size_t input, std::size_t element) const {
    const auto loss_at = [&](double step) {
      Operands inputs = inputs_;
      inputs[input].values[element] = inputs[input].values[element] + step;
      return loss_of(run(forward_, attributes_, inputs, types_)).value;
    };
    return (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
  }

  const Op& forward_;
  const Op& backward_;
  const GradientLink& link_;
  std::uint64_t key_;
  std::uint64_t draws_ = 0;
  Attributes attributes_, backward_attributes_;
  std::vector<OutputType> types_, hand_written_types_;
  Operands inputs_, upstream_, hand_written_;
  Scalar loss_;
};

const Op& op_named(const std::string& name) { return *find_op(built_in_catalogue(), name).op; }

std::vector<std::string> backward_names() {
  std::vector<std::string> names;
  for (const Op& op : built_in_catalogue()) {
    // Straight-through gradients are no derivatives. test_quantization.py holds them to autograd.
    if (op.name.find("quantize") != std::string::npos || op.name == "scaled_matmul_grad") continue;
    if (op.gradient || op.name.ends_with("_grad")) names.push_back(op.name);
  }
  return names;
}

// Over the seeded cases; `where` gets the worst one.
double worst_disagreement(const Op& backward, std::string& where) {
  if (!backward.gradient) throw std::logic_error(backward.name + " has no GradientLink");
  const GradientLink& link = *backward.gradient;
  double worst = 0;
  std::uint64_t finite = 0;
  for (std::uint64_t seed = 0; seed < 2 * kCases && finite < kCases; ++seed) {
    const Trial trial(op_named(link.forward), backward, link, seed);
    if (!trial.is_finite()) continue;
    ++finite;
    const double disagreement = trial.disagreement();
    if (disagreement > worst) where = "seed " + std::to_string(seed) + ": " + trial.text();
    worst = std::max(worst, disagreement);
  }
  EXPECT_EQ(finite, kCases) << "too many cases have no finite forward";
  return worst;
}

class ThreeWay : public testing::TestWithParam<std::string> {};

TEST_P(ThreeWay, FormulaTapeAndDifferencesAgree) {
  std::string where;
  const double worst = worst_disagreement(op_named(GetParam()), where);
  std::cout << "largest disagreement " << worst << "\n";
  EXPECT_LT(worst, kAgreement) << where;
}

INSTANTIATE_TEST_SUITE_P(EveryOp, ThreeWay, testing::ValuesIn(backward_names()),
                         [](const auto& parameter) { return parameter.param; });

TEST(ThreeWayItself, SeesAFaultInTheTwentiethDigit) {
  Op faulty = op_named("fused_batch_norm_grad");
  faulty.mathematics.taped = [right = faulty.mathematics.taped](Call<Scalar>& call) {
    const Input<Scalar> upstream = call.inputs[0];
    std::vector<Scalar> nudged;
    for (std::int64_t index = 0; index < upstream.size(); ++index) {
      nudged.push_back(upstream[index] + upstream[index] * 1e-20);
    }
    call.inputs[0] = {upstream.shape(), nudged};
    right(call);
  };
  std::string where;
  EXPECT_NEAR(worst_disagreement(faulty, where), 1e-20, 1e-22);
}

}  // namespace
}  // namespace gradgate
