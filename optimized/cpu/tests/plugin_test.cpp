#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/cpu/tests/harness.hpp"

namespace gradgate::cpu::harness {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(CpuPlugin, OpensEachTargetByNameInAnyCase) {
  std::set<std::string> messages;
  for (const Target target : available_targets()) {
    std::string name = name_of(target);
    name[0] = static_cast<char>(name[0] - 'a' + 'A');
    const Backend backend(name);
    ASSERT_TRUE(backend.is_open()) << backend.message();
    EXPECT_THAT(backend.message(),
                testing::MatchesRegex("Highway [0-9.]+, target " + name_of(target)));
    messages.insert(backend.message());
  }
  EXPECT_EQ(messages.size(), available_targets().size()) << "two targets ran the same code";
}

TEST(CpuPlugin, OpensTheBestTargetByDefault) {
  EXPECT_EQ(Backend("").message(), describe(available_targets().front()));
}

TEST(CpuPlugin, RefusesAnUnknownTargetAndListsTheOthers) {
  const Backend backend("mmx");
  EXPECT_FALSE(backend.is_open());
  EXPECT_THAT(backend.message(), HasSubstr("'mmx'"));
  for (const Target target : available_targets()) {
    EXPECT_THAT(backend.message(), HasSubstr(name_of(target)));
  }
}

TEST(CpuPlugin, DeclaresOnlyWhatItImplements) {
  Backend backend("");
  gradgate_declaration declaration = {sizeof(declaration)};
  const gradgate_dtype half = plugin::to_dtype(FloatType::f16);
  ASSERT_EQ(backend.declare("fused_batch_norm_grad", half, declaration), GRADGATE_OK);
  EXPECT_EQ(declaration.arithmetic, GRADGATE_ARITHMETIC_WIDE);
  EXPECT_EQ(declaration.flags, GRADGATE_DECLARES_IN_PLACE | GRADGATE_DECLARES_MIXED_TYPES);
  EXPECT_EQ(backend.declare("no_such_op", half, declaration), GRADGATE_UNSUPPORTED);
  EXPECT_EQ(backend.declare("fused_batch_norm", {GRADGATE_TYPE_INT, 32, 1}, declaration),
            GRADGATE_UNSUPPORTED);
}

TEST(CpuPlugin, TellsInvalidCallsFromUnsupportedOnes) {
  Backend backend("");
  Call call = Call::forward(FloatType::f32, "NHWC", {1, 2, 2, 3});
  call.inputs[1] = Tensor(FloatType::f32, {4});
  EXPECT_EQ(backend.run(call), GRADGATE_INVALID_ARGUMENT);
  EXPECT_THAT(backend.message(), HasSubstr("[3]"));
  call.op = "no_such_op";
  EXPECT_EQ(backend.run(call), GRADGATE_UNSUPPORTED);
}

TEST(CpuPlugin, TimesEveryRepetitionAndLeavesTheOutputs) {
  Backend backend("");
  Call call = Call::forward(FloatType::f32, "NHWC", {2, 1, 1, 1});
  call.inputs[0].fill([](std::int64_t index) { return 6 * index; });
  std::vector<double> seconds(3, -1);
  ASSERT_EQ(backend.run(call, &seconds), GRADGATE_OK);
  EXPECT_THAT(seconds, testing::Each(testing::Ge(0)));
  EXPECT_THAT(call.outputs[0].values(), ElementsAre(-1, 1));

  call.outputs[0] = call.inputs[0];
  EXPECT_EQ(backend.run(call, &seconds), GRADGATE_UNSUPPORTED);
}

}  // namespace
}  // namespace gradgate::cpu::harness
