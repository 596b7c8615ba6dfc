// The program judges every op and type on each dispatch target that this machine can run.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {
namespace {

std::vector<std::string> target_names() {
  const std::vector<Target> targets = available_targets();
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const Target target : targets) names.push_back(name_of(target));
  return names;
}

class CpuConformance : public testing::TestWithParam<std::string> {};

void expect_success(const std::string& arguments) {
  const std::string command = "'" GRADGATE_BUILD_DIRECTORY "/bin/gradgate' " + arguments;
  EXPECT_EQ(std::system(command.c_str()), 0) << command;
}

void expect_conformance(const std::string& arguments) {
  expect_success("run --strict --seed 1 " + arguments);
}

TEST_P(CpuConformance, HasNoFailingOrImpreciseCase) {
  expect_conformance("--op 'fused_batch_norm*' --op image_flip --cases 300 --backend cpu:" +
                     GetParam());
  // f16 uses the kernels of f32.
  expect_conformance("--level quick --dtype f32,f64,bf16 --cases 25 --backend cpu:" + GetParam());
}

// Outputs of 8 MiB or more take another path, which the usual levels do not reach.
TEST_P(CpuConformance, StreamsLargeOutputs) {
  const std::string end = ":threads=2:seed=1 --backend cpu:" + GetParam();
  for (const char* shapes :
       {"9x400x333/bits:y=f64/9x403x335+1", "900x40x33/bits:y=f64/900x43x35+3"}) {
    expect_success("replay v1:constant_pad:f64:padding=3x-1x1x2,value=7:x=f64/" + (shapes + end));
  }
  // The ramp runs through the codes. Pixels have 2, 6, 18 and 1,026 bytes.
  std::string images = "f16/";
  for (const char* separator : {"", ",", ",", ","}) {
    images.append(separator).append("99x71x1,499x701x3,31x77x9,9x3x513");
  }
  expect_success("replay v1:image_flip:f16::images=" + images +
                 "/bits:flip_code=i8/16/ramp,scale=0.95,shift=2:flipped=" + images + "+3" + end);
}

// Several blocks of a product, of a row's sum and of queries, each with a ragged end. The equal
// terms would drift in a serial sum.
TEST_P(CpuConformance, CrossesTheEdgesOfBlocks) {
  for (const char* id :
       {"matmul_grad:f32::dy=f32/77x801/normal:a=f32/77x203/normal:b=f32/203x801/normal",
        "matmul:f32::a=f32/7x3001/constant:b=f32/3001x35/constant",
        // These go through AMX where there is one.
        "matmul_grad:bf16::dy=bf16/77x1101/normal:a=bf16/77x531/normal:b=bf16/531x1101/normal",
        "linear:bf16::x=bf16/2100x33/normal:weight=bf16/45x33/normal:bias=bf16/45/normal",
        "conv2d_grad:bf16:stride=2x1,padding=1x1:dy=bf16/3x13x9x37/normal:x=bf16/3x17x18x37/normal"
        ":weight=bf16/13x17x3x3/normal:bias=bf16/13/normal",
        "conv2d_grad:f32:stride=2x1,padding=1x1:dy=f32/3x13x9x37/normal:x=f32/3x17x18x37/normal"
        ":weight=f32/13x17x3x3/normal:bias=f32/13/normal",
        "conv2d:f32:stride=1048576x1,padding=1048576x0:x=f32/1x1x2x9/normal"
        ":weight=f32/2x1x2x3/normal:bias=f32/0/empty",
        "scaled_dot_product_attention_grad:f32:is_causal=true:dy=f32/1x2x131x17/normal"
        ":query=f32/1x2x131x9/normal:key=f32/1x1x140x9/normal:value=f32/1x1x140x17/normal"
        ":mask=bool/0/sparse"}) {
    expect_success("replay --strict v1:" + std::string(id) +
                   ":threads=3:seed=1 --backend cpu:" + GetParam());
  }
}

// More channels than a group holds, in several slices.
TEST(CpuBackend, SplitsWideRowsOfChannels) {
  expect_conformance(
      "--op 'fused_batch_norm*' --dtype f32 --dtype f64 --shape N=2,H=9,W=17,C=1031 --cases 6");
}

TEST(CpuBackend, StreamsLargeRows) {
  expect_conformance(
      "--op 'softmax*,layer_norm*,silu_grad' --dtype f32 --shape 2051x1024 --cases 1 "
      "--attr axis=-1 --attr normalized_rank=1");
  expect_success(
      "replay --strict v1:silu:f32::x=f32/2100001/normal:y=f32/2100001+3:threads=2:seed=1");
  expect_success(
      "replay --strict v1:silu:bf16::x=bf16/4200001/normal:y=bf16/4200001+3:threads=2:seed=1");
  expect_conformance(
      "--op layer_norm,fused_batch_norm --dtype bf16 --shape 4x64x128x130 --cases 1");
}

TEST(CpuBackend, ConformsInEveryOp) { expect_conformance("--level quick"); }

TEST(CpuBackend, ConformsInLargeProductsOfBf16) {
  expect_conformance(
      "--op 'matmul*,linear,linear_grad,conv*2d*,scaled_dot*' --dtype bf16 --cases 150");
}

// The quick level has no case that is large enough for a second thread.
TEST(CpuBackend, ConformsInLargeCases) { expect_conformance("--dtype f32 --cases 100"); }

INSTANTIATE_TEST_SUITE_P(Targets, CpuConformance, testing::ValuesIn(target_names()));

}  // namespace
}  // namespace gradgate::cpu
