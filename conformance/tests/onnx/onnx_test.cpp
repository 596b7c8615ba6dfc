// The references against the results that ONNX publishes, which nobody here computed.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <iostream>

#include "conformance/checks/judge.hpp"
#include "conformance/tests/onnx/translation.hpp"
#include "reference/catalogue/catalogue.hpp"
#include "reference/core/errors.hpp"

namespace gradgate::tests {
namespace {

namespace fs = std::filesystem;
using Tally = std::map<std::string, int>;

// The cases of each op in ONNX 1.12. Later releases add some.
const Tally kCovered = {{"abs", 1},
                        {"adaptive_avg_pool2d", 2},
                        {"add", 2},
                        {"amax", 8},
                        {"amin", 8},
                        {"avg_pool2d", 10},
                        {"avg_pool3d", 4},
                        {"clamp", 8},
                        {"concat", 12},
                        {"constant_pad", 3},
                        {"conv1d", 8},
                        {"conv2d", 17},
                        {"conv3d", 7},
                        {"conv_transpose1d", 1},
                        {"conv_transpose2d", 6},
                        {"conv_transpose3d", 1},
                        {"cos", 2},
                        {"cross_entropy", 34},
                        {"cumsum", 4},
                        {"cumsum_grad", 1},
                        {"div", 3},
                        {"dropout", 3},
                        {"elu", 4},
                        {"embedding", 2},
                        {"erf", 1},
                        {"exp", 2},
                        {"fused_batch_norm", 9},
                        {"gather", 2},
                        {"grid_sample2d", 7},
                        {"hardswish", 1},
                        {"index_select", 2},
                        {"instance_norm", 2},
                        {"layer_norm", 19},
                        {"leaky_relu", 5},
                        {"linear", 5},
                        {"log", 2},
                        {"log_softmax", 10},
                        {"logsumexp", 8},
                        {"matmul", 3},
                        {"max_pool2d", 17},
                        {"max_pool3d", 4},
                        {"maximum", 4},
                        {"mean", 8},
                        {"minimum", 4},
                        {"mul", 3},
                        {"permute", 7},
                        {"pow", 4},
                        {"prod", 8},
                        {"reciprocal", 2},
                        {"reflect_pad", 2},
                        {"relu", 2},
                        {"replicate_pad", 2},
                        {"resize_bilinear", 2},
                        {"resize_nearest", 2},
                        {"scatter_add", 1},
                        {"sigmoid", 3},
                        {"sin", 2},
                        {"slice", 7},
                        {"softmax", 10},
                        {"softplus", 3},
                        {"sqrt", 2},
                        {"sub", 3},
                        {"sum", 7},
                        {"tanh", 3},
                        {"topk", 3},
                        {"where", 1}};

Trial trial_of(const Translation& call) {
  const Op& op = *find_op(built_in_catalogue(), call.op).op;
  const DType dtype = call.inputs[0].dtype();
  if (call.inputs.size() != op.inputs.size()) throw Inexpressible("another number of inputs");
  op.require_dtype(dtype);
  return {Case::dense(op, dtype, op.complete(call.attributes), types_of(call.inputs)), call.inputs};
}

void spoil_largest(Tensor& tensor) {
  std::int64_t largest = 0;
  for (std::int64_t index = 0; index < tensor.size(); ++index) {
    if (std::fabs(tensor.get(index)) > std::fabs(tensor.get(largest))) largest = index;
  }
  tensor.set(largest, tensor.get(largest) == 0 ? 1 : tensor.get(largest) * 1.01);
}

void expect_agreement(const Translation& call) {
  const Trial trial = trial_of(call);
  RecordedOutputs outputs(trial.description.outputs.size());
  for (std::size_t index = 0; index < call.outputs.size(); ++index) {
    ASSERT_TRUE(call.outputs[index].type() == trial.description.outputs[index].type);
    outputs[index] = call.outputs[index];
  }
  const Outcome outcome = judge(trial, outputs, Arithmetic::wide, {});
  EXPECT_EQ(name_of(outcome.verdict), "pass");
  if (outputs[0]->size() == 0) return;
  spoil_largest(*outputs[0]);
  EXPECT_EQ(name_of(judge(trial, outputs, Arithmetic::wide, {}).verdict), "fail");
}

TEST(Onnx, PublishedResultsPassAndSpoiledOnesFail) {
  const fs::path data = GRADGATE_ONNX_DATA;
  if (!fs::exists(data / "node")) {
    ASSERT_EQ(std::getenv("CI"), nullptr) << "libonnx-testdata is not installed";
    GTEST_SKIP() << "libonnx-testdata is not installed";
  }
  Tally covered;
  for (const char* set : {"node", "pytorch-converted"}) {
    for (const fs::directory_entry& folder : fs::directory_iterator(data / set)) {
      const std::string name = folder.path().filename();
      SCOPED_TRACE(name);
      try {
        const std::optional<Node> node = read_node(folder, has_counterpart);
        if (!node) continue;
        const Translation call = translate(*node);
        expect_agreement(call);
        ++covered[call.op];
      } catch (const Inexpressible& reason) {
        std::cout << "Left out " << name << ": " << reason.what() << "\n";
      } catch (const InputError& refusal) {
        std::cout << "Left out " << name << ": " << refusal.what() << "\n";
      }
    }
  }
  EXPECT_EQ(covered.size(), kCovered.size()) << testing::PrintToString(covered);
  for (const auto& [op, count] : kCovered) EXPECT_GE(covered[op], count) << op;
}

}  // namespace
}  // namespace gradgate::tests
