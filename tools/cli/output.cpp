#include "tools/cli/output.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "reports/reports.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

using namespace std::chrono_literals;

constexpr const char* kClearLine = "\r\x1b[K";

bool is_terminal(int descriptor) {
  const char* terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ProgressLine::ProgressLine() : is_terminal_(is_terminal(STDERR_FILENO)) {}

ProgressLine::~ProgressLine() {
  if (is_drawn_) std::fputs(kClearLine, stderr);
}

void ProgressLine::update(const Progress& progress) {
  const auto now = std::chrono::steady_clock::now();
  if (now - shown_ < (is_terminal_ ? 100ms : 10s)) return;
  shown_ = now;
  // A line that wraps cannot be redrawn, so a long path is cut to its end.
  constexpr std::size_t kLongestShown = 24;
  const std::string& name = progress.backend;
  std::string line = printable(name.substr(name.size() - std::min(name.size(), kLongestShown))) +
                     ": " + with_commas(progress.counts.total());
  if (progress.planned) line += " of " + with_commas(*progress.planned);
  line += " cases, " + with_commas(progress.counts[Verdict::fail]) + " fail";
  if (progress.is_shrinking) line += ", shrinking: " + with_commas(progress.variations);
  std::fputs((is_terminal_ ? kClearLine + line : line + "\n").c_str(), stderr);
  is_drawn_ = is_terminal_;
}

void print_error(const std::string& message) {
  std::fprintf(stderr, "gradgate: error: %s\n", printable(message).c_str());
}

ExitStatus print_report(const Report& report) {
  for (const std::string& error : report.results.errors) print_error(error);
  const char* no_colour = std::getenv("NO_COLOR");
  const bool has_colour =
      is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
  std::fputs(terminal_report(report.results, has_colour).c_str(), stdout);
  std::fflush(stdout);
  if (!report.write_error.empty()) throw InputError(report.write_error);
  if (!report.folder.empty()) {
    std::printf(
        "report: %s\n",
        printable(std::filesystem::absolute(report.folder / "report.html").string()).c_str());
  }
  return exit_status(report.results);
}

}  // namespace gradgate
