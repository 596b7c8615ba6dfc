#include "tools/cli/output_folder.hpp"

#include <unistd.h>

#include <set>

#include "conformance/files.hpp"
#include "reference/errors.hpp"
#include "reports/reports.hpp"
#include "tools/cli/results_file.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

using Moves = std::vector<std::pair<fs::path, fs::path>>;

// Finds whatever is in the way before anything has moved. In order of name, results.json comes
// after the cases that it points to.
void plan_moves(const fs::path& from, const fs::path& to, Moves& moves) {
  const bool is_taken = fs::exists(to);
  if (is_taken && fs::is_directory(from) != fs::is_directory(to)) {
    throw InputError(to.string() + ": cannot write: " +
                     (fs::is_directory(to) ? "it is a folder" : "it is not a folder"));
  }
  if (!is_taken || !fs::is_directory(from)) {
    moves.emplace_back(from, to);
    return;
  }
  make_directories(to);
  const std::set<fs::path> entries(fs::directory_iterator(from), fs::directory_iterator{});
  for (const fs::path& entry : entries) plan_moves(entry, to / entry.filename(), moves);
}

void write_all(Report& report, const Inherited& inherited, const fs::path& folder) {
  make_directories(folder);
  report.save_cases(folder);
  for (const auto& [name, source] : inherited.folders) {
    make_directories(folder / name);
    fs::copy(source, folder / name, fs::copy_options::recursive | fs::copy_options::skip_symlinks);
  }
  const Results& results = report.results;
  write_file(folder / kResultsFileName,
             {inherited.results_text ? *inherited.results_text : json_report(results)});
  write_file(folder / "junit.xml", {junit_report(results)});
  write_file(folder / "summary.md", {markdown_report(results)});
  write_file(folder / "report.html", {html_report(results)});
}

}  // namespace

bool Inherited::add_folder(const Finding& finding, const fs::path& results_folder) {
  // The name comes from a file, and must not lead out of either folder.
  const fs::path name = finding.folder;
  std::error_code ignored;
  if (name.parent_path() != "failures" || name.filename().string().starts_with('.') ||
      !name.has_filename() ||
      !fs::is_directory(fs::symlink_status(results_folder / name, ignored))) {
    return false;
  }
  folders[finding.folder] = results_folder / name;
  return true;
}

void write_output_folder(Report& report, const Inherited& inherited, const fs::path& folder) {
  make_directories(folder);
  const std::string aside_name = ".partial-" + std::to_string(getpid());
  const fs::path aside = folder / aside_name;
  std::string failure;
  try {
    fs::remove_all(aside);
    write_all(report, inherited, aside);
    Moves moves;
    plan_moves(aside, folder, moves);
    for (const auto& [from, to] : moves) fs::rename(from, to);
  } catch (const fs::filesystem_error& error) {
    const fs::path& path = error.path2().empty() ? error.path1() : error.path2();
    failure = path.string() + ": cannot write: " + error.code().message();
  } catch (const InputError& error) {
    failure = error.what();
  }
  std::error_code ignored;
  fs::remove_all(aside, ignored);
  if (failure.empty()) return;
  for (const Report::Unsaved& unsaved : report.cases) {
    report.results.findings[unsaved.finding].folder.clear();
  }
  if (const std::size_t at = failure.find("/" + aside_name); at != std::string::npos) {
    failure.erase(at, aside_name.size() + 1);
  }
  throw InputError(failure);
}

}  // namespace gradgate
