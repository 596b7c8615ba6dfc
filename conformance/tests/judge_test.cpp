// Verdicts on outputs whose error is known.
#include "conformance/checks/judge.hpp"

#include <cmath>

#include "conformance/cases/case_folder.hpp"
#include "conformance/cases/case_id.hpp"
#include "conformance/checks/comparison.hpp"
#include "conformance/search/generator.hpp"
#include "conformance/tests/folder.hpp"

namespace gradgate::tests {
namespace {

using Estimates = std::vector<std::vector<Estimate>>;
enum BackwardOutput { kInputGradient, kScaleGradient, kOffsetGradient };

Estimates estimates_of(const Trial& trial, Bound bound, Tier tier = Tier::native) {
  const Standard standard{Precision::of(trial.description.dtype, Arithmetic::wide), {}, tier};
  return evaluate_whole(trial.description.op->mathematics, standard.evaluation(trial, bound),
                        trial.description.output_sizes());
}

// The right outputs, rounded to storage, for a test to spoil.
RecordedOutputs right_outputs(const Trial& trial) {
  RecordedOutputs outputs;
  for (const std::vector<Estimate>& estimates : estimates_of(trial, Bound::expected)) {
    Tensor tensor(trial.description.outputs[outputs.size()].type);
    for (const Estimate& estimate : estimates) tensor.set(estimate.index, estimate.value);
    outputs.emplace_back(std::move(tensor));
  }
  return outputs;
}

Outcome verdict_on(const Trial& trial, const RecordedOutputs& outputs,
                   Arithmetic allowed = Arithmetic::wide, const Liberties& liberties = {}) {
  return judge(trial, outputs, allowed, liberties);
}

// One channel of this many rows.
Trial backward(DType dtype, std::int64_t rows, const std::string& upstream_recipe,
               const std::string& x_recipe = "normal") {
  const std::string full = name_of(dtype) + "/" + std::to_string(rows) + "x1x1x1/";
  return Trial::from_recipes(parse_case_id(
      built_in_catalogue(), "v1:fused_batch_norm_grad:" + name_of(dtype) + "::y_backprop=" + full +
                                upstream_recipe + ":x=" + full + x_recipe +
                                ":scale=f32/1/positive:reserve_space_1=f32/1/derived"
                                ":reserve_space_2=f32/1/derived:seed=1"));
}

Outcome verdict_with_error(const Trial& trial, std::size_t output, double error) {
  RecordedOutputs outputs = right_outputs(trial);
  outputs[output]->set(0, outputs[output]->get(0) + error);
  return verdict_on(trial, outputs);
}

TEST(BatchNorm, AgreesWithValuesWorkedOutOnPaper) {
  // m = 4, v = 14 and r = 1/4, so h = (-1, -1/4, 5/4).
  const auto values = [](const char* name, const Attributes& given, const Tensors& inputs) {
    const Op& op = *find_op(built_in_catalogue(), name).op;
    std::vector<double> all;
    for (const auto& output : right_outputs(
             {Case::dense(op, DType::f32, op.complete(given), types_of(inputs)), inputs})) {
      for (std::int64_t index = 0; index < output->size(); ++index) {
        all.push_back(output->get(index));
      }
    }
    return all;
  };
  const auto one = [](double value) { return Tensor({DType::f32, {1}}, {value}); };
  const Tensor x({DType::f32, {3, 1, 1, 1}}, {0, 3, 9});
  const Tensor upstream(x.type(), {1, 4, 4});
  EXPECT_EQ(values("fused_batch_norm", {{"epsilon", 2.0}, {"exponential_avg_factor", 0.25}},
                   {x, one(8), one(1), one(8), one(1)}),
            std::vector<double>({-7, -1, 11, 7, 6, 4, 14}));
  EXPECT_EQ(
      values("fused_batch_norm_grad", {{"epsilon", 2.0}}, {upstream, x, one(8), one(4), one(14)}),
      std::vector<double>({-2, 2.5, -0.5, 3, 9}));
  EXPECT_EQ(values("fused_batch_norm_grad", {{"saved_statistic", std::string("inverse_std")}},
                   {upstream, x, one(8), one(4), one(0.25)}),
            std::vector<double>({-2, 2.5, -0.5, 3, 9}));
  EXPECT_EQ(values("fused_batch_norm_grad", {{"epsilon", 2.0}, {"is_training", false}},
                   {upstream, x, one(8), one(4), one(14)}),
            std::vector<double>({2, 8, 8, 3, 9}));
}

TEST(Golden, TensorFlowsCasesPassAndFailOnceAnElementIsOffByOnePercent) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("tensorflow"))) {
    CaseFolder folder = read_case_folder(built_in_catalogue(), entry.path());
    EXPECT_EQ(verdict_on(folder.trial, folder.outputs).verdict, Verdict::pass) << entry.path();
    Tensor& main = *folder.outputs[0];
    std::int64_t largest = 0;
    for (std::int64_t index = 0; index < main.size(); ++index) {
      if (std::fabs(main.get(index)) > std::fabs(main.get(largest))) largest = index;
    }
    main.set(largest, main.get(largest) * 1.01);
    Outcome outcome = verdict_on(folder.trial, folder.outputs);
    outcome.outputs = folder.outputs;
    ASSERT_EQ(outcome.verdict, Verdict::fail) << entry.path();
    EXPECT_EQ(outcome.evidence[0].worst->index, coordinates_of(largest, main.shape()));
    EXPECT_EQ(arbiter_verdict(folder.trial, outcome, Arithmetic::wide, {}), Verdict::fail);
    ++count;
  }
  EXPECT_EQ(count, 13);
}

TEST(Verdicts, FollowTheExpectedBoundAndTheLimit) {
  // The sum is near 4,096, so the expected bound is near 0.03 and the limit near 2. No order
  // of summation comes near the limit on these numbers.
  const Trial trial = backward(DType::f32, 4096, "positive");
  EXPECT_EQ(verdict_with_error(trial, kOffsetGradient, 0.02).verdict, Verdict::pass);
  EXPECT_EQ(verdict_with_error(trial, kOffsetGradient, 0.05).verdict, Verdict::imprecise);
  for (const auto& [error, bound] : {std::pair(-1.5, "drifting"), std::pair(-2.5, "limit")}) {
    const Outcome outcome = verdict_with_error(trial, kOffsetGradient, error);
    ASSERT_EQ(outcome.verdict, Verdict::fail);
    EXPECT_EQ(outcome.evidence[0].worst->bound_kind, bound);
  }
  EXPECT_EQ(verdict_with_error(trial, kInputGradient, std::nan("")).verdict, Verdict::fail);
  EXPECT_EQ(verdict_with_error(trial, kInputGradient, HUGE_VAL).verdict, Verdict::fail);
}

TEST(Verdicts, AnErrorAsLargeAsTheOutputFailsEvenWithinTheLimit) {
  Trial trial = backward(DType::f32, 1 << 18, "normal,shift=0.004");
  trial.is_independent = false;
  const Estimate sum = estimates_of(trial, Bound::limit)[kOffsetGradient][0];
  ASSERT_GT(sum.error, 3 * std::fabs(sum.value));
  const Outcome outcome = verdict_with_error(trial, kOffsetGradient, -2 * sum.value);
  ASSERT_EQ(outcome.verdict, Verdict::fail);
  EXPECT_EQ(outcome.evidence[0].worst->bound_kind, "drifting");
}

TEST(Verdicts, ASumOfWholeNumbersMustBeExact) {
  const Outcome outcome =
      verdict_with_error(backward(DType::f32, 1 << 16, "integers"), kOffsetGradient, 0x1p-8);
  EXPECT_EQ(outcome.verdict, Verdict::fail);
  EXPECT_EQ(outcome.check, Check::exact);
}

TEST(Verdicts, ACaseWithNoPowerIsInconclusive) {
  const Trial trial = backward(DType::f32, 16, "normal", "normal,shift=1e7");
  EXPECT_EQ(verdict_on(trial, right_outputs(trial)).verdict, Verdict::inconclusive);
}

TEST(Verdicts, NanMustReachWhatDependsOnIt) {
  const Trial trial = backward(DType::f32, 8, "normal,plant=nan@3");
  RecordedOutputs outputs = right_outputs(trial);
  EXPECT_FALSE(verdict_on(trial, outputs).is_finding());
  outputs[kOffsetGradient]->set(0, 0);
  EXPECT_EQ(verdict_on(trial, outputs).verdict, Verdict::fail);
}

TEST(Verdicts, NameTheTightestArithmeticThatExplainsTheNumbers) {
  const Trial trial = backward(DType::bf16, 1024, "positive");
  RecordedOutputs outputs = right_outputs(trial);
  EXPECT_EQ(verdict_on(trial, outputs).arithmetic, Arithmetic::wide);
  double sum = 0;
  for (int row = 0; row < 1024; ++row) sum = round_to(DType::bf16, sum + trial.inputs[0].get(row));
  outputs[kOffsetGradient]->set(0, sum);
  const Outcome outcome = verdict_on(trial, outputs, Arithmetic::stepwise);
  EXPECT_EQ(outcome.verdict, Verdict::fail);
  EXPECT_EQ(outcome.arithmetic, Arithmetic::narrow);
  EXPECT_NE(verdict_on(trial, outputs, Arithmetic::narrow).verdict, Verdict::fail);
}

TEST(Verdicts, TruncatedStoresPassOnlyAsALiberty) {
  const Trial trial = backward(DType::bf16, 64, "normal");
  RecordedOutputs outputs = right_outputs(trial);
  const Estimates estimates = estimates_of(trial, Bound::expected);
  for (const Estimate& estimate : estimates[kInputGradient]) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(estimate.value));
    outputs[kInputGradient]->set(estimate.index, std::bit_cast<float>(bits & 0xffff0000));
  }
  EXPECT_EQ(verdict_on(trial, outputs).verdict, Verdict::fail);
  EXPECT_EQ(verdict_on(trial, outputs, Arithmetic::wide, {.truncating_stores = true}).verdict,
            Verdict::pass);
}

TEST(Verdicts, OnlyAResultPastTheRangeMayBeStoredAsInfinity) {
  EXPECT_FALSE(Storage(DType::f16, 0.5).deviation(HUGE_VAL, {0, 65521, 0, 0}).is_past_bound());
  EXPECT_TRUE(Storage(DType::f16, 0.5).deviation(HUGE_VAL, {0, 65519, 0, 0}).is_past_bound());
  EXPECT_TRUE(Storage(DType::f16, 0.5).deviation(65504, {0, 1e6, 0, 0}).is_past_bound());
  EXPECT_TRUE(Storage(DType::f16, 0.5).deviation(-HUGE_VAL, {0, HUGE_VAL, 0, 0}).is_past_bound());
}

// x * erfc(-x / sqrt(2)) / 2 is the better form, and its one function may be 4 ULPs off.
TEST(Gelu, MayBeTakenThroughErfc) {
  const Trial trial = Trial::from_recipes(
      parse_case_id(built_in_catalogue(), "v1:gelu:f32::x=f32/1000/normal,scale=0.0625:seed=1"));
  const auto verdict_at = [&](double ulps) {
    Tensor y(trial.inputs[0].type());
    for (std::int64_t index = 0; index < y.size(); ++index) {
      const double x = trial.inputs[0].get(index), share = std::erfc(-x / std::sqrt(2));
      y.set(index, x * (share + ulps * spacing_at(DType::f32, share)) / 2);
    }
    return verdict_on(trial, {y}).verdict;
  };
  EXPECT_EQ(verdict_at(4), Verdict::pass);
  EXPECT_EQ(verdict_at(-4), Verdict::pass);
  EXPECT_EQ(verdict_at(16), Verdict::fail);
}

TEST(Arbiter, FindsTheEverydayTiersOwnErrorNegligibleInEveryOp) {
  for (const Op& op : built_in_catalogue()) {
    if (op.exact) continue;
    // The 16-bit types are judged in double too, within wider bounds than f32.
    for (const DType dtype : {DType::f64, DType::f32}) {
      const Generator generator(op, dtype, Level::quick, {}, 11);
      std::int64_t compared = 0;
      for (std::int64_t index = 0; index < (compared > 20 ? 40 : 200); ++index) {
        const Case description = generator.draw(index).to_case();
        if (description.is_invalid || description.largest_operand() > 200) continue;
        const Trial trial = Trial::from_recipes(description);
        const Estimates native = estimates_of(trial, Bound::expected);
        const Estimates precise = estimates_of(trial, Bound::expected, Tier::arbiter);
        for (std::size_t output = 0; output < precise.size(); ++output) {
          for (const Estimate& right : precise[output]) {
            if (!is_bounded(right.error) || !std::isfinite(right.value)) continue;
            const Estimate& fast = native[output][right.index];
            const double error = fast.value - right.value + (fast.remainder - right.remainder);
            ASSERT_LE(std::fabs(error), right.error / 100) << case_id(description);
            ASSERT_NEAR(fast.error, right.error, right.error / 100) << case_id(description);
            ++compared;
          }
        }
      }
      EXPECT_GT(compared, 20) << op.name;
    }
  }
}

}  // namespace
}  // namespace gradgate::tests
