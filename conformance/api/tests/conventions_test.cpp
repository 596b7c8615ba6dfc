// Kernels that are called otherwise than in their op's plain form, right and wrong.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "gradgate/conformance.hpp"

namespace gradgate::tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Kernel = std::function<void(const KernelCall&)>;

const std::string kPassed = "passed";

// kPassed, or the report.
std::string verdict(const std::string& op, const std::string& conventions, const Kernel& kernel,
                    const std::string& shapes = "", const std::string& attributes = "") {
  const Kernel within_ranges = [&](const KernelCall& call) {
    try {
      kernel(call);
    } catch (const std::out_of_range& error) {
      throw Unsupported(error.what());
    }
  };
  const KernelEntry entry{op, DType::f32, within_ranges, 0, shapes, "", attributes, conventions};
  const auto result = conformance_tests({entry}, {.level = "quick", .cases = 60}).at(0).run({});
  return result.passed ? kPassed : result.report;
}

void require(bool condition) {
  if (!condition) throw Unsupported("not the declared form");
}

// For the gradient of a + b, where the two have one shape.
template <class Store>
Kernel residual_gradient(Store store) {
  return [store](const KernelCall& call) {
    const auto dy = call.input<float>("dy");
    for (const char* input : {"a", "b"})
      require(call.real("alpha") == 1 &&
              std::ranges::equal(call.input<float>(input).shape, dy.shape));
    for (const char* name : {"da", "db"}) {
      const auto gradient = call.output<float>(name);
      for (std::int64_t index = 0; index < dy.size(); ++index)
        store(call, name, gradient[index], dy[index]);
    }
  };
}

template <class Store>
std::string residual_verdict(const std::string& conventions, Store store) {
  return verdict("add_grad", conventions, residual_gradient(store), "A B, A B", "alpha=1");
}

TEST(Conventions, AnAccumulatedOutputMustKeepWhatItHeld) {
  const auto adds = [](auto&, auto, float& total, float term) { total += term; };
  const auto overwrites = [](auto&, auto, float& total, float term) { total = term; };
  const auto doubles = [](auto&, auto, float& total, float term) { total = 2 * total + term; };
  EXPECT_EQ(residual_verdict("accumulates=da,db", adds), kPassed);
  EXPECT_THAT(residual_verdict("accumulates=da,db", overwrites), HasSubstr("does not add to"));
  EXPECT_THAT(residual_verdict("accumulates=da,db", doubles), HasSubstr("does not add to"));
  EXPECT_THAT(residual_verdict("accumulates=da", adds), HasSubstr("check of db"));
}

TEST(Conventions, AnOptionalOutputIsCheckedAndTheOthersHoldWithoutIt) {
  const auto skips = [](const KernelCall& call, auto name, float& gradient, float dy) {
    if (call.wants(name)) gradient = dy;
  };
  const auto skips_both = [](const KernelCall& call, auto, float& gradient, float dy) {
    if (call.wants("db")) gradient = dy;
  };
  const auto never = [](auto&, std::string_view name, float& gradient, float dy) {
    if (name == "da") gradient = dy;
  };
  EXPECT_EQ(residual_verdict("optional=da,db", skips), kPassed);
  EXPECT_THAT(residual_verdict("optional=db", skips_both), HasSubstr("does not want db"));
  EXPECT_THAT(residual_verdict("optional=db", never), HasSubstr("db: was left unwritten"));
  EXPECT_EQ(residual_verdict("omits=db", never), kPassed);
}

TEST(Conventions, PackedOperandsLieInOneBuffer) {
  const auto product = [](std::int64_t shift) {
    return [shift](const KernelCall& call) {
      const auto a = call.input<float>("a");
      const auto y = call.output<float>("y");
      require(std::ranges::equal(a.shape, y.shape));
      const std::int64_t width = a.shape[1];
      for (std::int64_t index = 0; index < y.size(); ++index) {
        const float* first = a.data + index / width * 2 * width + index % width;
        y[index] = first[0] * first[width - shift];
      }
    };
  };
  EXPECT_EQ(verdict("mul", "layout=a,b:0,*,1", product(0), "A B, A B"), kPassed);
  EXPECT_THAT(verdict("mul", "layout=a,b:0,*,1", product(1), "A B, A B"), HasSubstr("FAIL"));
  EXPECT_THAT(verdict("mul", "layout=a,b:*,0,1", product(0), "A B, A B"), HasSubstr("FAIL"));
}

const std::string kWholePlanes =
    "kernel_size=1x1; stride=2x2; padding=0x0; dilation=1x1; ceil_mode=false";

void require_single_pixels(const KernelCall& call) {
  require(call.input<float>("x").shape.size() == 4 && !call.boolean("ceil_mode"));
  for (const auto& [name, value] : {std::pair{"kernel_size", 1}, {"stride", 2}, {"padding", 0}})
    require(std::ranges::count(call.integers(name), value) == 2);
}

TEST(Conventions, SavedIndicesAreJudgedInTheForward) {
  const auto pool = [](int shift) {
    return [shift](const KernelCall& call) {
      require_single_pixels(call);
      const auto x = call.input<float>("x");
      const auto y = call.output<float>("y");
      const auto indices = call.output<std::int32_t>("indices");
      for (std::int64_t index = 0; index < y.size(); ++index) {
        const std::int64_t line = index / y.shape[3], plane = line / y.shape[2];
        const std::int64_t place = line % y.shape[2] * 2 * x.shape[3] + index % y.shape[3] * 2;
        y[index] = x[plane * x.shape[2] * x.shape[3] + place];
        indices[index] = static_cast<std::int32_t>(place + shift * plane);
      }
    };
  };
  const std::string saves = "saves=indices; indices=i32";
  EXPECT_EQ(verdict("max_pool2d", saves, pool(0), "", kWholePlanes), kPassed);
  EXPECT_THAT(verdict("max_pool2d", saves, pool(1), "", kWholePlanes),
              HasSubstr("convention check of indices"));
}

TEST(Conventions, ABackwardIsGivenTheRightProbabilities) {
  const auto gradient = [](float share) {
    return [share](const KernelCall& call) {
      const auto dy = call.input<float>("dy"), p = call.input<float>("probabilities");
      const auto target = call.input<std::int32_t>("target");
      require(p.shape.size() == 2 && call.text("reduction") == "none" && dy.shape.size() == 1 &&
              dy.size() == p.shape[0] && call.real("label_smoothing") == 0 &&
              call.input<float>("weight").size() == 0);
      for (std::int64_t row = 0; row < p.shape[0]; ++row) {
        const bool counts = target(row) != call.integer("ignore_index");
        require(!counts || (target(row) >= 0 && target(row) < p.shape[1]));
        for (std::int64_t column = 0; column < p.shape[1]; ++column) {
          call.output<float>("dx")(row, column) =
              counts ? dy(row) * (p(row, column) - (column == target(row) ? share : 0)) : 0;
        }
      }
    };
  };
  const auto verdict_of = [](const Kernel& kernel) {
    return verdict("cross_entropy_grad", "saves=probabilities; indices=i32", kernel, "N C, N, 0",
                   "reduction=none; label_smoothing=0");
  };
  EXPECT_EQ(verdict_of(gradient(1)), kPassed);
  EXPECT_THAT(verdict_of(gradient(0.999F)), HasSubstr("value check of dx"));
}

TEST(Conventions, ABackwardMayFindItsStatisticsAgain) {
  const auto gradient = [](double epsilons, const KernelCall& call) {
    const auto x = call.input<float>("x"), dy = call.input<float>("dy");
    require(x.shape.size() == 2 && std::ranges::equal(x.shape, dy.shape) &&
            call.input<float>("weight").size() == 0 && call.integer("normalized_rank") == 1);
    const auto width = static_cast<double>(x.shape[1]);
    for (std::int64_t row = 0; row < x.shape[0]; ++row) {
      double squares = 0, along = 0;
      for (std::int64_t column = 0; column < x.shape[1]; ++column) {
        squares += std::pow(x(row, column), 2.0);
        along += static_cast<double>(x(row, column)) * dy(row, column);
      }
      const double r = 1 / std::sqrt(squares / width + epsilons * call.real("epsilon"));
      for (std::int64_t column = 0; column < x.shape[1]; ++column) {
        call.output<float>("dx")(row, column) =
            static_cast<float>(r * (dy(row, column) - x(row, column) * r * r * along / width));
      }
    }
  };
  const auto verdict_of = [&](double epsilons) {
    return verdict("rms_norm_grad", "recomputes=statistics", std::bind_front(gradient, epsilons),
                   "A B, 0", "normalized_rank=1");
  };
  EXPECT_EQ(verdict_of(1), kPassed);
  EXPECT_THAT(verdict_of(2), HasSubstr("value check of dx"));
}

TEST(Conventions, ADroppedNanMustGiveTheOtherOperand) {
  const auto relu = [](float for_nan) {
    return [for_nan](const KernelCall& call) {
      const auto x = call.input<float>("x");
      for (std::int64_t index = 0; index < x.size(); ++index)
        call.output<float>("y")[index] = std::isnan(x[index]) ? for_nan : std::max(x[index], 0.F);
    };
  };
  EXPECT_EQ(verdict("relu", "nan=dropped", relu(0)), kPassed);
  EXPECT_THAT(verdict("relu", "nan=dropped", relu(1)), HasSubstr("x holds a NaN"));
  EXPECT_THAT(verdict("relu", "", relu(0)), HasSubstr("x holds a NaN"));
}

TEST(Conventions, AClampMayTakeEitherLimitFirst) {
  for (const bool takes_upper_first : {false, true}) {
    const Kernel clamp = [=](const KernelCall& call) {
      const auto x = call.input<float>("x");
      const double low = call.real("min"), high = call.real("max");
      require(low <= high);
      for (std::int64_t index = 0; index < x.size(); ++index) {
        call.output<float>("y")[index] =
            static_cast<float>(takes_upper_first ? std::fmax(std::fmin(x[index], high), low)
                                                 : std::fmin(std::fmax(x[index], low), high));
      }
    };
    EXPECT_EQ(verdict("clamp", "nan=dropped", clamp), kPassed);
    EXPECT_THAT(verdict("clamp", "", clamp), HasSubstr("x holds a NaN"));
  }
}

TEST(Conventions, ThatDoNotFitAreRefusedWithTheOpAndTheCause) {
  for (const auto& [text, cause] :
       std::vector<std::pair<std::string, std::string>>{{"acumulates=da", "accumulates"},
                                                        {"accumulates=dz", "dz"},
                                                        {"omits=da,db", "every gradient"},
                                                        {"saves=indices", "nothing to save"},
                                                        {"nan=dropped", "no maximum"},
                                                        {"indices=u8", "indices=i32"},
                                                        {"layout=a,da:0,*", "cannot share"},
                                                        {"layout=a,b:0,1", "for several"},
                                                        {"layout=a:0,0", "twice"},
                                                        {std::string(20000, ';'), "16 KiB"}}) {
    EXPECT_THAT(verdict("add_grad", text, [](auto&) {}),
                AllOf(HasSubstr("conventions for add_grad"), HasSubstr(cause)));
  }
}

TEST(OptInAttributes, LeaveTheirDefaultsOnlyForAKernelThatNamesThem) {
  const auto counts_of_parts = [](const std::string& attributes) {
    std::set<std::size_t> counts;
    verdict(
        "concat", "",
        [&](const KernelCall& call) {
          counts.insert(call.raw().inputs[2]->item_count);
          throw Unsupported("it only looks");
        },
        "", attributes);
    return counts;
  };
  EXPECT_THAT(counts_of_parts(""), testing::ElementsAre(0));
  EXPECT_THAT(counts_of_parts("further_parts=..."), testing::IsSupersetOf({0, 2, 32}));
}

}  // namespace
}  // namespace gradgate::tests
