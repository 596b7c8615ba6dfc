// Overflow, NaN, infinities and poles leave a kernel some freedom, and no more than they must.
#include <gtest/gtest.h>

#include <cmath>

#include "conformance/cases/case_id.hpp"
#include "conformance/search/generator.hpp"
#include "conformance/tests/hand_case.hpp"

namespace gradgate::tests {
namespace {

using enum Distribution;

const double kNan = std::nan("");

Tensor row(const std::vector<double>& values, DType dtype = DType::f32) {
  return {{dtype, {std::ssize(values)}}, values};
}

// With one element of the first output replaced.
Verdict verdict_with(const Trial& trial, std::int64_t index, double value) {
  Tensors outputs = right_outputs(trial, {});
  outputs[0].set(index, value);
  return judged(trial, outputs).verdict;
}

TEST(LostRange, AFiniteAnswerLostToAnOverflowIsImprecise) {
  for (const auto& [dtype, large] : {std::pair{DType::f32, 0x1p70}, {DType::f64, 0x1p520}}) {
    const Trial trial = hand_case("rms_norm", {row({large, -large}, dtype), row({1, 1}, dtype)});
    const Tensor r({dtype, {}}, {1 / large});
    const Outcome kept = judged(trial, {row({1, -1}, dtype), r});
    EXPECT_EQ(kept.verdict, Verdict::pass);
    EXPECT_EQ(kept.tested.unjudged_elements, 0);
    const Outcome lost = judged(trial, {row({0, 0}, dtype), Tensor(r.type())});
    EXPECT_EQ(lost.verdict, Verdict::imprecise);
    EXPECT_EQ(lost.check, Check::range);
  }
}

TEST(LostRange, AnAnswerThatOverflowsMustNotBeFinite) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const double x : {1000.0, 1e30}) {
      const Trial trial = hand_case("exp", {row({0, x}, dtype)});
      EXPECT_EQ(judged(trial, {row({1, HUGE_VAL}, dtype)}).verdict, Verdict::pass) << x;
      EXPECT_EQ(judged(trial, {row({1, -5}, dtype)}).verdict, Verdict::fail) << x;
    }
  }
}

TEST(Power, ACaseWhoseElementsAreMostlyUnjudgedIsInconclusive) {
  const auto outcome_with = [](std::int64_t cancelling_rows) {
    Tensor x({DType::f32, {10, 3}});
    for (std::int64_t index = 0; index < x.size(); ++index) {
      x.set(index, index % 3 == 1 || index / 3 >= cancelling_rows ? 1
                   : index % 3 == 0                               ? 1e8
                                                                  : -1e8);
    }
    const Trial trial = hand_case("sum", {x}, {{"axes", std::vector<std::int64_t>{1}}});
    return judged(trial, right_outputs(trial, {}));
  };
  EXPECT_EQ(outcome_with(9).verdict, Verdict::inconclusive);
  EXPECT_EQ(outcome_with(9).tested.unjudged_elements, 9);
  EXPECT_EQ(outcome_with(2).verdict, Verdict::pass);
}

TEST(Nan, SpreadsNoFurtherThanItsImageInAConvolution) {
  const Trial trial = hand_case("conv2d",
                                {drawn({2, 1, 8, 8}, {normal, 1, 0, Plant{kNan, 0}}),
                                 drawn({1, 1, 3, 3}, {normal}), Tensor()},
                                {{"padding", std::vector<std::int64_t>{1, 1}}});
  EXPECT_EQ(judged(trial, right_outputs(trial, {})).tested.unjudged_elements, 0);
  EXPECT_EQ(verdict_with(trial, 0, 0), Verdict::fail);
  EXPECT_EQ(verdict_with(trial, 63, kNan), Verdict::pass);
  EXPECT_EQ(verdict_with(trial, 63, 42), Verdict::fail);
  EXPECT_EQ(verdict_with(trial, 64, kNan), Verdict::fail);
}

TEST(Nan, MustReachAttentionsOutputAndStaysInItsHead) {
  const Shape shape = {1, 2, 4, 2};
  const Trial trial =
      hand_case("scaled_dot_product_attention",
                {drawn(shape, {normal}, 1), drawn(shape, {normal}, 2),
                 drawn(shape, {normal, 1, 0, Plant{kNan, 6}}, 3), Tensor({DType::boolean, {0}})},
                {{"is_causal", true}});
  EXPECT_EQ(verdict_with(trial, 6, 0), Verdict::fail);     // The last query sees the NaN.
  EXPECT_EQ(verdict_with(trial, 0, kNan), Verdict::pass);  // The first may multiply it by 0.
  EXPECT_EQ(verdict_with(trial, 0, 42), Verdict::fail);
  EXPECT_EQ(verdict_with(trial, 8, kNan), Verdict::fail);
}

TEST(Poles, AnExactZeroIsJudged) {
  const Trial root = hand_case("sqrt", {row({0, 4})});
  EXPECT_EQ(verdict_with(root, 0, 0), Verdict::pass);
  EXPECT_EQ(verdict_with(root, 0, kNan), Verdict::fail);  // As x * rsqrt(x) gives.
  const Trial quotient = hand_case("div", {row({1, 4}), row({0, 2})});
  EXPECT_EQ(verdict_with(quotient, 0, HUGE_VAL), Verdict::pass);
  EXPECT_EQ(verdict_with(quotient, 0, 0), Verdict::fail);
}

struct Freedom {
  Trial trial;
  std::vector<double> right;  // What kernels give for the first element.
};

TEST(SpecialValues, AllowWhatRightKernelsGiveAndNoOtherNumber) {
  const Tensor dy = row({2, 2, 2});
  for (const Freedom& one : std::vector<Freedom>{
           {hand_case("silu", {row({-HUGE_VAL, 1, 2})}), {0, kNan}},
           {hand_case("rsqrt", {row({-HUGE_VAL, 1, 2})}), {0, kNan}},
           {hand_case("silu_grad", {dy, row({HUGE_VAL, 1, 2})}), {2, kNan}},
           {hand_case("relu_grad", {dy, row({kNan, 1, 2})}), {0, 2, kNan}},
           {hand_case("relu_grad", {row({HUGE_VAL, 1, 1}), row({-1, 1, 2})}), {0, kNan}},
           {hand_case("pow", {row({kNan, 2, 2}), row({0, 1, 2})}), {1, kNan}},
           {hand_case("amax_grad", {Tensor({DType::f32, {}}, {2}), row({1, kNan, 3})}),
            {0, 2, kNan}},
           {hand_case("prod_grad", {Tensor({DType::f32, {}}, {kNan}), row({1, 0, 3})}), {0, kNan}},
           {hand_case("var_grad", {Tensor({DType::f32, {}}, {2}), row({1})}), {0, kNan, HUGE_VAL}},
           {hand_case("logsumexp_grad", {Tensor({DType::f32, {}}, {2}), row({1, HUGE_VAL})}),
            {0, kNan}}}) {
    const std::string& name = one.trial.description.op->name;
    for (const double value : one.right) {
      EXPECT_NE(verdict_with(one.trial, 0, value), Verdict::fail) << name << " " << value;
    }
    EXPECT_EQ(verdict_with(one.trial, 0, 42), Verdict::fail) << name;
  }
}

TEST(SpecialValues, LeaveNoElementOfAnyOpWithoutABound) {
  for (const Op& op : built_in_catalogue()) {
    if (op.exact) continue;
    const Generator generator(op, DType::f32, Level::quick, {}, 3);
    for (std::size_t input = 0; input < op.inputs.size(); ++input) {
      if (!op.inputs[input].takes_special_values) continue;
      for (const double value : {kNan, HUGE_VAL, -HUGE_VAL, 0.0}) {
        Plan plan = generator.draw(0);
        plan.recipes[input].plant = {value, 1};
        const Trial trial = Trial::from_recipes(plan.to_case());
        const Standard standard{Precision::of(DType::f32, Arithmetic::wide)};
        const auto outputs = evaluate_whole(op.mathematics, standard.tightest_evaluation(trial),
                                            trial.description.output_sizes());
        for (std::size_t output = 0; output < outputs.size(); ++output) {
          if (!trial.description.outputs[output].type.is_defined) continue;
          EXPECT_TRUE(std::ranges::all_of(outputs[output], is_bounded<double>, &Estimate::error))
              << op.outputs[output].name << " of " << case_id(trial.description);
        }
      }
    }
  }
}

TEST(Attention, StaysAmongItsValuesHoweverLargeTheScoresAre) {
  const Shape shape = {1, 1, 1, 128};
  const Tensor value = tests::drawn(shape, {});
  const Trial trial = tests::hand_case(
      "scaled_dot_product_attention",
      {tests::drawn(shape, {Distribution::positive, 96}),
       tests::drawn(shape, {Distribution::positive, -96}), value, Tensor({DType::boolean, {0}})});
  EXPECT_EQ(tests::judged(trial, {value}).verdict, Verdict::pass);
  EXPECT_EQ(tests::judged(trial, {Tensor(value.type())}).verdict, Verdict::fail);
}

}  // namespace
}  // namespace gradgate::tests
