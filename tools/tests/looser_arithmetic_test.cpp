// Kernels that are less precise than their type promises fail until the gate accepts their method.
#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

struct Method {
  const char *op, *kernel, *option;
  const char* worse_kernel;
};

class LooserMethods : public GateTest {
 protected:
  CommandResult run(const std::string& op, const std::string& kernel) {
    return gradgate("run --dtype f32 --level quick --op " + op + " --backend zoo:" + kernel);
  }
};

TEST_F(LooserMethods, IsNamedAndThenAcceptedAndItsWorseTwinIsNot) {
  for (const Method& one :
       {Method{"log", "fast_log", "--functions fast", "coarse_log"},
        {"tanh", "fast_tanh", "--functions fast", "coarse_tanh"},
        {"conv2d", "winograd", "--products winograd", "winograd_short_constants"},
        {"scaled_matmul", "h100_fp8_sums", "--products fp8", "fp8_sums_of_6_bits"}}) {
    SCOPED_TRACE(one.kernel);
    const std::string option = std::string(" ") + one.option;
    EXPECT_TRUE(exits(run(one.op, one.kernel), 1, option + " accepts that"));
    EXPECT_TRUE(exits(run(one.op, one.kernel + option), 0));
    EXPECT_TRUE(exits(run(one.op, one.worse_kernel + option), 1));
  }
}

TEST_F(LooserMethods, AStatedErrorCountsOnlyWhereDeclarationsAreAllowed) {
  EXPECT_TRUE(exits(run("gelu", "gelu_from_f16_table"), 1));
  EXPECT_TRUE(exits(run("gelu", "gelu_from_f16_table --allow-declared"), 0));
  EXPECT_TRUE(exits(run("gelu", "gelu_from_bf16_table --allow-declared"), 1));
}

}  // namespace
}  // namespace gradgate::tests
