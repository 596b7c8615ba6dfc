// Exit status 0 says that the kernel was tested.
#include "conformance/cases/case_folder.hpp"
#include "conformance/tests/hand_case.hpp"
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kPair = " --op 'fused_batch_norm*' --out results";

class Green : public GateTest {
 protected:
  void save(const std::string& name, const Trial& trial, const RecordedOutputs& outputs) const {
    write_case_folder(folder_ / name, {trial, outputs});
  }

  void save_sum(const std::string& name, const std::vector<double>& terms, double got) const {
    save(name, hand_case("sum", {Tensor({DType::f32, {std::ssize(terms)}}, terms)}),
         {Tensor({DType::f32, {}}, {got})});
  }
};

TEST_F(Green, RefusalsOfInvalidCallsAreNoPasses) {
  EXPECT_TRUE(exits(run("declines", kPair + " --dtype f32"), 3, "fused_batch_norm_grad in f32 on"));
  EXPECT_EQ(result("/groups/1/pass"), "0");
  EXPECT_NE(result("/groups/1/refused"), "0");
}

TEST_F(Green, AGradientThatIsMissingInOneTypeIsUnchecked) {
  EXPECT_TRUE(exits(run("declines_halves", kPair), 3, "fused_batch_norm_grad in bf16"));
  for (const std::string& selection : {kPair, std::string(" --cases 5")}) {
    EXPECT_TRUE(exits(run("no_half_gradient", selection), 3, "has only the forward"));
  }
  EXPECT_TRUE(exits(run("no_half_gradient", kPair + " --dtype f32"), 0));
}

TEST_F(Green, AForwardAloneIsEnoughOnlyWhereNoPatternAsksForItsGradient) {
  EXPECT_TRUE(exits(run("no_gradient", kPair), 3, "has only the forward"));
  EXPECT_TRUE(exits(run("no_gradient", " --op fused_batch_norm"), 0));
  EXPECT_TRUE(
      exits(run("no_gradient", " --dtype f32 --cases 10 --out results"), 0, "not claimed: abs,"));
  EXPECT_EQ(verdicts().unsupported, 0);
  EXPECT_EQ(result("/backends/0/unclaimed/fused_batch_norm_grad"), R"(["f32"])");
}

TEST_F(Green, DeclinedCasesAreDrawnAgainWhateverTheJobs) {
  ASSERT_TRUE(exits(run("seldom", kBackward + " --out results"), 0));
  const Verdicts alone = verdicts();
  EXPECT_EQ(alone.ran(), 100);
  EXPECT_GT(alone.unsupported, 30);
  ASSERT_TRUE(exits(run("seldom", kBackward + " --out results --jobs 3"), 0));
  EXPECT_EQ(verdicts().unsupported, alone.unsupported);
  EXPECT_EQ(verdicts().pass, alone.pass);
}

TEST_F(Green, EveryReportShowsTheConclusiveCasesAndTheJudgedShare) {
  const CommandResult terminal = run("", kBackward + " --out results");
  const std::string figures = result("/groups/0/conclusive") + " conclusive, ";
  for (const std::string& text : {terminal.output, file("results/summary.md"),
                                  file("results/junit.xml"), file("results/report.html")}) {
    EXPECT_THAT(text, AllOf(HasSubstr(figures), HasSubstr("% of elements judged")));
  }
}

TEST_F(Green, AFolderNeedsItsMainOutputAndEveryGradient) {
  const Tensor x = drawn({2, 3}, {}), weight = drawn({3}, {});
  const Trial forward = hand_case("rms_norm", {x, weight});
  const Tensors right = right_outputs(forward, {});
  save("no_y", forward, {std::nullopt, right[1]});
  save("no_statistic", forward, {right[0], std::nullopt});
  const Trial backward = hand_case("rms_norm_grad", {x, x, weight, right[1]});
  save("no_dweight", backward, {right_outputs(backward, {})[0], std::nullopt});
  EXPECT_TRUE(exits(gradgate("verify no_y"), 3, "lacks some of its outputs: y"));
  EXPECT_TRUE(exits(gradgate("verify no_dweight"), 3, "lacks some of its outputs: dweight"));
  EXPECT_TRUE(exits(gradgate("verify no_statistic"), 0, "does not record inverse_std"));
}

TEST_F(Green, AnInconclusiveFolderIsUncheckedBesideAnyNumberOfGoodOnes) {
  for (const char* name : {"tree/a", "tree/b", "tree/c"}) save_sum(name, {1, 2}, 3);
  EXPECT_TRUE(exits(gradgate("verify tree"), 0));
  save_sum("tree/d", {1e8, 1, -1e8}, -7);
  EXPECT_TRUE(exits(gradgate("verify tree"), 3, "tree/d is inconclusive"));
}

TEST_F(Green, VerifyTakesABaselineThatHoldsEachFolderToWhatItGave) {
  save_sum("tree/good", {1, 2}, 3);
  save_sum("tree/bad", {1.5, 2}, 4);
  const std::string gate = "verify tree --baseline known.json";
  ASSERT_TRUE(exits(gradgate(gate + " --update-baseline"), 0, "added baseline entry 1"));
  EXPECT_TRUE(exits(gradgate(gate), 0, "1 known one"));
  save_sum("tree/bad", {1.5, 2}, 42);
  EXPECT_TRUE(exits(gradgate(gate), 1, "it fails otherwise now"));
  save_sum("tree/bad", {1.5, 2}, 4);
  save_sum("tree/good", {1, 2}, 4);
  EXPECT_TRUE(exits(gradgate(gate), 1, "tree/good"));
}

TEST_F(Green, ARenamedPluginDoesNotEscapeItsBaseline) {
  const std::string gate = kBackward + " --level quick --baseline known.json";
  ASSERT_TRUE(exits(run("", gate + " --update-baseline"), 0));
  shell("cp " + built("tests/changing.so") + " other.so");
  EXPECT_TRUE(exits(gradgate("run --backend ./other.so" + gate), 3, "only for changing.so"));
}

TEST_F(Green, ABackendCannotLoosenItsOwnGate) {
  const std::string gate = " --op fused_batch_norm --dtype f32 --allow-declared";
  const std::string known = gate + " --baseline known.json";
  ASSERT_TRUE(exits(run("", known + " --update-baseline --out before"), 0));
  EXPECT_TRUE(exits(run("coarse,lax", known), 1, "declares more than the baseline records"));
  ASSERT_TRUE(exits(run("coarse,lax", gate + " --out after"), 0));
  const CommandResult difference = gradgate("diff before after");
  EXPECT_TRUE(exits(difference, 1, "its bounds follow another declaration"));
  EXPECT_THAT(difference.output, HasSubstr(" 0 better"));
  ASSERT_TRUE(exits(run("coarse,lax", known + " --update-baseline"), 0, "now accepts"));
  EXPECT_TRUE(exits(run("coarse,lax", known), 0));
  EXPECT_THAT(file("known.json"), Not(HasSubstr("\"check\"")));
}

TEST_F(Green, ShardsOfTwoBuildsAreNotMerged) {
  const std::string shard = "run --backend ./k.so --op 'fused_batch_norm*' --cases 5 --shard ";
  shell("cp " + built("tests/changing.so") + " k.so");
  ASSERT_TRUE(exits(gradgate(shard + "1/2 --out results"), 0));
  EXPECT_THAT(shell("sha1sum k.so").output, HasSubstr(result("/backends/0/sha1/k.so") + "  k.so"));
  ASSERT_TRUE(exits(gradgate(shard + "2/2 --out same"), 0));
  shell("echo >>k.so");
  ASSERT_TRUE(exits(gradgate(shard + "2/2 --out other"), 0));
  EXPECT_TRUE(exits(gradgate("merge results same"), 0));
  EXPECT_TRUE(exits(gradgate("merge results other"), 2, "different builds of k.so"));
}

}  // namespace
}  // namespace gradgate::tests
