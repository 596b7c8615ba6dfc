#include <algorithm>
#include <cmath>
#include <numbers>

#include "gradcheck/tests/problems.hpp"
#include "gradgate/gradcheck_gtest.hpp"

namespace gradgate {
namespace {

using namespace problems;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Cause = GradcheckResult::Cause;
using Verdict = GradcheckResult::Verdict;
using Function = std::function<double(double)>;

std::vector<std::int64_t> named(const GradcheckResult& result) {
  std::vector<std::int64_t> elements;
  elements.reserve(result.wrong_elements.size());
  for (const auto& wrong : result.wrong_elements) elements.push_back(wrong.element);
  return elements;
}

Problem elementwise(const Function& function, const Function& slope, const Array& x) {
  const auto forward = [=](Arrays in) {
    for (double& value : in[0].values) value = function(value);
    return in;
  };
  const auto backward = [=](const Arrays& in, Arrays upstream) {
    for (std::size_t index = 0; index < in[0].values.size(); ++index) {
      upstream[0].values[index] *= slope(in[0].values[index]);
    }
    return upstream;
  };
  return {"", forward, backward, {x}};
}

Array doubles(std::vector<double> values) { return Array::of(std::move(values)); }
double sin_of(double x) { return std::sin(x); }
double cos_of(double x) { return std::cos(x); }
double relu(double x) { return std::max(x, 0.0); }

TEST(Gradcheck, NamesOneZeroedElementAmongAMillionInFewCalls) {
  const Problem right = sine(DType::f64, 1 << 20);
  EXPECT_THAT(right.check(), Passes());
  const GradcheckResult result = with_scaled_element(right, 777'777, 0).check();
  EXPECT_THAT(named(result), ElementsAre(777'777));
  EXPECT_LT(result.forward_calls, 100);
}

TEST(Gradcheck, NamesOneZeroedElementAmongThousandsInSinglePrecision) {
  const Problem right = sine(DType::f32, 4096);
  EXPECT_THAT(right.check(), Passes());
  for (std::int64_t element = 0; element < 4096; element += 65) {
    EXPECT_THAT(named(with_scaled_element(right, element, 0).check(element)), ElementsAre(element));
  }
}

TEST(Gradcheck, TakesHardlyMoreCallsForALongerElementwiseFunction) {
  const Problem longer = sine(DType::f32, 1 << 17);
  const GradcheckResult few = sine(DType::f32, 1 << 14).check(), many = longer.check();
  EXPECT_THAT(many, Passes());
  EXPECT_LT(many.forward_calls, few.forward_calls + 20);
  EXPECT_THAT(named(with_scaled_element(longer, 123456, 1.1).check()), ElementsAre(123456));
}

// The element's own output is right, and only the one that it shares is left out.
TEST(Gradcheck, NamesADependenceThatANearlyElementwiseBackwardOmits) {
  Problem problem = sine(DType::f32, 1 << 14);
  problem.forward = [plain = problem.forward](const Arrays& in) {
    Arrays out = plain(in);
    out[0].values[9000] = static_cast<float>(out[0].values[9000] + in[0].values[77]);
    return out;
  };
  EXPECT_THAT(named(problem.check()), ElementsAre(77));
}

TEST(Gradcheck, CatchesATenthOfAPercentInBatchNorm) {
  const Problem right = batch_norm(DType::f64, {4, 16, 8, 8});
  EXPECT_THAT(right.check(), Passes());
  EXPECT_THAT(batch_norm(DType::f32, {4, 16, 8, 8}).check(), Passes());
  for (std::int64_t element = 0; element < 4096; element += 273) {
    EXPECT_THAT(named(with_scaled_element(right, element, 1.001).check(element)),
                ElementsAre(element));
  }
}

TEST(Gradcheck, RejectsAGradientOfAllZeros) {
  for (const DType dtype : {DType::f64, DType::f32}) {
    Problem problem = sine(dtype, 1 << 17);
    problem.backward = [](Arrays in, const Arrays&) {
      std::fill(in[0].values.begin(), in[0].values.end(), 0);
      return in;
    };
    EXPECT_THAT(problem.check(), Fails());
  }
}

TEST(Gradcheck, NamesSeveralWrongElements) {
  const Problem twice =
      with_scaled_element(with_scaled_element(sine(DType::f64, 999), 5, 2), 900, -1);
  EXPECT_THAT(named(twice.check()), UnorderedElementsAre(5, 900));
}

TEST(Gradcheck, NamesTheEntryOfASmallJacobian) {
  const GradcheckResult result =
      with_scaled_element(elementwise(sin_of, cos_of, doubles({0.5, 1, 2})), 1, 1.000001).check();
  ASSERT_THAT(named(result), ElementsAre(1));
  const GradcheckResult::WrongElement& wrong = result.wrong_elements[0];
  EXPECT_EQ(wrong.output, 0);
  EXPECT_EQ(wrong.output_element, 1);
  EXPECT_NEAR(wrong.differences, std::cos(1.0), wrong.uncertainty);
  EXPECT_THAT(testing::PrintToString(result),
              HasSubstr("input 0 at [1], which is 1, for output 0"));
}

TEST(Gradcheck, IsIndifferentToTheScaleOfTheOutputs) {
  for (const double scale : {1e-200, 1e-20, 1e20, 1e200}) {
    const Problem right = elementwise([=](double x) { return scale * std::sin(x); },
                                      [=](double x) { return scale * std::cos(x); },
                                      normal_array(DType::f64, {100}, 1));
    EXPECT_THAT(right.check(), Passes()) << scale;
    EXPECT_THAT(named(with_scaled_element(right, 7, 1.001).check()), ElementsAre(7)) << scale;
  }
}

TEST(Gradcheck, AcceptsEverySubgradientAtAKinkAndNothingElse) {
  for (const std::int64_t count : {4, 4000}) {
    Array x = normal_array(DType::f64, {count}, 1);
    for (std::int64_t index = 0; index < count; index += 2) x.values[index] = 0;
    const auto check = [&](double at_zero) {
      return elementwise(
                 relu, [=](double v) { return v == 0 ? at_zero : v > 0; }, x)
          .check();
    };
    for (const double fair : {0.0, 0.5, 1.0}) {
      const GradcheckResult result = check(fair);
      EXPECT_THAT(result, Passes());
      EXPECT_EQ(result.inputs[0].nonsmooth, count / 2);
    }
    EXPECT_FALSE(check(1.5).passed());
    EXPECT_THAT(check(10), Fails());
  }
}

TEST(Gradcheck, DoesNotTakeTheBackwardsWordForTheSlopesBesideAKink) {
  const auto wrong_sign = [](double v) { return v == 1 ? 1 : -(v >= 0); };
  EXPECT_FALSE(elementwise(relu, wrong_sign, doubles({0, 1})).check().passed());
}

TEST(Gradcheck, AcceptsBothKinksOfHardSwish) {
  const auto hard_swish = [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; };
  const auto slope = [](double v) { return std::fabs(v) > 3 ? v > 0 : v / 3 + 0.5; };
  const GradcheckResult result = elementwise(hard_swish, slope, doubles({-3, 1, 3})).check();
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.inputs[0].nonsmooth, 2);
}

TEST(Gradcheck, FindsAWrongElementAmongKinks) {
  Array x = normal_array(DType::f64, {4000}, 1);
  std::fill_n(x.values.begin(), 2000, 0);
  x.values[3000] = 0.25;
  const Problem right = elementwise(
      relu, [](double v) { return v > 0; }, x);
  EXPECT_THAT(named(with_scaled_element(right, 3000, 0.99).check()), ElementsAre(3000));
}

TEST(Gradcheck, BlamesABackwardThatIsWrongAtOnePointOfASmoothFunction) {
  for (const std::int64_t count : {4, 4000}) {
    Array x = normal_array(DType::f64, {count}, 1);
    x.values[2] = 0;
    for (const double at_zero : {0.0, std::nan("")}) {
      const auto slope = [=](double v) { return v == 0 ? at_zero : std::cos(v); };
      EXPECT_THAT(named(elementwise(sin_of, slope, x).check()), ElementsAre(2));
    }
  }
}

TEST(Gradcheck, DoesNotBlameTheEdgeOfADomain) {
  const auto root = [](double x) {
    if (x < 0) throw std::domain_error("negative");
    return std::sqrt(x);
  };
  const GradcheckResult result =
      elementwise(
          root, [](double x) { return 0.5 / std::sqrt(x); }, doubles({0, 1e-9, 4}))
          .check();
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.inputs[0].nonsmooth, 1);
  EXPECT_EQ(result.inputs[0].confirmed, 2);
}

TEST(Gradcheck, BlamesNaNAtAKink) {
  for (const std::int64_t count : {4, 4000}) {
    Array x = normal_array(DType::f64, {count}, 1);
    x.values[2] = 0;
    const auto slope = [](double v) { return relu(v) / v; };
    const GradcheckResult result = elementwise(relu, slope, x).check();
    EXPECT_EQ(result.cause, Cause::not_finite) << result;
    EXPECT_THAT(named(result), ElementsAre(2));
  }
}

TEST(Gradcheck, ReportsButDoesNotBlameAnInfiniteSlope) {
  for (const double power : {0.1, 1.0 / 3, 0.5, 0.9}) {
    const auto odd = [=](double x) { return std::copysign(std::pow(std::fabs(x), power), x); };
    const auto even = [=](double x) { return 1 + std::pow(std::fabs(x), power); };
    const auto odd_slope = [=](double x) { return power * std::pow(std::fabs(x), power - 1); };
    const auto even_slope = [=](double x) { return odd_slope(x) * (x / std::fabs(x)); };
    const Array x = doubles({2, 0, -1});
    for (const Problem& problem :
         {elementwise(odd, odd_slope, x), elementwise(even, even_slope, x)}) {
      const GradcheckResult result = problem.check();
      EXPECT_THAT(result, testing::Not(Fails())) << power;
      EXPECT_THAT(result.message, HasSubstr("for input 0 at [1], where no slope")) << power;
    }
  }
}

TEST(Gradcheck, NeverPassesNaNAtAMaskedElementOrAnEdge) {
  const Problem masked =
      elementwise([](double x) { return std::exp(x); },
                  [](double x) { return std::exp(x) * x / x; }, doubles({1, -HUGE_VAL}));
  const Problem edge =
      elementwise([](double x) { return std::pow(x, 1.5); },
                  [](double x) { return 1.5 * std::pow(x, 1.5) / x; }, doubles({1, 0}));
  for (const Problem& problem : {masked, edge}) {
    const GradcheckResult result = problem.check();
    EXPECT_EQ(result.verdict, Verdict::inconclusive);
    EXPECT_THAT(result.message, HasSubstr("the backward gives NaN for input 0 at [1]"));
  }
}

TEST(Gradcheck, NeverPassesTiedSharesThatDoNotAddUp) {
  const auto maximum = [](const Arrays& in) {
    return Arrays{doubles({*std::max_element(in[0].values.begin(), in[0].values.end())})};
  };
  for (const std::int64_t count : {4, 400}) {
    Array x = normal_array(DType::f64, {count}, 1);
    x.values[1] = x.values[3] = 9;
    const auto check = [&](double share) {
      const auto backward = [=](Arrays in, const Arrays& upstream) {
        const double largest = maximum(in)[0].values[0];
        const bool is_tied = in[0].values[1] == in[0].values[3];
        for (double& value : in[0].values) {
          value = value == largest ? upstream[0].values[0] * (is_tied ? share : 1) : 0;
        }
        return in;
      };
      return gradcheck(maximum, backward, {x});
    };
    EXPECT_THAT(check(0.5), Passes());
    for (const double share : {0.0, 1.0}) {
      const GradcheckResult result = check(share);
      EXPECT_FALSE(result.passed());
      EXPECT_THAT(result.message, HasSubstr("shares that do not add up"));
    }
  }
}

TEST(Gradcheck, DoesNotBlameAForwardThatRoundsItsArgumentCoarsely) {
  const auto coarse = [](double x) { return std::sin(static_cast<float>(x) + 1000 - 1000); };
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Problem right = elementwise(coarse, cos_of, normal_array(DType::f32, {7}, seed));
    ASSERT_THAT(right.check(seed), testing::Not(Fails()));
  }
  const Array x = Array::of(std::vector{0.5F});
  EXPECT_THAT(with_scaled_element(elementwise(coarse, cos_of, x), 0, 1.05).check(), Fails());
}

TEST(Gradcheck, DoesNotStepByWholePeriodsOfAPositionalEncoding) {
  constexpr float kFrequency = 128 * std::numbers::pi_v<float>;
  const auto wave = [](double x) { return std::sin(kFrequency * static_cast<float>(x)); };
  const auto slope = [](double x) {
    return kFrequency * std::cos(kFrequency * static_cast<float>(x));
  };
  // The last element is beside a crest, where the finest step cannot tell the slope from zero.
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Array x = normal_array(DType::f32, {60}, seed);
    x.values.back() = 13.0 / 256 - 4.1e-6;
    ASSERT_THAT(elementwise(wave, slope, x).check(seed), testing::Not(Fails()));
  }
}

TEST(Gradcheck, NeverPassesWhatItCannotResolve) {
  const auto swamped = [](double x) { return 1e30 + std::sin(x); };
  for (const std::int64_t count : {4, 400}) {
    const Array x = normal_array(DType::f64, {count}, 1);
    EXPECT_EQ(elementwise(swamped, cos_of, x).check().verdict, Verdict::inconclusive);
    EXPECT_EQ(elementwise(
                  swamped, [](double) { return 0; }, x)
                  .check()
                  .verdict,
              Verdict::inconclusive);
  }
  EXPECT_EQ(elementwise(sin_of, cos_of, doubles({})).check().verdict, Verdict::inconclusive);
}

TEST(Gradcheck, NoticesSinglePrecisionBehindADoubleInterface) {
  const auto narrow = [](double x) { return std::sin(static_cast<float>(x)); };
  const Array x = normal_array(DType::f64, {50}, 1);
  EXPECT_THAT(elementwise(narrow, cos_of, x).check(), Passes());
  EXPECT_THAT(elementwise(narrow, sin_of, x).check(), Fails());
}

TEST(Gradcheck, CatchesAScatterThatOverwritesInsteadOfAdding) {
  const Arrays inputs = {doubles({1, 2, 3}), {{0, 2, 2}, {3}, DType::i64}};
  const auto gather = [](const Arrays& in) {
    Array out = in[0];
    for (int index = 0; index < 3; ++index) {
      out.values[index] = in[0].values[std::lround(in[1].values[index])];
    }
    return Arrays{out};
  };
  const auto scatter = [](bool adds) {
    return [=](const Arrays& in, const Arrays& upstream) {
      Array out = doubles({0, 0, 0});
      for (int index = 0; index < 3; ++index) {
        double& slot = out.values[std::lround(in[1].values[index])];
        slot = (adds ? slot : 0) + upstream[0].values[index];
      }
      return Arrays{out, {}};
    };
  };
  EXPECT_THAT(gradcheck(gather, scatter(true), inputs), Passes());
  EXPECT_THAT(named(gradcheck(gather, scatter(false), inputs)), ElementsAre(2));
}

TEST(Gradcheck, RequiresTheBackwardToBeLinear) {
  const std::vector<Function> distortions = {[](double) { return 1; },
                                             [](double u) { return std::fabs(u); },
                                             [](double u) { return std::clamp(u, -5.0, 5.0); }};
  for (const Function& distort : distortions) {
    Problem problem = sine(DType::f64, 8);
    problem.backward = [&, right = problem.backward](const Arrays& in, Arrays upstream) {
      for (double& value : upstream[0].values) value = distort(value);
      return right(in, upstream);
    };
    EXPECT_EQ(problem.check().cause, Cause::not_linear);
  }
}

TEST(Gradcheck, ChecksSecondOrder) {
  const Problem problem = sine(DType::f64, 100);
  const auto check = [&](double sign) {
    const auto double_backward = [=](const Arrays& in, const Arrays& upstream) {
      Arrays gradients = in;
      for (int index = 0; index < 100; ++index) {
        const double x = in[0].values[index];
        const double weight = upstream[0].values[index];
        gradients[0].values[index] = sign * weight * in[1].values[index] * std::sin(x);
        gradients[1].values[index] = weight * std::cos(x);
      }
      return gradients;
    };
    return gradcheck(problem.forward, problem.backward, problem.inputs,
                     {.double_backward = double_backward});
  };
  EXPECT_THAT(check(-1), Passes());
  EXPECT_THAT(check(1), Fails());
  EXPECT_EQ(check(1).order, 2);
}

TEST(Gradcheck, StopsRefiningAtTheBudget) {
  const Problem problem = sine(DType::f32, 1 << 17);
  const GradcheckResult starved =
      gradcheck(problem.forward, problem.backward, problem.inputs, {.call_budget = 1});
  EXPECT_EQ(starved.verdict, Verdict::inconclusive);
  EXPECT_LT(starved.forward_calls, 100);
  EXPECT_THAT(problem.check(), Passes());
}

}  // namespace
}  // namespace gradgate
