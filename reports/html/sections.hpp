// The parts of the HTML report. They say everything as plain markup, and page.js adds the filter,
// the plots and the heat maps from their data attributes.
#pragma once

#include "conformance/results/results.hpp"
#include "reports/html/markup.hpp"

namespace gradgate {

// A group's status, most severe first. `known` has failures, and the baseline covers them all;
// `partial` passed the cases that it did not decline.
enum class Standing : std::uint8_t {
  fail,
  imprecise,
  known,
  inconclusive,
  partial,
  pass,
  unsupported
};

Standing standing_of(const Results& results, const Group& group);

// The matrix has a column for each floating-point type, and one for all the others.
std::string column_of(const std::string& dtype);

Markup summary_section(const Results& results);  // The verdict, and what was and was not checked.
Markup speed_section(const Results& results);    // Empty unless something was timed.
Markup coverage_section(const Results& results);
Markup matrix_section(const Results& results);
Markup findings_section(const Results& results);

// The .css and .js files of this folder, which embed.cmake compiles in.
extern const std::string_view kPageStyle;
extern const std::string_view kPageScript;
extern const std::string_view kPageScriptDigest;  // SHA-256, in base 64.

}  // namespace gradgate
