// oneDNN fails only in the ways that docs/onednn.md lists, and does fail in each of them.
#include "tools/tests/onednn.hpp"

#include <cmath>
#include <regex>
#include <sstream>

#include "conformance/cases/case_id.hpp"
#include "conformance/checks/checker.hpp"
#include "conformance/search/generator.hpp"
#include "conformance/tests/folder.hpp"

namespace gradgate::tests {
namespace {

constexpr std::int64_t kCases = 60;

enum class Kind : std::uint8_t {
  layout,    // The same case must be free of it once oneDNN has reordered the operands.
  result,    // Any failure.
  accuracy,  // Only an error up to kLostAccuracy.
};

constexpr double kLostAccuracy = 3e-5;

struct Fault {
  std::string versions;
  Kind kind;
  std::regex cases;  // Found at the start of their ids, after the version.

  Fault(const char* found_in, Kind of_kind, const std::string& pattern)
      : versions(found_in), kind(of_kind), cases("^v1:(" + pattern + ")") {}
};

const std::vector<Fault> kFaults = {
    {"3.13", Kind::result, "rms_norm_grad:"},
    {"3.13", Kind::result, R"(resize_nearest:.*:x=f32/\d+x\d+x1x1\b)"},
    {"both", Kind::result, R"(matmul:.*:a=f32/(\d+x)*0\b)"},
    {"2.6", Kind::result, R"(matmul:.*=f32/(\d+x)*0(x\d+)*\b)"},
    {"2.6", Kind::result, R"(elu_grad:.*alpha=(?!1,).*scale=[\d.]+e-)"},

    {"2.6", Kind::result, "mish_grad:.*:x=[^:]*plant="},

    {"both", Kind::layout, R"((linear|conv(_transpose)?.d)(_grad)?:.*bias=f32/\d+@)"},
    {"both", Kind::layout, R"(linear(_grad)?:.*:x=f32/[\dx]+@(\d+x)*0)"},
    {"both", Kind::layout, "conv_transpose.d:.*:y=[^:]*@"},
    {"both", Kind::layout, "(layer|rms)_norm(_grad)?:.*@"},
    {"both", Kind::layout, "(log_)?softmax_grad:.*@"},
    {"both", Kind::layout, "(add|sub|mul|div|maximum|minimum):.*[/x]1(x\\d+)*@"},
    {"both", Kind::layout, "matmul:.*[/x]1(x\\d+)*@"},
    {"2.6", Kind::layout, "(log_)?softmax:.*[/x]1(x\\d+)*@"},
    {"2.6", Kind::layout,
     "((leaky_)?relu|elu|softplus|hardswish|sigmoid|tanh|silu|gelu|exp|log|r?sqrt|abs|clamp|pow"
     "|mish|reciprocal)"
     R"((_grad)?:.*=f32/\d+@)"},
    {"3.13", Kind::layout, "conv(_transpose)?.d(_grad)?:.*@"},
    {"3.13", Kind::layout, R"(\w+_pool.d_grad:.*:dx=[^:]*@)"},
    {"3.13", Kind::layout, R"(resize_\w+:.*[/x]1(x\d+)*@)"},

    {"both", Kind::accuracy, "log:|log_softmax:"},
    {"both", Kind::accuracy, "softplus:"},

    {"both", Kind::result, "(relu|leaky_relu|clamp|maximum|minimum):.*plant=nan"},
    {"both", Kind::result, "(amax|amin|max_pool.d|softmax):.*plant=(nan|-?inf)"},
};

bool is_small(const Evidence& evidence) {
  return evidence.worst &&
         std::fabs(evidence.worst->got - evidence.worst->expected) <= kLostAccuracy;
}

class OneDnn : public testing::Test {
 protected:
  void SetUp() override {
    const std::string found = pinned_onednn();
    for (const std::string version : {"2.6", "3.13"}) {
      if (found.starts_with("oneDNN " + version + ".")) version_ = version;
    }
    if (version_.empty()) GTEST_SKIP() << "faults are known only for 2.6 and 3.13: " << found;
    for (auto [checker, name] : {std::pair{&own_, "onednn"}, {&reordered_, "onednn:reorder"}}) {
      checker->emplace(built_in_catalogue(), Gate(),
                       backend_in_worker(name, {kDefaultMemoryLimit}).open());
    }
  }

  static Outcome check(Checker& checker, const Case& description) {
    Timeouts timeouts;
    return checker.check(Trial::from_recipes(description), timeouts);
  }

  bool is_here(const std::string& versions) const {
    return versions == "both" || versions == version_;
  }

  bool explains(const Fault& fault, const Case& description, const Outcome& outcome) const {
    if (!is_here(fault.versions) || !std::regex_search(case_id(description), fault.cases)) {
      return false;
    }
    return fault.kind != Kind::accuracy || std::ranges::all_of(outcome.evidence, is_small);
  }

  bool is_documented(const Case& description, const Outcome& outcome, bool keeps_strides) const {
    return outcome.verdict != Verdict::fail || std::ranges::any_of(kFaults, [&](auto& fault) {
             return (keeps_strides || fault.kind != Kind::layout) &&
                    explains(fault, description, outcome);
           });
  }

  // Whether oneDNN got numbers right that it could have got wrong, in its own layouts.
  bool expect_documented(const Case& description) {
    const Outcome reordered = check(*reordered_, description);
    EXPECT_TRUE(is_documented(description, reordered, false))
        << "onednn:reorder fails " << case_id(description);
    Outcome own = check(*own_, description);
    if (!is_documented(description, own, true)) {
      // Some of the faults damage the heap, and a later case suffers.
      own_->backend().restart();
      own = check(*own_, description);
    }
    EXPECT_TRUE(is_documented(description, own, true)) << "onednn fails " << case_id(description);
    return reordered.tested.conclusive > 0 && !reordered.is_finding();
  }

  std::string version_;
  std::optional<Checker> own_, reordered_;
};

TEST_F(OneDnn, FailsOnlyAsDocumented) {
  int ops = 0;
  for (const Op& op : built_in_catalogue()) {
    const std::optional<Declaration> declared = own_->declaration(op, DType::f32);
    if (!declared) continue;
    ++ops;
    const Generator generator(op, DType::f32, Level::quick, {}, 1);
    int passes = 0;
    for (std::int64_t index = 0; index < kCases; ++index) {
      Plan plan = generator.draw(index);
      plan.in_place = plan.in_place && declared->works_in_place;
      const Case description = plan.to_case();
      // It can hang, and its case on the page is run below.
      if (op.name.starts_with("conv_transpose") &&
          case_id(description).find(":y=") != std::string::npos) {
        continue;
      }
      passes += expect_documented(description);
    }
    EXPECT_TRUE(passes > 0 || op.name == "rms_norm_grad") << op.name;
  }
  EXPECT_EQ(ops, version_ == "2.6" ? 89 : 96);
}

// A row of the page begins with the versions, and ends with a case.
TEST_F(OneDnn, ShowsEveryDocumentedFault) {
  const std::regex row(R"(\| (both|2\.6|3\.13) \|.*`(v1:[^`]+)` \|)");
  std::vector<bool> is_shown(kFaults.size());
  std::istringstream page(text_of(GRADGATE_SOURCE_DIRECTORY "/docs/onednn.md"));
  std::smatch cells;
  for (std::string line; std::getline(page, line);) {
    if (!std::regex_match(line, cells, row) || !is_here(cells[1])) continue;
    const Case description = parse_case_id(built_in_catalogue(), cells.str(2));
    own_->backend().restart();
    const Outcome outcome = check(*own_, description);
    EXPECT_EQ(name_of(outcome.verdict), "fail") << cells[2];
    EXPECT_TRUE(is_documented(description, outcome, true)) << cells[2];
    for (std::size_t fault = 0; fault < kFaults.size(); ++fault) {
      if (explains(kFaults[fault], description, outcome)) is_shown[fault] = true;
    }
  }
  for (std::size_t fault = 0; fault < kFaults.size(); ++fault) {
    EXPECT_EQ(is_shown[fault], is_here(kFaults[fault].versions)) << "fault " << fault;
  }
}

}  // namespace
}  // namespace gradgate::tests
