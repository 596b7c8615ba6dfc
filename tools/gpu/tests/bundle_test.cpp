// The archive that tools/bundle makes, unpacked away from the build.
#include <gmock/gmock.h>

#include <string>

#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Bundle : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    if (shell("command -v patchelf").status != 0) GTEST_SKIP() << "patchelf is not installed";
    const CommandResult outcome =
        shell(shell_word(GRADGATE_SOURCE_DIRECTORY "/tools/bundle") + " --build " + built("") +
              " --out bundle.tar.gz && tar -xzf bundle.tar.gz");
    ASSERT_EQ(outcome.status, 0) << outcome.output;
  }

  void add_program(const std::string& name, const std::string& script) const {
    ASSERT_EQ(shell("mkdir -p programs && cat >programs/" + name + " <<'END'\n#!/bin/sh\n" +
                    script + "\nEND\nchmod +x programs/" + name)
                  .status,
              0);
  }
};

TEST_F(Bundle, RunsOnItsOwnLibraries) {
  const CommandResult outcome =
      shell("gradgate/bin/gradgate run --level quick --cases 20 --out results");
  EXPECT_EQ(outcome.status, 0) << outcome.output;

  const CommandResult outside = shell(
      "ldd gradgate/bin/* $(find gradgate/lib -name python -prune -o -type f -print) |"
      " grep '=>' | grep -v \"$(pwd -P)\" |"
      " awk '{print $1}' | sort -u | grep -vE '^lib(c|m|dl|rt|pthread|cudnn)[.]so'");
  EXPECT_EQ(outside.output, "");
  EXPECT_EQ(shell("find gradgate -name 'libcud*' -o -name '*emulation*'").output, "");
}

TEST_F(Bundle, CheckGpuWithoutADeviceIsNeverGreen) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build lacks a GPU backend";
  const CommandResult outcome = shell("CUDA_VISIBLE_DEVICES= gradgate/check-gpu");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.output, ContainsRegex("cuda: NOT CHECKED[^\n]*no GPU"));
  EXPECT_THAT(outcome.output, HasSubstr("cudnn: NOT CHECKED"));
  EXPECT_THAT(outcome.output, HasSubstr("benchmark: NOT CHECKED"));
  EXPECT_THAT(outcome.output, HasSubstr("torch: NOT CHECKED"));
  EXPECT_THAT(outcome.output, HasSubstr("triton: NOT CHECKED"));
  EXPECT_THAT(outcome.output, Not(HasSubstr("done")));
  EXPECT_EQ(shell("gradgate/check-gpu").status, 2) << "the earlier reports must be kept";
}

// The emulation takes the place of the GPU, and scripts those of Python and the sanitizer.
TEST_F(Bundle, CheckGpuRunsEveryStepAndCollectsTheReports) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build lacks a GPU backend";
  const std::string backends = " gradgate/lib/gradgate/backends/";
  ASSERT_EQ(shell("cp " + built("tests/cuda_emulation.so") + backends + "cuda.so && cp " +
                  built("tests/cudnn_emulation.so") + backends + "cudnn.so && " +
                  "mkdir -p site/nvidia/cudnn && ln -s " + shell_word(GRADGATE_CUDNN_DIRECTORY) +
                  " site/nvidia/cudnn/lib")
                .status,
            0);
  add_program("python3", "echo /nowhere; echo " + shell_word((folder_ / "site").string()));
  add_program("compute-sanitizer", "echo \"$@\"; [ \"$2\" != racecheck ]");

  const CommandResult outcome = shell(
      "CUDNN_ROOT= PATH=$PWD/programs:$PATH gradgate/check-gpu --level quick --cases 12 -- "
      "--batch 1 --layers 1 --repeats 1");
  EXPECT_EQ(outcome.status, 1);
  for (const char* line :
       {"site/nvidia/cudnn/lib/libcudnn.so.9", "cuda: done", "cudnn: done", "memcheck: done",
        "cudnn-persistent: done", "racecheck: FAILED", "benchmark: done"}) {
    EXPECT_THAT(outcome.output, HasSubstr(line));
  }
  EXPECT_THAT(outcome.output, ContainsRegex("cudnn: done\n +[0-9,]+ cases: .* unsupported"));
  EXPECT_THAT(text_of(folder_ / "gpu-reports/cuda.log"),
              ContainsRegex("cross_entropy_grad +f32 +[1-9]"));
  EXPECT_THAT(text_of(folder_ / "gpu-reports/cudnn.log"), ContainsRegex("conv2d_grad +f32 +[1-9]"));
  EXPECT_THAT(text_of(folder_ / "gpu-reports/cudnn-persistent.log"),
              Not(ContainsRegex("conv2d +f32 +[1-9]")));
  EXPECT_THAT(text_of(folder_ / "gpu-reports/memcheck.log"), HasSubstr("--target-processes all"));
  const std::string packed = shell("tar -tzf gpu-reports.tar.gz").output;
  for (const char* file : {"summary.txt", "machine.txt", "cuda/results.json", "benchmark.md"}) {
    EXPECT_THAT(packed, HasSubstr(file));
  }
}

}  // namespace
}  // namespace gradgate::tests
