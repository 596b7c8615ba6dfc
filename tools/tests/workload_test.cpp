// `run --workload`: the listed calls are run as they are, and a bad one is named.
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

class Workloads : public GateTest {
 protected:
  CommandResult run_calls(const std::string& calls, const std::string& options = "") const {
    write_file(folder_ / "calls.json", {R"({"calls": [)" + calls + "]}"});
    return gradgate_run("--workload calls.json " + options);
  }
};

const std::string kConvolution =
    R"({"op": "conv2d", "inputs": {"x": "2x6x19x17", "weight": [8, 3, 7, 5]},)"
    R"( "attributes": {"groups": 2, "stride": [2, 1]}})";

TEST_F(Workloads, RunEachCallAtItsOwnSizeForwardAndBackward) {
  ASSERT_TRUE(exits(run_calls(kConvolution, "--cases 1"), 0, "2 cases"));
  EXPECT_EQ(result("/groups/1/op"), "conv2d_grad");
  EXPECT_EQ(result("/groups/1/reached/extents/H"), "[19,19]");
  EXPECT_TRUE(exits(run_calls(kConvolution), 0, "32 cases"));
}

TEST_F(Workloads, TakeGroupedHeadsBroadcastsAndPyTorchsNames) {
  EXPECT_TRUE(exits(
      run_calls(R"({"op": "scaled_dot_product_attention", "dtype": "bf16", "inputs":)"
                R"( {"query": "1x9x5x8", "key": "1x3x5x8", "value": "1x3x5x8"}},)"
                R"({"op": "mul", "inputs": {"a": [3, 5, 7], "b": [7]}, "backward": false},)"
                R"({"op": "rms_norm", "inputs": {"x": [4, 9]}, "attributes": {"eps": 1e-6}})"),
      0));
}

TEST_F(Workloads, FindAndShrinkAFaultAtTheirShape) {
  const CommandResult run =
      run_calls(R"({"op": "fused_batch_norm", "inputs": {"x": "2x5x5x43", "scale": [43],)"
                R"( "offset": [43]}})",
                "--cases 1 --backend zoo:channel_tail_skipped");
  EXPECT_TRUE(exits(run, 1, "shrunk to 9 elements"));
}

TEST_F(Workloads, AreUncheckedWhereACallDoesNotRun) {
  EXPECT_TRUE(exits(run_calls(kConvolution, "--backend zoo:winograd --op conv2d"), 3,
                    "call 1 of the workload did not run"));
  EXPECT_TRUE(exits(run_calls(kConvolution, "--backend zoo:serial"), 3));
}

TEST_F(Workloads, ServeBenchAndExport) {
  ASSERT_TRUE(exits(run_calls(kConvolution, "--cases 1"), 0));
  EXPECT_TRUE(exits(gradgate("bench --workload calls.json --time 0.01"), 0, "H=19"));
  EXPECT_TRUE(exits(gradgate("export --workload calls.json --out cases"), 0, "Exported 2 cases"));
  EXPECT_TRUE(exits(shell("cat cases/gradgate-manifest.json"), 0, "x=f32/2x6x19x17/"));
}

TEST_F(Workloads, ThatAreShippedConformOnTheCpuBackend) {
  for (const std::string name : {"resnet18", "llama"}) {
    const std::string path = GRADGATE_SOURCE_DIRECTORY "/examples/workloads/" + name + ".json";
    EXPECT_TRUE(exits(gradgate("run --cases 1 --workload " + shell_word(path)), 0)) << name;
  }
}

TEST_F(Workloads, NameABadCall) {
  const auto second = [&](const std::string& call) { return run_calls(kConvolution + "," + call); };
  EXPECT_TRUE(
      exits(second(R"({"op": "rleu", "inputs": {}})"), 2, "calls.json: call 2: unknown op"));
  EXPECT_TRUE(exits(second(R"({"op": "linear", "inputs": {"x": [2, 3]}})"), 2, "for weight"));
  EXPECT_TRUE(
      exits(second(R"({"op": "matmul", "inputs": {"a": "2x3", "b": "4x5"}})"), 2, "call 2"));
  EXPECT_TRUE(exits(second(R"({"op": "relu", "inputs": {"x": [-1]}})"), 2, "call 2"));
  EXPECT_TRUE(exits(run_calls(""), 2, "1 to 4096"));
}

}  // namespace
}  // namespace gradgate::tests
