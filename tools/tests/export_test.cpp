// export, a runner, and verify.
#include <gmock/gmock.h>

#include "conformance/cases/case_folder.hpp"
#include "conformance/cases/npy.hpp"
#include "conformance/checks/judge.hpp"
#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class Export : public CommandTest {
 protected:
  // Four cases of abs, with their right outputs.
  void export_and_run() const {
    ASSERT_EQ(gradgate("export --op abs --dtype f32 --shape 4x5 --cases 4 --out x").status, 0);
    for (int number = 1; number <= 4; ++number) {
      Tensor tensor = read_npy(case_at(number) / "x.npy", {}, 1 << 20);
      for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, std::abs(tensor.get(i)));
      write_npy(case_at(number) / "y.npy", tensor);
    }
  }

  fs::path case_at(int number) const {
    return folder_ / ("x/abs-f32-0000" + std::to_string(number));
  }

  std::string verify(int status, const std::string& target = "x") const {
    const CommandResult run = gradgate("verify --out results " + target);
    EXPECT_EQ(run.status, status) << run.output;
    return run.output;
  }
};

TEST_F(Export, OfEveryOpReadsBackWithNoOutputsAndIsNotGreen) {
  ASSERT_EQ(gradgate("export --dtype f32 --level quick --cases 1 --out x").status, 0);
  const std::string more = std::to_string(built_in_catalogue().size() - 20) + " more";
  EXPECT_THAT(verify(3), HasSubstr(more + ": each has no outputs to judge"));
  EXPECT_EQ(result("/groups"), "[]");
}

TEST_F(Export, TakesListsAndOutputsOfUnknownShapeAndLeavesOutInvalidCalls) {
  ASSERT_EQ(
      gradgate("export --op image_flip,ofrecord_raw_decode,coco_read --dtype f32 --cases 6 "
               "--level quick --attr shuffle=false --attr group_by_aspect_ratio=false --out x")
          .status,
      0);
  for (const auto& entry : fs::directory_iterator(folder_ / "x")) {
    if (!entry.is_directory()) continue;
    const Trial trial = read_case_folder(built_in_catalogue(), entry.path()).trial;
    const Tensors outputs = expectation_of(trial).outputs;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      write_npy_files(entry.path(), trial.description.op->outputs[index].name, outputs[index]);
    }
  }
  verify(0);
  EXPECT_EQ(verdicts().pass, 18);
}

TEST_F(Export, OfFormat1StillVerifies) {
  fs::rename(copy_of("format_1/export"), folder_ / "x");
  EXPECT_THAT(verify(3), HasSubstr("x/leaky_relu-f32-00003 has no outputs"));
  EXPECT_EQ(verdicts().pass, 1);
  EXPECT_EQ(verdicts().unsupported, 1);
}

TEST_F(Export, AFolderWithAGraphOfFormat1StillVerifies) {
  fs::rename(copy_of("format_1/graph_case"), folder_ / "x");
  EXPECT_THAT(verify(1), HasSubstr("dweight[2]: got -2.65715384, expected -1.75223704"));
}

TEST_F(Export, ReportsWhatIsMissingAlteredOrBrokenAndJudgesTheRest) {
  export_and_run();
  verify(0);
  fs::remove_all(case_at(2));
  EXPECT_THAT(verify(3), HasSubstr("x/abs-f32-00002 is missing"));
  verify(0, "x/abs-f32-00001/");
  EXPECT_THAT(verify(3, "x/*"), HasSubstr("abs-f32-00002 is missing"));

  // The outputs would be right for these inputs.
  fs::copy_file(case_at(1) / "y.npy", case_at(1) / "x.npy", fs::copy_options::overwrite_existing);
  EXPECT_THAT(verify(3), HasSubstr("00001 was altered after the export: the input x differs"));
  verify(3, "x/abs-f32-00001/case.json");
  fs::resize_file(case_at(3) / "y.npy", 20);
  EXPECT_THAT(verify(2), HasSubstr("00003/y.npy: is cut short"));
  EXPECT_EQ(verdicts().pass, 1);
}

TEST_F(Export, FindsAWrongOutputAndSavesItAsAnOrdinaryCase) {
  export_and_run();
  fs::copy_file(case_at(1) / "x.npy", case_at(1) / "y.npy", fs::copy_options::overwrite_existing);
  EXPECT_THAT(verify(1), HasSubstr("FAIL abs in f32"));
  EXPECT_EQ(verdicts().pass, 3);
  EXPECT_EQ(shell(result("/findings/0/replay")).status, 1);
  EXPECT_THAT(gradgate("verify results").output, testing::Not(HasSubstr("not checked:")));
}

TEST_F(Export, IsNotGreenWithAChangedOpOrAttributeOrWithoutAnOutput) {
  ASSERT_EQ(gradgate("export --op 'add_grad,leaky_relu,tanh' --dtype f32 --cases 1 --out x").status,
            0);
  shell(R"(cd x; sed -i 's/"op": "tanh"/"op": "exp"/' tanh*/case.json
           sed -i 's/"negative_slope": .*/"negative_slope": 7/' leaky*/case.json)");
  const fs::path sum = folder_ / "x/add_grad-f32-00001";
  const Case description = read_case_folder(built_in_catalogue(), sum).trial.description;
  write_npy(sum / (description.op->outputs[0].name + ".npy"), Tensor(description.outputs[0].type));
  EXPECT_THAT(verify(1),
              AllOf(HasSubstr("the op differs"), HasSubstr("the attribute negative_slope differs"),
                    HasSubstr("lacks some of its outputs: " + description.op->outputs[1].name)));
}

TEST_F(Export, IsNotGreenWithoutASoundManifest) {
  export_and_run();
  for (const auto& [text, cause] : {std::pair{"{", "is not valid JSON"},
                                    {R"({"format": 2})", "reads format 1, not 2"},
                                    {R"({"cases": [{"folder": "a"}]})", "case 1: needs"}}) {
    write_file(folder_ / "x/gradgate-manifest.json", {text});
    EXPECT_THAT(verify(2), AllOf(HasSubstr("x/gradgate-manifest.json: "), HasSubstr(cause)));
    EXPECT_EQ(verdicts().pass, 4);
  }
  fs::remove(folder_ / "x/gradgate-manifest.json");
  EXPECT_THAT(verify(3), HasSubstr("that no gradgate-manifest.json lists"));
}

TEST_F(Export, LetsARunnerDeclineSomeCasesOfAnOpButNotAll) {
  export_and_run();
  for (int number = 1; number <= 4; ++number) {
    fs::remove(case_at(number) / "y.npy");
    write_file(case_at(number) / "unsupported.txt", {"\xef\xbb\xbftoo large\r\n"});
    verify(number < 4 ? 0 : 3);
    EXPECT_EQ(verdicts().unsupported, number);
  }
  EXPECT_EQ(result("/unchecked/0"),
            "abs in f32 on recorded: conclusive cases: 0, of the 1 needed; 4 declined: too large");
}

TEST_F(Export, SurvivesWindowsAndAFatCard) {
  export_and_run();
  verify(0);
  const std::string clean = result("/groups");
  ASSERT_EQ(shell(R"(cd x
    sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/; s/"op": "abs"/"OP": "Abs"/; s/"x": /"X": /' *.json */*.json
    sed -i '/"id"/d; s/"y.npy"/"sortie é\\\\y 1.npy"/' *1/case.json
    mkdir 'abs-f32-00001/sortie é'; mv *1/y.npy 'abs-f32-00001/sortie é/y 1.npy'
    (cd *2; mv case.json CASE.JSON; mv x.npy X.NPY; mv y.npy Y.NPY)
    mv *2 ABS-F32-00002; mv *.json GRADGATE-MANIFEST.JSON; cd ..; mv x 'carte n° 1')")
                .status,
            0);
  verify(0, "'carte n° 1'");
  EXPECT_EQ(result("/groups"), clean);
  shell("cd carte*/*2; cp X.NPY X.npy");
  EXPECT_THAT(verify(2, "carte*"), HasSubstr("x.npy: could mean X.NPY or X.npy"));
}

TEST_F(Export, ThatFailsLeavesEverythingAsItWas) {
  export_and_run();
  shell("mkdir empty; touch file");
  const std::string before = shell("ls -R").output;
  const std::string small_disk = "ulimit -f 8; " + built("bin/gradgate") + " export ";
  for (const auto& [arguments, status, cause] :
       {std::tuple{"--op abs --out x", 2, "x: is not empty"},
        {"--op abs --out file/x", 2, "file/x: cannot create the folder"},
        {"--op abs --out empty", 2, "x.npy: cannot write: File too large"},
        {"--op abs --out new/x", 2, "x.npy: cannot write: File too large"},
        {"--op abs --cases 99999 --out new", 2, "at most 100000 cases"},
        {"--op abs,nothing* --out new", 3, "no case matched --op nothing*"},
        {"--cases 0 --out new", 3, "no case was asked for"}}) {
    const CommandResult run = shell(small_disk + arguments);
    EXPECT_EQ(run.status, status) << arguments;
    EXPECT_THAT(run.output, HasSubstr(cause));
  }
  EXPECT_EQ(shell("ls -R").output, before);
}

#ifdef GRADGATE_PYTHON
TEST_F(Export, PassesThroughTheExampleRunner) {
  ASSERT_EQ(gradgate("export --op 'leaky_relu*' --dtype f32 --level quick --out x").status, 0);
  const CommandResult run =
      shell(shell_word(GRADGATE_PYTHON) + " " +
            shell_word(GRADGATE_SOURCE_DIRECTORY "/examples/board_runner.py") + " x");
  ASSERT_EQ(run.status, 0) << run.output;
  verify(0, "--strict x");
  EXPECT_GE(verdicts().pass + verdicts().empty, 38);
}
#endif

}  // namespace
}  // namespace gradgate::tests
