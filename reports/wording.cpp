#include "reports/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace gradgate {
namespace {

// The length of the character at the start, or 0 if it is malformed or not fit to print.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  const std::size_t length = lead >= 0xf8   ? 0
                             : lead >= 0xf0 ? 4
                             : lead >= 0xe0 ? 3
                             : lead >= 0xc0 ? 2
                                            : 0;
  if (length == 0 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if ((text[index] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[index] & 0x3f);
  }
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool is_excluded = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= least && code <= 0x10ffff && !is_excluded ? length : 0;
}

std::string mismatch_text(const Finding& finding, const Evidence& evidence) {
  const Mismatch& worst = *evidence.worst;
  std::string text = evidence.output;
  if (finding.check != Check::gradient) text += fmt::format("[{}]", fmt::join(worst.index, ", "));
  text += ": got " + element_text(worst.got, finding.dtype) + ", expected " +
          element_text(worst.expected, finding.dtype);
  if (worst.bound_kind == "exact") return text + ", bound 0";
  text += fmt::format(", {} {:.3g}", worst.bound_kind == "expected" ? "expected bound" : "limit",
                      worst.bound);
  const double share = std::fabs(worst.got - worst.expected) / worst.bound;
  return std::isfinite(share) ? text + fmt::format(" (off by {:.3g} times that)", share) : text;
}

std::string likewise_text(const Finding& other, const Finding& first) {
  const std::string& output = other.evidence.front().output;
  std::string text =
      fmt::format("{} in {}: {} check{}, {}", other.op, other.dtype, name_of(other.check),
                  output.empty() ? "" : " of " + output, counted(other.cases, "case"));
  if (other.trigger == first.trigger) return text;
  if (other.trigger.empty()) return text + ", under no condition that was found";
  return fmt::format("{}, only when {}", text, fmt::join(texts_of(other.trigger), ", and "));
}

// A line for each name, as in "x is transposed, is misaligned".
std::string kinds_text(const Reached::Kinds& kinds, const char* link, const char* separator) {
  std::vector<std::string> parts;
  for (const auto& [name, some] : kinds) {
    parts.push_back(fmt::format("{}{}{}", name, link, fmt::join(some, separator)));
  }
  return fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string markup_text(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool is_special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string element_text(double value, std::string_view dtype) {
  const bool is_long = dtype.ends_with("64") || dtype == "i32" || dtype == "u32";
  return std::isnan(value) ? "nan" : fmt::format("{:.{}g}", value, is_long ? 17 : 9);
}

std::string with_commas(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto position = std::ssize(digits) - 3; position > 0; position -= 3)
    digits.insert(position, ",");
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string headline(const Results& results) {
  switch (exit_status(results)) {
    case kConforms: {
      const auto known = std::ranges::count_if(
          results.findings, [](const Finding& finding) { return !finding.known.empty(); });
      std::string verdict =
          known == 0 ? "conforms" : "no new failure, and " + counted(known, "known one");
      if (!results.shard) return verdict;
      return fmt::format("shard {} of {}: {}", results.shard->index, results.shard->count,
                         known == 0 ? "no failure" : verdict);
    }
    case kDoesNotConform:
      return results.complete ? "does not conform" : "does not conform (interrupted)";
    case kBadInput:
      return "bad input";
    case kNotChecked:
      break;
  }
  if (!results.complete) return "interrupted";
  return results.summary()[Verdict::pass] == 0 ? "not checked" : "not fully checked";
}

std::string counts_text(const Counts& counts) {
  std::vector<std::string> parts;
  parts.reserve(kVerdicts.size());
  for (const Verdict verdict : kVerdicts)
    parts.push_back(with_commas(counts[verdict]) + " " + name_of(verdict));
  for (const Verdict verdict : kCountedApart) {
    if (counts[verdict] == 0) continue;
    parts.push_back(with_commas(counts[verdict]) + " " + name_of(verdict) +
                    (verdict == Verdict::refused ? " as invalid" : ""));
  }
  return fmt::format("{}: {}", counted(counts.total(), "case"), fmt::join(parts, ", "));
}

std::string judged_share(const Tested& tested) {
  if (tested.elements == 0) return "-";
  if (tested.unjudged_elements == 0) return "100%";
  // Rounded down, so that 100% means every element.
  const double judged = static_cast<double>(tested.elements - tested.unjudged_elements) /
                        static_cast<double>(tested.elements);
  return fmt::format("{:.1f}%", std::min(std::floor(1000 * judged), 999.0) / 10);
}

std::string tested_text(const Tested& tested) {
  return with_commas(tested.conclusive) + " conclusive" +
         (tested.elements == 0 ? "" : ", " + judged_share(tested) + " of elements judged");
}

std::string totals_text(const Results& results) {
  return counts_text(results.summary()) + "; " + tested_text(results.tested());
}

std::string unclaimed_text(const Results& results, const BackendSummary& backend,
                           std::size_t most) {
  std::vector<std::string> partly, wholly;
  for (const auto& [op, dtypes] : backend.unclaimed) {
    const auto is_its = [&, &name = op](const Group& one) {
      return one.backend == backend.name && one.op == name;
    };
    if (std::ranges::any_of(results.groups, is_its)) {
      partly.push_back(fmt::format("{} ({})", op, fmt::join(dtypes, ", ")));
    } else {
      wholly.push_back(op);
    }
  }
  partly.insert(partly.end(), wholly.begin(), wholly.end());
  const std::size_t rest = partly.size() - std::min(most, partly.size());
  partly.resize(partly.size() - rest);
  return fmt::format("{}{}", fmt::join(partly, ", "),
                     rest == 0 ? "" : fmt::format(" and {} more", rest));
}

std::string finding_title(const Finding& finding) {
  const std::string& output = finding.evidence.front().output;
  return fmt::format("{} in {} on {}: {} check{}", finding.op, finding.dtype, finding.backend,
                     name_of(finding.check), output.empty() ? "" : " of " + output);
}

std::vector<Detail> finding_details(const Finding& finding) {
  std::vector<Detail> details;
  for (const Evidence& evidence : finding.evidence) {
    const std::string prefix = evidence.output.empty() ? "" : evidence.output + ": ";
    details.push_back({details.empty() ? "what" : "also", prefix + evidence.message});
    if (evidence.worst) details.push_back({"where", mismatch_text(finding, evidence)});
    if (!evidence.log.empty()) details.push_back({"printed", evidence.log});
  }
  if (!finding.trigger.empty()) {
    details.push_back(
        {"only when", fmt::format("{}", fmt::join(texts_of(finding.trigger), ", and "))});
  }
  for (const std::string& phrase : finding.diagnosis) details.push_back({"pattern", phrase});

  std::string seen = finding.first_case_id.empty()
                         ? counted(finding.elements, "element")
                         : "shrunk to " + counted(finding.elements, "element");
  if (finding.confirmed) seen += ", confirmed at 50 digits";
  if (finding.cases > 1) seen += ", stands for " + counted(finding.cases, "case");
  if (finding.unexplained_cases > 0) {
    seen += " (" + with_commas(finding.unexplained_cases) +
            " with the same symptom but another trigger)";
  }
  details.push_back({"case", seen});
  if (!finding.known.empty()) details.push_back({"known", finding.known});
  if (!finding.path.empty()) details.push_back({"from", finding.path});
  if (!finding.folder.empty()) details.push_back({"saved in", finding.folder});
  return details;
}

std::vector<Detail> fault_details(std::span<const Finding* const> fault) {
  std::vector<Detail> details = finding_details(*fault.front());
  for (const Finding* other : fault.subspan(1)) {
    details.push_back({"likewise", likewise_text(*other, *fault.front())});
  }
  return details;
}

std::string extents_text(const Reached& reached) {
  std::vector<std::string> ranges, largest;
  for (const auto& [axis, range] : reached.extents) {
    ranges.push_back(axis + " " + with_commas(range[0]) +
                     (range[0] == range[1] ? "" : " to " + with_commas(range[1])));
  }
  for (const auto& [axis, extent] : reached.largest)
    largest.push_back(fmt::format("{}={}", axis, extent));
  return fmt::format("{}; at once {}", fmt::join(ranges, ", "), fmt::join(largest, ","));
}

std::vector<Detail> reached_details(const Reached& reached) {
  if (reached.extents.empty() && reached.options.empty()) return {};
  return {
      {"extents", extents_text(reached)},
      {"layouts", reached.layouts.empty() ? "dense only" : kinds_text(reached.layouts, " ", ", ")},
      {"values", reached.values.empty() ? "plain only" : kinds_text(reached.values, " ", ", ")},
      {"options", kinds_text(reached.options, ": ", " | ")}};
}

std::string fault_text(std::span<const Finding* const> fault) {
  std::string text;
  for (const Detail& detail : fault_details(fault))
    text += detail.label + ": " + detail.text + "\n";
  return text + "replay: " + fault.front()->replay;
}

std::string finding_text(const Finding& finding) { return fault_text(std::array{&finding}); }

std::string known_text(const Finding& finding) {
  return fmt::format("{} ({}): {}", finding_title(finding), counted(finding.cases, "case"),
                     finding.known);
}

}  // namespace gradgate
