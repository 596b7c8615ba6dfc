// Kernels that imitate tensor cores: right in 16-bit types, and in f32 only where TF32 is accepted.
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

using TensorCores = GateTest;

TEST_F(TensorCores, SumsOfOneSignPassStrictlyUpTo65536Terms) {
  for (const std::string card : {"a100", "h100"}) {
    for (const std::string type : {"f16", "bf16"}) {
      for (const std::string terms : {"1024", "65536"}) {
        const std::string factor = type + "/8x" + terms + "/positive,scale=0.25";
        EXPECT_TRUE(exits(
            gradgate("replay v1:linear:" + type + "::x=" + factor + ":weight=" + factor + ":bias=" +
                     type + "/8/normal:seed=1 --strict --backend zoo:" + card + "_tensor_cores"),
            0))
            << card << " " << type << " " << terms;
      }
    }
  }
}

TEST_F(TensorCores, Tf32IsNamedAndPassesOnlyWhereItIsAccepted) {
  const std::string run = "run --op linear --dtype f32 --level quick --backend zoo:";
  EXPECT_TRUE(exits(gradgate(run + "cut_tf32"), 1, "--products tf32 accepts that"));
  EXPECT_TRUE(exits(gradgate(run + "cut_tf32 --products tf32"), 0));
  EXPECT_TRUE(exits(gradgate(run + "cut_to_7_bits --products tf32"), 1, "--products tf32"));
  EXPECT_TRUE(exits(gradgate(run + "cut_tf32 --products tf23"), 2, "tf32"));
}

}  // namespace
}  // namespace gradgate::tests
