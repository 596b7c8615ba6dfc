#include "conformance/corpus.hpp"

#include <set>

#include "conformance/single_case.hpp"
#include "reference/errors.hpp"
#include "reference/text.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

void add_folders(const fs::path& folder, int depth, std::set<fs::path>& visited,
                 std::vector<fs::path>& found) {
  if (depth > kDeepestCaseTree) {
    throw InputError(folder.string() + ": is more than " + std::to_string(kDeepestCaseTree) +
                     " folders deep");
  }
  if (!visited.insert(fs::canonical(folder)).second) return;
  std::set<fs::path> children;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (same_ignoring_case(entry.path().filename().string(), kCaseFileName)) {
      found.push_back(folder.has_filename() ? folder : folder.parent_path());
      return;
    }
    if (entry.is_directory()) children.insert(entry.path());
  }
  for (const fs::path& child : children) add_folders(child, depth + 1, visited, found);
}

}  // namespace

std::vector<fs::path> list_corpus(const std::vector<fs::path>& roots) {
  std::set<fs::path> visited;
  std::vector<fs::path> found;
  try {
    for (const fs::path& root : roots) {
      // A replay line must not begin it with a dash.
      add_folders(root.string().starts_with('-') ? "." / root : root, 0, visited, found);
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError(error.path1().string() + ": " + error.code().message());
  }
  return found;
}

}  // namespace gradgate
