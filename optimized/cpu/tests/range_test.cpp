// Finite answers whose usual formula overflows on the way. Every expected value is a closed form.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/cpu/tests/harness.hpp"

namespace gradgate::cpu::harness {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;
using Attributes = std::vector<gradgate_attribute>;
using Outputs = std::vector<std::vector<double>>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// One outlier h among 16 zeros has the mean h / 17 and the deviation 4 h / 17.
constexpr std::int64_t kLength = 17;

gradgate_attribute integer(const char* name, std::int64_t value) {
  return {.name = name, .kind = GRADGATE_ATTRIBUTE_INTEGER, .integer = value};
}

gradgate_attribute text(const char* name, const char* value) {
  return {.name = name, .kind = GRADGATE_ATTRIBUTE_TEXT, .text = value};
}

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target target : available_targets()) names.push_back(name_of(target));
  return names;
}

class CpuRange : public testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  auto near(double expected) const {
    return testing::DoubleNear(expected, std::abs(expected) * (is_double_ ? 1e-13 : 1e-5));
  }

  // A share of 1 would give the first power of two that overflows.
  double power(double share) const { return std::exp2(share * (is_double_ ? 1024 : 128)); }

  Tensor tensor(const Extents& shape, double first, double others) const {
    Tensor result(type_, shape);
    result.fill([=](std::int64_t index) { return index == 0 ? first : others; });
    return result;
  }

  Tensor row(double first, double others) const { return tensor({1, kLength}, first, others); }

  Outputs run(const Call& call) {
    EXPECT_EQ(backend_.run(call), GRADGATE_OK) << backend_.message();
    Outputs outputs;
    for (const Tensor& output : call.outputs) outputs.push_back(output.values());
    return outputs;
  }

  Outputs run(const char* op, std::vector<Tensor> inputs, const std::vector<Extents>& shapes,
              Attributes attributes = {}) {
    Call call{.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)};
    for (const Extents& shape : shapes) call.outputs.emplace_back(type_, shape);
    return run(call);
  }

  // Of three rows, so that two are taken together and one alone. The outlier is in the first.
  Outputs layer_norm(double outlier) {
    const Tensor x(type_, {3, kLength});
    x.fill([=](std::int64_t index) { return index == 0 ? outlier : index % kLength == 0; });
    return run("layer_norm", {x, tensor({kLength}, 1, 1), tensor({kLength}, 0, 0)},
               {{3, kLength}, {3}, {3}}, {integer("normalized_rank", 1)});
  }

  const bool is_double_ = std::get<1>(GetParam());
  const FloatType type_ = is_double_ ? FloatType::f64 : FloatType::f32;
  const double huge_ = power(0.75);
  Backend backend_{std::get<0>(GetParam())};
};

TEST_P(CpuRange, LayerNormKeepsAnOutlier) {
  const Outputs got = layer_norm(huge_);
  for (std::int64_t index = 0; index < 3 * kLength; ++index) {
    EXPECT_THAT(got[0][index], near(index % kLength == 0 ? 4 : -0.25));
  }
  EXPECT_THAT(got[1], ElementsAre(near(huge_ / 17), near(1.0 / 17), near(1.0 / 17)));
  EXPECT_THAT(got[2], ElementsAre(near(4.25 / huge_), near(4.25), near(4.25)));
}

TEST_P(CpuRange, LayerNormSpreadsNanAndInfinityOverTheirRowAlone) {
  for (const double special : {kNan, HUGE_VAL}) {
    const std::vector<double> y = layer_norm(special)[0];
    EXPECT_THAT(std::vector(y.begin(), y.begin() + kLength), Each(IsNan()));
    EXPECT_THAT(y[kLength], near(4));
  }
}

// With dy = (0, 1, 1, ...), the three terms of every dx cancel.
TEST_P(CpuRange, LayerNormGradientKeepsAnOutlier) {
  const double inverse = 4.25 / huge_;
  const Outputs got =
      run("layer_norm_grad",
          {row(0, 1), row(huge_, 0), tensor({kLength}, 1, 1), tensor({kLength}, 0, 0),
           tensor({1}, huge_ / 17, 0), tensor({1}, inverse, 0)},
          {{1, kLength}, {kLength}, {kLength}}, {integer("normalized_rank", 1)});
  EXPECT_THAT(got[0], Each(testing::DoubleNear(0, 1e-5 * inverse)));
}

TEST_P(CpuRange, RmsNormKeepsAnOutlier) {
  const Outputs got = run("rms_norm", {row(huge_, 0), tensor({kLength}, 1, 1)}, {{1, kLength}, {1}},
                          {integer("normalized_rank", 1)});
  EXPECT_THAT(got[0][0], near(std::sqrt(17)));
  EXPECT_THAT(got[1][0], near(std::sqrt(17) / huge_));
}

TEST_P(CpuRange, GroupNormKeepsAnOutlier) {
  const Extents shape = {1, 1, kLength};
  const Outputs got =
      run("group_norm", {tensor(shape, huge_, 0), tensor({1}, 1, 1), tensor({1}, 0, 0)},
          {shape, {1, 1}, {1, 1}}, {integer("groups", 1)});
  EXPECT_THAT(got[0][0], near(4));
  EXPECT_THAT(got[0][1], near(-0.25));
}

TEST_P(CpuRange, BatchNormKeepsAnOutlier) {
  for (const auto& [format, shape] : {std::pair{"NHWC", Extents{1, 1, kLength, 2}},
                                      std::pair{"NCHW", Extents{1, 2, 1, kLength}}}) {
    const Call call = Call::forward(type_, format, shape);
    call.inputs[0].fill([&](std::int64_t index) { return index == 2 * kLength - 1 ? huge_ : 0; });
    const Outputs got = run(call);
    EXPECT_THAT(got[0].back(), near(4));
    EXPECT_THAT(got[1], ElementsAre(0, near(huge_ / 17)));
    EXPECT_THAT(got[2], ElementsAre(0, HUGE_VAL));
  }
}

TEST_P(CpuRange, MeansKeepSumsThatOverflow) {
  const Attributes all = {{.name = "axes", .kind = GRADGATE_ATTRIBUTE_INTEGERS},
                          {.name = "keep_axes", .kind = GRADGATE_ATTRIBUTE_BOOLEAN},
                          {.name = "correction", .kind = GRADGATE_ATTRIBUTE_REAL, .real = 1}};
  const double root = power(0.5), large = root / 2 * root;
  const std::vector<Extents> scalar(1);
  EXPECT_THAT(run("mean", {row(large, large)}, scalar, all)[0][0], near(large));
  EXPECT_THAT(run("var", {row(2 * root, 0)}, scalar, all)[0][0], near(large / 17 * 8));
  EXPECT_THAT(
      run("mse_loss", {row(2 * root, 0), row(0, 0)}, scalar, {text("reduction", "mean")})[0][0],
      near(large / 17 * 8));
  EXPECT_EQ(run("mean", {row(HUGE_VAL, 1)}, scalar, all)[0][0], HUGE_VAL);
  EXPECT_THAT(run("var", {row(kNan, 1)}, scalar, all)[0][0], IsNan());
}

TEST_P(CpuRange, GeluGradientSaturates) {
  const auto dx = [&](double x) {
    return run("gelu_grad", {row(3, 3), row(x, 0)}, {{1, kLength}},
               {text("approximate", "tanh")})[0][0];
  };
  EXPECT_EQ(dx(huge_), 3);
  EXPECT_EQ(dx(-huge_), 0);
  EXPECT_THAT(dx(kNan), IsNan());
}

TEST_P(CpuRange, ExpGradientKeepsASlopeThatOverflows) {
  const auto dx = [&](double x) {
    return run("exp_grad", {row(1 / huge_, 3), row(x, 0)}, {{1, kLength}},
               {text("saved_tensor", "input")})[0];
  };
  const double x = is_double_ ? 800 : 100;
  EXPECT_THAT(dx(x)[0], near(std::exp(x / 2) / huge_ * std::exp(x / 2)));
  EXPECT_THAT(dx(x)[1], near(3));
  EXPECT_EQ(dx(HUGE_VAL)[0], HUGE_VAL);
  EXPECT_THAT(dx(kNan)[0], IsNan());
}

TEST_P(CpuRange, PowersKeepASlopeThatOverflows) {
  const Extents shape = {1, kLength};
  const Tensor dy = row(1 / huge_, 1), tiny = row(1 / huge_, 1);
  EXPECT_THAT(run("pow_grad", {dy, tiny, row(-1, 1)}, {shape, shape})[0][0], near(-huge_));
  EXPECT_THAT(run("pow_grad", {dy, row(huge_, 1), row(2, 1)}, {shape, shape})[1][0],
              near(huge_ * std::log(huge_)));
  EXPECT_THAT(run("div_grad", {dy, row(1, 1), tiny}, {shape, shape})[1][0], near(-huge_));
  EXPECT_THAT(run("rsqrt_grad", {dy, tiny}, {shape}, {text("saved_tensor", "input")})[0][0],
              near(-0.5 * std::sqrt(huge_)));
}

INSTANTIATE_TEST_SUITE_P(TargetsAndTypes, CpuRange,
                         testing::Combine(testing::ValuesIn(target_names()), testing::Bool()));

}  // namespace
}  // namespace gradgate::cpu::harness
