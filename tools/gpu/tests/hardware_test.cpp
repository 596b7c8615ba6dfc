// The real plugins: on a GPU where there is one, and with none in sight.
#include <gmock/gmock.h>

#include <map>
#include <string>

#include "tools/gpu/tests/rare_cases.hpp"
#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::HasSubstr;

const std::map<std::string, bool> kIsBuilt = {{"cuda", GRADGATE_HAS_CUDA},
                                              {"cudnn", GRADGATE_HAS_CUDNN}};

class GpuBackend : public CommandTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    if (!kIsBuilt.at(GetParam())) {
      GTEST_SKIP() << "this build has no " << GetParam() << " backend";
    }
  }
};

TEST_P(GpuBackend, ConformsOnHardware) {
  const CommandResult outcome =
      gradgate_run("--backend " + GetParam() + " --level standard --seed 1");
  if (outcome.status == 3 && outcome.output.find("no GPU") != std::string::npos) {
    GTEST_SKIP() << outcome.output;
  }
  if (GetParam() == "cuda") {
    EXPECT_EQ(outcome.status, 0) << outcome.output;
  } else {
    // What is found in cuDNN is a result, and no fault of this project's.
    EXPECT_LE(outcome.status, 1) << outcome.output;
  }
  EXPECT_GT(verdicts().pass, verdicts().fail) << outcome.output;

  const bool is_ours = GetParam() == "cuda";
  const std::string op = is_ours ? "cross_entropy_grad" : "conv2d_grad";
  EXPECT_THAT(outcome.output, testing::ContainsRegex(op + " +f32 +[1-9]")) << "no case passed";
  for (const std::string& id : is_ours ? kFarCases : kChannelsLastCases) {
    const CommandResult replayed = gradgate("replay " + id + " --backend " + GetParam());
    EXPECT_LE(replayed.status, is_ours ? 0 : 1) << replayed.output;
  }
}

TEST_P(GpuBackend, ExplainsThatThereIsNoDevice) {
  const std::string program = "CUDA_VISIBLE_DEVICES= " + built("bin/gradgate");
  const CommandResult run = shell(program + " run --backend " + GetParam());
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.output, HasSubstr("no GPU"));
  const CommandResult list = shell(program + " list");
  EXPECT_EQ(list.status, 0);
  EXPECT_THAT(list.output, testing::ContainsRegex(GetParam() + " [^\n]*unavailable[^\n]*no GPU"));
}

INSTANTIATE_TEST_SUITE_P(Plugins, GpuBackend, testing::Values("cuda", "cudnn"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gradgate::tests
