// The command line's contract: exit statuses, messages and files.
#include <gmock/gmock.h>

#include "reference/signatures/signature.hpp"
#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kBackward = " --op fused_batch_norm_grad --dtype f32 --level quick";

class Program : public CommandTest {
 protected:
  void expect_status(const std::string& arguments, int status, const std::string& text) const {
    const CommandResult run = gradgate(arguments);
    EXPECT_EQ(run.status, status) << arguments << "\n" << run.output;
    EXPECT_THAT(run.output, HasSubstr(text)) << arguments;
  }
};

TEST_F(Program, APassingRunWritesItsFilesAndPlainLines) {
  const CommandResult run = gradgate_run(kBackward);
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, AllOf(HasSubstr("conforms. 100 cases"), HasSubstr("results/report.html"),
                                Not(HasSubstr("\x1b")), Not(HasSubstr("\r"))));
  EXPECT_EQ(shell("ls results").output, "junit.xml\nreport.html\nresults.json\nsummary.md\n");
  EXPECT_EQ(result("/format"), "1");
  EXPECT_EQ(result("/groups/0/backend"), "cpu");
  EXPECT_EQ(result("/groups/0/arithmetic"), "wide");
  EXPECT_GT(std::stoi(result("/groups/0/gradients_resolved")), 20);
}

TEST_F(Program, ADroppedRowIsShrunkAndReplaysFromItsIdAndItsFolder) {
  const CommandResult run = gradgate_run("--backend zoo:drops_last_row" + kBackward);
  ASSERT_EQ(run.status, 1);
  EXPECT_THAT(run.output,
              testing::ContainsRegex("offset_backprop\\[0\\]: got .*, expected .*, limit"));
  EXPECT_LE(std::stoi(result("/findings/0/elements")), 32);
  EXPECT_EQ(result("/findings/0/confirmed"), "true");
  EXPECT_EQ(shell(result("/findings/0/replay")).status, 1);

  const std::string saved = "results/" + result("/findings/0/folder");
  expect_status("replay " + saved + " --backend zoo:drops_last_row", 1, "offset_backprop");
  expect_status("replay " + saved, 0, "conforms");
  expect_status("verify " + saved, 1, "offset_backprop");
}

TEST_F(Program, BadUsageExitsWith2AndNamesTheCause) {
  write_file(folder_ / "file", {""});
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "Usage"},
           {"verfy", "did you mean 'verify'"},
           {"run --frobnicate", "--frobnicate"},
           {"run --op fused_batchnorm_grad", "did you mean 'fused_batch_norm_grad'"},
           {"run --backend cpuu", "did you mean 'cpu'"},
           {"run --dtype f33", "unknown type 'f33'"},
           {"run --op relu --level fast", "unknown level 'fast'"},
           {"run --op relu --arithmetic loose", "unknown arithmetic class"},
           {"run --cases -1", "--cases: -1 is not between"},
           {"run --jobs 0", "--jobs: 0 is not between"},
           {"run --time nan", "--time"},
           {"run --seed 1.5", "--seed"},
           {"run --attr epsilom=1", "did you mean 'epsilon'"},
           {"run --attr data_format=CHWN", "data_format"},
           {"run --op conv2d --attr stride=2", "stride must have a number for each axis"},
           {"run --shape 2x3" + kBackward, "--shape fits no case of fused_batch_norm_grad"},
           {"run --shape 999x999x99x99" + kBackward, "--memory-limit"},
           {"run --out file/results" + kBackward, "file/results: cannot create the folder"},
           {"replay v1:fused_batch_norm:f32", "case id: is cut short"},
           {"replay nowhere", "is neither a case folder nor a case id"},
           {"verify nowhere", "nowhere: No such file"},
           {"explain batch_norm", "unknown op 'batch_norm'"}}) {
    expect_status(arguments, 2, cause);
  }
}

TEST_F(Program, WhatWasNotCheckedExitsWith3) {
  const std::string small = " --backend " + built("examples/c_backend.so") + " --level quick";
  shell("mkdir empty");
  expect_status("run --op 'nothing*'", 3, "no case matched --op nothing*");
  expect_status("run --cases 0", 3, "no case was asked for");
  expect_status("run --op fused_batch_norm --dtype i8", 3, "no case matched");
  expect_status("run --backend ./absent.so", 3, "there is no file ./absent.so");
  expect_status("run --op fused_batch_norm" + small, 3, "declined everything");
  expect_status("run --dtype f32 --dtype f16" + small, 3, "declined f16");
  expect_status("verify empty", 3, "holds no case folder");
  expect_status("run --backend zoo:drops_last_row --backend ./absent.so" + kBackward, 1, "absent");
}

TEST_F(Program, APluginThatCannotLoadSaysWhy) {
  write_file(folder_ / "text.so", {"not a library"});
  expect_status("run --backend ./text.so", 3, "did not load");
  for (const auto& [flaw, cause] : {std::pair{"no_symbol", "does not export the symbol"},
                                    {"no_table", "returned null"},
                                    {"no_version", "must be GRADGATE_INTERFACE_VERSION"},
                                    {"future_version", "is built for interface version 99"},
                                    {"short_table", "struct_size"},
                                    {"no_run", "has no run function"}}) {
    expect_status("run --backend " + built("tests/" + std::string(flaw) + ".so"), 3, cause);
  }
}

TEST_F(Program, TheExampleBackendInCConforms) {
  const CommandResult run = gradgate_run("--strict --op fused_batch_norm_grad --dtype f32" +
                                         (" --backend " + built("examples/c_backend.so")));
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_GT(verdicts().pass, 460);
}

TEST_F(Program, ShapesAttributesAndAliasesPinTheCases) {
  const CommandResult run = gradgate_run(
      "--backend zoo:drops_last_row --op FusedBatchNormGrad --shape 2x3x4x5 "
      "--attr data_format=nchw --cases 5");
  ASSERT_EQ(run.status, 1) << run.output;
  EXPECT_EQ(verdicts().fail + verdicts().pass + verdicts().inconclusive, 5);
  EXPECT_THAT(result("/findings/0/first_case"),
              AllOf(HasSubstr("data_format=NCHW"), HasSubstr(":x=f32/2x3x4x5"),
                    HasSubstr("saved_statistic=variance")));
}

TEST_F(Program, TheShapeOfABackwardIsThatOfItsForwardsInput) {
  EXPECT_EQ(gradgate_run("--op 'conv2d*' --shape 2x6x9x9 --dtype f32 --cases 3").status, 0);
  EXPECT_EQ(result("/groups/1/op"), "conv2d_grad");
}

TEST_F(Program, OnlyItsMaintainerCanLoosenTheGate) {
  const std::string run =
      "run --backend zoo:storage_accumulator --op fused_batch_norm_grad "
      "--dtype bf16 --level quick";
  expect_status(run, 1, "with a bf16 accumulator");
  expect_status(run + " --arithmetic narrow", 0, "narrow");
}

TEST_F(Program, AShapeMayHaveAnyRankThatTheSignatureAllows) {
  for (const std::string pin : {"'linear,linear_grad' --shape 4x6x12", "linear --shape 12",
                                "'linear,linear_grad' --shape 2x1x3x2x5", "'rope*' --shape 5x8",
                                "'matmul*' --shape 2x3x4x5", "'layer_norm*' --shape 2x1x3x2x5"}) {
    const CommandResult outcome = gradgate_run("--dtype f32 --cases 8 --op " + pin);
    EXPECT_EQ(outcome.status, 0) << pin << outcome.output;
  }
  EXPECT_EQ(gradgate("export --op linear --dtype f32 --shape 4x6x12 --cases 1 --out cases").status,
            0);
  EXPECT_THAT(shell("head -c 128 cases/*/x.npy").output, HasSubstr("(4, 6, 12"));
  EXPECT_THAT(gradgate("explain linear").output, testing::ContainsRegex("I +input features"));
}

TEST_F(Program, TheIncludeCheckNamesEachFileThatBreaksTheLayers) {
  const auto check = [&](const std::string& file, const std::string& header) {
    return shell("rm -rf tree; mkdir -p tree/$(dirname " + file + "); echo '#include \"" + header +
                 "\"' >tree/" + file + "; " +
                 shell_word(GRADGATE_SOURCE_DIRECTORY "/tools/check-includes") + " tree");
  };
  EXPECT_EQ(check("conformance/gate/a.cpp", "conformance/search/plan.hpp").status, 0);
  for (const auto& [file, header] : std::vector<std::pair<std::string, std::string>>{
           {"conformance/search/a.cpp", "conformance/gate/baseline.hpp"},
           {"optimized/cpu/ops/a.cpp", "reference/numerics/bounded.hpp"},
           {"optimized/cuda/a.cu", "../../reference/ops/family/pair.hpp"},
           {"conformance/a.cpp", "conformance/files/files.hpp"}}) {
    const CommandResult outcome = check(file, header);
    EXPECT_EQ(outcome.status, 1) << file;
    EXPECT_THAT(outcome.output, HasSubstr(file + ":1: may not include " + header));
  }
}

TEST_F(Program, ListAndExplainDescribeTheCatalogue) {
  expect_status("list", 0, "fused_batch_norm_grad");
  const CommandResult explanation = gradgate("explain FusedBatchNormGradV3");
  EXPECT_EQ(explanation.status, 0);
  EXPECT_THAT(explanation.output,
              AllOf(HasSubstr("reserve_space_2"), HasSubstr("scale_backprop  = sum(dy * h)"),
                    HasSubstr("never recomputed"), HasSubstr("How the bound arises")));
}

TEST_F(Program, ExplainsEveryOp) {
  for (const Signature& op : signatures()) expect_status("explain " + op.name, 0, op.name);
}

TEST_F(Program, SelftestKeepsToTheTypesThatAreNamed) {
  expect_status("selftest --op linear --dtype bf16 --level quick --cases 20", 1,
                "MISSED  cut_tf32");
}

// The tests of the zoo cover its other members.
TEST_F(Program, SelftestCountsTheFaultsAndTheHonestKernels) {
  const CommandResult run = gradgate("selftest --op 'constant_pad*'");
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, testing::ContainsRegex("\nselftest: [0-9]+ of [0-9]+ planted faults "
                                                 "caught, 0 of [0-9]+ honest kernels failed\n$"));
}

TEST_F(Program, SelftestFailsWhenAFaultIsMissed) {
  expect_status("selftest --op fused_batch_norm_grad --cases 1", 1, "MISSED");
}

}  // namespace
}  // namespace gradgate::tests
