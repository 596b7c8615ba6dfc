#include "reports/reports.hpp"

#include "conformance/results/json.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

namespace gradgate {
namespace {

using testing::HasSubstr;
using testing::Not;

// The text goes wherever a user or a backend can put some.
Results results_with(const std::string& text) {
  Results results{"run", "0.1.0", 7, "quick", "wide"};
  results.backends = {{text, text}};
  Group group{text, "fused_batch_norm_grad", "f32", {}, "wide", {text}};
  group.tested = {5, 9, 3};
  group.gradients_resolved = 4;
  group.worst_error = 0.25;
  group.declined = text;
  group.counts[Verdict::pass] = 5;
  group.counts[Verdict::fail] = 2;
  results.groups = {group};
  const Evidence first{"offset_backprop", text, Mismatch{{1}, 1.5, 2, 0.125, "limit"}, text};
  const Evidence second{"x_backprop", text, Mismatch{{0, 1}, std::nan(""), HUGE_VAL, 0, "exact"}};
  results.findings = {{text,
                       group.op,
                       group.dtype,
                       Verdict::fail,
                       Check::value,
                       {first, second},
                       text,
                       text,
                       text,
                       text,
                       6,
                       {Fact{Trait::unknown, "", text}},
                       {text},
                       true,
                       text,
                       2,
                       1}};
  results.unchecked = results.notes = {text};
  return results;
}

TEST(Reports, TextFromOutsideStaysText) {
  Results results = results_with("<b a=\"1\">&\x1b[2J\xff]]>");
  results.errors = results.notes;
  for (const std::string& markup : {html_report(results), junit_report(results)}) {
    EXPECT_THAT(markup, HasSubstr("&#60;b a=&#34;1&#34;&#62;&#38;"));
    for (const char* raw : {"<b a", "\x1b", "\xff", "]]>"})
      EXPECT_THAT(markup, Not(HasSubstr(raw)));
  }
  EXPECT_THAT(terminal_report(results, false), Not(HasSubstr("\x1b")));
  EXPECT_TRUE(nlohmann::json::accept(json_report(results)));
}

TEST(Reports, AFailureShowsItsEvidenceInEachOfThem) {
  const Results results = results_with("words");
  for (const std::string& report :
       {terminal_report(results, false), html_report(results), junit_report(results)}) {
    EXPECT_THAT(report, HasSubstr("offset_backprop[1]: got 1.5, expected 2, limit 0.125"));
    EXPECT_THAT(report, HasSubstr("replay"));
  }
}

// Later releases may add keys, and may not drop or change any.
TEST(Reports, JsonKeepsEveryKeyOfFormat1) {
  std::ifstream file(GRADGATE_SOURCE_DIRECTORY "/reports/tests/data/results_format_1.json");
  const nlohmann::json stored = nlohmann::json::parse(file);
  const nlohmann::json written = nlohmann::json::parse(json_report(results_with("words")));
  for (const nlohmann::json& change : nlohmann::json::diff(stored, written)) {
    EXPECT_EQ(change.at("op"), "add") << change.dump();
  }
}

TEST(ExitStatuses, AnEmptyRunIsNotGreenAndAFailureWinsOverAGap) {
  EXPECT_EQ(exit_status({}), kNotChecked);
  Results results = results_with("words");
  Counts& counts = results.groups[0].counts;
  EXPECT_EQ(exit_status(results), kDoesNotConform);
  counts[Verdict::fail] = 0;
  EXPECT_EQ(exit_status(results), kNotChecked);
  results.unchecked.clear();
  counts[Verdict::imprecise] = 1;
  EXPECT_EQ(exit_status(results), kConforms);
  results.strict = true;
  EXPECT_EQ(exit_status(results), kDoesNotConform);
  results.errors = {"a broken folder"};
  EXPECT_EQ(exit_status(results), kBadInput);
}

}  // namespace
}  // namespace gradgate
