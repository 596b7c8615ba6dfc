// What the generators reach, and what an investigation says of faults whose cause is known.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "conformance/cases/case_id.hpp"
#include "conformance/checks/checker.hpp"
#include "conformance/checks/gradient.hpp"
#include "conformance/results/faults.hpp"
#include "conformance/session/run.hpp"
#include "conformance/workers/locate.hpp"
#include "reference/tests/matchers.hpp"

namespace gradgate {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;

const Op& backward() { return *find_op(built_in_catalogue(), "fused_batch_norm_grad").op; }

// Which of the ways to expose a fault a run's cases include.
std::set<std::string> features_of(Level level) {
  std::set<std::string> features;
  const auto note = [&](bool is_present, const std::string& name) {
    if (is_present) features.insert(name);
  };
  const Generator generator(backward(), DType::f32, level, {}, kDefaultSeed);
  for (std::int64_t index = 0; index < default_case_count(level); ++index) {
    const Plan plan = generator.draw(index);
    const Case description = plan.to_case();
    const std::int64_t channels = plan.extent("C");
    const std::int64_t rows = description.largest_operand() / std::max<std::int64_t>(channels, 1);
    for (std::size_t operand = 0; operand < 8; ++operand) {
      const LayoutPlan& layout = plan.layouts[operand];
      const auto dense = std::ranges::count(plan.layouts, LayoutPlan());
      note(layout != LayoutPlan() && dense + 1 == std::ssize(plan.layouts),
           "only " + plan.operand_name(operand));
      note(layout.order != 0, "permuted");
      note(layout.step > 1 || layout.padding > 0, "gapped");
      note(layout.offset % 4 != 0, "misaligned");
      note(layout.unit_stride.has_value(), "unit stride");
    }
    for (const CaseInput& input : description.inputs) {
      note(input.layout.is_broadcast(input.type.shape), "broadcast");
      note(input.layout.span(input.type.shape) > 1LL << 31, "past 2^31");
      note(input.layout.span(input.type.shape) > 1LL << 32, "past 2^32");
      note(input.recipe.shift >= 1e3, "cancellation");
      note(input.recipe.plant && std::isnan(input.recipe.plant->value), "nan");
      note(input.recipe.distribution == Distribution::integers, "exact");
    }
    for (const auto& [axis, extent] : plan.extents) {
      note(extent == 1, axis + " is 1");
      note(extent == 0, "empty");
      note(extent > 0xffff, "past 2^16");
    }
    note(channels > 8 && channels % 8 == 1, "just past a vector");
    note(channels > 8 && channels % 8 == 7, "just short of a vector");
    note(rows > 2048, "long sum");
    note(rows > 1000000, "millions");
    note(channels >= 64 && rows >= 8 * 7 * 7 && plan.extent("N") == 8, "model layer");
    note(description.outputs[0].in_place, "in place");
    note(description.threads > 1, "threads");
    note(description.is_invalid, "invalid");
  }
  return features;
}

TEST(Generators, ReachEveryWayToExposeAFault) {
  EXPECT_THAT(features_of(Level::standard), IsSupersetOf({"only y_backprop",
                                                          "only x",
                                                          "only scale",
                                                          "only reserve_space_1",
                                                          "only reserve_space_2",
                                                          "only x_backprop",
                                                          "only scale_backprop",
                                                          "only offset_backprop",
                                                          "permuted",
                                                          "gapped",
                                                          "misaligned",
                                                          "unit stride",
                                                          "broadcast",
                                                          "cancellation",
                                                          "nan",
                                                          "exact",
                                                          "N is 1",
                                                          "C is 1",
                                                          "H is 1",
                                                          "W is 1",
                                                          "empty",
                                                          "past 2^16",
                                                          "just past a vector",
                                                          "just short of a vector",
                                                          "long sum",
                                                          "in place",
                                                          "threads",
                                                          "invalid"}));
  EXPECT_THAT(features_of(Level::deep),
              IsSupersetOf({"past 2^31", "past 2^32", "millions", "model layer"}));
}

BackendSource backend(const std::string& name) {
  return backend_in_worker(name, {kDefaultMemoryLimit});
}

Results run_on(const std::string& member) {
  const RunOptions options{
      .selection = {{backward().name}, {DType::f32}}, .level = Level::quick, .cases = 200};
  return run(built_in_catalogue(), {backend("zoo:" + member)}, options).results;
}

TEST(Investigations, NameTheTriggerOnceForAllItsFailures) {
  for (const auto& [member, trigger] :
       {std::pair{"upstream_strides_ignored", "y_backprop is not dense"},
        {"channel_tail_skipped", "C is not a multiple of 8"},
        {"training_formula_in_inference", "is_training is false"}}) {
    const Results results = run_on(member);
    ASSERT_EQ(results.findings.size(), 1) << member;
    EXPECT_THAT(texts_of(results.findings[0].trigger), Contains(trigger));
    EXPECT_EQ(results.findings[0].cases, results.summary()[Verdict::fail]) << member;
    EXPECT_LE(results.findings[0].elements, 32) << member;
  }
}

// On plain data it fails only now and then, and more often the more channels there are.
TEST(Investigations, DoNotTakeLuckForATrigger) {
  const RunOptions options{.selection = {{"fused_batch_norm"}, {DType::f32}}};
  const Results results =
      run(built_in_catalogue(), {backend("zoo:naive_variance")}, options).results;
  EXPECT_THAT(
      results.findings,
      Contains(testing::Field(&Finding::diagnosis,
                              Contains(HasSubstr("x has a mean far larger than its spread")))));
  for (const Finding& finding : results.findings) {
    if (finding.verdict != Verdict::fail) continue;
    EXPECT_THAT(texts_of(finding.trigger), Contains("is_training is true"));
    EXPECT_EQ(finding.unexplained_cases, 0);
    EXPECT_THAT(texts_of(finding.trigger), testing::Not(Contains(HasSubstr("C is"))));
  }
}

TEST(Investigations, NameTheCheckThatSeesEachKindOfFault) {
  for (const auto& [member, check] : {std::pair{"tail_overrun", Check::memory},
                                      {"empty_returns_early", Check::memory},
                                      {"undeclared_atomics", Check::determinism},
                                      {"no_validation", Check::rejection}}) {
    const Results results = run_on(member);
    ASSERT_EQ(faults_of(results.findings).size(), 1) << member;
    EXPECT_EQ(results.findings[0].check, check) << member;
  }
}

Verdict replayed(const std::string& name, const std::string& id) {
  const Results results = replay(built_in_catalogue(), id, {backend(name)}, {}, 1, {}).results;
  return *std::ranges::find_if(kVerdicts, [&](auto verdict) { return results.summary()[verdict]; });
}

TEST(Checks, OneCaseAloneShowsAKernelThatCachesByAddress) {
  const std::string id =
      "v1:fused_batch_norm:f32::x=f32/2x1x1x1/normal:scale=f32/1/normal:offset=f32/1/normal:"
      "mean=f32/0/empty:variance=f32/0/empty:seed=4";
  const Results results =
      replay(built_in_catalogue(), id, {backend("zoo:stale_statistics")}, {}, 1, {}).results;
  ASSERT_EQ(results.findings.size(), 1);
  EXPECT_THAT(results.findings[0].evidence[0].message, HasSubstr("as in the call before"));
}

TEST(Checks, AnIndexOutOfRangeIsBadInputAndNotTheBackendsFault) {
  Trial trial = Trial::from_recipes(parse_case_id(
      built_in_catalogue(), "v1:embedding:f32::weight=f32/3x2/normal:index=i64/1/uniform:seed=1"));
  trial.inputs[1].set(0, 3);
  Checker checker(built_in_catalogue(), {}, backend("cpu").open());
  Timeouts timeouts;
  EXPECT_REFUSED(checker.check(trial, timeouts), "index holds 3, which is not in [0, 3)");
}

// The slope times x overflows f32 in some orders of evaluation, and not in the formula's own.
TEST(HonestKernels, DoNotFailForAnOverflowThatDependsOnTheOrderOfFactors) {
  const std::string id =
      "v1:fused_batch_norm_grad:f32::y_backprop=f32/1x1x4x3/normal:"
      "x=f32/1x1x4x3/normal,plant=1180591620717411303424@513818:scale=f32/3/normal:"
      "reserve_space_1=f32/3/derived:reserve_space_2=f32/3/positive:seed=452767";
  for (const char* name : {"cpu", "zoo:serial", "zoo:folded", "zoo:folded_fma"}) {
    const Verdict verdict = replayed(name, id);
    EXPECT_TRUE(verdict == Verdict::pass || verdict == Verdict::imprecise) << name;
  }
}

TEST(HonestKernels, MayRaiseNanToThePowerZero) {
  EXPECT_EQ(
      replayed("cpu", "v1:pow:f64::a=f64/2/positive,plant=nan@0:b=f64/2/normal,scale=0:seed=1"),
      Verdict::pass);
}

TEST(GradientCheck, BlamesWhicheverOfTheBackwardAndTheForwardIsWrong) {
  const auto result_with = [](const std::string& forward_member,
                              const std::string& backward_member) {
    const std::unique_ptr<Backend> gradient = backend("zoo:" + backward_member).open();
    const std::unique_ptr<Backend> forward = backend("zoo:" + forward_member).open();
    const Kernel kernel = [&](const Trial& trial) {
      Backend& chosen = trial.description.op->gradient ? *gradient : *forward;
      Frame frame = frame_of(trial.description);
      return std::optional(execute(chosen, trial, frame, {kNanPoison}, 60).outputs);
    };
    const Generator generator(backward(), DType::f64, Level::quick,
                              {{{"is_training", {true}}}, Shape{2, 3, 4, 5}}, 1);
    return check_gradient(built_in_catalogue(), Trial::from_recipes(generator.draw(0).to_case()),
                          {Precision::of(DType::f64, Arithmetic::wide)}, kernel);
  };
  const GradientResult agreeing = result_with("welford", "serial");
  EXPECT_TRUE(agreeing.is_resolved && !agreeing.failure && !agreeing.is_forward_wrong);
  const GradientResult wrong_forward = result_with("bessel_in_normalisation", "serial");
  EXPECT_TRUE(wrong_forward.is_forward_wrong && !wrong_forward.failure);
  const GradientResult wrong_backward = result_with("serial", "drops_last_row");
  ASSERT_TRUE(wrong_backward.failure);
  EXPECT_THAT(wrong_backward.failure->message, HasSubstr("central differences"));
}

}  // namespace
}  // namespace gradgate
