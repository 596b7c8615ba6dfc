// The loops that take four numbers at a time, against the scalar code that defines the result.
#include <gtest/gtest.h>

#include <cmath>

#include "conformance/cases/case_id.hpp"
#include "conformance/checks/comparison.hpp"
#include "conformance/checks/judge.hpp"
#include "conformance/search/selection.hpp"
#include "reference/numerics/lanes.hpp"

namespace gradgate {
namespace {

bool is_close(double got, double right, double tolerance) {
  return got == right || (std::isnan(got) && std::isnan(right)) ||
         std::fabs(got - right) <= tolerance;
}

std::vector<std::vector<Estimate>> estimates(const Trial& trial, const Standard& standard,
                                             Tier tier) {
  Evaluation evaluation = standard.tightest_evaluation(trial);
  evaluation.tier = tier;
  return evaluate_whole(trial.description.op->mathematics, evaluation,
                        trial.description.output_sizes());
}

// The tier for f64 runs the same mathematics element by element.
void expect_the_scalar_estimates(const Trial& trial, const Standard& standard) {
  const Case& description = trial.description;
  Evaluation evaluation = standard.evaluation(trial, Bound::expected);
  const auto fast =
      evaluate_whole(description.op->mathematics, evaluation, description.output_sizes());
  evaluation.dtype = DType::f64;
  const auto slow =
      evaluate_whole(description.op->mathematics, evaluation, description.output_sizes());
  for (std::size_t output = 0; output < slow.size(); ++output) {
    for (const Estimate& right : slow[output]) {
      const Estimate& got = fast[output][right.index];
      ASSERT_EQ(is_bounded(got.error), is_bounded(right.error)) << case_id(description);
      if (!is_bounded(right.error)) continue;
      ASSERT_TRUE(is_close(got.value, right.value, right.error * 1e-4) &&
                  is_close(got.error, right.error, right.error * 1e-4))
          << case_id(description) << " gives " << got.value << " within " << got.error << ", not "
          << right.value << " within " << right.error;
    }
  }
}

TEST(Vectors, GiveTheScalarValuesAndBounds) {
  const Selection selection{{"fused_batch_norm*", "matmul*", "conv*2d*", "scaled_dot*"},
                            {DType::f32, DType::f16}};
  for (const SelectedOp& selected : select(built_in_catalogue(), selection)) {
    const Generator generator(*selected.op, selected.dtype, Level::quick, {}, 3);
    for (std::int64_t index = 0; index < 100; ++index) {
      const Case description = generator.draw(index).to_case();
      if (description.is_invalid) continue;
      const Arithmetic arithmetic = index % 3 == 0 ? Arithmetic::narrow : Arithmetic::wide;
      expect_the_scalar_estimates(
          Trial::from_recipes(description),
          {Precision::of(selected.dtype, arithmetic), {.tf32_products = index % 2 == 1}});
    }
  }
}

TEST(Vectors, CrossTheEdgesOfBlocks) {
  for (const char* id :
       {"v1:matmul:f32::a=f32/131x200/normal:b=f32/200x19/normal,plant=inf@3000:seed=1",
        "v1:scaled_dot_product_attention_grad:f32:is_causal=true:dy=f32/1x1x300x3/normal"
        ":query=f32/1x1x300x2/normal:key=f32/1x1x290x2/normal:value=f32/1x1x290x3/normal"
        ":mask=bool/0/sparse:seed=1"}) {
    expect_the_scalar_estimates(Trial::from_recipes(parse_case_id(built_in_catalogue(), id)),
                                {Precision::of(DType::f32, Arithmetic::wide)});
  }
}

TEST(Vectors, GiveTheArbitersProductsInF64) {
  const Trial trial = Trial::from_recipes(
      parse_case_id(built_in_catalogue(),
                    "v1:matmul:f64::a=f64/9x400/normal,shift=3:b=f64/400x11/normal:seed=1"));
  const Standard standard{Precision::of(DType::f64, Arithmetic::wide)};
  const std::vector<Estimate> fast = estimates(trial, standard, Tier::native)[0];
  const std::vector<Estimate> slow = estimates(trial, standard, Tier::arbiter)[0];
  for (const Estimate& right : slow) {
    const Estimate& got = fast[right.index];
    EXPECT_NEAR(got.value - right.value + got.remainder, right.remainder, right.error * 1e-4);
    EXPECT_NEAR(got.error, right.error, right.error * 1e-4);
  }
}

// Returns how many of its elements the screen has an estimate for.
std::int64_t expect_a_sound_screen(const Trial& trial, const Standard& standard) {
  const auto screened = estimates(trial, standard, Tier::screen);
  const auto whole = estimates(trial, standard, Tier::native);
  std::int64_t count = 0;
  for (std::size_t output = 0; output < whole.size(); ++output) {
    for (const Estimate& got : screened[output]) {
      const Estimate& right = whole[output][got.index];
      if (!is_bounded(got.error) || !is_bounded(right.error)) continue;
      ++count;
      if (is_close(got.value, right.value, right.error * (1 + 1e-4) - got.error) &&
          got.error <= right.error * (1 + 1e-4))
        continue;
      ADD_FAILURE() << case_id(trial.description) << " gives " << got.value << " within "
                    << got.error << " in output " << output << ", not " << right.value << " within "
                    << right.error;
      return count;
    }
  }
  return count;
}

TEST(Screens, AdmitNothingThatTheExpectedBoundDoesNot) {
  const Selection selection{{"matmul*", "linear", "linear_grad", "conv*2d*", "scaled_dot*"},
                            {DType::f32, DType::bf16}};
  for (const SelectedOp& selected : select(built_in_catalogue(), selection)) {
    const Generator generator(*selected.op, selected.dtype, Level::quick, {}, 4);
    std::int64_t screened = 0;
    for (std::int64_t index = 0; index < 100; ++index) {
      const Case description = generator.draw(index).to_case();
      if (description.is_invalid || description.largest_operand() == 0) continue;
      screened += expect_a_sound_screen(Trial::from_recipes(description),
                                        {Precision::of(selected.dtype, Arithmetic::wide)});
    }
    EXPECT_GT(screened, 100000) << selected.op->name;
  }
}

TEST(Comparison, JoinsItsForksAsIfItHadTakenTheirEstimates) {
  const Tensor got = make_values({DType::f32, {900}}, {Distribution::normal}, 1);
  const Tensor noise = make_values(got.type(), {Distribution::sparse, 1e-3}, 2);
  Comparison whole(&got, {.must_be_exact = true}), joined(&got, {.must_be_exact = true});
  for (std::int64_t first = 0; first < got.size(); first += 300) {
    std::vector<Estimate> estimates;
    for (std::int64_t index = first; index < first + 300; ++index) {
      const double error = index % 50 == 0 ? kUnbounded : index % 7 == 0 ? 1 : 1e-3;
      estimates.push_back({index, got.get(index) + noise.get(index), 0, error});
    }
    whole.accept(estimates);
    const std::unique_ptr<EstimateSink> fork = joined.fork();
    fork->accept(estimates);
    joined.join(*fork);
  }
  ASSERT_GT(whole.past_bound.count, 50);
  EXPECT_EQ(joined.past_bound.count, whole.past_bound.count);
  EXPECT_EQ(joined.past_bound.worst->index, whole.past_bound.worst->index);
  EXPECT_EQ(joined.inexact.worst->index, whole.inexact.worst->index);
  EXPECT_EQ(joined.furthest(), whole.furthest());
  EXPECT_EQ(joined.elements(), whole.elements());
  EXPECT_EQ(joined.unjudged(), whole.unjudged());
  EXPECT_EQ(joined.ulps(), whole.ulps());
  EXPECT_EQ(joined.worst_share, whole.worst_share);
  EXPECT_NEAR(joined.size(), whole.size(), 1e-12);
}

TEST(Vectors, CompareARunAsItsElementsAre) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const auto count = static_cast<std::int64_t>(1 + random_bits(seed, 0) % 40);
    const DType dtype = seed % 2 == 0 ? DType::f32 : DType::f16;
    const double scale = std::ldexp(1.0, static_cast<int>(random_bits(seed, 1) % 44) - 28);
    const Tensor right = make_values({DType::f64, {count}}, {Distribution::sparse, scale}, seed);
    const double error = scale * unit_roundoff(dtype) * static_cast<double>(1 << seed % 20);
    const Tensor noise = make_values(right.type(), {Distribution::normal, error / 2.5}, seed + 1);
    Tensor got({dtype, {count}});
    Block block;
    for (std::int64_t place = 0; place < count + kVectorWidth; ++place) {
      const std::int64_t index = std::min(place, count - 1);
      got.set(index, right.get(index) + noise.get(index));
      block.values[place] = right.get(index);
      block.errors[place] = error;
    }
    const EstimateRun run{{0, 1, count}, block.values.data(), block.errors.data()};
    Comparison fast(&got, {}), slow(&got, {});
    fast.accept_run(run);
    slow.EstimateSink::accept_run(run);
    ASSERT_EQ(fast.past_bound.count, slow.past_bound.count) << seed;
    ASSERT_EQ(fast.unjudged(), slow.unjudged()) << seed;
    ASSERT_EQ(fast.ulps(), slow.ulps()) << seed;
    ASSERT_EQ(fast.largest_error, slow.largest_error) << seed;
    ASSERT_EQ(fast.has_power(), slow.has_power()) << seed;
    ASSERT_DOUBLE_EQ(fast.worst_share, slow.worst_share) << seed;
    ASSERT_NEAR(fast.size(), slow.size(), slow.size() * 1e-12) << seed;
  }
}

// Case ids depend on these bits. A sparse draw that is not zero is a normal one, made alone.
TEST(Vectors, DrawTheScalarBits) {
  const TensorType type{DType::f64, {1001}};
  const auto drawn = [&](Distribution distribution, double shift = 0) {
    return make_values(type, {distribution, 1, shift}, 7).values();
  };
  const std::vector<double> normal = drawn(Distribution::normal),
                            sparse = drawn(Distribution::sparse);
  for (std::size_t index = 0; index < normal.size(); ++index) {
    ASSERT_EQ(random_bits(7, index) % 2 == 0 ? 0 : normal[index], sparse[index]) << index;
  }
  EXPECT_EQ(drawn(Distribution::positive), drawn(Distribution::uniform, 0.5));
}

}  // namespace
}  // namespace gradgate
