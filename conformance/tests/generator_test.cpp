// The sizes and combinations that a run reaches, with and without constraints.
#include <gmock/gmock.h>

#include <cmath>

#include "conformance/search/design.hpp"
#include "conformance/search/facts.hpp"
#include "conformance/search/reach.hpp"
#include "conformance/search/selection.hpp"
#include "reference/core/text.hpp"
#include "reference/tests/matchers.hpp"

namespace gradgate {
namespace {

constexpr const char* kAttention = "scaled_dot_product_attention";

std::vector<Plan> valid_plans(const std::string& op, Level level, std::uint64_t seed,
                              const ConstraintText& takes = {}) {
  const SelectedOp selected =
      select(built_in_catalogue(), {{op}, {DType::f32}, "", {}, takes}).at(0);
  const Generator generator(*selected.op, selected.dtype, level, selected.pins, seed);
  std::vector<Plan> plans;
  for (std::int64_t index = 0; index < default_case_count(level); ++index) {
    if (Plan plan = generator.draw(index); !plan.violation) plans.push_back(std::move(plan));
  }
  return plans;
}

// Whether some plan meets all of these conditions, which are written as in a baseline.
testing::AssertionResult reach(const std::vector<Plan>& plans,
                               const std::vector<std::string>& all) {
  Conditions conditions;
  for (const std::string& text : all) conditions.push_back(parse_condition(plans[0].op, text));
  if (std::ranges::any_of(plans, [&](auto& plan) { return Facts(plan).meet_all(conditions); })) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "no case of " << plans[0].op->name << " has " << join(all, ", and ");
}

class EachSeed : public testing::TestWithParam<std::uint64_t> {
 protected:
  static std::vector<Plan> plans(const std::string& op, Level level = Level::standard) {
    return valid_plans(op, level, GetParam());
  }
};

INSTANTIATE_TEST_SUITE_P(Generators, EachSeed, testing::Values(1, 2, 3));

TEST_P(EachSeed, FillsTilesInEveryAxisAtOnce) {
  EXPECT_TRUE(reach(plans("linear", Level::quick),
                    {"N is at least 128", "I is at least 128", "O is at least 128"}));
  const std::vector<Plan> products = plans("matmul");
  EXPECT_TRUE(reach(products, {"M is at least 255", "K is at least 255", "N is at least 255"}));
  for (const char* remainder : {" is a multiple of 32", " is not a multiple of 2"}) {
    EXPECT_TRUE(reach(products, {"M is at least 32", "K is at least 32", "N is at least 32",
                                 std::string("M") + remainder, std::string("K") + remainder,
                                 std::string("N") + remainder}));
  }
  EXPECT_TRUE(
      reach(plans("layer_norm"), {"row_count is at least 128", "row_length is at least 500"}));
  EXPECT_TRUE(reach(plans("conv2d"), {"C is at least 16", "K is at least 16", "H is at least 16",
                                      "W is at least 16"}));
  const std::vector<Plan> attention = plans(kAttention);
  EXPECT_TRUE(reach(attention, {"L is at least 128", "S is at least 128", "E is at least 32"}));
  EXPECT_TRUE(reach(attention, {"L is 1", "S is at least 128"}));
}

TEST_P(EachSeed, CombinesSizesLayoutsValuesAndOptions) {
  EXPECT_TRUE(
      reach(plans("conv2d_grad"), {"kernel_size[1] is 5", "stride[1] is 3", "padding[1] is 1"}));
  EXPECT_TRUE(reach(plans("conv2d_grad"), {"kernel_size is 7x7"}));
  EXPECT_TRUE(reach(plans("flip"), {"axes is 1x3"}));
  EXPECT_TRUE(
      reach(plans("softmax"), {"row_length is at least 513", "row_length is at most 1023",
                               "row_length is not a multiple of 2", "row_count is at least 2"}));
  EXPECT_TRUE(std::ranges::any_of(plans("fused_batch_norm_grad"), [](const Plan& plan) {
    return plan.attributes.text("data_format") == "NCHW" && plan.layouts[1] == LayoutPlan() &&
           Facts(plan).meet(Fact{Trait::channels_last, "y_backprop"});
  }));
}

TEST_P(EachSeed, PutsANanInEveryFloatingPointInput) {
  for (const char* op : {"layer_norm_grad", "conv2d", "fused_batch_norm"}) {
    const std::vector<Plan> all = plans(op);
    for (const OperandRule& input : all[0].op->inputs)
      EXPECT_TRUE(reach(all, {input.name + " holds a NaN"}));
  }
}

TEST(Designs, HaveEveryPairAndChosenTripleInFarFewerRowsThanChanceNeeds) {
  // Chance would leave out 9 of the 96 pairs in 40 rows, and 14 of the 64 triples in 96.
  Design design(std::vector<Factor>(4, {{1, 1, 1, 1}}), {{0, 1, 2}}, 96);
  Draw draw{rc::Random(1)};
  std::set<std::array<std::size_t, 4>> pairs;
  std::set<Design::Row> triples;
  for (int count = 1; count <= 96; ++count) {
    Design::Row row = design.random_row(draw);
    design.add(row, {0, 1, 2, 3}, draw, [](auto&, auto) { return true; });
    triples.emplace(row.begin(), row.begin() + 3);
    for (std::size_t first = 0; first < row.size() && count <= 40; ++first) {
      for (std::size_t second = 0; second < first; ++second)
        pairs.insert({first, second, row[first], row[second]});
    }
  }
  EXPECT_EQ(pairs.size(), 96);
  EXPECT_EQ(triples.size(), 64);
}

TEST(Constraints, HoldInEveryCaseAndStillLeaveLongOnes) {
  const std::vector<Plan> plans = valid_plans(
      kAttention, Level::standard, 1,
      {"B H L E, B H L E, B H L E", " E = 32,64 ; L=64,128,...,512;", "is_causal=true", true});
  std::set<std::int64_t> lengths, depths;
  for (const Plan& plan : plans) {
    const Case description = plan.to_case();
    const Shape& query = description.inputs[0].type.shape;
    for (const int input : {0, 1, 2}) {
      ASSERT_EQ(description.inputs[input].type.shape, query);
      ASSERT_EQ(plan.layouts[input], LayoutPlan());
    }
    ASSERT_TRUE(description.attributes.boolean("is_causal"));
    ASSERT_TRUE(query[2] % 64 == 0 && query[2] > 0 && query[2] <= 512) << query[2];
    lengths.insert(query[2]);
    depths.insert(query[3]);
  }
  EXPECT_THAT(depths, testing::ElementsAre(32, 64));
  EXPECT_THAT(lengths, testing::IsSupersetOf({64, 128, 192, 256}));
}

TEST(Constraints, TakeNumbersWildcardsAndAnyLeadingAxes) {
  std::set<std::size_t> ranks;
  for (const Plan& plan : valid_plans("linear_grad", Level::quick, 1, {"... 96, _ 96"})) {
    const Shape x = plan.to_case().inputs[1].type.shape;
    ASSERT_EQ(x.back(), 96);
    ranks.insert(x.size());
  }
  EXPECT_THAT(ranks, testing::ElementsAre(1, 2, 3));
}

TEST(Constraints, LeaveAnOptionalInputOut) {
  std::int64_t most_rows = 0;
  for (const Plan& plan : valid_plans("cross_entropy", Level::quick, 4, {"N C, N, 0"})) {
    ASSERT_TRUE(is_absent(plan.to_case().inputs[2].type.shape));
    most_rows = std::max(most_rows, plan.extent("N"));
  }
  EXPECT_GT(most_rows, 1000);
}

TEST(Constraints, AreRefusedWithTheirCause) {
  const auto draw = [](const ConstraintText& takes) {
    valid_plans("matmul", Level::quick, 1, takes);
  };
  EXPECT_REFUSED(draw({"", "Q=3"}), "unknown axis");
  EXPECT_REFUSED(draw({"", "M"}), "is not NAME=VALUE");
  EXPECT_REFUSED(draw({"", "M=8,16,20,..."}), "does not rise in even steps");
  EXPECT_REFUSED(draw({"", "M=8, N=8"}), "needs a ';'");
  EXPECT_REFUSED(draw({"[M, K], [K, N]"}), "is not written as");
  EXPECT_REFUSED(draw({"", "M=-1"}), "--sizes");
  EXPECT_REFUSED(draw({"... M ..."}), "one \"...\"");
  EXPECT_REFUSED(draw({"M 3, 4 N"}), "fits no case of matmul");
  EXPECT_REFUSED(draw({std::string(1 << 15, 'M')}), "longer than 16 KiB");
}

TEST(Reach, SumsUpPlansInAnyOrder) {
  std::vector<Plan> plans(3,
                          Plan::simplest(*find_op(built_in_catalogue(), "matmul").op, DType::f32));
  plans[0].extents = {{"M", 900}, {"K", 2}, {"N", 3}};
  plans[1].extents = {{"M", 40}, {"K", 50}, {"N", 60}};
  plans[1].layouts[1].order = LayoutPlan::kTransposed;
  plans[2].recipes[0].plant = {std::nan(""), 0};
  Reached forwards, backwards;
  for (std::size_t place = 0; place < plans.size(); ++place) {
    add_reach(plans[place], forwards);
    add_reach(plans[plans.size() - 1 - place], backwards);
  }
  EXPECT_EQ(forwards, backwards);
  EXPECT_THAT(forwards.extents["M"], testing::ElementsAre(1, 900));
  EXPECT_EQ(forwards.largest["K"], 50);
  EXPECT_THAT(forwards.layouts["b"], testing::Contains("is transposed"));
  EXPECT_THAT(forwards.values["a"], testing::ElementsAre("holds a NaN"));
}

}  // namespace
}  // namespace gradgate
