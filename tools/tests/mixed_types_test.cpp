// Operands with types of their own: in runs, case ids and case folders.
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

using MixedTypes = GateTest;

TEST_F(MixedTypes, TheCpuBackendConformsWithAWiderOrANarrowerOperand) {
  for (const std::string types : {"bf16,x=f32", "f64,x=f16", "f16,y=f32"}) {
    EXPECT_TRUE(exits(gradgate("run --op '*_norm*,amax*,max_pool2d*,linear*,softmax*' --level "
                               "quick --cases 30 --dtype " +
                               types),
                      0))
        << types;
  }
}

TEST_F(MixedTypes, AnExportedCaseKeepsEachType) {
  ASSERT_TRUE(exits(gradgate("export --op rms_norm --dtype bf16,weight=f32 --cases 1 --out a"), 0));
  EXPECT_TRUE(exits(shell("cat a/gradgate-manifest.json"), 0, ":weight=f32/"));
  EXPECT_TRUE(exits(shell("cat a/gradgate-manifest.json"), 0, ":x=bf16/"));
  EXPECT_TRUE(exits(gradgate("replay a/rms_norm-*"), 0));
}

TEST_F(MixedTypes, IndicesMayHave32Bits) {
  EXPECT_TRUE(exits(gradgate("run --op 'embedding*' --dtype f32,index=i32 --level quick"), 0));
}

TEST_F(MixedTypes, ABackendThatDoesNotDeclareThemIsUnchecked) {
  EXPECT_TRUE(exits(gradgate("run --op linear --dtype f16,y=f32 --cases 3 --backend "
                             "zoo:h100_tensor_cores"),
                    3, "mixed types"));
}

TEST_F(MixedTypes, ABadOperandOrTypeIsNamed) {
  EXPECT_TRUE(exits(gradgate("run --op linear --dtype bf16,wieght=f32"), 2, "weight"));
  EXPECT_TRUE(exits(gradgate("run --op linear --dtype bf16,weight=i8"), 2, "not i8"));
  EXPECT_TRUE(exits(gradgate("run --op embedding --dtype index=f32"), 2, "holds indices"));
}

}  // namespace
}  // namespace gradgate::tests
