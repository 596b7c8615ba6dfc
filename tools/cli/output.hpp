// Where results go: the terminal, and the files under --out.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "conformance/run.hpp"
#include "tools/cli/output_folder.hpp"

namespace gradgate {

// One line on standard error: redrawn on a terminal, and added now and then in a log.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void update(const Progress& progress);

 private:
  bool is_terminal_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
};

void print_error(const std::string& message);

// Prints the report, and writes its files unless the directory is empty. A file that cannot be
// written is an error that hides none of the results.
ExitStatus publish(Report& report, const std::filesystem::path& directory,
                   const Inherited& inherited = {});

}  // namespace gradgate
