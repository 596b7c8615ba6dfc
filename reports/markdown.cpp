// A job summary. It is cut to stay under the 1 MiB that GitHub shows.

#include <fmt/core.h>

#include <algorithm>

#include "conformance/results/faults.hpp"
#include "reports/reports.hpp"
#include "reports/speed.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostFindings = 20;
constexpr std::size_t kMostItems = 30;
constexpr std::size_t kMostOpsInSummary = 15;
constexpr std::size_t kLongestItem = 500;
constexpr std::size_t kLongestBlock = 12000;

std::string cut(std::string_view text, std::size_t most) {
  return printable(text.substr(0, most)) + (text.size() > most ? "..." : "");
}

// One line, with every character that Markdown or HTML would interpret escaped.
std::string inline_text(std::string_view raw) {
  const std::string text = cut(raw, kLongestItem);
  const auto is_word = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0);
  };
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at] == '\n' || text[at] == '\t' ? ' ' : text[at];
    // At the start, even a dash or the dot after a number is markup.
    const bool is_prose = std::string_view(",./-()%'").find(letter) != std::string_view::npos &&
                          result.find_first_not_of("0123456789") != std::string::npos &&
                          !result.ends_with("www");
    const bool is_safe = std::ispunct(static_cast<unsigned char>(letter)) == 0 || is_prose ||
                         (letter == '_' && is_word(at - 1) && is_word(at + 1)) ||
                         (letter == ':' && text.compare(at + 1, 1, " ") == 0);
    if (letter == ' ' && result.empty()) continue;  // Four leading spaces start a code block.
    if (!is_safe) result += '\\';
    result += letter;
  }
  return result;
}

// Indented and not fenced, so that the text cannot close the block.
std::string code_block(std::string_view text) {
  std::string block = "    ";
  for (const char letter : cut(text, kLongestBlock)) {
    block += letter == '\n' ? "\n    " : std::string(1, letter);
  }
  return block + "\n";
}

std::string rest_line(std::size_t count, std::size_t shown) {
  return count <= shown ? "" : fmt::format("\n{} more are in report.html.\n", count - shown);
}

std::string list(const char* title, const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string text = fmt::format("\n### {}\n\n", title);
  for (std::size_t index = 0; index < std::min(items.size(), kMostItems); ++index) {
    text += "- " + inline_text(items[index]) + "\n";
  }
  return text + rest_line(items.size(), kMostItems);
}

std::string backend_rows(const Results& results) {
  if (results.backends.empty()) return "";
  std::string text = "\n| backend | groups checked |";
  for (const Verdict verdict : kVerdicts) text += " " + name_of(verdict) + " |";
  text += " conclusive | judged |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|\n";
  for (std::size_t index = 0; index < std::min(results.backends.size(), kMostItems); ++index) {
    const std::string& name = results.backends[index].name;
    Counts counts;
    Tested tested;
    int groups = 0;
    int checked = 0;
    for (const Group& group : results.groups) {
      if (group.backend != name) continue;
      counts += group.counts;
      tested += group.tested;
      ++groups;
      checked += group.is_checked() ? 1 : 0;
    }
    text += fmt::format("| {} | {} of {} |", inline_text(name), checked, groups);
    for (const Verdict verdict : kVerdicts) text += " " + with_commas(counts[verdict]) + " |";
    text += fmt::format(" {} | {} |\n", with_commas(tested.conclusive), judged_share(tested));
  }
  return text + rest_line(results.backends.size(), kMostItems);
}

std::string speed_text(const Results& results) {
  constexpr std::size_t kMostRows = 100;
  std::string text;
  std::size_t shown = 0;
  for (const SpeedTable& table : speed_tables(results)) {
    if (shown == kMostRows) break;
    std::string rule = "|";
    text += "\n### Speed of " + inline_text(table.title) + "\n\n|";
    for (std::size_t column = 0; column < kSpeedColumns.size(); ++column) {
      text += fmt::format(" {} |", kSpeedColumns[column]);
      rule += is_text_column(column) ? "---|" : "--:|";
    }
    text += "\n" + rule + "\n";
    for (std::size_t row = 0; row < table.rows.size() && shown < kMostRows; ++row, ++shown) {
      for (const std::string& cell : table.rows[row].cells) text += "| " + inline_text(cell) + " ";
      text += "|\n";
    }
  }
  return text + rest_line(results.timings.size(), kMostRows) + list("Peaks", speed_notes(results));
}

}  // namespace

std::string markdown_report(const Results& results) {
  std::string text = "## gradgate: " + headline(results) + "\n\n" + totals_text(results);
  if (results.seed) {
    text += fmt::format(" (level {}, seed {})", inline_text(results.level), *results.seed);
  }
  if (!results.started.empty()) text += ", begun " + inline_text(results.started);
  text += "\n" + backend_rows(results) + speed_text(results);

  std::vector<std::string> unclaimed;
  for (const BackendSummary& backend : results.backends) {
    if (backend.unclaimed.empty()) continue;
    unclaimed.push_back(backend.name + ": " + unclaimed_text(results, backend, kMostOpsInSummary));
  }
  std::size_t failures = 0;
  std::vector<std::string> known;
  std::vector<std::string> imprecise;
  for (const Finding& finding : results.findings) {
    if (!finding.known.empty()) known.push_back(known_text(finding));
  }
  for (const std::vector<const Finding*>& fault : faults_of(results.findings)) {
    const std::string title = finding_title(*fault.front());
    if (!fails_the_gate(fault.front()->verdict, results.strict)) {
      imprecise.push_back(title);
    } else if (++failures <= kMostFindings) {
      text += "\n### " + inline_text(title) + "\n\n" + code_block(fault_text(fault));
    }
  }
  return text + rest_line(failures, kMostFindings) + list("Bad input", results.errors) +
         list("Not checked", results.unchecked) + list("Known failures", known) +
         list("Imprecise, and within the limit", imprecise) + list("Notes", results.notes) +
         list("Not claimed", unclaimed);
}

}  // namespace gradgate
