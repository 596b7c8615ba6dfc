#include <gmock/gmock.h>

#include "conformance/api/own_op/records.hpp"
#include "conformance/api/own_op/tests/subjects.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

using subjects::bias_gelu;
using subjects::Fault;
using testing::HasSubstr;

Results results_of(const OwnOp& op, std::int64_t cases) {
  return run(catalogue_of(op), {backend_of(op)}, {.level = Level::quick, .cases = cases}).results;
}

class Honest : public testing::TestWithParam<std::size_t> {};

TEST_P(Honest, KernelsPassWithPower) {
  const OwnOp op = subjects::honest_ops()[GetParam()];
  const Results results = results_of(op, 200);
  EXPECT_EQ(exit_status(results), kConforms);
  for (const Finding& finding : results.findings) {
    ADD_FAILURE() << finding.case_id << ": " << finding.evidence[0].message;
  }
  ASSERT_EQ(results.groups.size(), 2 * op.kernels.size());
  for (const Group& group : results.groups) {
    EXPECT_EQ(group.counts[Verdict::unsupported], 0);
    EXPECT_GE(group.counts[Verdict::pass], 150) << group.op << " " << group.dtype;
  }
}

INSTANTIATE_TEST_SUITE_P(OwnOp, Honest,
                         testing::Range<std::size_t>(0, subjects::honest_ops().size()),
                         [](const auto& index) {
                           return subjects::honest_ops()[index.param].name;
                         });

// The finding must be this small, and fail again on replay, where the right kernels pass.
void expect_caught(Fault fault, const char* op_name, Check check, const char* output,
                   std::int64_t elements) {
  const OwnOp op = bias_gelu(fault);
  const Results results = results_of(op, 100);
  ASSERT_EQ(exit_status(results), kDoesNotConform);
  const auto found = std::ranges::find_if(results.findings, [&](const Finding& one) {
    return one.op == op_name && one.check == check &&
           std::ranges::count(one.evidence, output, &Evidence::output) > 0;
  });
  ASSERT_NE(found, results.findings.end());
  const Finding& finding = *found;
  EXPECT_EQ(finding.elements, elements) << finding.case_id;

  OwnOp fixed = bias_gelu(Fault::none);
  fixed.takes_strides = op.takes_strides;
  const auto replayed = [&](const OwnOp& subject) {
    return exit_status(
        replay(catalogue_of(subject), finding.case_id, {backend_of(subject)}, {}, 1, {}).results);
  };
  EXPECT_EQ(replayed(op), kDoesNotConform);
  EXPECT_EQ(replayed(fixed), kConforms);
}

OwnOp with_tensor_formula(Fault fault) {
  OwnOp op = bias_gelu(fault);
  op.formula = {};
  op.tensor_formula = [](const Expressions& in) {
    const Expression z = in[0] + in[1];
    return Expressions{z * (1 + erf(z / sqrt(Expression(2)))) / 2};
  };
  return op;
}

TEST(OwnOp, ATensorFormulaPassesRightKernelsAndCatchesFaultsInBothDirections) {
  const Results right = results_of(with_tensor_formula(Fault::none), 100);
  EXPECT_EQ(exit_status(right), kConforms);
  EXPECT_GT(right.summary()[Verdict::pass], 150);
  for (const auto& [fault, op] :
       {std::pair{Fault::tanh_gelu, "bias_gelu"}, {Fault::lost_tail, "bias_gelu_grad"}}) {
    const Results results = results_of(with_tensor_formula(fault), 100);
    EXPECT_EQ(exit_status(results), kDoesNotConform);
    EXPECT_THAT(results.findings, testing::Contains(testing::Field(&Finding::op, op)));
  }
}

TEST(OwnOp, CatchesAnApproximation) {
  expect_caught(Fault::tanh_gelu, "bias_gelu", Check::value, "y", 1);
}

TEST(OwnOp, CatchesAMissingTerm) {
  expect_caught(Fault::missing_term, "bias_gelu_grad", Check::value, "x_grad", 1);
}

TEST(OwnOp, CatchesALostTail) {
  expect_caught(Fault::lost_tail, "bias_gelu_grad", Check::value, "bias_grad", 5);
}

TEST(OwnOp, CatchesAStrayWrite) {
  expect_caught(Fault::stray_write, "bias_gelu_grad", Check::memory, "bias_grad", 1);
}

TEST(OwnOp, CatchesIgnoredStrides) {
  expect_caught(Fault::assumes_dense, "bias_gelu", Check::value, "y", 2);
}

TEST(OwnOp, CatchesAThrow) {
  expect_caught(Fault::throws_on_one_row, "bias_gelu", Check::crash, "", 1);
}

TEST(OwnOp, JudgesWholePowersOfNegativeNumbers) {
  EXPECT_EQ(exit_status(results_of(subjects::whole_powers(Fault::lost_sign), 20)), kDoesNotConform);
}

TEST(OwnOp, CatchesTiedSharesThatDoNotAddUp) {
  const Results results = results_of(subjects::row_minimum(Fault::whole_to_each_tie), 40);
  ASSERT_FALSE(results.findings.empty());
  EXPECT_EQ(results.findings[0].check, Check::identity);
}

void expect_refused(const std::function<void(OwnOp&)>& spoil, const char* words) {
  OwnOp op = bias_gelu(Fault::none);
  spoil(op);
  EXPECT_THAT([&] { results_of(op, 3); }, testing::ThrowsMessage<InputError>(HasSubstr(words)));
}

TEST(OwnOp, ExplainsABadDescription) {
  expect_refused([](OwnOp& op) { op.name = "my op"; }, "'my op' is not a name");
  expect_refused([](OwnOp& op) { op.inputs.clear(); }, "needs an input");
  expect_refused([](OwnOp& op) { op.formula = {}; }, "has no formula");
  expect_refused([](OwnOp& op) { op.kernels.clear(); }, "call add_kernels");
  expect_refused([](OwnOp& op) { op.outputs[0].name = "x_grad"; }, "two tensors are named x_grad");
  expect_refused([](OwnOp& op) { op.outputs[0].axes[0] = "row"; }, "no input has the axis 'row'");
  expect_refused([](OwnOp& op) { op.extents["rows"] = {5, 7, 4}; }, "no extent meets");
  expect_refused([](OwnOp& op) { op.extents["rows"] = {.multiple_of = 0}; }, "no extent meets");
  EXPECT_THROW(bias_gelu(Fault::none).add_kernels<float>(DType::f64, {}, {}),
               std::invalid_argument);
}

TEST(OwnOp, ExplainsABadFormula) {
  const auto refused = [](const Computation<Number>& formula, const char* words) {
    expect_refused([&](OwnOp& op) { op.formula = formula; }, words);
  };
  refused([](auto&, auto&) {}, "y[0, 0] was not set");
  refused([](auto& in, auto& out) { out[0](0, 0) += in[0](0, 0); }, "an output that is not set");
  refused([](auto& in, auto& out) { out[0](0, 0) = in[1](99); }, "index out of range");
  refused([](auto& in, auto& out) { out[0](0, 0) = in[0](0); }, "wrong number of indices");
  std::optional<Number> kept;
  refused(
      [&](auto& in, auto& out) {
        if (!kept) kept = in[1](0);
        std::fill_n(out[0].data, out[0].shape[0] * out[0].shape[1], *kept);
      },
      "kept a Number from another call");
  EXPECT_THROW(Number(1) + Number(2), std::logic_error);
}

}  // namespace
}  // namespace gradgate
