// The GPU backends' sources on the emulated device, judged by the real program. No GPU is involved.
#include <gmock/gmock.h>

#include <fstream>
#include <iostream>
#include <map>
#include <span>
#include <string>

#include "tools/gpu/tests/rare_cases.hpp"
#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::HasSubstr;

class Emulation : public CommandTest {
 protected:
  // The squares in the norms and in gelu's slope may overflow. All else meets the expected bound.
  void expect_only_lost_range() const {
    for (std::size_t index = 0; index < finding_count(); ++index) {
      const std::string finding = "/findings/" + std::to_string(index);
      EXPECT_EQ(result(finding + "/check"), "range") << result(finding);
      EXPECT_THAT(result(finding + "/op"), testing::AnyOf(HasSubstr("_norm"), "gelu_grad"));
    }
  }

  // The run took these paths and no others, each at every element size.
  void expect_exactly(std::span<const char* const> paths) const {
    std::map<std::string, int> calls;
    std::ifstream lines(folder_ / "paths");
    for (std::string line; std::getline(lines, line);) ++calls[line];
    EXPECT_EQ(calls.size(), 3 * paths.size());
    std::cout << "Emulated calls that took each path, with elements of 8, 4 and 2 bytes:\n";
    for (const char* path : paths) {
      std::cout << path;
      for (const std::string size : {"8 ", "4 ", "2 "}) {
        std::cout << " | " << calls[size + path];
        EXPECT_GT(calls[size + path], 0) << size << path;
      }
      std::cout << '\n';
    }
  }
};

const std::string kCudaRowOps =
    " --op 'layer_norm*,rms_norm*,softmax*,log_softmax*,cross_entropy*,relu*,leaky_relu*,elu*'"
    " --op 'gelu*,silu*,sigmoid*,tanh*,softplus*,hardswish*,swiglu*'";

const std::string kCudnnLayerOps =
    " --op 'relu*,elu*,sigmoid*,tanh*,silu*,softmax*,log_softmax*'"
    " --op 'max_pool2d*,avg_pool2d*,conv2d*,conv_transpose2d*'";

// Every probe_path in the kernels.
constexpr const char* kChannelPaths[] = {"planes: reduce",           "planes: several blocks",
                                         "planes: short batch",      "planes: map",
                                         "general: reduce",          "general: several blocks",
                                         "general: short batch",     "general: map",
                                         "columns: reduce a batch",  "columns: reduce one row",
                                         "columns: reduce the tail", "columns: several blocks",
                                         "columns: channels first",  "columns: overhanging tile",
                                         "columns: map a batch",     "columns: map one row",
                                         "columns: map the tail"};
constexpr const char* kRowPaths[] = {"rows: vectors",        "rows: vectors of several axes",
                                     "rows: elements",       "rows: elements of several axes",
                                     "rows: tail",           "rows: tail of vectors",
                                     "rows: shuffles along", "rows: shuffles across",
                                     "rows: warps along",    "rows: warps across",
                                     "sums: whole",          "sums: split"};

TEST_F(Emulation, CudaKernelsConformOnEveryPath) {
  const std::string backend = "--backend " + built("tests/cuda_emulation.so");
  const CommandResult outcome =
      gradgate_run(backend + " --op 'fused_batch_norm*' --level standard --seed 1 --cases 750");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(text_of(folder_ / "results/results.json"), HasSubstr("emulation"));
  EXPECT_GE(verdicts().ran(), 5000);
  expect_only_lost_range();
  EXPECT_EQ(verdicts().unsupported, 0);

  expect_exactly(kChannelPaths);
}

TEST_F(Emulation, CudaRowKernelsConformOnEveryPath) {
  const std::string backend = "--backend " + built("tests/cuda_emulation.so");
  const CommandResult outcome = gradgate_run(backend + kCudaRowOps + " --seed 1 --cases 60");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GE(verdicts().ran(), 7000);
  expect_only_lost_range();
  EXPECT_EQ(verdicts().unsupported, 0);
  expect_exactly(kRowPaths);
}

TEST_F(Emulation, CudaRowKernelsReachOffsetsPast32Bits) {
  for (const std::string& id : kFarCases) {
    const CommandResult outcome =
        gradgate("replay " + id + " --backend " + built("tests/cuda_emulation.so"));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
  }
}

TEST_F(Emulation, CudaKernelsThatMoveDataConform) {
  const CommandResult outcome =
      gradgate_run("--strict --backend " + built("tests/cuda_emulation.so") +
                   " --op 'constant_pad*' --op 'image_flip*,object_*' --seed 1 --cases 100");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GE(verdicts().ran(), 3000);
  EXPECT_EQ(verdicts().unsupported, 0);
}

TEST_F(Emulation, CudaKernelsReachOffsetsPast32Bits) {
  for (const auto& [strides, path] : {std::pair{"4294967304x8x4x1", "2 planes: map"},
                                      std::pair{"8x4294967299x4x1", "2 general: map"}}) {
    const std::string tensor = std::string("f16/2x2x2x4@") + strides;
    std::string id = "v1:fused_batch_norm:f16:data_format=NCHW:x=" + tensor + "/normal";
    id += ":scale=f32/2/normal:offset=f32/2/normal:mean=f32/2/normal:variance=f32/2/positive";
    id += ":y=" + tensor + ":seed=1";
    const CommandResult outcome =
        shell("GRADGATE_EMULATION_PATHS=paths " + built("bin/gradgate") + " replay " + id +
              " --backend " + built("tests/cuda_emulation.so"));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(text_of(folder_ / "paths"), HasSubstr(path));
  }
}

TEST_F(Emulation, AStrayDeviceWriteReachesTheHost) {
  const CommandResult outcome =
      gradgate_run("--backend " + built("tests/faulty_emulation.so:stray") +
                   " --op fused_batch_norm --dtype f32 --seed 1 --cases 10");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("before its start"));
}

// Without a restart, no case could pass after the first fault, which comes within a few cases.
TEST_F(Emulation, AStickyErrorRestartsTheWorker) {
  const CommandResult outcome =
      gradgate_run("--backend " + built("tests/faulty_emulation.so:illegal") +
                   " --op fused_batch_norm --dtype f32 --seed 1 --cases 60 --jobs 1");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("cudaErrorIllegalAddress"));
  EXPECT_GE(verdicts().fail, 5);
  EXPECT_GE(verdicts().pass, 30);
}

TEST_F(Emulation, AnUnknownOptionIsRefused) {
  const CommandResult outcome = gradgate_run("--backend " + built("tests/cuda_emulation.so:fast"));
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.output, HasSubstr("takes no options"));
}

TEST_F(Emulation, CudnnAdapterConformsAroundAStandIn) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build has no cuDNN";
  const CommandResult outcome =
      gradgate_run("--strict --backend " + built("tests/cudnn_emulation.so") +
                   " --op 'fused_batch_norm*' --level quick --seed 1 --cases 200");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GE(verdicts().pass, 500);
  EXPECT_GT(verdicts().unsupported, 0);
}

TEST_F(Emulation, CudnnLayersConformAroundAStandIn) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build has no cuDNN";
  const CommandResult outcome =
      gradgate_run("--strict --backend " + built("tests/cudnn_emulation.so") + kCudnnLayerOps +
                   " --level quick --seed 1 --cases 60");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GE(verdicts().pass, 3500);
  EXPECT_GT(verdicts().unsupported, 0);
}

TEST_F(Emulation, CudnnConvolvesChannelsLastImages) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build has no cuDNN";
  for (const std::string& id : kChannelsLastCases) {
    const CommandResult outcome =
        gradgate("replay " + id + " --backend " + built("tests/cudnn_emulation.so"));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
  }
}

TEST_F(Emulation, CudnnThatLacksADriverOrALibraryDidNotLoad) {
  if (!GRADGATE_HAS_CUDNN) GTEST_SKIP() << "this build has no cuDNN";
  const auto answered = [&](int status, const std::string& command) {
    return shell("GRADGATE_STAND_IN_STATUS=" + std::to_string(status) + " " +
                 built("bin/gradgate") + " " + command + " --out results --backend " +
                 built("tests/cudnn_emulation.so"));
  };
  const std::string run = "run --dtype f32 --level quick --cases 20 --op ";
  const auto expect_not_loaded = [&](int status, const std::string& command) {
    const CommandResult outcome = answered(status, command);
    EXPECT_EQ(outcome.status, 3) << status << " " << command << "\n" << outcome.output;
    EXPECT_THAT(result("/unchecked/0"), HasSubstr("cuDNN did not load: cudnnGet"));
    EXPECT_EQ(result("/backends/0/available"), "false");
    EXPECT_EQ(finding_count(), 0);
    EXPECT_THAT(result("/groups"), testing::Not(HasSubstr("cudnnGet")));
  };
  // As cudnn_graph.h numbers them.
  for (const int status : {1001, 1002, 1005, 1008, 3005, 3006, 3008, 3009}) {
    expect_not_loaded(status, run + "'fused_batch_norm*'");
  }
  expect_not_loaded(3009, run + "conv2d");  // It has another algorithm to turn to.
  expect_not_loaded(3009, "replay --in-process " + kChannelsLastCases[0]);

  // A feature that the device lacks is only declined.
  answered(3007, run + "fused_batch_norm_grad");
  EXPECT_EQ(result("/backends/0/available"), "true");
  EXPECT_THAT(result("/summary/unsupported"), testing::Not("0"));
}

TEST_F(Emulation, BenchmarkPrintsARowForEachPassTypeAndLayout) {
  const CommandResult outcome =
      shell(built("bin/gradgate-gpu-benchmark") + " --batch 1 --layers 1 --repeats 1 --cuda " +
            built("tests/cuda_emulation.so") + " --cudnn " + built("tests/cudnn_emulation.so"));
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("not a GPU"));
  EXPECT_THAT(outcome.output, HasSubstr("| backward | bf16 | NCHW | 512x7x7 |"));
  EXPECT_THAT(outcome.output, HasSubstr(" of 12 rows"));
  EXPECT_THAT(outcome.output, HasSubstr(GRADGATE_HAS_CUDNN ? " of 12 match" : "not measured"));
}

TEST_F(Emulation, BenchmarkRefusesBadOptions) {
  for (const char* options : {" --batch 0", " --layers 13", " --repeats", " --fast 1"}) {
    EXPECT_EQ(shell(built("bin/gradgate-gpu-benchmark") + options).status, 2) << options;
  }
}

}  // namespace
}  // namespace gradgate::tests
