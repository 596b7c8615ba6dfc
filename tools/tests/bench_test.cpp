// What `bench` times, what it refuses to time, and what it makes of the times. No test here depends
// on how fast anything is.
#include <gmock/gmock.h>

#include "conformance/files/files.hpp"
#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::HasSubstr;
using testing::Not;

class Bench : public CommandTest {
 protected:
  CommandResult bench(const std::string& options) const {
    return gradgate("bench --out results " + options);
  }

  CommandResult clocked(const std::string& manner) const {
    return bench("--op relu --shape 1000 --time 0.151 --backend " +
                 built("tests/clocked.so:" + manner));
  }

  double figure(const std::string& key) const { return std::stod(result("/timings/0/" + key)); }
};

TEST_F(Bench, PicksTheAttributesThatEveryBackendTakes) {
  const std::string both = "KERNEL=inverse_only " + built("bin/gradgate") +
                           " bench --out results --op fused_batch_norm_grad --shape 4x8x8x8 --time "
                           "0.01 --backend cpu --backend " +
                           built("tests/changing.so");
  ASSERT_EQ(shell(both).status, 0);
  EXPECT_THAT(result("/timings/0/case"), HasSubstr("saved_statistic=inverse_std"));
  EXPECT_EQ(result("/timings/1/case"), result("/timings/0/case"));
  EXPECT_EQ(shell(both + " --attr saved_statistic=variance").status, 3);
}

TEST_F(Bench, SummarisesABackendsOwnClockAgainstItsDevice) {
  const CommandResult run = clocked("device");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_EQ(figure("repeats"), 15);
  EXPECT_DOUBLE_EQ(figure("median"), 0.02);
  EXPECT_DOUBLE_EQ(figure("lower_quartile"), 0.01);
  EXPECT_DOUBLE_EQ(figure("upper_quartile"), 0.03);
  EXPECT_EQ(figure("bytes"), 8000);
  EXPECT_DOUBLE_EQ(figure("peak_bytes"), 2 * (256 << 20) / 0.01);
  EXPECT_EQ(figure("peak_operations"), 0);
  EXPECT_THAT(run.output, testing::ContainsRegex("A=1000 .* 20.0 ms +100%"));
}

TEST_F(Bench, FailsAClockThatDoesNotDoTheWork) {
  const CommandResult run = clocked("idle");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(result("/findings/0/message"), HasSubstr("when the second is timed"));
  EXPECT_THAT(run.output, Not(HasSubstr("speed of")));
}

TEST_F(Bench, RefusesTimesThatCannotBe) {
  const CommandResult run = clocked("stopped");
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.output, HasSubstr("at A=1000, gave a time that is not a positive number"));
}

TEST_F(Bench, TimesAKernelOnlyOnTheShapesThatItPasses) {
  const std::string both =
      "--backend zoo:channel_tail_skipped --backend cpu --op fused_batch_norm_grad --time 0.001";
  CommandResult run = bench(both + " --shape 2x3x3x16");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_EQ(result("/timings/0/backend"), "zoo:channel_tail_skipped");
  EXPECT_EQ(result("/timings/0/whole_call"), "true");
  EXPECT_EQ(result("/timings/1/whole_call"), "false");
  EXPECT_GT(figure("peak_operations"), 0);

  run = bench(both + " --shape 2x3x3x17");
  ASSERT_EQ(run.status, 1) << run.output;
  EXPECT_THAT(result("/timings"), testing::AllOf(HasSubstr("\"cpu\""), Not(HasSubstr("zoo"))));
  EXPECT_EQ(shell(result("/findings/0/replay")).status, 1);
}

TEST_F(Bench, TimesEachPinnedValueAndThreadCount) {
  const CommandResult run = bench(
      "--op conv2d --shape N=2,C=4,H=5,W=5,K=6 --attr kernel_size=1x1 --attr kernel_size=3x3 "
      "--threads 1,2 --time 0.001");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_EQ(result("/timings/0/layer"), "N=2,C=4,H=5,W=5,K=6");
  EXPECT_EQ(result("/timings/3/layer"), "N=2,C=4,H=5,W=5,K=6 kernel_size=3x3");
  EXPECT_EQ(result("/timings/3/threads"), "2");
  EXPECT_EQ(figure("operations"), 2 * (2 * 6 * 5 * 5) * 4);
  EXPECT_EQ(std::stod(result("/timings/3/operations")), 2 * (2 * 6 * 3 * 3) * (4 * 3 * 3));
}

TEST_F(Bench, RefusesBadOptionsAndCasesPastTheMemoryLimit) {
  for (const auto& [options, cause] :
       {std::pair{"--threads 0", "--threads: 0 is not between 1 and 256"},
        {"--threads many", "--threads"},
        {"--op coco_read", "coco_read reads files"},
        {"--op softmax --shape Q=3", "--shape fits no case of softmax"},
        {"--op relu --shape 10000x10000x100", "raise it with --memory-limit"},
        {"--op conv2d --memory-limit 100", "past the limit of 100 MiB"}}) {
    const CommandResult run = bench(options);
    EXPECT_EQ(run.status, 2) << options;
    EXPECT_THAT(run.output, HasSubstr(cause));
  }
  EXPECT_EQ(bench("--op 'nothing*'").status, 3);
  EXPECT_EQ(bench("--op softmax --shape 9 --backend zoo:channel_tail_skipped").status, 3);
}

TEST_F(Bench, ResultsOfFormat1StillOpen) {
  const CommandResult run = gradgate("report " GRADGATE_SOURCE_DIRECTORY
                                     "/reports/tests/data/bench_format_1.json --out results");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, HasSubstr("speed of matmul in f32"));
  EXPECT_THAT(read_file(folder_ / "results/summary.md", 1 << 20),
              HasSubstr("### Speed of matmul in f32"));
}

}  // namespace
}  // namespace gradgate::tests
