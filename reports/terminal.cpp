#include <fmt/core.h>

#include <algorithm>

#include "conformance/results/faults.hpp"
#include "reports/reports.hpp"
#include "reports/speed.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostFindingsShown = 20;
constexpr std::size_t kMostOpsNamed = 6;
constexpr std::size_t kMostGroupsDescribed = 4;
constexpr std::size_t kMostLogLines = 8;

enum Colour : std::uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

// Indents continuation lines, so that a backend's text cannot look like a line of the report or a
// command to a CI server.
std::string indented(std::string_view text) {
  std::string clean = printable(text);
  while (clean.ends_with('\n')) clean.pop_back();
  while (static_cast<std::size_t>(std::ranges::count(clean, '\n')) >= kMostLogLines) {
    clean.erase(0, clean.find('\n') + 1);
  }
  std::string result;
  for (const char letter : clean)
    result += letter == '\n' ? "\n           | " : std::string(1, letter);
  return result;
}

class Terminal {
 public:
  Terminal(const Results& results, bool has_colour) : results_(results), has_colour_(has_colour) {}

  std::string text() {
    for (const BackendSummary& backend : results_.backends) {
      if (backend.available) add_groups(backend);
    }
    for (const SpeedTable& table : speed_tables(results_)) add_timings(table);
    for (const std::string& note : speed_notes(results_)) text_ += indented(note) + "\n";
    add_findings();
    for (const Finding& finding : results_.findings) {
      if (!finding.known.empty()) text_ += "known: " + indented(known_text(finding)) + "\n";
    }
    for (const std::string& note : results_.notes) text_ += "note: " + indented(note) + "\n";
    for (const std::string& gap : results_.unchecked) {
      text_ += paint("not checked:", kYellow) + " " + indented(gap) + "\n";
    }
    const ExitStatus status = exit_status(results_);
    const Colour colour = status == kConforms ? kGreen : status == kNotChecked ? kYellow : kRed;
    text_ += paint(headline(results_), colour) + ". " + totals_text(results_);
    if (results_.seed) text_ += fmt::format(" (level {}, seed {})", results_.level, *results_.seed);
    return text_ + "\n";
  }

 private:
  std::string paint(const std::string& words, Colour colour) const {
    return has_colour_ ? fmt::format("\x1b[1;{}m{}\x1b[0m", int{colour}, words) : words;
  }

  bool has_new_failure(const Group& group) const {
    return std::ranges::any_of(results_.findings, [&](const Finding& one) {
      return group.has(one) && one.verdict == Verdict::fail && one.known.empty();
    });
  }

  void add_groups(const BackendSummary& backend) {
    std::size_t width = 2;
    for (const Group& group : results_.groups) width = std::max(width, group.op.size());
    text_ += "backend " + indented(backend.name + ": " + backend.description) + "\n";
    text_ += fmt::format("  {:{}}  type", "op", width);
    for (const Verdict verdict : kVerdicts) text_ += fmt::format("  {:>8}", name_of(verdict));
    text_ += "  conclusive  judged  arithmetic\n";
    std::int64_t declined = 0;
    for (const Group& group : results_.groups) {
      if (group.backend != backend.name) continue;
      if (group.counts.ran() == 0) {
        ++declined;
        continue;
      }
      text_ += fmt::format("  {:{}}  {:4}", group.op, width, group.dtype);
      for (const Verdict verdict : kVerdicts) {
        const std::string cell = fmt::format("  {:>{}}", with_commas(group.counts[verdict]),
                                             std::max<std::size_t>(8, name_of(verdict).size()));
        const bool has_failed = verdict == Verdict::fail && group.counts[verdict] > 0;
        text_ += has_failed ? paint(cell, has_new_failure(group) ? kRed : kYellow) : cell;
      }
      text_ += fmt::format("  {:>10}  {:>6}  {}\n", with_commas(group.tested.conclusive),
                           judged_share(group.tested), group.arithmetic);
    }
    // More would bury the verdict, and the HTML report has them all.
    for (const Group& group : results_.groups) {
      if (results_.groups.size() > kMostGroupsDescribed || group.backend != backend.name ||
          group.reached.extents.empty())
        continue;
      text_ +=
          "  " +
          indented(group.op + " in " + group.dtype + " reached " + extents_text(group.reached)) +
          "\n";
    }
    if (declined > 0) {
      text_ += "  and " + counted(declined, "group") + " of an op and a type, wholly unsupported\n";
    }
    if (!backend.unclaimed.empty()) {
      text_ +=
          "  not claimed: " + indented(unclaimed_text(results_, backend, kMostOpsNamed)) + "\n";
    }
    text_ += "\n";
  }

  void add_timings(const SpeedTable& table) {
    std::array<std::size_t, kSpeedColumns.size()> widths{};
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::string_view(kSpeedColumns[column]).size();
      for (const SpeedRow& row : table.rows) {
        widths[column] = std::max(widths[column], row.cells[column].size());
      }
    }
    const auto add_line = [&](const auto& cells) {
      for (std::size_t column = 0; column < widths.size(); ++column) {
        const std::string cell = indented(cells[column]);
        text_ += is_text_column(column) ? fmt::format("  {:<{}}", cell, widths[column])
                                        : fmt::format("  {:>{}}", cell, widths[column]);
      }
      text_ += "\n";
    };
    text_ += "speed of " + indented(table.title) + "\n";
    add_line(kSpeedColumns);
    for (const SpeedRow& row : table.rows) add_line(row.cells);
    text_ += "\n";
  }

  void add_findings() {
    std::size_t shown = 0;
    for (const std::vector<const Finding*>& fault : faults_of(results_.findings)) {
      if (shown++ < kMostFindingsShown) add_fault(fault);
    }
    if (shown > kMostFindingsShown) {
      text_ +=
          fmt::format("{} more are in the files that --out writes.\n\n",
                      counted(static_cast<std::int64_t>(shown - kMostFindingsShown), "finding"));
    }
  }

  void add_fault(const std::vector<const Finding*>& fault) {
    const Finding& finding = *fault.front();
    const bool fails = finding.verdict == Verdict::fail;
    text_ += paint(fails ? "FAIL" : "IMPRECISE", fails ? kRed : kYellow) + " " +
             indented(finding_title(finding)) + "\n";
    for (const Detail& detail : fault_details(fault)) {
      text_ += fmt::format("  {:10} {}\n", detail.label, indented(detail.text));
    }
    text_ += fmt::format("  {:10} {}\n\n", "replay", indented(finding.replay));
  }

  const Results& results_;
  bool has_colour_;
  std::string text_;
};

}  // namespace

std::string terminal_report(const Results& results, bool has_colour) {
  return Terminal(results, has_colour).text();
}

}  // namespace gradgate
