// The sentences that every report shares.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/results/results.hpp"

namespace gradgate {

// Valid UTF-8 with no control character but newline and tab, so that text from a backend cannot
// drive a terminal or break an XML parser.
std::string printable(std::string_view text);

// As text or an attribute value in HTML or XML.
std::string markup_text(std::string_view text);

std::string counted(std::int64_t count, std::string_view noun);  // "1 case", "1,200 cases"
std::string with_commas(std::int64_t count);
std::string element_text(double value, std::string_view dtype);  // With every digit that counts.

std::string headline(const Results& results);  // "conforms", "does not conform", ...
std::string counts_text(const Counts& counts);

std::string judged_share(const Tested& tested);   // "99.9%", or "-" if no element was counted.
std::string tested_text(const Tested& tested);    // "480 conclusive, 99.9% of elements judged"
std::string totals_text(const Results& results);  // counts_text, then tested_text.

// "abs, exp (f16, bf16)": the ops that the backend does not claim, with the missing types where it
// claims others. Empty if there are none.
std::string unclaimed_text(const Results& results, const BackendSummary& backend, std::size_t most);

std::string finding_title(const Finding& finding);

struct Detail {
  std::string label;
  std::string text;
};

// All that is known of a finding but its replay line, in reading order.
std::vector<Detail> finding_details(const Finding& finding);

std::string finding_text(const Finding& finding);  // Its details and its replay line, a line each.
std::string known_text(const Finding& finding);    // In short, with the baseline's reason.

// The details of a fault's first finding, and then a line for each of the others.
std::vector<Detail> fault_details(std::span<const Finding* const> fault);
std::string fault_text(std::span<const Finding* const> fault);  // Likewise, with the replay line.

std::string extents_text(const Reached& reached);
std::vector<Detail> reached_details(const Reached& reached);

}  // namespace gradgate
