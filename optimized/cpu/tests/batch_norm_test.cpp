// What this backend promises beyond conformance, and the sizes that generated cases seldom reach.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/cpu/tests/harness.hpp"

namespace gradgate::cpu {

void PrintTo(Target target, std::ostream* stream) { *stream << name_of(target); }

namespace harness {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;
using Outputs = std::vector<std::vector<double>>;

double noise(std::int64_t index) { return std::sin(static_cast<double>(index)); }

// Either layout with the same numbers of channels and positions.
Extents shape_of(const std::string& format, std::int64_t channels, std::int64_t positions) {
  return format == "NHWC" ? Extents{1, 1, positions, channels} : Extents{1, channels, 1, positions};
}

// The same values, with the axes in any order and gaps between them.
Tensor scattered(const Tensor& tensor, std::mt19937& random) {
  const gradgate_tensor dense = tensor.operand().tensor;
  const Extents shape(dense.shape, dense.shape + dense.ndim);
  Extents axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(axes, random);
  Extents strides(shape.size());
  std::int64_t span = 1;
  for (const std::int64_t axis : axes) {
    strides[axis] = span + (random() % 4 == 0 ? 1 : 0);
    span = strides[axis] * shape[axis];
  }
  Tensor result(plugin::float_type(dense.dtype), shape, strides);
  result.fill([values = tensor.values()](std::int64_t index) { return values[index]; });
  return result;
}

class CpuBatchNorm : public testing::TestWithParam<Target> {
 protected:
  void run(const Call& call) { EXPECT_EQ(backend_.run(call), GRADGATE_OK) << backend_.message(); }

  Outputs outputs_of(const Call& call) {
    run(call);
    Outputs outputs;
    for (const Tensor& output : call.outputs) outputs.push_back(output.values());
    return outputs;
  }

 private:
  Backend backend_{name_of(GetParam())};
};

TEST_P(CpuBatchNorm, GivesTheSameBitsOnAnyThreadsAndInPlace) {
  const std::pair<const char*, Extents> layouts[] = {{"NHWC", {3, 13, 29, 37}},
                                                     {"NHWC", {1, 5, 13, 531}},
                                                     {"NCHW", {3, 2, 83, 89}},
                                                     {"NCDHW", {5, 170, 1, 7, 7}}};
  for (const FloatType type : {FloatType::f64, FloatType::f32, FloatType::bf16}) {
    for (const auto& [format, shape] : layouts) {
      for (Call call : {Call::forward(type, format, shape), Call::gradient(type, format, shape)}) {
        SCOPED_TRACE(call.op + " " + testing::PrintToString(shape));
        call.inputs[0].fill(noise);
        call.inputs[1].fill([](std::int64_t index) { return noise(3 * index + 1); });
        const Outputs alone = outputs_of(call);
        call.threads = 3;
        call.outputs[0] = call.inputs[0];
        EXPECT_TRUE(outputs_of(call) == alone);
      }
    }
  }
}

// Sums of small integers are exact in any order, so no stride may change a bit.
TEST_P(CpuBatchNorm, GradientIgnoresEveryOperandsStrides) {
  std::mt19937 random;
  const Extents extents = {1, 1, 2, 3, 5, 16, 67, 530, 4100};
  for (int round = 0; round < 120; ++round) {
    Extents shape(5);
    do {
      for (std::int64_t& extent : shape) extent = extents[random() % extents.size()];
    } while (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()) > 40'000);
    Call call = Call::gradient(static_cast<FloatType>(round % 4),
                               random() % 2 == 0 ? "NDHWC" : "NCDHW", shape);
    call.is_training = random() % 4 != 0;
    call.threads = 2;
    for (int input = 0; input < 4; ++input) {
      call.inputs[input].fill([&](std::int64_t) { return static_cast<int>(random() % 7) - 3; });
    }
    const Outputs dense = outputs_of(call);
    for (Tensor& input : call.inputs) input = scattered(input, random);
    for (Tensor& output : call.outputs) {
      output = scattered(output, random);
      output.fill([](std::int64_t) { return HUGE_VAL; });
    }
    ASSERT_TRUE(outputs_of(call) == dense) << call.format << testing::PrintToString(shape);
  }
}

TEST_P(CpuBatchNorm, SumsOfConstantsDoNotDriftWithLength) {
  constexpr std::int64_t kCount = 250'007;
  for (const FloatType type : {FloatType::f64, FloatType::f32}) {
    const double unit = type == FloatType::f64 ? 0x1p-53 : 0x1p-24;
    const double term = type == FloatType::f64 ? 0.1 : 0.1F;
    for (const char* format : {"NHWC", "NCHW"}) {
      const Call call = Call::gradient(type, format, shape_of(format, 5, kCount));
      call.inputs[0].fill([=](std::int64_t) { return term; });
      run(call);
      const double sum = term * kCount;
      EXPECT_THAT(call.outputs[2].values(), Each(DoubleNear(sum, 12 * unit * sum))) << format;
    }
  }
}

TEST_P(CpuBatchNorm, VarianceSurvivesALargeMean) {
  for (const auto& [type, mean] : {std::pair{FloatType::f64, 1e15}, {FloatType::f32, 1e7}}) {
    for (const char* format : {"NHWC", "NCHW"}) {
      // With an odd number of channels, each alternates between mean - 1 and mean + 1.
      const Call call = Call::forward(type, format, shape_of(format, 5, 20'002));
      call.inputs[0].fill(
          [center = mean](std::int64_t index) { return center - 1 + index % 2 * 2; });
      const Outputs outputs = outputs_of(call);
      EXPECT_THAT(outputs[3], Each(mean));
      EXPECT_THAT(outputs[4], Each(1));
    }
  }
}

// Long interleaved channels are summed in float about a sampled center, unless that proves unsafe.
TEST_P(CpuBatchNorm, LongInterleavedChannelsKeepAccurateStatistics) {
  constexpr std::int64_t kCount = 4099, kChannels = 5;
  const std::pair<const char*, std::function<double(std::int64_t)>> channels[] = {
      {"plain", noise},
      {"offset", [](std::int64_t row) { return 3e4 + noise(row); }},
      {"sampled outlier", [](std::int64_t row) { return row == 0 ? 1e6 / 3 : 1e-3; }},
      {"offset and sampled outlier",
       [](std::int64_t row) { return row == 0 ? 9e4 : 1e4 + noise(row); }},
      {"squares overflow", [](std::int64_t row) { return row == 7 ? 0x1p68 : noise(row); }},
      {"squares underflow", [](std::int64_t row) { return 0x1p-80 * noise(row); }}};
  for (const auto& [name, value] : channels) {
    SCOPED_TRACE(name);
    const Call call = Call::forward(FloatType::f32, "NHWC", shape_of("NHWC", kChannels, kCount));
    call.inputs[0].fill([&own = value](std::int64_t index) { return own(index / kChannels); });
    const std::vector<double> x = call.inputs[0].values();
    long double mean = 0, magnitude = 0, variance = 0;
    for (const double one : x) {
      mean += one / static_cast<long double>(x.size());
      magnitude += std::fabs(one) / static_cast<long double>(x.size());
    }
    for (const double one : x) variance += (one - mean) * (one - mean) / x.size();

    const Outputs outputs = outputs_of(call);
    constexpr double kAllowed = 6 * 0x1p-24;
    const auto first = static_cast<double>((x[0] - mean) / std::sqrt(variance));
    EXPECT_THAT(outputs[3], Each(DoubleNear(static_cast<double>(mean),
                                            static_cast<double>(kAllowed * magnitude))));
    EXPECT_THAT(outputs[4], Each(DoubleNear(static_cast<double>(variance),
                                            static_cast<double>(kAllowed * variance) + 0x1p-149)));
    EXPECT_NEAR(outputs[0][0], first, 0.01 * std::max(std::fabs(first), 1.0));
  }
}

TEST_P(CpuBatchNorm, ConstantDataHasNoVariance) {
  for (const FloatType type : {FloatType::f64, FloatType::f32}) {
    Call call = Call::forward(type, "NHWC", {1, 31, 33, 5});
    call.epsilon = 1e-30;
    call.inputs[0].fill([](std::int64_t) { return 1e4 / 3; });
    const Outputs outputs = outputs_of(call);
    EXPECT_THAT(outputs[0], Each(0));
    EXPECT_THAT(outputs[4], Each(0));
  }
}

TEST_P(CpuBatchNorm, NonFiniteValuesStayInTheirChannel) {
  for (const FloatType type : {FloatType::f64, FloatType::f32, FloatType::f16, FloatType::bf16}) {
    const Call call = Call::forward(type, "NHWC", {2, 1, 1, 4});
    const double x[] = {HUGE_VAL, 1, 2, 5, 0, 3, std::nan(""), -HUGE_VAL};
    call.inputs[0].fill([&](std::int64_t index) { return x[index]; });
    const Outputs outputs = outputs_of(call);
    EXPECT_THAT(outputs[0],
                ElementsAre(IsNan(), -1, IsNan(), IsNan(), IsNan(), 1, IsNan(), IsNan()));
    EXPECT_THAT(outputs[3], ElementsAre(HUGE_VAL, 2, IsNan(), -HUGE_VAL));
    EXPECT_THAT(outputs[4], ElementsAre(IsNan(), 1, IsNan(), IsNan()));
  }
}

TEST_P(CpuBatchNorm, NormalizesDataWhoseSquaresLeaveTheRangeOfFloat) {
  for (const double size : {0x1p70, 0x1p-80}) {
    const Call call = Call::forward(FloatType::f32, "NCHW", {1, 1, 1, 2});
    call.inputs[0].fill([=](std::int64_t index) { return index == 0 ? size : 0; });
    EXPECT_THAT(outputs_of(call)[0], ElementsAre(1, -1));
  }
}

TEST_P(CpuBatchNorm, ReachesOffsetsPast32Bits) {
  constexpr std::int64_t kFar = (std::int64_t{1} << 32) + 3;
  for (const Extents& strides : {Extents{kFar, 0, 4, 1}, {4, 0, kFar, 1}, {1, 0, 2, kFar / 3}}) {
    Call call = Call::forward(FloatType::f16, "NHWC", {2, 1, 2, 4});
    call.inputs[0].fill(noise);
    const Outputs dense = outputs_of(call);
    call.inputs[0] = Tensor(FloatType::f16, {2, 1, 2, 4}, strides);
    call.outputs[0] = Tensor(FloatType::f16, {2, 1, 2, 4}, strides);
    call.inputs[0].fill(noise);
    EXPECT_EQ(outputs_of(call), dense);
  }
}

TEST_P(CpuBatchNorm, WritesAllOfAnOutputThatBypassesTheCache) {
  // Just over 8 MiB. In the last shape no channel but the first begins on a cache line.
  const std::pair<const char*, Extents> layouts[] = {
      {"NHWC", {1, 1, 16'401, 64}}, {"NCHW", {2, 4, 1, 131'088}}, {"NCHW", {1, 8, 1, 131'089}}};
  for (const auto& [format, shape] : layouts) {
    Call call = Call::gradient(FloatType::f64, format, shape);
    call.is_training = false;
    call.threads = 2;
    auto* upstream = static_cast<double*>(call.inputs[0].operand().tensor.data);
    const auto* result = static_cast<double*>(call.outputs[0].operand().tensor.data);
    const std::int64_t count = plugin::element_count(call.inputs[0].operand().tensor);
    std::iota(upstream, upstream + count, 1.0);
    run(call);
    EXPECT_TRUE(std::equal(upstream, upstream + count, result)) << testing::PrintToString(shape);
  }
}

TEST_P(CpuBatchNorm, EmptyTensorsGiveNanStatisticsAndZeroSums) {
  for (const bool is_training : {true, false}) {
    Call forward = Call::forward(FloatType::f32, "NCHW", {2, 2, 0, 3});
    Call gradient = Call::gradient(FloatType::f32, "NCHW", {2, 2, 0, 3});
    forward.is_training = gradient.is_training = is_training;
    const Outputs outputs = outputs_of(forward);
    EXPECT_THAT(outputs[1], ElementsAre(IsNan(), IsNan()));
    EXPECT_THAT(outputs[2], ElementsAre(IsNan(), IsNan()));
    EXPECT_EQ(outputs_of(gradient), (Outputs{{}, {0, 0}, {0, 0}}));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, CpuBatchNorm, testing::ValuesIn(available_targets()));

}  // namespace
}  // namespace harness
}  // namespace gradgate::cpu
