// Results that outlive their run: shards, merge, diff, report, and the folder that holds them.
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kStored = shell_word(GRADGATE_SOURCE_DIRECTORY "/reports/tests/data");
const std::string kExamples = shell_word(GRADGATE_SOURCE_DIRECTORY "/examples/ci");
const std::string kSome = " --op 'fused_batch_norm*' --op relu --dtype f32,bf16 --cases 30";

class Shards : public GateTest {
 protected:
  void run_shards(const std::string& kernel, const std::string& arguments) const {
    for (const std::string shard : {"1", "2", "3"}) {
      const CommandResult part =
          run(kernel, arguments + " --shard " + shard + "/3 --out s" + shard);
      EXPECT_LT(part.status, 2) << part.output;
    }
  }
};

TEST_F(Shards, ThreeMergeToTheFilesOfOneRun) {
  ASSERT_TRUE(exits(run("odd", kBackward + " --cases 5 --out old"), 1));
  // With enough groups that none is split.
  const std::string all =
      kSome + " --dtype f64 --backend zoo:no_validation --backend ./absent.so --corpus old";
  const std::string gate = " --baseline " + shell_word(fixture("format_1/baseline.json").string());
  for (const auto& [kernel, arguments] :
       {std::pair{"odd,no_halves", all}, {"crash,threads", all + gate}}) {
    shell("rm -rf whole results s?");
    EXPECT_TRUE(exits(run(kernel, arguments + " --out whole"), 1));
    run_shards(kernel, arguments);
    EXPECT_TRUE(exits(gradgate("merge s3 s1/results.json s2 --out results"), 1, "declined relu"));
    EXPECT_TRUE(exits(shell("diff -r whole results && ls results/failures/*/case.json"), 0));
  }
  for (const char* key : {"accuracy", "maps", "known", "allowed", "mended", "replayed"}) {
    EXPECT_THAT(file("results/results.json"), HasSubstr('"' + std::string(key) + "\":"));
  }
}

TEST_F(Shards, TheMergeDecidesCoverageAndTheBaseline) {
  const std::string two = " --op fused_batch_norm_grad --dtype f32,f16";
  run_shards("odd", two);
  EXPECT_THAT(file("s3/results.json"), HasSubstr(R"("split": true)"));
  EXPECT_TRUE(exits(gradgate("merge s?"), 1));
  EXPECT_TRUE(exits(gradgate("merge s? --baseline merged.json --update-baseline"), 0));
  EXPECT_TRUE(exits(run("odd", two + " --baseline known.json --update-baseline"), 0));
  EXPECT_THAT(file("merged.json"), HasSubstr(R"("when": ["C is not a multiple of 2"])"));
  EXPECT_TRUE(exits(run("odd", two + " --baseline merged.json"), 0, "no new failure"));
  EXPECT_TRUE(exits(gradgate("merge s? --baseline known.json"), 0, "no new failure"));
  run_shards("odd,threads", two);
  EXPECT_TRUE(exits(gradgate("merge s? --baseline known.json"), 1));

  run_shards("odd,no_halves", two + " --baseline known.json");
  EXPECT_TRUE(exits(gradgate("merge s?"), 3, "lost coverage"));
  edit("known.json", "not yet explained", "another reason");
  EXPECT_TRUE(exits(gradgate("merge s?"), 2, "another baseline"));
  EXPECT_TRUE(
      exits(shell("cd s1; " + built("bin/gradgate") + " merge ../s?"), 2, "say where it is"));
}

TEST_F(Shards, AnOutputThatIsNewlyOmittedIsLostCoverage) {
  const std::string gate = kBackward + " --cases 20 --baseline known.json";
  ASSERT_TRUE(exits(run("", gate + " --update-baseline"), 0));
  EXPECT_TRUE(exits(run("odd,omits", gate), 3, "now declares omits=offset_backprop"));
  run_shards("odd,omits", gate);
  EXPECT_TRUE(exits(gradgate("merge s?"), 3, "now declares omits=offset_backprop"));
  ASSERT_TRUE(exits(run("omits", gate + " --update-baseline"), 0));
  EXPECT_TRUE(exits(run("omits", gate), 0));
}

TEST_F(Shards, SplitOneGroupAndTogetherRunEachOfItsCasesOnce) {
  const std::string one = " --op fused_batch_norm_grad --dtype f32";
  const std::string counts = "grep -m1 -A8 '\"summary\"' ";
  run_shards("odd", one);
  for (const std::string shard : {"s1", "s2", "s3"})
    EXPECT_THAT(file(shard + "/results.json"), HasSubstr(R"("split": true)"));
  EXPECT_TRUE(exits(gradgate("merge s? --out merged"), 1, "C is not a multiple of 2"));
  EXPECT_TRUE(exits(run("odd", one + " --out whole"), 1));
  EXPECT_EQ(shell(counts + "merged/results.json").output,
            shell(counts + "whole/results.json").output);
  EXPECT_NE(shell(counts + "s1/results.json").output, shell(counts + "whole/results.json").output);

  edit("s2/results.json", R"("split": true)", R"("split": false)");
  EXPECT_TRUE(exits(gradgate("merge s?"), 2, "another shard has"));
}

TEST_F(Shards, ThatAreMissingRepeatedOrMismatchedAreRefused) {
  const std::string brief = kBackward + " --cases 2";
  run_shards("", brief);
  EXPECT_TRUE(exits(gradgate("merge s?"), 0, "conforms"));
  EXPECT_TRUE(exits(gradgate("merge s1 s3"), 2, "shard 2 of 3 is missing"));
  EXPECT_TRUE(exits(gradgate("merge s1 s2 s3 s2"), 2, "shard 2 of 3 is given twice"));
  EXPECT_TRUE(exits(gradgate("merge s? --out s1"), 2, "would overwrite"));
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "is not of a run with --shard"},
           {" --shard 3/4", "a shard count of 4"},
           {" --shard 3/3 --seed 2", "--seed 2"},
           {" --shard 3/3 --strict", "no --strict"},
           {" --shard 3/3 --dtype f16", "--dtype f32, f16"},
           {" --shard 3/3 --backend cpu", "--backend"},
           {" --shard 3/3 --shape C=3", "--shape C=3"}}) {
    run("", brief + " --out other" + arguments);
    EXPECT_TRUE(exits(gradgate("merge s1 s2 other"), 2, cause));
  }
  for (const char* shard : {"0/3", "4/3", "1/0", "3", "a/b", "1/3 --seed random"}) {
    EXPECT_TRUE(exits(run("", brief + " --shard " + shard), 2, "shard"));
  }
}

TEST_F(Shards, AnInterruptedOneLeavesTheMergeUnfinished) {
  run_shards("", kBackward + " --cases 2");
  edit("s2/results.json", R"("complete": true)", R"("complete": false)");
  edit("s2/results.json", R"("exit_status": 0)", R"("exit_status": 3)");
  EXPECT_TRUE(
      exits(gradgate("merge s? --baseline known.json --update-baseline"), 3, "not updated"));
  EXPECT_FALSE(exists(folder_ / "known.json"));
}

// Each runs on a kernel with a known fault, and on one with a new fault too.
class Examples : public GateTest {
 protected:
  void expect_a_gate(const std::string& script) const {
    // The wrapper keeps the examples' runs short.
    shell("mkdir -p bin");
    write_file(folder_ / "bin/gradgate",
               {"#!/bin/sh\n[ $1 != run ] || set -- \"$@\" --op 'fused_batch_norm*' --cases 20 "
                "--level quick\nexec " +
                built("bin/gradgate") + " \"$@\"\n"});
    const std::string start =
        "chmod +x bin/*; export PATH=$PWD/bin:$PATH BASELINE=$PWD/known.json BACKEND=" +
        built("tests/changing.so") + " KERNEL=odd";
    ASSERT_TRUE(exits(
        shell(start +
              "; gradgate run --backend \"$BACKEND\" --baseline known.json --update-baseline"),
        0));
    EXPECT_TRUE(exits(shell(start + "; " + script), 0));
    EXPECT_EQ(result("/exit_status"), "0");
    EXPECT_NE(shell(start + ",threads; " + script).status, 0);
    EXPECT_EQ(result("/exit_status"), "1");
    EXPECT_EQ(result("/groups/7/op"), "fused_batch_norm_grad");
  }
};

TEST_F(Examples, ForCTest) {
  std::filesystem::create_directory_symlink("build/results", folder_ / "results");
  expect_a_gate("cmake -G Ninja -S " + kExamples + "/ctest -B build -DBACKEND=\"$BACKEND\" " +
                "-DBASELINE=\"$BASELINE\" && ctest --test-dir build -j 2");
}

TEST_F(Examples, ForSlurmWithAStandInForSbatch) {
  shell("mkdir bin");
  write_file(folder_ / "bin/sbatch", {R"(#!/bin/sh
while :; do case $1 in --array=1-*) last=${1#*=1-};; --*) ;; *) break;; esac; shift; done
for task in $(seq $last); do SLURM_ARRAY_TASK_ID=$task sh "$@" || status=$?; done
exit ${status:-0}
)"});
  expect_a_gate(kExamples + "/slurm.sh 3 results --backend \"$BACKEND\" --baseline known.json");
}

TEST_F(Examples, ForGitHubAsFarAsItsCommandsGo) {
  expect_a_gate("step() { sed -n 's/^ *run: //p' " + kExamples +
                "/github.yml | sed -n $1p | sh; }; " +
                "rm -rf shards; mkdir shards; export SEED=1 GITHUB_STEP_SUMMARY=page; " +
                "for n in 1 2 3; do export SHARD=$n/3; step 1; mv shard shards/shard-$n; done; " +
                "step 2; status=$?; step 3; exit $status");
  EXPECT_THAT(file("page"), HasSubstr("## gradgate: does not conform"));
}

using StoredResults = GateTest;

TEST_F(StoredResults, GiveBackEveryReportAndEverySavedCase) {
  run("odd", kBackward + " --baseline known.json --update-baseline");
  run("odd,threads,crash", kSome + " --baseline known.json --out results");
  EXPECT_TRUE(exits(gradgate("report results --out copy"), 1, "does not conform"));
  EXPECT_TRUE(exits(shell("diff -r results copy && rm copy/*.*ml copy/*.md"), 0));
  EXPECT_TRUE(exits(gradgate("report copy/results.json"), 1));
  EXPECT_TRUE(exits(shell("diff -r results copy"), 0));
}

TEST_F(StoredResults, OfTheFirstReleaseStillRead) {
  EXPECT_TRUE(exits(gradgate("report " + kStored + "/results_format_1.json --out results"), 1,
                    "x_backprop[0, 1]: got nan, expected inf"));
  EXPECT_THAT(file("results/junit.xml"), HasSubstr("offset_backprop[1]: got 1.5"));
}

TEST_F(StoredResults, OfAShardWithABaselineStillRead) {
  EXPECT_TRUE(exits(gradgate("report " + kStored + "/shard_format_1.json --out results"), 0,
                    "shard 1 of 2: no new failure, and 1 known one"));
}

TEST_F(StoredResults, GiveASummaryAndJUnitInWhichTextStaysText) {
  shell("sed 's/\"words\"/\"<i>|[a](b)\\\\n# c\"/g' " + kStored +
        "/results_format_1.json >results.json");
  ASSERT_TRUE(exits(gradgate("report ."), 1));
  EXPECT_THAT(file("summary.md"), AllOf(HasSubstr("\n| \\<i\\>\\|\\[a\\](b) \\# c | 1 of 1 |"),
                                        Not(HasSubstr("\n# c"))));
  EXPECT_EQ(shell("grep -v '^    ' summary.md | grep -c '<i>'").output, "0\n");
  // A server takes its totals from the attributes, or from the elements.
  EXPECT_THAT(file("junit.xml"), HasSubstr(R"(tests="2" failures="1" errors="1" skipped="0")"));
  EXPECT_EQ(shell("grep -o '<[a-z-]*' junit.xml | tr -d '<' | xargs").output,
            "testsuites testsuite testcase failure system-out testcase error\n");
}

TEST_F(StoredResults, ThatAreBrokenAreNamed) {
  for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
           {R"("format": 1)", R"("format": 2)", "results.json: has format 2"},
           {R"("complete": true,)", "", "lacks \"complete\""},
           {R"("fail": 2)", R"("fail": 0)", "not the sum of its groups"},
           {R"("exit_status": 1)", R"("exit_status": 0)", "exit_status does not follow"},
           {R"("cases": 2)", R"("cases": -2)", "findings: entry 1: cases: must be a count"},
           {R"("check": "value")", R"("check": "vibes")", "'vibes' is unknown"},
           {R"("got": 1.5)", R"("got": [])", "got: "},
           {R"("errors": [])", "\"errors\": " + std::string(99, '['), "nested more than"},
           {R"("notes": ["words"])", R"("notes": ["wo)", "is not valid JSON"}}) {
    shell("cp " + kStored + "/results_format_1.json results.json");
    edit("results.json", from, to);
    EXPECT_TRUE(exits(gradgate("report ."), 2, cause));
  }
  EXPECT_TRUE(exits(gradgate("diff nowhere nowhere"), 2, "nowhere: cannot read"));
}

TEST_F(StoredResults, DifferInFailuresCoverageAndAccuracy) {
  const std::string two = " --op fused_batch_norm_grad --dtype f32,f16 --out ";
  run("", two + "good");
  run("", two + "other --seed 2");
  run("odd,no_halves", two + "bad");
  run("wider", two + "fine");
  EXPECT_TRUE(exits(gradgate("diff good good"), 0, "no change"));
  EXPECT_TRUE(exits(gradgate("diff good other"), 0, "0 worse, 0 better, 1 changed"));
  const CommandResult worse = gradgate("diff good bad");
  EXPECT_TRUE(exits(worse, 1, "new failure in the value check of offset_backprop"));
  EXPECT_THAT(worse.output, HasSubstr("changing.so: is no longer checked"));
  EXPECT_TRUE(exits(gradgate("diff bad good"), 0, "no more failure"));
  EXPECT_TRUE(exits(gradgate("diff fine good"), 1, "lost accuracy"));
  EXPECT_TRUE(exits(gradgate("diff good fine"), 0, "gained accuracy"));
}

using OutputFolder = GateTest;

TEST_F(OutputFolder, ThatFillsUpOrIsBlockedKeepsTheEarlierResults) {
  run("threads", kBackward + " --out results");
  run("odd", kBackward + " --out next");
  shell("cp -r results before");
  // A limit on the size of a file lets the saved case through, and stops the results.
  const CommandResult full =
      shell("(ulimit -f 6; " + built("bin/gradgate") + " report next --out results)");
  EXPECT_TRUE(exits(full, 2, "results/results.json: cannot write"));
  EXPECT_TRUE(exits(shell("diff -r before results"), 0));

  shell("for d in before results; do rm -r $d/failures; touch $d/failures; done");
  const CommandResult blocked = run("odd", kBackward + " --out results");
  EXPECT_TRUE(exits(blocked, 2, "results/failures: cannot write: it is not a folder"));
  EXPECT_THAT(blocked.output, AllOf(HasSubstr("does not conform"), Not(HasSubstr("saved in"))));
  EXPECT_TRUE(exits(shell("diff -r before results"), 0));
}

TEST_F(OutputFolder, ThatIsFullKeepsTheEarlierBaseline) {
  run("", kBackward + " --baseline known.json --update-baseline");
  run("odd", kBackward + " --shard 1/1 --out shard");
  const std::string before = file("known.json");
  EXPECT_TRUE(exits(shell("(ulimit -f 1; " + built("bin/gradgate") +
                          " merge shard --baseline known.json --update-baseline)"),
                    2, "known.json: cannot write"));
  EXPECT_EQ(file("known.json"), before);
  EXPECT_EQ(shell("ls").output, "known.json\nshard\n");
}

using Seeds = GateTest;

TEST_F(Seeds, ThatAreRandomAreRecordedAndRepeatTheRun) {
  const std::string brief = kBackward + " --cases 5 --out ";
  run("", brief + "results --seed random");
  const std::string seed = result("/seed");
  run("", brief + "again --seed " + seed);
  EXPECT_EQ(file("again/results.json"), file("results/results.json"));
  run("", brief + "results --seed random");
  EXPECT_NE(result("/seed"), seed);
}

}  // namespace
}  // namespace gradgate::tests
