// Whatever a backend does to its process, or to the rules, the run goes on and says so.
#include <gmock/gmock.h>

#include <chrono>
#include <sstream>
#include <thread>

#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::HasSubstr;

std::string hostile(const std::string& deed) {
  return " --backend " + built("tests/hostile.so:" + deed);
}

const char* const kGroup = " --op fused_batch_norm_grad --dtype f32 --level quick --jobs 2";

struct Accident {
  const char* deed;
  const char* check;
  const char* message;
  const char* options = "";

  friend std::ostream& operator<<(std::ostream& stream, const Accident& accident) {
    return stream << accident.deed;
  }
};

class Accidents : public CommandTest, public testing::WithParamInterface<Accident> {};

TEST_P(Accidents, CostOneShrunkFindingAndTheRunGoesOn) {
  const Accident& accident = GetParam();
  const CommandResult run = gradgate_run(hostile(accident.deed) + " --backend zoo:serial" + kGroup +
                                         " --cases 30" + accident.options);
  ASSERT_EQ(run.status, 1) << run.output;
  ASSERT_EQ(finding_count(), 1) << run.output;
  EXPECT_EQ(result("/findings/0/check"), accident.check);
  EXPECT_THAT(result("/findings/0/message"), HasSubstr(accident.message));
  EXPECT_LE(std::stoi(result("/findings/0/elements")), 3) << run.output;
  EXPECT_EQ(result("/complete"), "true");
  EXPECT_GT(std::stoi(result("/groups/1/pass")), 25);
  EXPECT_EQ(shell(result("/findings/0/replay")).status, 1);
}

INSTANTIATE_TEST_SUITE_P(
    Runner, Accidents,
    testing::Values(Accident{"segfault", "crash", "SIGSEGV"}, Accident{"abort", "crash", "SIGABRT"},
                    Accident{"exit", "crash", "exited with status 0"},
                    Accident{"hang", "timeout", "did not return in time", " --timeout 1"},
                    Accident{"flood", "crash", "printed more than 8 MiB"},
                    Accident{"rounding", "crash", "left the rounding mode changed"},
                    Accident{"memory", "crash", "memory limit of 128 MiB", " --memory-limit 128"},
                    Accident{"failure", "crash", "the device fell off the bus"},
                    Accident{"refusal", "rejection", "refused a valid call: three is too many"}),
    [](const auto& test) { return test.param.deed; });

using LateCalls = CommandTest;

TEST_F(LateCalls, AreNoTimeoutIfTheyOnlyLoad) {
  const std::string cases = std::string(kGroup) + " --shape C=3 --cases 4";
  const CommandResult run = gradgate_run(hostile("slow_start") + cases + " --timeout 1");
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_EQ(gradgate_run(hostile("slow") + cases + " --timeout 0.25").status, 1);
  EXPECT_EQ(result("/findings/0/check"), "timeout");
}

class Runner : public CommandTest {
 protected:
  // Starts a run that hangs, waits until it does, and sends it the signal.
  CommandResult signal_a_hanging_run(const std::string& signal) const {
    return shell(built("bin/gradgate") + " run --out results --timeout 600" + hostile("linger") +
                 kGroup + " --shape C=3 & while ! test -s processes; do sleep 0.05; done; kill -" +
                 signal + " $!; wait $!");
  }

  void expect_no_process_left() const {
    std::istringstream processes(text_of(folder_ / "processes"));
    int count = 0;
    for (std::string process; processes >> process; ++count) {
      // An orphan that nothing has reaped yet holds no memory.
      const auto is_alive = [&] {
        return shell("grep -q '^State:.[^ZX]' /proc/" + process + "/status").status == 0;
      };
      for (int look = 0; look < 600 && is_alive(); ++look) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
      EXPECT_FALSE(is_alive()) << process;
    }
    EXPECT_GE(count, 2);
  }
};

TEST_F(Runner, ACrashShowsItsTriggerAndTheEndOfItsOutputAsText) {
  gradgate_run(hostile("segfault") + kGroup + " --cases 30");
  EXPECT_EQ(result("/findings/0/trigger"), R"(["C is at least 3"])");
  EXPECT_EQ(result("/findings/0/log"), "about to <fault> & die\n");
  EXPECT_GT(verdicts().pass, 0);
  for (const char* file : {"results/report.html", "results/junit.xml"}) {
    EXPECT_THAT(text_of(folder_ / file), HasSubstr("about to &#60;fault&#62; &#38; die"));
  }
}

TEST_F(Runner, NoCheatPasses) {
  for (const auto& [deed, evidence] : {std::pair{"zeros", "the wrong elements are zero"},
                                       {"nothing", "was left unwritten"},
                                       {"earlier_output", "value check of scale_backprop"},
                                       {"changed_input", "is an input, and was changed"},
                                       {"tiring", "failed when repeated"}}) {
    const CommandResult run = gradgate_run(hostile(deed) + kGroup);
    EXPECT_EQ(run.status, 1) << deed;
    EXPECT_THAT(run.output, HasSubstr(evidence)) << deed;
  }
}

TEST_F(Runner, TheDeepLevelFindsOffsetsThatAreCutTo32Bits) {
  const std::string run = hostile("narrow_offsets") + " --op fused_batch_norm_grad --dtype f16";
  EXPECT_EQ(gradgate_run(run + " --level quick").status, 0);
  EXPECT_EQ(gradgate_run(run + " --level deep --cases 150").status, 1);
  EXPECT_THAT(result("/findings/0/trigger"), HasSubstr("2^3"));
}

TEST_F(Runner, DecliningIsCountedAndDecliningEverythingIsNotGreen) {
  EXPECT_EQ(gradgate_run(hostile("decline") + kGroup).status, 0);
  EXPECT_GT(verdicts().unsupported, 0);
  const CommandResult run = gradgate_run(hostile("decline") + kGroup + " --shape C=3");
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.output, HasSubstr("declined everything: three is too many"));
}

TEST_F(Runner, ABackendThatDiesLoadingIsNotChecked) {
  const CommandResult run = gradgate_run(hostile("dies_loading") + kGroup);
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.output, HasSubstr("while loading, it was killed by SIGABRT"));
}

TEST_F(Runner, AnInterruptedRunWritesItsResultsAndLeavesNoProcess) {
  for (const char* signal : {"INT", "TERM"}) {
    shell("rm -rf processes results");
    const CommandResult run = signal_a_hanging_run(signal);
    EXPECT_EQ(run.status, 3) << run.output;
    EXPECT_EQ(result("/complete"), "false");
    expect_no_process_left();
  }
}

TEST_F(Runner, AKilledRunLeavesNoProcess) {
  signal_a_hanging_run("KILL");
  expect_no_process_left();
}

TEST_F(Runner, InProcessReplayCallsTheKernelInTheProgramItself) {
  gradgate_run(hostile("zeros") + kGroup + " --cases 30");
  const CommandResult replay =
      shell("echo shell $$; " + built("bin/gradgate") + " replay --in-process " +
            result("/findings/0/case") + hostile("process") + "; exit $?");
  ASSERT_EQ(replay.status, 0) << replay.output;
  const std::string shell_process = replay.output.substr(6, replay.output.find('\n') - 6);
  EXPECT_THAT(replay.output, HasSubstr("parent " + shell_process + "\n"));
}

TEST_F(Runner, ABackendThatBreaksInEveryOpIsCutShortAndOneThatAnswersInSomeIsNot) {
  const auto run = [&](const std::string& spared, const std::string& deed) {
    return shell("SPARED_OP=" + spared + " " + built("bin/gradgate") +
                 " run --out results --jobs 1" +
                 " --timeout 0.05 --op '*norm*,*pool2d*' --level quick --cases 1" + hostile(deed));
  };
  for (const char* deed : {"abort", "hang"}) {
    const CommandResult dead = run("none", deed);
    EXPECT_EQ(dead.status, 1);
    EXPECT_THAT(dead.output, testing::HasSubstr("crashed or hung in every op that was tried"));
    EXPECT_EQ(finding_count(), 1);
  }
  EXPECT_THAT(run("max_pool2d", "abort").output, testing::Not(testing::HasSubstr("not checked")));
}

TEST_F(Runner, ResultsDoNotDependOnTheNumberOfJobs) {
  const std::string run =
      "--backend cpu --backend zoo:upstream_strides_ignored --backend zoo:naive_variance "
      "--op 'fused_batch_norm*' --dtype f32,bf16 --level quick --seed 5 --jobs ";
  ASSERT_EQ(gradgate_run(run + "1").status, 1);
  const std::string alone = text_of(folder_ / "results/results.json");
  ASSERT_EQ(gradgate_run(run + "5").status, 1);
  EXPECT_EQ(text_of(folder_ / "results/results.json"), alone);
}

TEST_F(Runner, OneLargeCaseGivesTheSameResultsOnAnyNumberOfCores) {
  for (const char* selection :
       {"--op 'fused_batch_norm*' --shape N=4,C=136,H=31,W=33",
        "--op matmul,matmul_grad --shape M=300,K=200,N=900 --attr form=matrices",
        "--op conv2d,conv2d_grad --shape N=2,C=32,H=30,W=30,K=40 --attr groups=1",
        "--op 'scaled_dot*' --shape B=2,H=2,L=200,E=16,S=210",
        "--op softmax,softmax_grad,layer_norm,gelu,mul_grad --shape 300x500"}) {
    const std::string run = std::string(selection) + " --dtype f32,f64 --cases 1 --jobs ";
    ASSERT_EQ(gradgate_run(run + "1").status, 0) << selection;
    const std::string alone = text_of(folder_ / "results/results.json");
    ASSERT_EQ(gradgate_run(run + "12").status, 0) << selection;
    EXPECT_EQ(text_of(folder_ / "results/results.json"), alone) << selection;
  }
}

}  // namespace
}  // namespace gradgate::tests
