// Results in, text out.
#pragma once

#include <string>

#include "conformance/results.hpp"

namespace gradgate {

std::string terminal_report(const Results& results, bool has_colour);  // Ends with the verdict.
std::string json_report(const Results& results);
std::string junit_report(const Results& results);
std::string markdown_report(const Results& results);
std::string html_report(const Results& results);  // One file that asks nothing of the network.

}  // namespace gradgate
