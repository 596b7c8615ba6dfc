// The library's one entry point. The command, the C++ API and the Python package fill in the
// options, call one of these functions, and word its report.
#pragma once

#include "conformance/gate/run_options.hpp"
#include "conformance/session/output_folder.hpp"

namespace gradgate {

struct SessionOptions : RunOptions {
  std::vector<BackendSource> backends;
  std::vector<std::filesystem::path> corpus_roots;  // Any trees of case folders.
  std::filesystem::path baseline_file;              // Empty for none.
  std::filesystem::path out;                        // Where reports are written, if anywhere.
};

// Throws an OptionError unless the value is a number in this range.
void require_between(const std::string& option, double value, double least, double most);

inline constexpr std::int64_t kMostCases = 1000000000;
inline constexpr double kLeastSeconds = 0.001;
inline constexpr double kMostSeconds = 1e8;

// Each function reads and updates the baseline and writes the reports. Bad options are an
// InputError before any work is done. A baseline that then cannot be written is one of the
// results' errors, and an output folder is the report's write_error.
class Session {
 public:
  Session(const Catalogue& catalogue, SessionOptions options);

  Report run() const;
  Report run_on_files(const std::vector<std::string>& paths,
                      const std::filesystem::path& save) const;
  Report verify(const std::vector<std::filesystem::path>& roots) const;
  Report replay(const std::string& case_id_or_folder, int repeats) const;
  Report bench(const std::vector<int>& thread_counts) const;

  // These take results.json, or the folder that holds it. Without `out`, the second writes there.
  Report merge(const std::vector<std::filesystem::path>& shards) const;
  Report rebuild_reports(const std::filesystem::path& results) const;

  // One report of separate runs, with a row for each of their ops under the run's label.
  Report collect(const std::vector<std::string>& labels,
                 const std::vector<std::filesystem::path>& results) const;

 private:
  Report perform(const std::function<Report(RunOptions&)>& work) const;

  const Catalogue& catalogue_;
  SessionOptions options_;
};

}  // namespace gradgate
