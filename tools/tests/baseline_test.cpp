// A baseline accepts what it knows, and nothing else.
#include "conformance/files/json_file.hpp"
#include "reference/core/text.hpp"
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kGate = kBackward + " --baseline known.json --out results";
const std::string kUpdate = kGate + " --update-baseline";

class Baselines : public GateTest {
 protected:
  void write(const std::string& text) const { write_file(folder_ / "known.json", {text}); }

  void write_entry(const std::string& fields) const {
    write(R"({"known_failures": [{"backend": "*", "op": "fused_batch_norm_grad", )" + fields +
          "}]}");
  }
};

TEST_F(Baselines, AKnownFailureIsNotRedOnAnySeedOrLevel) {
  ASSERT_TRUE(exits(run("odd", kUpdate), 0, "added baseline entry 1"));
  EXPECT_THAT(file("known.json"), HasSubstr(R"("when": ["C is not a multiple of 2"])"));
  edit("known.json", "not yet explained", "ticket 7");
  for (const char* other : {"", " --seed 2", " --seed 3 --level standard --cases 100"}) {
    EXPECT_TRUE(exits(run("odd", kGate + other), 0, "no new failure, and 1 known one"));
  }
  EXPECT_GT(verdicts().fail, 10);
  EXPECT_THAT(result("/findings/0/known"), HasSubstr("ticket 7"));
  EXPECT_THAT(
      file("results/junit.xml"),
      AllOf(HasSubstr(R"(<skipped message="known failure: ticket 7)"), Not(HasSubstr("<failure"))));
  EXPECT_THAT(file("results/summary.md"), HasSubstr("ticket 7"));
  EXPECT_EQ(shell("KERNEL=odd " + result("/findings/0/replay")).status, 1);
}

TEST_F(Baselines, ANewFaultWithTheSameSymptomFailsAndDoesNotShrinkIntoTheKnownOne) {
  ASSERT_TRUE(exits(run("odd", kUpdate), 0));
  ASSERT_TRUE(exits(run("odd,threads", kGate), 1));
  EXPECT_EQ(result("/findings/0/trigger"), R"(["it runs on several threads"])");
  EXPECT_EQ(shell("KERNEL=odd " + result("/findings/0/replay")).status, 0);
  EXPECT_THAT(file("results/junit.xml"), HasSubstr("<failure"));
}

TEST_F(Baselines, AMisreadLayoutMayShowAnotherSymptomInAFewCases) {
  const std::string gate =
      "run --backend zoo:unit_axis_stride_used --op fused_batch_norm --dtype f32 --baseline "
      "known.json --out results";
  ASSERT_TRUE(exits(gradgate(gate + " --update-baseline"), 0));
  // As if the update had met no crash.
  Json known = read_json_file(folder_ / "known.json", 1 << 20);
  ASSERT_EQ(known["known_failures"][1]["check"], "crash");
  known["known_failures"].erase(1);
  write_json_file(folder_ / "known.json", known);
  std::string crashing;
  for (int seed = 2; seed < 20 && crashing.empty(); ++seed) {
    const std::string command = gate + " --seed " + std::to_string(seed);
    const CommandResult known_only = gradgate(command);
    ASSERT_TRUE(exits(known_only, 0));
    if (exits(known_only, 0, "crash")) crashing = command;
  }
  known["known_failures"][0].erase("stray_cases");
  write_json_file(folder_ / "known.json", known);
  EXPECT_TRUE(exits(gradgate(crashing), 1, "crash"));
}

TEST_F(Baselines, TwoFaultsWithOneSymptomGetAnEntryEach) {
  ASSERT_TRUE(exits(run("odd,threads", kUpdate), 0));
  EXPECT_THAT(file("known.json"), AllOf(HasSubstr(R"(["C is not a multiple of 2"])"),
                                        HasSubstr(R"(["it runs on several threads"])")));
  EXPECT_TRUE(exits(run("odd,threads", kGate + " --seed 2"), 0));
  EXPECT_TRUE(exits(run("threads", kGate), 0, "baseline entry 1 now passes"));
}

TEST_F(Baselines, AnUpdateLooksAtMoreCasesOfAnOpThatFails) {
  ASSERT_TRUE(exits(
      gradgate("run --backend zoo:slice_leaves_rest --op slice_grad --dtype f32 --level quick "
               "--baseline known.json --update-baseline --out results --backend cpu"),
      0));
  EXPECT_EQ(verdicts().ran(), 2000 + 400);
}

TEST_F(Baselines, ANewFaultUnderTheSameTriggerFailsByItsOutputOrItsSize) {
  ASSERT_TRUE(exits(run("odd", kUpdate + " --cases 500"), 0));
  EXPECT_TRUE(exits(run("odd,scale", kGate), 1, "scale_backprop"));
  edit("known.json", "C is not a multiple of 2", "the call is valid");
  EXPECT_TRUE(exits(run("threads", kGate), 0, "may cover another fault"));
  shell("rm known.json");
  ASSERT_TRUE(exits(run("coarse", kUpdate + " --dtype f64"), 0));
  EXPECT_TRUE(exits(run("coarse", kGate + " --seed 2"), 0));
  EXPECT_TRUE(exits(run("coarse,gross", kGate), 1, "scale_backprop"));
}

TEST_F(Baselines, AKnownFaultThatChangesIsNewUntilAnUpdateAcceptsIt) {
  ASSERT_TRUE(exits(run("odd", kUpdate), 0));
  EXPECT_TRUE(exits(run("odd,worse", kGate + " --seed 2"), 1, "it fails otherwise now"));
  ASSERT_TRUE(exits(run("odd,worse", kUpdate), 0, "now accepts"));
  EXPECT_THAT(file("known.json"), Not(HasSubstr("it is listed in cases")));
  EXPECT_TRUE(exits(run("odd,worse", kGate + " --seed 2"), 0));
}

TEST_F(Baselines, AFaultIsExcusedNoMoreOftenAndNoLargerThanItWasRecorded) {
  write(R"({"known_failures": [{"reason": "r", "backend": "changing.so", "check": "value",
                                "op": "fused_batch_norm_grad"}]})");
  const std::string unlimited = file("known.json");
  EXPECT_TRUE(exits(run("threads", kGate), 0, "has no condition and no limit"));
  ASSERT_TRUE(exits(run("threads", kUpdate + " --cases 500"), 0));
  EXPECT_TRUE(exits(run("threads", kGate + " --cases 500 --seed 2"), 0));
  EXPECT_TRUE(exits(run("threads,odd", kGate + " --cases 500"), 1, "has grown: it fails"));

  write(unlimited);
  ASSERT_TRUE(exits(run("coarse", kUpdate), 0));
  EXPECT_TRUE(exits(run("coarse", kGate + " --seed 2"), 0));
  EXPECT_TRUE(exits(run("coarse,large", kGate), 1, "of the output's size"));
}

TEST_F(Baselines, AKnownMisuseOfMemoryHidesNoWrongValue) {
  ASSERT_TRUE(exits(run("clobbers", kUpdate), 0));
  EXPECT_TRUE(exits(run("clobbers", kGate + " --seed 2"), 0));
  EXPECT_TRUE(exits(run("clobbers,large", kGate), 1, "has wrong values too"));
}

TEST_F(Baselines, AFaultOfTiesStaysKnownWhereValuesTieByChance) {
  const std::string ties =
      "run --backend zoo:amax_ties_all_win --op amax_grad --dtype f32 --baseline known.json";
  ASSERT_TRUE(exits(gradgate(ties + " --cases 1500 --update-baseline"), 0));
  EXPECT_TRUE(exits(gradgate(ties + " --seed 11"), 0));
}

TEST_F(Baselines, AnEntryForRefusalsLeavesAnotherItsLargerExamples) {
  ASSERT_TRUE(exits(gradgate("run --backend zoo:unpacked_fields_skipped --dtype f32 --cases 300 "
                             "--op ofrecord_raw_decode --baseline known.json --update-baseline"),
                    0));
  EXPECT_GT(std::stoi(shell("grep -c gave known.json").output), 1);
}

TEST_F(Baselines, NoEntryTurnsAGroupOff) {
  write_entry(R"("reason": "r", "check": "timeout", "skip": true)");
  EXPECT_TRUE(exits(run("gross", kGate), 3, "skipped by the baseline"));
}

TEST_F(Baselines, PlantedFaultsStayKnownAndDoNotCoverForEachOther) {
  const std::vector<std::string> faults = {
      "channel_tail_skipped",          "tail_overrun",
      "upstream_strides_ignored",      "parameter_strides_ignored",
      "training_formula_in_inference", "no_validation"};
  const std::string zoo = "run --jobs 1 --level quick --backend zoo:";
  for (std::size_t index = 0; index < faults.size(); ++index) {
    const std::string& fault = faults[index];
    shell("rm -f known.json");
    ASSERT_TRUE(exits(gradgate(zoo + fault + kUpdate + " --cases 300"), 0, "added"));
    EXPECT_TRUE(exits(gradgate(zoo + fault + kGate + " --seed 2"), 0)) << file("known.json");
    shell("sed -i 's/\"backend\": \".*\"/\"backend\": \"zoo:*\"/' known.json");
    EXPECT_TRUE(exits(gradgate(zoo + faults[(index + 1) % faults.size()] + kGate), 1))
        << file("known.json");
  }
}

TEST_F(Baselines, AnUpdateKeepsReasonsAndWhatTheRunLeftOutAndDropsWhatPasses) {
  const std::string both = " --op fused_batch_norm_grad --baseline known.json --update-baseline";
  ASSERT_TRUE(exits(run("odd,crash", both + " --dtype f32,f16"), 0));
  edit("known.json", "not yet explained", "ticket 7");
  const std::string before = file("known.json");
  EXPECT_TRUE(exits(run("odd,crash", both + " --dtype f32,f16"), 0));
  EXPECT_TRUE(exits(run("", " --op fused_batch_norm --baseline known.json"), 0));
  EXPECT_TRUE(exits(run("", kUpdate + " --shape C=4"), 0));
  EXPECT_EQ(file("known.json"), before);

  EXPECT_TRUE(exits(run("crash", kGate), 0, "baseline entry 1 now passes in f32"));
  EXPECT_TRUE(exits(run("crash", kUpdate), 0, "removed from the baseline"));
  EXPECT_THAT(file("known.json"), AllOf(HasSubstr("ticket 7"), HasSubstr(R"(["f16"])")));
  EXPECT_TRUE(exits(run("odd,crash", kGate), 1, "offset_backprop"));
}

TEST_F(Baselines, ASeedThatMissesAFaultDoesNotTakeItForFixed) {
  ASSERT_TRUE(exits(run("threads", kUpdate), 0));
  const CommandResult brief = run("threads", kUpdate + " --cases 1");
  EXPECT_TRUE(exits(brief, 0, "1 known one"));
  EXPECT_THAT(brief.output, Not(HasSubstr("passes")));
}

TEST_F(Baselines, LostCoverageIsNotGreen) {
  const std::string all = " --op fused_batch_norm_grad --baseline known.json";
  ASSERT_TRUE(exits(run("", all + " --update-baseline"), 0));
  EXPECT_TRUE(exits(run("no_halves", all), 3, "lost coverage: fused_batch_norm_grad in bf16"));
  EXPECT_TRUE(exits(run("picky", kGate), 3, "one thread only"));
  EXPECT_TRUE(exits(run("no_halves", kGate + " --seed 2"), 0));
  ASSERT_TRUE(exits(run("no_halves,picky", all + " --update-baseline"), 0, "expects less"));
  EXPECT_TRUE(exits(run("no_halves,picky", all + " --seed 2"), 0));
}

TEST_F(Baselines, AKnownHangIsWaitedOutOrSkippedOnlyWhileItStillHangs) {
  write_entry(R"("reason": "r", "check": "timeout", "when": "it runs on several threads")");
  EXPECT_TRUE(exits(run("hang", kGate + " --timeout 0.5 --cases 12"), 0, "1 known one"));
  EXPECT_EQ(verdicts().ran(), 12);
  const std::string id = result("/findings/0/case");
  edit("known.json", R"("when")", R"("skip": true, "cases": ")" + id + R"(", "when")");
  EXPECT_TRUE(exits(run("hang", kGate + " --timeout 2"), 0, "the baseline skips"));
  EXPECT_GT(verdicts().pass, 75);
  const CommandResult fixed = run("", kGate);
  EXPECT_TRUE(exits(fixed, 0, "now passes"));
  EXPECT_THAT(fixed.output, Not(HasSubstr("skips")));
}

TEST_F(Baselines, AGrantLoosensOnlyItsOwnGroups) {
  write(R"({"arithmetic": [{"backend": "changing.so", "op": "fused_*", "dtypes": ["bf16"],
                           "class": "narrow", "reason": "no wider adder"}]})");
  const std::string gate = " --op fused_batch_norm_grad --baseline known.json --dtype bf16";
  EXPECT_TRUE(exits(run("narrow", gate), 0, "allows narrow arithmetic"));
  EXPECT_TRUE(exits(run("narrow", gate + ",f16 --out results"), 1));
  EXPECT_EQ(result("/groups/0/dtype"), "f16");
  EXPECT_EQ(result("/groups/1/fail"), "0");
}

TEST_F(Baselines, TheStoredFormatReadsTheSameHoweverItIsSaved) {
  const std::string stored = shell_word(fixture("format_1/baseline.json").string());
  shell("cp " + stored + " known.json");
  const std::string kernel = "odd,crash";
  ASSERT_TRUE(exits(run(kernel, kGate), 0, "2 known ones"));
  const std::string clean = lower_case(result("/findings"));

  const std::string path = "mes données/base line.json";
  shell(R"sh(mkdir 'mes données' && { printf '\357\273\277'; sed -E -e 's/$/\r/' \
             -e '/"(backend|op|dtypes|check|outputs|when|class)":/s/.*/\U&/' \
             -e 's/"[a-z_]+":/\U&/' known.json; } >)sh" +
        shell_word(path));
  ASSERT_THAT(file(path), HasSubstr("\"OP\": \"FUSED_BATCH_NORM_GRAD\",\r\n"));
  ASSERT_TRUE(exits(run(kernel, kBackward + " --out results --baseline " + shell_word(path)), 0));
  EXPECT_EQ(lower_case(result("/findings")), clean);

  // Writing it again loses nothing.
  ASSERT_TRUE(exits(
      run("", " --op fused_batch_norm --dtype f64 --baseline known.json --update-baseline"), 0));
  edit("known.json", "      \"fused_batch_norm\": {\"f64\": 95},\n", "");
  EXPECT_EQ(file("known.json"), text_of(fixture("format_1/baseline.json")));
}

TEST_F(Baselines, AMistakeIsNamedAndNothingIsOverwritten) {
  EXPECT_TRUE(exits(run("", kGate), 2, "known.json: there is no such baseline"));
  const std::string usual = R"("reason": "r", "check": "value", )";
  for (const auto& [fields, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("check": "value")", "known.json: known_failures, entry 1: needs \"reason\""},
           {R"("reason": "r", "check": "valeu")", "did you mean 'value'"},
           {usual + R"("wehn": [])", "unknown key 'wehn'"},
           {usual + R"("dtypes": ["f33"])", "unknown type 'f33'"},
           {usual + R"("outputs": ["x_backprob"])", "did you mean 'x_backprop'"},
           {usual + R"("when": ["x is not dence"])", "did you mean 'x is not dense'"},
           {usual + R"("when": ["Q is 3"])", "unknown condition 'Q is 3'"},
           {usual + R"("when": ["C is at least many"])", "'many'"},
           {usual + R"("when": ["data_format is CHWN"])", "must be one of"},
           {usual + R"("largest_error": -1)", "above 0"},
           {usual + R"("cases": ["v1:fused_batch_norm_grad"])", "case id"},
           {usual + "/* why */ \"skip\": false", "comments, which an update would lose"}}) {
    write_entry(fields);
    const std::string before = file("known.json");
    EXPECT_TRUE(exits(run("odd", kUpdate), 2, cause));
    EXPECT_EQ(file("known.json"), before);
  }
  write(R"({"format": 2, "future": 1})");
  EXPECT_TRUE(exits(run("", kGate), 2, "has format 2"));
}

TEST_F(Baselines, SavedFailuresReplayFirstAndTheKnownAmongThemStayKnown) {
  const std::string corpus = " --corpus results/failures";
  ASSERT_TRUE(exits(run("odd", kBackward + " --seed 2 --out results" + corpus), 1));
  ASSERT_TRUE(exits(run("threads", kBackward + " --out results"), 1));
  const std::string saved = shell("ls results/failures").output;

  // The one generated case shows neither fault.
  const std::string brief = " --cases 1 --shape C=2";
  EXPECT_TRUE(exits(run("odd,threads", kBackward + brief), 0));
  EXPECT_TRUE(exits(run("threads", kBackward + brief + corpus + " --out results"), 1,
                    "from       results/failures/"));
  EXPECT_EQ(shell("KERNEL=threads " + result("/findings/0/replay")).status, 1);
  EXPECT_EQ(shell("ls results/failures").output, saved);
  EXPECT_TRUE(exits(run("", kBackward + brief + corpus), 0, "replayed first: 2"));

  write_entry(R"("reason": "r", "check": "value", "when": "it runs on several threads")");
  EXPECT_TRUE(exits(run("threads", kGate + brief + corpus), 0, "1 known one"));
  EXPECT_TRUE(exits(run("odd", kGate + brief + corpus), 1));
  EXPECT_TRUE(exits(run("odd", kUpdate + brief + corpus), 0, "it is listed in cases"));
  EXPECT_TRUE(exits(run("odd", kGate + brief + corpus), 0));
  EXPECT_TRUE(exits(run("odd", kGate), 1));

  shell("mkdir results/failures/broken && echo { >results/failures/broken/case.json");
  EXPECT_TRUE(exits(run("", kBackward + brief + corpus), 2, "replayed first"));
  EXPECT_TRUE(exits(run("", kBackward + " --corpus nowhere"), 2, "--corpus: nowhere: No such"));
}

}  // namespace
}  // namespace gradgate::tests
