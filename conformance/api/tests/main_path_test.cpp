// Faults in the main path of a kernel: each is caught, as one finding with a true trigger.
#include <gmock/gmock.h>

#include <cmath>

#include "conformance/api/kernels_backend.hpp"
#include "conformance/results/faults.hpp"
#include "conformance/session/run.hpp"
#include "reference/tests/matchers.hpp"

namespace gradgate {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

struct Product {
  View<const float> x, weight;
  std::int64_t rows, depth, columns;
};

// What a fault adds to one element of y.
using Error = std::function<float(const Product&, std::int64_t row, std::int64_t column)>;

// A dense layer on matrices. It throws Unsupported for any other, and for those that `takes`
// rejects.
KernelEntry dense_layer(const Error& error, const std::function<bool(const Product&)>& takes = {}) {
  return {"linear", DType::f32, [=](const KernelCall& call) {
            const auto x = call.input<float>("x"), weight = call.input<float>("weight");
            const auto bias = call.input<float>("bias");
            if (x.shape.size() != 2) throw Unsupported("takes matrices");
            const Product product{x, weight, x.shape[0], x.shape[1], weight.shape[0]};
            if (weight.shape[1] != product.depth ||
                (bias.size() != 0 && bias.size() != product.columns)) {
              throw std::invalid_argument("the shapes differ");
            }
            if (takes && !takes(product)) throw Unsupported("takes other shapes");
            const auto y = call.output<float>("y");
            for (std::int64_t place = 0; place < y.size(); ++place) {
              const std::int64_t row = place / product.columns, column = place % product.columns;
              double sum = bias.size() == 0 ? 0 : bias(column);
              for (std::int64_t term = 0; term < product.depth; ++term) {
                sum += double{x.data[row * x.strides[0] + term * x.strides[1]]} *
                       weight.data[column * weight.strides[0] + term * weight.strides[1]];
              }
              y(row, column) = static_cast<float>(sum) + error(product, row, column);
            }
          }};
}

Results run_on(const KernelEntry& kernel, Level level = Level::standard, int jobs = 1) {
  const RunOptions options{
      .selection = {{kernel.op}, {kernel.dtype}}, .level = level, .jobs = jobs};
  return run(built_in_catalogue(), {backend_of({kernel})}, options).results;
}

std::vector<std::string> only_trigger(const Results& results) {
  const auto faults = faults_of(results.findings);
  EXPECT_EQ(faults.size(), 1);
  return faults.empty() ? std::vector<std::string>() : texts_of(faults[0][0]->trigger);
}

float no_error(const Product& /*product*/, std::int64_t /*row*/, std::int64_t /*column*/) {
  return 0;
}

TEST(MainPath, AFaultInFullTilesIsCaughtAtEachSize) {
  for (const auto& [tile, level] :
       {std::pair{16, Level::quick}, {64, Level::quick}, {128, Level::standard}}) {
    const Error error = [width = tile](const Product& product, auto row, auto column) {
      return row < product.rows / width * width && column < product.columns / width * width ? 1.0F
                                                                                            : 0.0F;
    };
    const std::string least = " is at least " + std::to_string(tile);
    EXPECT_THAT(only_trigger(run_on(dense_layer(error), level)),
                UnorderedElementsAre("N" + least, "O" + least));
  }
  EXPECT_EQ(exit_status(run_on(dense_layer(no_error))), kConforms);
}

// The shrunk case has 33 rows, which is no multiple of any vector's width.
TEST(MainPath, ATriggerLeavesOutWhatOnlyTheShrunkCaseHas) {
  const Error error = [](auto&, auto row, auto) { return row >= 32 ? 1.0F : 0.0F; };
  EXPECT_THAT(only_trigger(run_on(dense_layer(error), Level::quick)),
              ElementsAre("N is at least 33"));
}

TEST(MainPath, ATriggerNamesALayoutAsUsersDo) {
  const Error error = [](const Product& product, auto, auto) {
    const auto& weight = product.weight;
    const bool is_matrix = product.columns > 1 && product.depth > 1;
    return is_matrix && weight.strides[0] == 1 && weight.strides[1] == product.columns ? 1.0F
                                                                                       : 0.0F;
  };
  EXPECT_THAT(only_trigger(run_on(dense_layer(error))), ElementsAre("weight is transposed"));
}

KernelEntry softmax_from(float least) {
  return {"softmax", DType::f32, [=](const KernelCall& call) {
            const auto x = call.input<float>("x");
            const auto y = call.output<float>("y");
            if (call.integer("axis") != -1 || x.shape.empty())
              throw Unsupported("takes the last axis");
            for (std::int64_t start = 0, length = x.shape.back(); start < x.size();
                 start += length) {
              double largest = least, total = 0;
              for (auto at = start; at < start + length; ++at)
                largest = std::max<double>(largest, x[at]);
              for (auto at = start; at < start + length; ++at) total += std::exp(x[at] - largest);
              for (auto at = start; at < start + length; ++at)
                y[at] = static_cast<float>(std::exp(x[at] - largest) / total);
            }
          }};
}

TEST(MainPath, AMaximumThatStartsAboveTheRowIsCaught) {
  for (const float least : {0.0F, -1e4F, -1e30F}) {
    EXPECT_EQ(exit_status(run_on(softmax_from(least))), kDoesNotConform) << least;
  }
  EXPECT_EQ(exit_status(run_on(softmax_from(-HUGE_VALF))), kConforms);
}

bool is_square_and_aligned(const Product& product) {
  return product.rows == product.columns && product.rows % 16 == 0 &&
         (product.depth == 32 || product.depth == 64) && product.x.is_dense();
}

TEST(PickyKernels, GetTheirCasesWithoutSayingWhatTheyTake) {
  const KernelEntry right = dense_layer(no_error, is_square_and_aligned);
  const Results results = run_on(right, Level::quick);
  EXPECT_EQ(exit_status(results), kConforms);
  const Group& group = results.groups.at(0);
  EXPECT_EQ(group.counts.ran(), 100);
  EXPECT_LT(group.counts[Verdict::unsupported], 150);
  EXPECT_GE(group.reached.largest.at("O"), 128);
  EXPECT_THAT(results.notes, ElementsAre(testing::HasSubstr("O=N; I=32,64; N=16,32,...")));
  EXPECT_EQ(run_on(right, Level::quick, 3).groups.at(0).counts, group.counts);

  const Error error = [](auto&, auto, auto column) { return column >= 96 ? 1.0F : 0.0F; };
  EXPECT_EQ(exit_status(run_on(dense_layer(error, is_square_and_aligned), Level::quick)),
            kDoesNotConform);
}

TEST(PickyKernels, AreCalledOnlyWithWhatTheyDeclare) {
  int strays = 0;
  KernelEntry kernel = dense_layer([](auto&, auto row, auto) { return row >= 40 ? 1.0F : 0.0F; },
                                   [&](const Product& product) {
                                     strays += is_square_and_aligned(product) ? 0 : 1;
                                     return true;
                                   });
  kernel.declares = GRADGATE_DECLARES_DENSE_ONLY;
  kernel.shapes = "R D, R D";
  kernel.sizes = "R=16,32,...; D=32,64";
  EXPECT_THAT(only_trigger(run_on(kernel, Level::quick)), ElementsAre("N is at least 48"));
  EXPECT_EQ(strays, 0);

  kernel.sizes = "D=4; D=8";
  EXPECT_REFUSED(run_on(kernel), "the backend's constraints fit no case of linear");
  kernel.sizes = "Q=16";
  EXPECT_REFUSED(run_on(kernel), "the backend's declaration of linear: unknown axis");
}

TEST(Faults, JoinFindingsAcrossTypesAndDirectionsButNotAcrossTriggers) {
  const auto finding = [](const char* op, const char* dtype, const char* trigger,
                          std::int64_t cases) {
    return Finding{.op = op,
                   .dtype = dtype,
                   .trigger = {parse_condition(nullptr, trigger)},
                   .first_case_id = "v1",
                   .cases = cases};
  };
  const std::vector<Finding> findings = {
      finding("linear", "f32", "I is not a multiple of 8", 2),
      finding("linear", "f32", "x is transposed", 1),
      finding("linear_grad", "f16", "I is not a multiple of 16", 9),
      finding("matmul", "f32", "I is not a multiple of 8", 1)};
  EXPECT_THAT(faults_of(findings),
              ElementsAre(ElementsAre(&findings[2], &findings.front()), ElementsAre(&findings[1]),
                          ElementsAre(&findings[3])));
}

}  // namespace
}  // namespace gradgate
